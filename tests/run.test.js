// job_run: the check, the merge queue, the output, and what is refused.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { checkout, git, read } from './support/checkout.js';
import { useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost({ defaultWaitMs: 120_000 });
const call = (name, args) => host.mcp.call(name, args);
const run = (args) => call('job_run', args);
const start = (args) => run({ ...args, waitMs: 0 });
const settled = async (id) => (await host.mcp.settle(id))[0];
const report = (args) => `@tool rice_report ${JSON.stringify(args)}`;
const inPhase = (requestId, phase) =>
  until(phase, async () => (await call('session_result', { requestId })).phase === phase);

test('a task in a dirty checkout fails its check once, is repaired and lands, in a short reply', async () => {
  const cwd = checkout(host, { 'a.txt': 'one\n', 'mine.txt': 'old\n' });
  fs.writeFileSync(`${cwd}/mine.txt`, 'uncommitted\n');
  const verify = 'touch by-check; cat a.txt; grep -q uncommitted mine.txt && grep -q good a.txt';
  const task = '@bash echo bad > a.txt\n@later\n@bash echo good > a.txt\n@then\n@echo Fixed';
  const { text, value } = await host.mcp.reply('job_run', { cwd, task, verify });
  assert.partialDeepStrictEqual(value, {
    status: 'completed',
    ok: true,
    assistantTail: 'Fixed',
    verify: { command: verify, exitCode: 0, attempts: 2 },
    diff: { files: 1, added: 1, removed: 1, state: 'applied' },
    filesChanged: [`${cwd}/a.txt`],
  });
  assert.ok(text.length - value.assistantTail.length < 1000, `${text.length}: ${text}`);
  assert.equal(git(cwd, 'status', '--short'), ' M a.txt\n M mine.txt\n');
  assert.equal(read(cwd, 'a.txt'), 'good\n');
  const [told] = (await host.model.asked('The check failed with exit code 1')).slice(-1);
  assert.match(told.texts.join(), /> bad/);
  const { sessions } = await call('session_list', { cwd });
  assert.deepEqual([sessions[0].sessionId, sessions[0].cwd], [value.sessionId, cwd]);
});

test('a task that never passes leaves the folder untouched, and a follow-up goes on from its changes', async () => {
  const cwd = checkout(host);
  const verify = 'test -e first && test -e second';
  const failed = await run({ cwd, task: '@bash touch first', verify, retries: 1 });
  assert.partialDeepStrictEqual(failed, {
    ok: false,
    problems: ['verify'],
    verify: { exitCode: 1, attempts: 2 },
    diff: { files: 1, state: 'held' },
  });
  assert.ok(failed.hint);
  assert.equal(git(cwd, 'status', '--short'), '');

  const { sessionId } = failed;
  assert.equal((await run({ sessionId, task: '@bash touch second', verify })).ok, true);
  const plain = await call('session_prompt', { sessionId, task: '@bash touch third' });
  assert.equal(plain.diff.state, 'applied');
  assert.equal(git(cwd, 'status', '--short'), '?? first\n?? second\n?? third\n');
});

test('a check that is killed, or cannot write, has failed and says why', async () => {
  const [cwd, cache] = [checkout(host), host.folder()];
  const killed = await run({ cwd, task: 'nothing', verify: 'kill -9 $$', retries: 0 });
  assert.deepEqual([killed.ok, killed.problems], [false, ['verify']]);
  const job = { cwd, task: 'nothing', verify: `touch ${cache}/file`, retries: 0 };
  const denied = await run(job);
  assert.deepEqual([denied.ok, read(cache, 'file')], [false, undefined]);
  assert.match(denied.hint, /writable/);
  assert.deepEqual(
    [(await run({ ...job, writable: [cache] })).ok, read(cache, 'file')],
    [true, ''],
  );
});

test('two jobs that each pass alone and fail together never both land', async () => {
  const cwd = checkout(host);
  const verify = '! { test -e left && test -e right; }';
  for (const requestId of ['left', 'right'])
    await start({ cwd, requestId, task: `@gate pair\n@bash touch ${requestId}`, verify });
  await until('both', async () => (await host.model.asked('@gate pair')).length === 2);
  await host.model.open('pair');
  const rows = await host.mcp.settle('left', 'right');
  assert.deepEqual(rows.map((row) => row.ok).sort(), [false, true]);
  assert.deepEqual(rows.find((row) => !row.ok).problems, ['verify']);
  assert.equal(git(cwd, 'status', '--short'), `?? ${rows.find((row) => row.ok).requestId}\n`);
});

test("a conflict with another job goes back to the agent, and one with the user's edit holds the changes", async () => {
  const cwd = checkout(host);
  const mend = '@on conflict\n@bash echo both > a.txt';
  await start({ cwd, requestId: 'second', task: `@gate second\n@bash echo 2 > a.txt\n${mend}` });
  await host.model.reached('@gate second');
  await run({ cwd, task: '@bash echo 1 > a.txt' });
  await host.model.open('second');
  assert.deepEqual([(await settled('second')).ok, read(cwd, 'a.txt')], [true, 'both\n']);

  await start({ cwd, requestId: 'late', task: '@gate late\n@bash echo job > a.txt; touch new' });
  await host.model.reached('@gate late');
  fs.writeFileSync(`${cwd}/a.txt`, 'user\n');
  await host.model.open('late');
  assert.partialDeepStrictEqual(await settled('late'), {
    problems: ['conflict'],
    diff: { state: 'held', conflicts: ['a.txt'] },
  });
  assert.deepEqual([read(cwd, 'a.txt'), read(cwd, 'new')], ['user\n', undefined]);
});

test('an output is checked against its schema, goes back when invalid, and returns unchanged', async () => {
  const item = { anyOf: [{ type: 'integer', maximum: 9 }, { type: 'null' }] };
  const outputSchema = {
    type: 'array',
    minItems: 1,
    items: { $ref: '#/$defs/item' },
    $defs: { item },
  };
  const job = { cwd: checkout(host), outputSchema: JSON.stringify(outputSchema) };
  const task = `${report({ output: '[10]' })}\n@later\n${report({ output: [1, null] })}`;
  assert.partialDeepStrictEqual(await run({ ...job, task }), { ok: true, output: [1, null] });
  assert.ok(await host.model.reached('output/0'));

  const never = await run({ ...job, task: '@bash touch f', retries: 1 });
  assert.deepEqual(
    [never.problems, never.output, read(job.cwd, 'f')],
    [['output'], undefined, undefined],
  );
  const nothing = { ...job, outputSchema: '{"type": "null"}', task: report({ output: 'null' }) };
  assert.equal((await run(nothing)).output, null);
});

test('a large output comes in pages that join to the whole', async () => {
  const output = Array.from({ length: 5000 }, (_, n) => `item number ${n}`);
  const task = report({ output: JSON.stringify(output) });
  let page = await run({ cwd: checkout(host), task, outputSchema: '{"type": "array"}' });
  let whole = page.text;
  while (page.nextOffset) {
    page = await call('session_result', { resultId: page.resultId, offset: page.nextOffset });
    whole += page.text;
  }
  assert.deepEqual(JSON.parse(whole).output, output);
});

test('an agent that gives up lands nothing, and its session has only the jobs toolset', async () => {
  const cwd = checkout(host);
  const task = `@bash touch f\n@then\n${report({ giveUp: 'no such module' })}`;
  const gaveUp = await run({ cwd, task, verify: 'true' });
  assert.deepEqual([gaveUp.problems, read(cwd, 'f')], [['gave_up'], undefined]);
  assert.match(gaveUp.error, /no such module/);
  const tools = (await run({ cwd, task: '@tools' })).assistantTail.match(/rice_\w+/g);
  assert.ok(tools.includes('rice_report') && tools.includes('rice_job_run'));
  assert.equal(tools.length, 10);
});

test('a command in allow runs unasked, another waits for the timeout of that job, and each use is audited', async () => {
  const [cwd, outside] = [checkout(host), host.folder()];
  const [listed, other] = [`touch ${outside}/listed`, `touch ${outside}/listed ${outside}/other`];
  const task = `@approve ${listed}\n@then\n@approve ${other}`;
  const asking = await run({ cwd, task, allow: [listed], approvalTimeoutMs: 1000 });
  const [{ arguments: asked, requestedAt, expiresAt }] = asking.pendingApprovals;
  assert.deepEqual([asked.command, expiresAt - requestedAt], [other, 1000]);
  const { requestId } = asking;
  const ended = await until('the end', async () => {
    const result = await call('session_result', { requestId });
    return !result.pending && result;
  });
  assert.deepEqual([ended.problems, fs.readdirSync(outside)], [['unanswered'], ['listed']]);
  const { records } = (await host.operator('audit?outcome=in-advance')).value;
  assert.deepEqual(
    records.map((record) => record.caller),
    ['main'],
  );
});

test('a token with a root runs jobs under it, reads them, and grants nothing that it lacks', async () => {
  const [cwd, outside] = [checkout(host), checkout(host)];
  const limited = await host.client(await host.newToken('limited', '--root', cwd));
  const job = { cwd, task: '@bash touch made', verify: 'test -e made' };
  const { ok, sessionId } = await limited.call('job_run', job);
  assert.deepEqual([ok, read(cwd, 'made')], [true, '']);
  assert.equal((await limited.call('session_meta', { sessionId })).cwd, cwd);
  assert.equal((await limited.call('job_run', { sessionId, task: 'more' })).ok, true);
  await run({ cwd: outside, requestId: 'not-theirs', task: 'elsewhere' });
  const grants = [
    { cwd: outside },
    { allow: ['true'] },
    { writable: [outside] },
    { after: ['not-theirs'] },
    { permission: 'danger-full-access' },
  ];
  for (const more of grants) await limited.refused('job_run', { ...job, ...more }, 'forbidden');
});

test("a job that an isolated job delegates lands in its copy, and cannot reach the user's folder", async () => {
  const cwd = checkout(host);
  const delegate = (args) => `@tool rice_job_run ${JSON.stringify(args)}`;
  const task = [
    delegate({ task: '@bash touch by-child' }),
    delegate({ task: '@bash touch escaped', cwd, isolate: false }),
  ].join('\n@then\n');
  const parent = await run({ cwd, task, apply: false });
  assert.deepEqual([parent.filesChanged, parent.delegated.length], [[`${cwd}/by-child`], 1]);
  assert.equal(git(cwd, 'status', '--short'), '');
  assert.equal((await call('request_list', { cwd })).requests.length, 2);
});

test('bad arguments are refused before anything is made', async () => {
  const cwd = checkout(host);
  const { sessionId } = await run({ cwd, task: 'first' });
  const before = [(await call('session_list')).total, await call('request_list', { limit: 1 })];
  const cases = [
    [{ cwd: undefined }, 'invalid_argument', /cwd is required/],
    [{ cwd: `${cwd}/missing` }, 'invalid_argument', /cannot be opened/],
    [{ sessionId }, 'invalid_argument', /follow-up/],
    [{ sessionId, cwd: undefined, isolate: false }, 'invalid_argument', /works in a copy/],
    [{ model: 'nothing' }, 'invalid_argument', /deepseek-official\/deepseek-flash/],
    [{ outputSchema: '{"type": 7}' }, 'invalid_argument', /outputSchema/],
    [{ outputSchema: '{"$ref": "other.json"}' }, 'invalid_argument', /\$ref/],
    [{ outputSchema: `{"title": "${'x'.repeat(70_000)}"}` }, 'too_large', /64 KiB/],
    [{ after: ['unknown'] }, 'not_found', /unknown/],
    [{ after: ['bad'] }, 'invalid_argument', /cycle/],
    [{ retries: 11 }, 'too_large', /10/],
    [{ isolate: false, apply: false }, 'invalid_argument', /copy/],
    [{ writable: ['relative'] }, 'invalid_argument', /writable/],
  ];
  for (const [more, code, words] of cases)
    await host.mcp.refused('job_run', { cwd, task: 't', requestId: 'bad', ...more }, code, words);
  const after = [(await call('session_list')).total, await call('request_list', { limit: 1 })];
  assert.deepEqual(after, before);
  await host.mcp.refused('session_fork', { sessionId }, 'conflict', /copy/);
});

test('a retry gives the same job in every phase, and a cancel ends its check', async (t) => {
  await host.configure(t, { maxRunningJobs: 1, defaultModel: 'deepseek-v4-pro' });
  const [cwd, marks] = [checkout(host), host.folder()];
  await start({ cwd, requestId: 'ahead', task: '@gate ahead' });
  const verify = `while :; do echo >> ${marks}/ticks; sleep 0.02; done`;
  const job = {
    cwd,
    requestId: 'same',
    task: '@gate same\n@bash touch f',
    verify,
    writable: [marks],
  };
  const { sessionId } = await start(job);
  for (const [phase, gate] of [['waiting', 'ahead'], ['working', 'same'], ['checking']]) {
    await inPhase('same', phase);
    assert.partialDeepStrictEqual(await start(job), { sessionId, phase });
    if (gate) await host.model.open(gate);
  }
  await host.mcp.refused('job_run', { ...job, verify: 'true' }, 'conflict');
  await until('the check', () => read(marks, 'ticks'));
  assert.equal((await call('session_cancel', { requestId: 'same' })).status, 'cancelled');
  const ticks = read(marks, 'ticks');
  const { status, diff, model } = await run(job);
  assert.deepEqual([status, diff.state, model.model], ['cancelled', 'held', 'deepseek-v4-pro']);
  await run({ cwd, task: '@bash sleep 0.2' });
  assert.deepEqual([read(marks, 'ticks'), read(cwd, 'f')], [ticks, undefined]);
});
