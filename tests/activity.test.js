// What a running job says of itself, in this dsh or in another.

import assert from 'node:assert/strict';
import test from 'node:test';
import { Host, useHost } from './support/host.js';
import { script, subagent, tool, untilFile } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost({}, () => {
  const backoff = { initialDelayMs: 600_000, maxDelayMs: 600_000 };
  const config = {
    baseURL: `http://127.0.0.1:${host.model.env.MOCK_LLM_PORT}`,
    apiKeyEnv: 'MOCK_LLM_KEY',
    retryPolicy: { mode: 'normal', maxRetries: 1, backoff },
    models: [{ id: 'deepseek-flash', name: 'Scripted' }],
  };
  host.patch([{ id: 'llm-deepseek', config }]);
});
const call = (...args) => host.mcp.call(...args);

/** Starts a job that is cancelled after the test, and gives a way to wait for an activity of it. */
async function start(t, task) {
  const { requestId } = await call('session_create', host.spec({ task }));
  t.after(() => call('session_cancel', { requestId }));
  return (isIt) =>
    until(`an activity: ${isIt}`, async () => {
      const { requests } = await call('session_poll', { requestIds: [requestId], waitMs: 0 });
      return requests[0].activity && isIt(requests[0].activity) && requests[0].activity;
    });
}

const CHATTY = 'while true; do echo line; sleep 0.05; done';

for (const [what, task, doing] of [
  ['a rate limit', '@fail 429', 'waiting for a rate limit'],
  ['a failed call', '@fail 500', 'waiting to retry a failed model call'],
  ['an approval', '@approve true', 'waiting for an approval'],
  ['a question', '@ask Which?', 'waiting for an answer'],
  ['subagents', script(subagent('@gate no'), subagent('@gate no')), 'waiting for 2 subagents'],
  ['a slow command', script('@slow 50 sleep 600', '@then', '@echo soon'), 'running sleep 600'],
]) {
  test(`a wait for ${what} says so`, async (t) => {
    const activity = await start(t, task);
    await activity((now) => now.doing === doing && now.forMs > 200);
  });
}

for (const [what, task] of [
  ['streams', '@drip 100000 20'],
  ['has a command that writes', `@bash ${CHATTY}`],
  ['has a subagent that streams', subagent('@drip 100000 20')],
]) {
  test(`a job that ${what} is not quiet`, async (t) => {
    const activity = await start(t, task);
    await activity(({ forMs, quietMs }) => forMs - quietMs > 1000);
  });
}

test('a model that hangs is quiet, whatever a server in the background writes', async (t) => {
  const activity = await start(t, script(`@background ${CHATTY}`, '@then', '@gate no'));
  const { doing, steps, tokens } = await activity(({ quietMs }) => quietMs > 1000);
  assert.deepEqual([doing, steps, tokens], ['thinking', 1, 130]);
});

test('a result lists the jobs that the job and its subagent delegated', async () => {
  const cwd = host.folder();
  const delegate = (requestId) =>
    tool('rice_session_create', host.spec({ cwd, task: 'hello', requestId }));
  const task = script(delegate('direct'), '@then', subagent(delegate('by-subagent')));
  const { requestId } = await call('session_create', host.spec({ cwd, task }));
  assert.deepEqual((await host.mcp.settle(requestId))[0].delegated, ['direct', 'by-subagent']);
});

test('a job that runs in a second dsh on the home is never read as over', async (t) => {
  const second = Object.assign(new Host(), { env: host.env });
  t.after(() => second.dispose());
  await second.boot();
  const create = { request: { cwd: host.folder() } };
  const [{ sessionId }, killed] = [
    await second.ui.call('session/create', create),
    await second.ui.call('session/create', create),
  ];
  const requestId = await second.ui.type(sessionId, script('@gate second', '@echo over there'));
  killed.requestId = await second.ui.type(killed.sessionId, `@gate no\n${untilFile('lost')}`);
  await host.model.reached('@gate second');
  await host.model.reached('lost');
  const read = (job) =>
    call('session_result', { sessionId: job.sessionId, requestId: job.requestId });
  const ended = (job) =>
    until('its end', async () => {
      const result = await read(job);
      return !result.pending && result;
    });

  assert.equal((await read({ sessionId, requestId })).status, 'running');
  assert.equal((await read(killed)).status, 'running');
  await host.mcp.refused('session_cancel', { sessionId }, 'conflict', /another dsh/);
  await host.model.open('second');
  const { status, assistantTail } = await ended({ sessionId, requestId });
  assert.deepEqual([status, assistantTail], ['completed', 'over there']);
  await second.stop('SIGKILL');
  assert.equal((await ended(killed)).status, 'interrupted');
});
