// Finding jobs, adding them up and clearing up after them: request_list, and rice jobs, usage, prune and backup.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { MODEL, useHost } from './support/host.js';

const host = useHost();
const json = async (...args) => JSON.parse(await host.rice(...args, '--json'));
const LONG_TASK = `@tokens 1000\n@echo ${'filler '.repeat(50)}the Überweisung`;
const made = {};

async function fill() {
  const root = host.folder();
  fs.mkdirSync(`${root}/below`);
  const limited = await host.client(await host.newToken('limited', '--root', root));
  const run = async (requestId, task, cwd, client = host.mcp) => {
    made[requestId] = await host.session({ requestId, task, cwd }, client);
    await client.settle(requestId);
  };
  await run('first', LONG_TASK, root);
  await run('failed', '@fail 400', `${root}/below`, limited);
  await run('elsewhere', 'hello\n\u001b[31mthere', host.folder());
  Object.assign(made, { root, limited });
}

test("request_list filters by caller, folder, time, text and ok, within the caller's rights", async () => {
  await fill();
  const ids = async (args, client = host.mcp) =>
    (await client.call('request_list', args)).requests.map((row) => row.requestId).join(' ');
  const { createdAt } = (await host.mcp.call('request_list')).requests[1];
  for (const [args, expected] of [
    [{ caller: 'limited' }, 'failed'],
    [{ cwd: made.root }, 'failed first'],
    [{ cwd: made.root.slice(0, -1) }, ''],
    [{ since: createdAt }, 'elsewhere failed'],
    [{ until: createdAt }, 'first'],
    [{ text: 'überWEISUNG' }, 'first'],
    [{ text: '%' }, ''],
    [{ ok: false }, 'failed'],
    [{ ok: true, cwd: made.root }, 'first'],
  ])
    assert.equal(await ids(args), expected, JSON.stringify(args));
  assert.equal(await ids({ text: 'hello' }, made.limited), '');
  for (const tool of ['request_list', 'session_list'])
    await host.mcp.refused(tool, { cwd: 'project' }, 'invalid_argument', /not absolute/);
  assert.deepEqual(await host.mcp.call('session_result', { requestId: 'first', readTask: true }), {
    requestId: 'first',
    task: LONG_TASK,
  });
});

test("totals equal the sum of the jobs' own results", async () => {
  const tokens = async (...ids) =>
    (await host.mcp.settle(...ids)).reduce((sum, row) => sum + row.usage.totalTokens, 0);
  const { totals, groups } = await host.mcp.call('request_list', { totalsBy: 'caller' });
  assert.deepEqual(
    [totals.jobs, totals.ok, totals.usage.totalTokens],
    [3, 2, await tokens('first', 'failed', 'elsewhere')],
  );
  assert.deepEqual(
    groups.map(({ key, jobs }) => `${key} ${jobs}`),
    ['main 2', 'limited 1'],
  );
  const seen = await made.limited.call('request_list', { totalsBy: 'folder' });
  assert.deepEqual(
    [seen.totals.jobs, seen.totals.usage.totalTokens],
    [2, await tokens('first', 'failed')],
  );
  const printed = await host.rice('usage');
  assert.match(printed, new RegExp(`^${MODEL.provider}/${MODEL.model} `, 'm'));
  assert.match(printed, new RegExp(`^all +3 +2 .* ${totals.usage.totalTokens}$`, 'm'));
  assert.match((await json('usage', '--by', 'day')).groups[0].key, /^\d{4}-\d\d-\d\d$/);
});

test('rice jobs prints one line for each job, and takes the filters', async () => {
  const lines = (await host.rice('jobs')).split('\n');
  assert.equal(lines.length, 4);
  assert.match(lines[1], /^elsewhere +completed .* main +hello \ufffd\[31mthere$/);
  const ids = async (...args) => (await json('jobs', ...args)).requests.map((row) => row.requestId);
  assert.deepEqual(await ids('--failed', '--since', '1h'), ['failed']);
  assert.deepEqual(await ids('--until', '2001-01-01'), []);
  assert.deepEqual(await ids('-n', '1'), ['elsewhere']);
  assert.equal((await host.cli(['jobs', '--since', 'lately'])).code, 2);
});

test("prune archives callers' old sessions, and leaves a person's, a busy and a new one", async () => {
  const { sessionId: persons } = await host.ui.call('session/create', {
    request: { cwd: host.folder() },
  });
  const busy = await host.session({ requestId: 'busy', task: '@gate busy' });
  await host.model.reached('@gate busy');
  const archived = async () =>
    (await host.mcp.call('session_archive_list')).sessions.map((row) => row.sessionId).sort();
  const old = [made.first, made.failed, made.elsewhere].sort();
  assert.deepEqual(await json('prune'), []);
  const planned = await json('prune', '--older-than', '0s', '--dry-run');
  assert.deepEqual([planned.map((row) => row.sessionId).sort(), await archived()], [old, []]);
  assert.match(await host.rice('prune', '--older-than', '0s'), /Archived 3 sessions/);
  assert.deepEqual(await archived(), old, `${persons} and ${busy} stay`);
});

test("prune frees the copy of a job's session, and its changes can still be applied", async () => {
  const cwd = host.folder();
  const mark = `${crypto.randomUUID()}.txt`;
  const task = `@bash echo new > ${mark}`;
  const job = { cwd, requestId: 'copied', task, apply: false, waitMs: 120_000 };
  const { sessionId, ok } = await host.mcp.call('job_run', job);
  assert.ok(ok);
  const { cwd: copy } = (await host.ui.call('session/list', { _request: {} })).items.find(
    (item) => item.sessionId === sessionId,
  );
  assert.ok(copy !== cwd && fs.existsSync(`${copy}/${mark}`), copy);
  await host.rice('prune', '--older-than', '0s');
  assert.equal(fs.existsSync(`${copy}/${mark}`), false);
  await host.rice('apply', 'copied');
  assert.equal(fs.readFileSync(`${cwd}/${mark}`, 'utf8'), 'new\n');
});

test('while dsh is down, jobs, usage and wait read what has settled', async () => {
  const reads = () =>
    Promise.all([
      json('jobs', '--cwd', made.root),
      json('usage', '--cwd', made.root),
      json('wait', 'first'),
    ]);
  const whileUp = await reads();
  await host.stop();
  assert.deepEqual(await reads(), whileUp);
  const exitOf = async (...args) => (await host.cli(args)).code;
  assert.deepEqual(
    [
      await exitOf('wait', 'failed'),
      await exitOf('wait', 'first', 'nobody'),
      await exitOf('cancel', 'busy'),
    ],
    [1, 5, 5],
  );
  const elsewhere = ['--home', host.folder()];
  assert.equal(await exitOf(...elsewhere, 'jobs'), 5);
  assert.equal(await exitOf(...elsewhere, 'backup', `${host.dir}/empty.db`), 1);
  assert.deepEqual(fs.readdirSync(elsewhere[1]), []);
});
