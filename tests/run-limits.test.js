// job_run left alone: its limits, what it leaves running, and chains of jobs.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { processesWith } from './clients/process.js';
import { checkout, read } from './support/checkout.js';
import { useHost } from './support/host.js';
import { goal, subagent, tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost({ defaultWaitMs: 120_000 });
const call = (name, args) => host.mcp.call(name, args);
const run = (args) => call('job_run', args);
const start = (args) => run({ ...args, waitMs: 0 });
const asked = async () => (await host.model.requests()).length;

/** A command that never ends, with a length that marks its process. */
const endless = (mark) => `sleep 9${process.pid}.${mark}`;
const isRunning = (command) => processesWith(`${command.replace(' ', '\0')}\0`).length > 0;

const delegate = (task) => tool('rice_job_run', { task });
const RUNAWAYS = [
  ['an endless command', `@bash ${endless(1)}`, { maxSeconds: 6 }],
  ['an endless goal', goal('@tokens 1000\n@echo more'), { maxTokens: 10_000 }],
  ['an endless chain of tool calls', '@bash true\n@again', { maxSteps: 6 }],
  ['an endless subagent', subagent('@bash true\n@again'), { maxSteps: 8 }],
  ['an endless delegated job', delegate('@bash true\n@again'), { maxSteps: 8 }],
];
for (const [name, step, limits] of RUNAWAYS) {
  test(`${name} stops at its limit, with nothing left running and its changes held`, async () => {
    const cwd = checkout(host);
    const result = await run({ cwd, task: `@bash touch begun\n@then\n${step}`, ...limits });
    const [limit] = Object.keys(limits);
    assert.partialDeepStrictEqual(result, {
      status: 'cancelled',
      problems: ['limit'],
      limit,
      diff: { files: 1, state: 'held' },
    });
    assert.match(result.hint, /follow-up/);
    assert.deepEqual([isRunning(endless(1)), read(cwd, 'begun')], [false, undefined]);
    assert.deepEqual((await host.stats()).jobs, { pending: 0, running: 0, parked: 0 });
    const before = await asked();
    await run({ cwd, task: '@sleep 300' });
    assert.equal(await asked(), before + 1);
  });
}

test('a limit counts over retries, and ends a check', async () => {
  const job = { cwd: checkout(host), task: 'nothing', retries: 10 };
  const retried = await run({ ...job, verify: 'false', maxSteps: 3 });
  assert.deepEqual([retried.limit, retried.verify.attempts <= 4], ['maxSteps', true]);
  const checked = await run({ ...job, verify: endless(2), maxSeconds: 6 });
  assert.deepEqual([checked.limit, isRunning(endless(2))], ['maxSeconds', false]);
});

test("the operator's ceiling binds every job, and a limit holds across a restart of rice", async (t) => {
  await host.configure(t, { maxJobTokens: 5000 });
  const task = '@tokens 1000\n@bash true\n@again';
  const plain = await call('session_prompt', { sessionId: await host.session(), task });
  assert.deepEqual([plain.status, plain.limit], ['cancelled', 'maxTokens']);

  const job = { requestId: 'restarted', task: `@gate restarted\n@echo .\n@later\n${task}` };
  await start({ ...job, cwd: checkout(host), verify: 'false', maxTokens: 1_000_000 });
  await host.model.reached('@gate restarted');
  await host.killRice();
  await host.model.open('restarted');
  assert.equal((await host.mcp.settle('restarted'))[0].limit, 'maxTokens');
});

test('an agent that leaves a command running is told once, and the command is ended before the check', async () => {
  const cwd = checkout(host);
  const task = `@background while :; do echo >> log; sleep 0.01; done`;
  const verify = 'size=$(wc -c < log); sleep 0.3; test $size = $(wc -c < log)';
  const result = await run({ cwd, task, verify });
  assert.partialDeepStrictEqual(result, { ok: true, verify: { attempts: 1 } });
  assert.deepEqual(
    result.background.map((command) => command.killed),
    [true],
  );
  assert.equal((await host.model.asked('You stopped while these are still running')).length, 1);
});

test('implement, review and fix run as a chain while the caller is gone, across a kill of rice', async () => {
  const cwd = checkout(host);
  const outputSchema = '{"type": "object", "required": ["fault"]}';
  const review = '@tool rice_report {"output": {"fault": "no newline at the end"}}';
  await start({ cwd, requestId: 'implement', task: '@gate implement\n@bash printf two > b.txt' });
  const second = { requestId: 'review', permission: 'read-only', outputSchema, task: review };
  await start({ cwd, after: ['implement'], ...second });
  const third = { requestId: 'fix', task: '@bash echo >> b.txt', verify: 'grep -x two b.txt' };
  assert.equal((await start({ cwd, after: ['implement', 'review'], ...third })).phase, 'waiting');
  await host.model.reached('@gate implement');
  await host.killRice();
  await host.model.open('implement');
  await until('the fix to land', () => read(cwd, 'b.txt') === 'two\n');

  const rows = await host.mcp.settle('implement', 'review', 'fix');
  assert.deepEqual(
    rows.map((row) => row.ok),
    [true, true, true],
  );
  const told = (await host.model.asked('@bash echo >> b.txt')).flatMap(({ texts }) => texts);
  assert.match(told.join(), /b\.txt[^]*no newline at the end/);
});

test('a job whose predecessor fails never starts, nor does one after it', async () => {
  const cwd = checkout(host);
  await start({ cwd, requestId: 'fails', task: '@gate fails', verify: 'false', retries: 0 });
  await start({ cwd, requestId: 'never', task: 'never asked', after: ['fails'] });
  await start({ cwd, requestId: 'nor', task: 'never asked', after: ['never'] });
  await host.model.open('fails');
  for (const row of await host.mcp.settle('never', 'nor'))
    assert.deepEqual([row.status, row.problems], ['cancelled', ['dependency']]);
  assert.deepEqual(await host.model.asked('never asked'), []);
});

test('at most maxRunningJobs work at once, and a delegated job does not wait for room', async (t) => {
  await host.configure(t, { maxRunningJobs: 1 });
  const cwd = checkout(host);
  const { sessionId } = await start({ cwd, requestId: 'boss', task: delegate('@gate child') });
  const last = await start({ cwd, requestId: 'last', task: 'at last' });
  await start({ sessionId: last.sessionId, requestId: 'after-last', task: 'a follow-up' });
  await host.model.reached('@gate child');
  await until('the child', async () => (await host.stats()).jobs.running === 2);
  assert.equal((await call('session_result', { requestId: 'last' })).phase, 'waiting');
  await host.model.open('child');
  const rows = await host.mcp.settle('boss', 'last', 'after-last');
  assert.deepEqual(
    rows.map((row) => [row.ok, row.sessionId]),
    [sessionId, last.sessionId, last.sessionId].map((id) => [true, id]),
  );
});
