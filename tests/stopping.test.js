// A job is all the work that it causes, and its final status means that this work has stopped.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { useHost } from './support/host.js';
import { goal, processesIn, script, subagent, tool, untilFile } from './support/script.js';
import { until } from './support/wait.js';

const skewFile = () => path.join(host.dir, 'skew');
const host = useHost({}, () => {
  const name = path.join(import.meta.dirname, 'support/skew.js');
  host.patch([{ insert: [{ id: 'skew', name, config: { file: skewFile() } }] }]);
});
const call = (...args) => host.mcp.call(...args);
const ENDLESS = 'touch started; while true; do sleep 0.05; done';

/** Starts a job in a new session. */
async function start(task, more) {
  const cwd = host.folder();
  const { sessionId, requestId } = await call('session_create', host.spec({ cwd, task, ...more }));
  return {
    cwd,
    sessionId,
    requestId,
    made: (file) => until(file, () => fs.existsSync(path.join(cwd, file))),
    turnsEnded: (count) =>
      until(`${count} turns to end`, async () => {
        return (await call('session_meta', { sessionId })).turn.completed >= count;
      }),
    status: async () => (await host.mcp.statuses(requestId))[0],
    result: async () => (await host.mcp.settle(requestId))[0],
  };
}

/** Nothing runs in the job's folder, and a new prompt is the only thing that the model is asked. */
async function assertAtRest({ cwd, sessionId }) {
  assert.deepEqual(processesIn(cwd), []);
  const before = (await host.model.requests()).length;
  const { assistantTail } = await call('session_prompt', { sessionId, task: '@echo at rest' });
  assert.equal(assistantTail, 'at rest');
  await call('session_poll', { sessionIds: [sessionId], until: 'all', waitMs: 60_000 });
  assert.equal((await host.model.requests()).length, before + 1);
}

test("a goal's rounds belong to its job, and their approvals reach its caller", async () => {
  const job = await start(
    goal('@bash echo x >> g.log', '@later', '@approve echo y >> g.log', '@later', '@goal-done'),
  );
  const waiting = await job.result();
  assert.equal(waiting.status, 'running');
  const [{ approvalId, answerable }] = waiting.pendingApprovals;
  assert.equal(answerable, true);
  await call('approval_answer', { sessionId: job.sessionId, approvalId, decision: 'allow' });
  const result = await job.result();
  assert.deepEqual([result.status, result.commands.length], ['completed', 2]);
  assert.equal(fs.readFileSync(`${job.cwd}/g.log`, 'utf8'), 'x\ny\n');
});

test('a session is never idle between the rounds of a goal, and one that runs out gave up', async () => {
  const job = await start(tool('create_goal', { objective: '@echo more', max_goal_rounds: 5 }));
  await call('session_poll', { sessionIds: [job.sessionId], until: 'all', waitMs: 60_000 });
  assert.equal((await call('session_meta', { sessionId: job.sessionId })).turn.completed, 6);
  const result = await job.result();
  assert.deepEqual([result.status, result.ok, result.problems], ['completed', false, ['gave_up']]);
  assert.match(result.error, /5 rounds/);
});

for (const by of ['requestId', 'sessionId']) {
  test(`a cancel by ${by} stops an endless goal with the subagent of its round`, async () => {
    const job = await start(goal('@echo one', '@later', subagent(`@bash ${ENDLESS}`)));
    await job.made('started');
    await call('session_cancel', { [by]: job[by] });
    assert.equal(await job.status(), 'cancelled');
    await assertAtRest(job);
  });

  test(`a cancel by ${by} ends and names a command that a settled job left running`, async () => {
    const job = await start(`@background ${ENDLESS}`);
    assert.equal((await job.result()).status, 'completed');
    await job.made('started');
    const { stopped } = await call('session_cancel', { [by]: job[by] });
    assert.deepEqual(
      stopped.map(({ command }) => command),
      [ENDLESS],
    );
    const { status, background } = await call('session_result', { requestId: job.requestId });
    assert.deepEqual([status, background[0].killed], ['completed', true]);
    await assertAtRest(job);
  });
}

test('a cancel stops a foreground command, a workflow, a subagent and a schedule', async () => {
  const child = (name) => `@bash touch ${name}; ${ENDLESS}`;
  const job = await start(
    script(
      tool('workflow', {
        script: `return await agent(${JSON.stringify(child('flow'))})`,
        meta: { name: 'w', description: 'd' },
        run_in_background: true,
      }),
      subagent(`@background ${ENDLESS}`, '@then', child('sub')),
      tool('schedule_create', { title: 't', prompt: 'again', after_seconds: 3600 }),
      '@then',
      child('own'),
    ),
  );
  for (const file of ['flow', 'sub', 'own']) await job.made(file);
  await call('session_cancel', { requestId: job.requestId });
  const { status, background } = await job.result();
  assert.equal(status, 'cancelled');
  assert.deepEqual(background.map(({ kind = 'command', killed }) => `${kind} ${killed}`).sort(), [
    'command true',
    'schedule true',
    'workflow true',
  ]);
  await assertAtRest(job);
  const list = { sessionId: job.sessionId, task: '@tool schedule_list' };
  assert.equal((await call('session_prompt', list)).assistantTail, 'tool-result: []');
});

test('a workflow in the background holds its job', async () => {
  const job = await start(
    tool('workflow', {
      script: 'return await agent("@gate flow\\n@bash exit 4")',
      meta: { name: 'w', description: 'd' },
      run_in_background: true,
    }),
  );
  await job.turnsEnded(1);
  assert.equal(await job.status(), 'running');
  await host.model.open('flow');
  const { status, background, commands } = await job.result();
  assert.deepEqual([status, background], ['completed', undefined]);
  assert.deepEqual(commands.at(-1), { command: 'exit 4', exitCode: 4 });
});

for (const preset of ['standard', 'ptc']) {
  test(`under ${preset}, a command that outlasts its timeout keeps the job running`, async () => {
    const command = `${untilFile('go')}; exit 3`;
    const code = `return await tools.bash(${JSON.stringify({ description: 'd', command, timeoutMs: 100 })})`;
    const slow =
      preset === 'ptc' ? tool('run_code', { description: 'd', code }) : `@slow 100 ${command}`;
    const job = await start(
      script(slow, '@then', '@echo Still running.', '@later', '@echo Tests FAILED.'),
      { preset },
    );
    await job.turnsEnded(1);
    assert.equal(await job.status(), 'running');
    fs.writeFileSync(`${job.cwd}/go`, '');
    const { status, assistantTail, commands, background } = await job.result();
    assert.deepEqual(
      [status, assistantTail, commands, background],
      ['completed', 'Still running.\n\nTests FAILED.', [{ command, exitCode: 3 }], undefined],
    );
  });
}

test('a slow command holds its job for 30 minutes, and is then named as unfinished', async () => {
  fs.writeFileSync(skewFile(), String(30 * 60_000));
  const job = await start(script(`@slow 100 ${ENDLESS}`, '@then', '@gate skew'));
  await until('the command to be moved', async () =>
    (await host.model.requests()).some(
      ({ session, results }) => session === job.sessionId && results.length > 0,
    ),
  );
  fs.rmSync(skewFile());
  await host.model.open('skew');
  const { status, ok, problems, background } = await job.result();
  assert.deepEqual([status, ok, problems], ['completed', false, ['unfinished']]);
  assert.deepEqual([background[0].command, background[0].killed], [ENDLESS, undefined]);
  await call('session_cancel', { requestId: job.requestId });
  await assertAtRest(job);
});

test('a model error stops the subagent and the background command before it is final', async () => {
  const job = await start(
    script(
      subagent(`@bash touch child; ${ENDLESS}`),
      `@background ${ENDLESS}`,
      '@then',
      '@gate fail',
      '@fail 500',
    ),
  );
  await job.made('child');
  await host.model.open('fail');
  const { status, error, commands } = await job.result();
  assert.deepEqual([status, commands.map(({ killed }) => killed)], ['errored', [true, true]]);
  assert.match(error, /scripted failure/);
  await assertAtRest(job);
});

test("a stop in dsh's UI stops all of a job, but leaves the work of a prompt typed there", async () => {
  const task = script(`@background ${ENDLESS}`, '@then', '@gate never');
  const ours = await start(task);
  await ours.made('started');
  await host.ui.call('session/cancel', { request: { sessionId: ours.sessionId } });
  assert.equal((await ours.result()).status, 'cancelled');
  await assertAtRest(ours);

  const cwd = host.folder();
  const sessionId = await host.session({ cwd });
  const requestId = await host.ui.type(sessionId, task);
  await until('its command', () => fs.existsSync(`${cwd}/started`));
  await host.ui.call('session/cancel', { request: { sessionId } });
  await call('session_poll', { sessionIds: [sessionId], until: 'all', waitMs: 60_000 });
  assert.equal((await call('session_result', { sessionId, requestId })).status, 'cancelled');
  assert.notDeepEqual(processesIn(cwd), []);
  await call('session_cancel', { sessionId });
  assert.deepEqual(processesIn(cwd), []);
});

test('a job that waits for its subagent is cancelled beside another, and then that one is', async () => {
  const first = await start(subagent(`@bash ${ENDLESS}`));
  await first.made('started');
  await first.turnsEnded(1);
  const { sessionId } = first;
  const task = script('@bash true', '@then', '@gate never-second');
  await call('session_submit', { sessionId, requestId: 'second', task: `@gate second\n${task}` });
  await host.model.reached('never-second');
  assert.equal((await call('session_cancel', { requestId: first.requestId })).status, 'cancelled');
  await host.model.open('second');
  await until(
    'its next step',
    async () => (await call('session_result', { requestId: 'second' })).toolResultCount,
  );
  assert.equal((await call('session_cancel', { requestId: 'second' })).status, 'cancelled');
  await assertAtRest(first);
});

test("cancelling a job between the rounds of another's goal lets that goal go on", async () => {
  const first = await start(goal('@gate round', '@echo one', '@later', '@echo two'));
  await host.model.reached('<goal_round>\nObjective: "@gate round');
  const { sessionId } = first;
  await call('session_submit', { sessionId, requestId: 'between', task: '@gate never-between' });
  await host.model.open('round');
  await host.model.reached('never-between');
  assert.equal((await call('session_cancel', { requestId: 'between' })).status, 'cancelled');
  await first.turnsEnded(5);
  assert.equal(await first.status(), 'running');
  assert.equal((await call('session_cancel', { requestId: first.requestId })).status, 'cancelled');
  await assertAtRest(first);
});

test('a submit that races with archiving is refused or run', async () => {
  for (let round = 0; round < 8; round++) {
    const sessionId = await host.session();
    const calls = [
      () => host.mcp.reply('session_submit', { sessionId, task: 'hello' }),
      () => host.mcp.reply('session_archive', { sessionId }),
    ];
    const [submitted] =
      round % 2
        ? await Promise.all(calls.map((send) => send()))
        : (await Promise.all(calls.toReversed().map((send) => send()))).reverse();
    if (submitted.isError) assert.match(submitted.value.error, /archived/);
    else assert.equal((await host.mcp.settle(submitted.value.requestId))[0].status, 'completed');
  }
});

test('archiving with stopActivity cancels a job that waits for a slow command', async () => {
  const job = await start(`@slow 100 ${ENDLESS}`);
  await job.turnsEnded(1);
  await call('session_archive', { sessionId: job.sessionId, stopActivity: true });
  assert.deepEqual([await job.status(), processesIn(job.cwd)], ['cancelled', []]);
});

test('after a kill of rice, the work of a job that failed meanwhile is stopped', async () => {
  const job = await start(script(`@background ${ENDLESS}`, '@then', '@gate down', '@fail 500'));
  await job.made('started');
  process.kill(host.pid, 'SIGSTOP');
  await host.model.open('down');
  await until('both tries', async () => {
    const requests = await host.model.requests();
    return requests.filter(({ session }) => session === job.sessionId).length === 3;
  });
  await host.killRice();
  host.mcp = await host.client(host.token);
  assert.equal((await job.result()).status, 'errored');
  await assertAtRest(job);
});

for (const permission of ['workspace-write', 'danger-full-access']) {
  test(`under minimal with ${permission}, a cancel ends what the shell put behind with &`, async () => {
    // It keeps starting programs, so that some begin while the shell is being ended.
    const starting = 'touch started; while true; do sleep 10 & sleep 0.01; done';
    const behind = `@bash (${starting}) > /dev/null 2>&1 & ${untilFile('started')}`;
    const job = await start(script(behind, '@then', '@gate never-shell'), {
      preset: 'minimal',
      permission,
    });
    await until(
      'its next step',
      async () => (await call('session_result', { requestId: job.requestId })).toolResultCount,
    );
    await call('session_cancel', { requestId: job.requestId });
    await assertAtRest(job);
    const again = await call('session_prompt', { sessionId: job.sessionId, task: '@bash true' });
    assert.deepEqual(again.commands, [{ command: 'true', exitCode: 0 }]);
  });
}
