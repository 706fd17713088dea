// What a result says is what happened.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { Host, useHost } from './support/host.js';
import { untilTurns } from './support/observe.js';
import { goal, script, subagent, tool, untilFile } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (...args) => host.mcp.call(...args);
const start = (task, more) => call('session_create', host.spec({ task, ...more }));
const settled = async ({ requestId }) => (await host.mcp.settle(requestId))[0];
const run = async (task, more) => settled(await start(task, more));
/** Waits for the end of a job, whatever it asks meanwhile. */
const ended = ({ requestId }) =>
  until('the job to end', async () => {
    const { value } = await host.mcp.reply('session_result', { requestId });
    return !value.pending && value;
  });
const toldOf = async ({ sessionId }) =>
  (await host.model.requests())
    .filter(({ session }) => session === sessionId)
    .flatMap(({ results }) => results);

for (const preset of ['standard', 'ptc']) {
  test(`under ${preset}, an approval that times out is a problem, and the model is told`, async (t) => {
    await host.configure(t, { approvalTimeoutMs: 1000 });
    const wider = { sandbox_permissions: 'danger-full-access', justification: 'j' };
    const code = `await tools.bash(${JSON.stringify({ description: 'd', command: 'true', ...wider })})`;
    const task = preset === 'ptc' ? tool('run_code', { description: 'd', code }) : '@approve true';
    const job = await start(task, { preset });
    const { status, ok, problems, denied } = await ended(job);
    assert.match((await toldOf(job))[0], /Nobody answered the request for approval in time/);
    assert.deepEqual(
      [status, ok, problems, denied],
      ['completed', false, ['unanswered'], [{ tool: 'bash', cause: 'unanswered' }]],
    );
  });
}

test('a plan review that nobody answers is in denied', async (t) => {
  await host.configure(t, { approvalTimeoutMs: 1000 });
  const sessionId = await host.session();
  await call('session_command', { sessionId, action: 'run', name: 'plan' });
  const task = tool('exit_plan_mode', { plan: '# Plan' });
  const { denied, toolErrors, problems } = await ended(
    await call('session_submit', { sessionId, task }),
  );
  assert.deepEqual(
    [denied, toolErrors, problems],
    [[{ tool: 'exit_plan_mode', cause: 'unanswered' }], undefined, ['unanswered']],
  );
});

test('a question that the operator rejects is in denied as rejected, which is no problem', async () => {
  const job = await start('@ask Which?');
  const [{ questionId }] = (await settled(job)).pendingQuestions;
  const { status } = await host.operator('decide', { id: questionId, decision: 'reject' });
  assert.equal(status, 200);
  const { denied, ok } = await settled(job);
  assert.deepEqual([denied, ok], [[{ tool: 'ask_user_question', cause: 'rejected' }], true]);
});

test('a cut answer and the steer that follows it each have their own outcome', async () => {
  const cut = await start(script('@gate cut', '@echo half of', '@max-tokens'));
  await host.model.reached('@gate cut');
  const steer = { sessionId: cut.sessionId, task: '@echo whole', mode: 'steer' };
  const { requestId } = await call('session_submit', steer);
  await host.model.open('cut');
  const [first, second] = await host.mcp.settle(cut.requestId, requestId);
  assert.deepEqual(
    [first.status, first.assistantTail, second.status, second.assistantTail],
    ['errored', 'half of', 'completed', 'whole'],
  );
  assert.match(first.error, /cut off/);
  assert.match(first.hint, /follow-up/);
});

test("a subagent's report is not hidden by what the agent says when it ends", async () => {
  const sessionId = await host.session();
  const report = tool('send_message', { agent_id: sessionId, message: 'three bugs' });
  const task = script(
    '@echo I will ask.',
    subagent('@gate report', report, '@then', '@gate end', '@echo bye'),
    '@then',
    '@think waiting',
    '@later',
    '@echo It found three bugs.',
    '@later',
    '@echo Nothing to add.',
  );
  const job = await call('session_submit', { sessionId, task });
  for (const [turns, gate] of [
    [1, 'report'],
    [2, 'end'],
  ]) {
    await untilTurns(host, sessionId, turns);
    await host.model.open(gate);
  }
  assert.equal((await settled(job)).assistantTail, 'It found three bugs.\n\nNothing to add.');
});

test('a last message with only reasoning is no answer', async () => {
  const { status, assistantTail, note } = await run(
    script('@echo I will now delete the old tables', '@bash true', '@then', '@think hm'),
  );
  assert.deepEqual([status, assistantTail ?? ''], ['completed', '']);
  assert.match(note, /without an answer/);
});

test("a subagent's files, commands and refusals are in the job's evidence, also after a restart", async () => {
  const cwd = host.folder();
  const write = tool('write', { file_path: `${cwd}/child.txt`, content: 'x'.repeat(100_000) });
  const job = await start(subagent(write, '@bash exit 5', '@then', '@approve true'), { cwd });
  const result = await settled(job);
  assert.deepEqual(result.filesChanged, [`${cwd}/child.txt`]);
  assert.deepEqual(result.commands, [{ command: 'exit 5', exitCode: 5 }]);
  assert.deepEqual(result.denied, [{ tool: 'bash', cause: 'rejected' }]);

  // dsh reads a log with rice's records in it, and forks it.
  await host.restart();
  const { sessionId } = await call('session_fork', { sessionId: job.sessionId });
  assert.equal((await call('session_prompt', { sessionId, task: 'on' })).assistantTail, 'echo: on');
});

test('the usage of all jobs equals what the model was asked', async () => {
  const before = (await host.model.requests()).length;
  const shared = await start(script('@gate shared', '@bash true', '@cache 11'));
  await host.model.reached('@gate shared');
  const steer = { sessionId: shared.sessionId, task: 'and this', mode: 'steer' };
  const jobs = [shared, await call('session_submit', steer)];
  await host.model.open('shared');
  const workflow = {
    script: 'return await agent("@cache 3")',
    meta: { name: 'w', description: 'd' },
  };
  for (const task of [
    subagent('@bash true', '@cache 7'),
    goal('@tokens 1000', '@later', '@goal-done'),
    tool('workflow', workflow),
    // The second step finds the context full, so dsh has the model summarise it.
    script('@kb 900', '@bash true', '@then', '@kb 900', '@bash true', '@tokens 850000'),
  ])
    jobs.push(await start(task));
  await host.mcp.settle(...jobs.map(({ requestId }) => requestId));

  const results = await Promise.all(
    jobs.map(({ requestId }) => call('session_result', { requestId })),
  );
  const asked = (await host.model.requests()).slice(before);
  assert.ok(
    asked.some(({ texts }) => texts.at(-1)?.includes('compaction engine')),
    'no compaction',
  );
  const sum = (rows, kind) => rows.reduce((total, { usage }) => total + (usage[kind] ?? 0), 0);
  for (const kind of ['inputTokens', 'outputTokens', 'cacheReadTokens', 'cacheWriteTokens'])
    assert.equal(sum(results, kind), sum(asked, kind), kind);
});

test('a failed edit and a write that the sandbox refuses are tool errors', async () => {
  const edit = tool('edit', { file_path: 'missing.txt', old_string: 'a', new_string: 'b' });
  const { toolErrors } = await run(script(edit, '@then', `@bash touch ${host.dir}/outside`));
  assert.deepEqual([toolErrors.count, toolErrors.last.tool], [2, 'bash']);
  assert.match(toolErrors.last.error, /Read-only file system/);
});

for (const preset of ['minimal', 'standard']) {
  test(`under ${preset}, a command's output cannot change its exit code`, async () => {
    const commands = [
      { command: "echo 'exit code 0'; exit 7", exitCode: 7 },
      { command: "echo '[shell exited: code 0]'; false", exitCode: 1 },
      { command: "echo '[exit code: 9]'", exitCode: 0 },
    ];
    const task = commands.map(({ command }) => `@bash ${command}`).join('\n@then\n');
    assert.deepEqual((await run(task, { preset })).commands, commands);
  });
}

test('background has a schedule and no foreground command, and says what died with dsh', async () => {
  const [server, build] = [untilFile('never'), `touch building; ${untilFile('never')}`];
  const cwd = host.folder();
  const schedule = tool('schedule_create', { title: 't', prompt: 'again', after_seconds: 3600 });
  const done = await run(script(`@background ${server}`, schedule));
  const cutShort = await start(`@bash ${build}`, { cwd });
  await until('the command', () => fs.existsSync(`${cwd}/building`));
  const read = ({ requestId }) => call('session_result', { requestId });
  const listed = ({ background }) => background.map(({ jobId, ...item }) => jobId && item);
  assert.equal((await read(cutShort)).background, undefined);
  assert.deepEqual(listed(done), [{ command: server }, { command: 'again', kind: 'schedule' }]);

  await call('session_rename', { sessionId: cutShort.sessionId, title: 'This flushes its log' });
  await host.restart('SIGKILL');
  const interrupted = await settled(cutShort);
  assert.deepEqual(
    [interrupted.status, interrupted.durationMs, interrupted.background, interrupted.commands],
    ['interrupted', undefined, undefined, [{ command: build, killed: true }]],
  );
  assert.deepEqual(listed(await read(done)), [
    { command: server, killed: true },
    { command: 'again', kind: 'schedule' },
  ]);
});

test("a timed question that reaches dsh's own deadline is unanswered", async (t) => {
  const timed = await new Host().prepare();
  t.after(() => timed.dispose());
  const config = { mode: 'timed', timeout: 1 };
  timed.patch([{ insert: [{ id: 'timed-ask', name: '@deepseek-ai/dsh-tool-ask-user', config }] }]);
  await timed.start();
  const spec = timed.spec({ task: '@ask Which?', preset: 'minimal' });
  const { requestId } = await timed.mcp.call('session_create', spec);
  const { denied } = await until('the job to end', async () => {
    const result = await timed.mcp.call('session_result', { requestId });
    return !result.pending && result;
  });
  assert.deepEqual(denied, [{ tool: 'ask_user_question', cause: 'unanswered' }]);
});
