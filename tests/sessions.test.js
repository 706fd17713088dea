// Lists, history, search, forks, commands and archiving, on live sessions, cold ones and those made in dsh's UI.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { MODEL, useHost } from './support/host.js';
import { untilTurns } from './support/observe.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
const prompt = (sessionId, task, more) =>
  call('session_prompt', { sessionId, task, timeoutMs: 600_000, ...more });
const ids = (rows) => rows.map((row) => row.sessionId);
const NONE = 'session-none';

/** For each tool, a bad input and the error that it gets. */
const BAD_INPUTS = {
  approval_answer: [{ sessionId: NONE, decision: 'allow' }, 'invalid_argument'],
  approval_list: [{ sessionIds: 7 }, 'invalid_argument'],
  approval_policy: [{ sessionId: NONE, action: 'set' }, 'invalid_argument'],
  attachment_read: [{ sessionId: NONE, attachmentId: 'sha256:0' }, 'not_found'],
  bridge_call: [{ endpoint: 'session/lst' }, 'not_found'],
  bridge_describe: [{ namespace: 'nothing' }, 'invalid_argument'],
  dsh_get_started: [{ section: 'index' }, 'invalid_argument'],
  dsh_list_tools: [{ all: true }, 'invalid_argument'],
  dsh_status: [{ verbose: true }, 'invalid_argument'],
  echo: [{ text: ['a'] }, 'invalid_argument'],
  job_apply: [{ requestId: 'never-sent' }, 'not_found'],
  job_diff: [{ requestId: 'never-sent' }, 'not_found'],
  job_run: [{ cwd: 'relative', task: 'hi' }, 'invalid_argument'],
  job_undo: [{ requestId: 'never-sent' }, 'not_found'],
  model_list: [{ provider: 'nobody' }, 'invalid_argument'],
  permission_list: [{ sessionId: NONE }, 'invalid_argument'],
  question_answer: [
    { sessionId: NONE, questionId: 'q', answers: [{ label: 'A' }] },
    'invalid_argument',
  ],
  request_list: [{ cursor: 'page two' }, 'invalid_argument'],
  session_archive: [{ sessionId: NONE }, 'not_found'],
  session_archive_list: [{ limit: 0 }, 'invalid_argument'],
  session_cancel: [{}, 'invalid_argument'],
  session_command: [{ sessionId: NONE, action: 'run' }, 'invalid_argument'],
  session_create: [{ cwd: '/' }, 'invalid_argument'],
  session_fork: [{ sessionId: NONE, atSeq: -1 }, 'invalid_argument'],
  session_history: [{ sessionId: NONE, roles: ['system'] }, 'invalid_argument'],
  session_list: [{ limit: 101 }, 'too_large'],
  session_meta: [{ sessionId: '../../etc/passwd' }, 'not_found'],
  session_poll: [{ sessionIds: [NONE], requestIds: ['r'] }, 'invalid_argument'],
  session_prompt: [{ sessionId: NONE, task: 'hi' }, 'not_found'],
  session_queue: [{ sessionId: NONE, action: 'edit', itemId: 'x' }, 'invalid_argument'],
  session_rename: [{ sessionId: 's'.repeat(5000), title: 't' }, 'not_found'],
  session_result: [{ requestId: 'never-sent' }, 'not_found'],
  session_search: [{ query: '  ' }, 'invalid_argument'],
  session_select_model: [{ sessionId: NONE, ...MODEL }, 'not_found'],
  session_set_permission: [{ sessionId: NONE, permission: 'root' }, 'invalid_argument'],
  session_submit: [{ sessionId: NONE, task: 'hi', requestId: 'r'.repeat(201) }, 'too_large'],
  session_unarchive: [{ sessionId: NONE }, 'not_found'],
  subagent_list: [{ parentSessionId: NONE }, 'not_found'],
  workspace_list: [{ cursor: '-1' }, 'invalid_argument'],
};

test('every tool refuses a bad input with a code', async () => {
  const { tools } = await host.mcp.request('tools/list');
  assert.deepEqual(Object.keys(BAD_INPUTS), tools.map((listed) => listed.name).sort());
  for (const [name, [args, code]] of Object.entries(BAD_INPUTS))
    await host.mcp.refused(name, args, code);
});

test('the catalogues and the guide', async () => {
  const models = await call('model_list', { provider: MODEL.provider });
  assert.deepEqual(
    [models.default, models.presets],
    [MODEL, ['standard', 'ptc', 'minimal', 'cordis']],
  );
  assert.deepEqual(
    (await call('permission_list')).options.map((option) => option.value),
    ['read-only', 'workspace-write', 'danger-full-access'],
  );
  assert.ok(
    (await call('dsh_list_tools')).tools.some((listed) => listed.name === 'rice_session_prompt'),
  );
  const status = await call('dsh_status');
  assert.deepEqual(
    [status.endpoint, status.caller.name, status.connections[0].sessionId],
    [host.url, 'main', host.mcp.session],
  );
  const sections = await Promise.all(
    ['concepts', 'workflows', 'results', 'errors', 'limits'].map((section) =>
      call('dsh_get_started', { section }),
    ),
  );
  assert.equal(sections.join(''), await call('dsh_get_started'));
});

test('lists filter and page, follow changes made in the UI, and call dsh no more', async () => {
  const cwd = host.folder();
  fs.mkdirSync(`${cwd}/deep`);
  const made = [];
  for (const spec of [
    { cwd, title: 'Alpha' },
    { cwd, title: 'Beta' },
    { cwd: `${cwd}/deep`, title: 'alphabet' },
  ])
    made.unshift(await host.session(spec));
  const first = await call('session_list', { cwd, limit: 2 });
  const calls = (await host.stats()).hostCalls;
  made.unshift((await host.ui.call('session/create', { request: { cwd } })).sessionId);
  await host.ui.call('session/rename', { request: { sessionId: made[0], title: 'From the UI' } });
  const second = await call('session_list', { cwd, limit: 2, cursor: first.nextCursor });
  assert.deepEqual(
    [first.total, ids([...first.sessions, ...second.sessions]), second.nextCursor],
    [3, made.slice(1), undefined],
  );
  assert.deepEqual(ids((await call('session_list', { title: 'ALPHA' })).sessions), [
    made[1],
    made[3],
  ]);
  const [row] = (await call('session_list', { title: 'the ui' })).sessions;
  assert.deepEqual(
    [row.sessionId, row.cwd, row.agentPreset, row.permission, row.archived],
    [made[0], cwd, 'standard', 'workspace-write', false],
  );
  assert.equal((await host.stats()).hostCalls, calls);

  const workspace = (await call('workspace_list')).workspaces.find(
    (candidate) => candidate.path === cwd,
  );
  assert.deepEqual(workspace.sessionIds.toSorted(), made.slice(2).sort());
  assert.equal((await prompt(made[0], 'from rice')).assistantTail, 'echo: from rice');
  assert.equal(
    (await call('session_rename', { sessionId: made[0], title: '新名字' })).title,
    '新名字',
  );
  assert.deepEqual(ids((await call('session_list', { title: '名字' })).sessions), [made[0]]);
});

test('history and request_list page backwards', async () => {
  const sessionId = await host.session();
  for (const [n, task] of ['one', '@bash echo two', `three ${'x'.repeat(300)}`].entries())
    await prompt(sessionId, task, { requestId: `paged-${n}` });
  const newest = await call('session_history', { sessionId, limit: 2 });
  assert.deepEqual(
    newest.turns.map((entry) => [entry.role, entry.text.length, entry.truncated]),
    [
      ['user', 200, true],
      ['assistant', 312, undefined],
    ],
  );
  const older = await call('session_history', { sessionId, beforeIndex: newest.nextBeforeIndex });
  assert.deepEqual(
    [older.turns.map((entry) => entry.text.trim()), older.nextBeforeIndex],
    [['one', 'echo: one', '@bash echo two', 'tool-result: two'], undefined],
  );
  const { turns } = await call('session_history', {
    sessionId,
    roles: ['tool_call', 'tool_result', 'turn_end'],
  });
  assert.deepEqual(
    turns.map((entry) => entry.kind ?? entry.name ?? entry.text.trim()),
    ['completed', 'bash', 'two', 'completed', 'completed'],
  );
  const meta = await call('session_meta', { sessionId });
  assert.deepEqual(
    [meta.state, meta.turn, meta.step.total, meta.context.tokens],
    ['idle', { started: 3, completed: 3, open: false }, 4, 130],
  );

  const page = await call('request_list', { sessionId, status: 'completed', limit: 2 });
  const rest = await call('request_list', { sessionId, cursor: page.nextCursor });
  assert.deepEqual(
    [...page.requests, ...rest.requests].map((job) => job.requestId),
    ['paged-2', 'paged-1', 'paged-0'],
  );
  assert.deepEqual((await call('request_list', { sessionId, status: 'running' })).requests, []);
});

test('results carry changed files and commands with exit codes, in each preset', async () => {
  const write = { file_path: 'made.txt', content: 'one' };
  const edit = { file_path: 'made.txt', old_string: 'one', new_string: 'two' };
  const code = `await tools.write(${JSON.stringify(write)}); await tools.edit(${JSON.stringify(edit)}); for (const command of ['true', '(exit 3)']) await tools.bash({description: 'd', command})`;
  const tasks = {
    standard: `@tool write ${JSON.stringify(write)}\n@tool edit ${JSON.stringify(edit)}\n@tool read {"file_path": "/etc/passwd"}\n@bash true\n@bash (exit 3)`,
    ptc: tool('run_code', { description: 'd', code }),
    minimal: '@tool bash {"command": "true"}\n@tool bash {"command": "(exit 3)"}',
  };
  for (const [preset, task] of Object.entries(tasks)) {
    const cwd = host.folder();
    const result = await prompt(await host.session({ cwd, preset }), task, { detail: 'normal' });
    assert.deepEqual(
      result.commands,
      [
        { command: 'true', exitCode: 0 },
        { command: '(exit 3)', exitCode: 3 },
      ],
      preset,
    );
    assert.deepEqual(
      result.filesChanged,
      preset === 'minimal' ? undefined : [`${cwd}/made.txt`],
      preset,
    );
    assert.deepEqual(
      [result.toolCalls.length, result.preset, result.background],
      [result.toolCallCount, preset, undefined],
    );
  }
});

test("a fork has its parent's history and model, and runs none of its queued jobs", async () => {
  const parent = await host.session({ model: 'deepseek-v4-pro' });
  await host.mcp.refused('session_fork', { sessionId: parent }, 'conflict');
  await call('session_submit', {
    sessionId: parent,
    requestId: 'root',
    task: '@gate root\n@echo the past',
  });
  await host.model.reached('@gate root');
  await call('session_submit', {
    sessionId: parent,
    requestId: 'queued-behind',
    task: "the parent's job",
  });
  await host.model.open('root');
  await host.mcp.settle('queued-behind');
  const atSeq = (await call('session_history', { sessionId: parent, roles: ['turn_end'] })).turns[0]
    .index;

  const forks = await Promise.all(
    [1, 2].map(() => call('session_fork', { sessionId: parent, atSeq, requestId: 'fork-once' })),
  );
  const [{ sessionId }] = forks;
  assert.equal(forks[1].sessionId, sessionId);
  // Typed in the UI, so that nothing but the fork itself has cleared the inbox.
  await host.ui.type(sessionId, 'in the fork');
  await host.model.reached('in the fork');
  const result = await prompt(sessionId, 'and on');
  assert.deepEqual([result.model.model, result.turn], ['deepseek-v4-pro', 3]);
  assert.deepEqual(
    (await call('session_history', { sessionId, roles: ['assistant'] })).turns.map(
      (entry) => entry.text,
    ),
    ['the past', 'echo: in the fork', 'echo: and on'],
  );
  assert.deepEqual(
    (await host.model.asked("the parent's job")).map((request) => request.session),
    [parent],
  );
  assert.equal((await call('session_result', { requestId: 'queued-behind' })).status, 'completed');
});

test('slash commands run, and /permission goes through the policy', async () => {
  const sessionId = await host.session();
  const run = (name, args) => ({ sessionId, action: 'run', name, args });
  assert.ok(
    (await call('session_command', { sessionId, action: 'list' })).commands.some(
      (command) => command.name === 'compact',
    ),
  );
  assert.equal(
    (await call('session_command', run('/permission', 'read-only'))).line,
    '/permission read-only',
  );
  assert.equal((await call('session_meta', { sessionId })).sandbox, 'read-only');
  assert.equal((await call('session_command', run('goal'))).result.kind, 'success');
  await host.mcp.refused(
    'session_command',
    run('permission', 'everything'),
    'invalid_argument',
    /workspace-write/,
  );
  await host.mcp.refused(
    'session_command',
    run('nothing'),
    'invalid_argument',
    /unknown command.*compact/,
  );
  await host.mcp.refused('session_command', run('feedback', 'hello'), 'forbidden');
  assert.equal((await call('session_meta', { sessionId })).turn.started, 0);
});

test('an archived session takes no job until it is brought back', async () => {
  const sessionId = await host.session();
  await call('session_submit', { sessionId, requestId: 'busy', task: '@gate busy' });
  await call('session_submit', { sessionId, requestId: 'waiting', task: 'kept for later' });
  await host.mcp.refused('session_archive', { sessionId }, 'conflict', /stopActivity/);
  await call('session_archive', { sessionId, stopActivity: true });
  assert.deepEqual(await host.mcp.statuses('busy', 'waiting'), ['cancelled', 'parked']);
  assert.deepEqual(ids((await call('session_archive_list')).sessions), [sessionId]);
  assert.ok(!ids((await call('session_list', { archived: false })).sessions).includes(sessionId));
  await host.mcp.refused('session_submit', { sessionId, task: 'no' }, 'conflict', /archived/);
  await host.mcp.refused('session_queue', { sessionId, action: 'resume' }, 'conflict', /archived/);
  for (const wasArchived of [true, false])
    assert.equal((await call('session_unarchive', { sessionId })).wasArchived, wasArchived);
  await call('session_queue', { sessionId, action: 'resume' });
  assert.equal((await host.mcp.settle('waiting'))[0].assistantTail, 'echo: kept for later');

  await host.ui.call('workspace/archiveSession', { request: { sessionId } });
  await until(
    'the archiving in the UI',
    async () => (await call('session_meta', { sessionId })).archived,
  );
});

test('after a restart, cold sessions are read and searched without waking, and go on with their model', async () => {
  const cwd = host.folder();
  const sessionId = await host.session({ cwd, title: 'Cold one' });
  await prompt(sessionId, 'The Quick brown fox');
  assert.deepEqual(ids((await call('session_search', { query: 'quick BROWN' })).results), [
    sessionId,
  ]);
  await call('session_select_model', {
    sessionId,
    ...MODEL,
    model: 'deepseek-v4-pro',
    reasoningEffort: 'low',
  });
  const typed = await host.ui.type(sessionId, '请修复这个登录问题，谢谢');
  await untilTurns(host, sessionId, 2);
  const others = await Promise.all([1, 2, 3].map(() => host.session({ cwd, task: 'soon cold' })));
  await call('session_poll', { sessionIds: others, until: 'all', waitMs: 600_000 });
  await host.restart();

  assert.equal(
    (await call('session_list', { cwd, title: 'cold one' })).sessions[0].model.model,
    'deepseek-v4-pro',
  );
  for (const [query, snippet] of [
    ['登录', /登录问题/],
    ['修复这个登录问题', /请修复/],
    ['quick brown fox', /Quick brown/],
  ]) {
    const { results } = await call('session_search', { query });
    assert.deepEqual(ids(results), [sessionId]);
    assert.match(results[0].snippet, snippet);
  }
  assert.deepEqual((await call('session_search', { query: '%' })).results, []);
  assert.equal((await call('session_history', { sessionId })).source, 'persisted');
  assert.equal(
    (await call('session_result', { sessionId, requestId: typed })).assistantTail,
    'echo: 请修复这个登录问题，谢谢',
  );
  assert.equal((await call('session_result', { sessionId })).requestId, typed);
  assert.deepEqual((await call('session_queue', { sessionId, action: 'list' })).queued, []);
  assert.equal(
    (await call('session_poll', { sessionIds: [sessionId] })).sessions[0].state,
    'inactive',
  );
  assert.equal((await call('session_cancel', { sessionId })).cancelled, true);
  assert.equal((await call('session_archive_list')).total, 1);
  const listed = (await host.ui.call('session/list', { _request: {} })).items;
  assert.deepEqual(
    listed.filter((item) => item.agentAvailable),
    [],
  );

  await host.mcp.refused(
    'session_submit',
    { sessionId, requestId: typed, task: 'an id from the log' },
    'conflict',
  );
  const result = await prompt(sessionId, 'warm again');
  assert.deepEqual(result.model, { ...MODEL, model: 'deepseek-v4-pro', reasoningEffort: 'low' });
  assert.equal((await host.model.asked('warm again'))[0].model, 'deepseek-v4-pro');
  assert.equal(
    (await call('session_history', { sessionId, limit: 1 })).turns[0].text,
    'echo: warm again',
  );
  await call('session_rename', { sessionId: others[0], title: 'Renamed cold' });
  await call('session_set_permission', { sessionId: others[1], permission: 'read-only' });
  assert.equal(
    (await prompt((await call('session_fork', { sessionId: others[2] })).sessionId, 'forked cold'))
      .turn,
    2,
  );
});
