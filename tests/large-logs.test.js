// Sessions whose events are too many bytes for the pipe between dsh and rice.

import assert from 'node:assert/strict';
import { afterEach, beforeEach, test } from 'node:test';
import { Host } from './support/host.js';
import { logFile, logText } from './support/logs.js';

let host;
beforeEach(async () => {
  host = new Host();
  await (await host.prepare()).start();
});
afterEach(() => host.dispose());
const call = (name, args) => host.mcp.call(name, args);

/** Queues jobs that never end, each of `bytes`, and gives their ids. */
async function fillQueue(sessionId, count, bytes) {
  const ids = Array.from({ length: count }, (_, n) => `large-${n}`);
  for (const requestId of ids) {
    const task = `@gate never\n${requestId} `.padEnd(bytes, 'filler ');
    await call('session_submit', { sessionId, requestId, task });
  }
  return ids;
}

test('280 queued prompts of 1 MB are parked by a restart, and rice stays up', async () => {
  const sessionId = await host.session({ requestId: 'ahead', task: '@gate never' });
  const ids = await fillQueue(sessionId, 280, 1_000_000);
  await host.restart();
  const { pid } = host;
  assert.deepEqual(await host.mcp.statuses('ahead', ids[0], ids.at(-1)), [
    'interrupted',
    'parked',
    'parked',
  ]);
  const { stats, ...status } = await call('dsh_status');
  assert.deepEqual([status.pid, stats.jobs.parked], [pid, 280]);
});

test('cancels by id do not write a large queue to the log again', async (t) => {
  const sessionId = await host.session();
  const ids = await fillQueue(sessionId, 60, 500_000);
  const logged = () => logText(logFile(host.home, sessionId)).length;
  const started = (id) => host.model.reached(`${id} `);
  for (const requestId of ids.slice(0, 11)) {
    await started(requestId);
    assert.equal((await call('session_cancel', { requestId })).status, 'cancelled');
    // The queue once, and each prompt again as a turn takes it.
    assert.ok(logged() < 1.5 * 60 * 500_000, `${logged()} bytes after ${requestId}`);
  }
  t.diagnostic(`${logged()} bytes`);
  await started(ids[11]);
  assert.deepEqual(await host.mcp.statuses(...ids.slice(11)), [
    'running',
    ...Array(48).fill('pending'),
  ]);
  const { results } = await call('session_search', { query: 'large-10 filler' });
  assert.deepEqual(
    results.map((row) => row.sessionId),
    [sessionId],
  );
  assert.equal((await call('dsh_status')).pid, host.pid);
});

test('the list of sessions is current after events were dropped', async () => {
  const cwd = host.folder();
  const renamed = [await host.session({ cwd }), await host.session({ cwd })];
  // After this rice follows the first session, and knows the second only from the list.
  await host.killRice();
  await call('session_meta', { sessionId: renamed[0] });
  const titles = async () => (await call('session_list', { cwd })).sessions.map((row) => row.title);
  await titles();
  const flooded = await host.session({ task: '@gate never' });

  process.kill(host.pid, 'SIGSTOP');
  try {
    for (let n = 0; n < 9; n++) await host.ui.type(flooded, 'flood '.repeat(1_500_000));
    for (const sessionId of renamed)
      await host.ui.call('session/rename', { request: { sessionId, title: 'renamed unseen' } });
  } finally {
    process.kill(host.pid, 'SIGCONT');
  }
  // This takes dsh's answer, which comes after all that was waiting in the pipe.
  await host.session();
  // Later events must not hide that earlier ones are missing.
  for (const sessionId of renamed) await host.ui.type(sessionId, `@gate ${sessionId}`);
  for (const sessionId of renamed) await host.model.reached(sessionId);
  assert.deepEqual(await titles(), ['renamed unseen', 'renamed unseen']);
});
