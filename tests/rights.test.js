// Who may do what: limited tokens, and dsh's own sessions through the native tools.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { useHost } from './support/host.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
const say = async (sessionId, task) =>
  (await call('session_prompt', { sessionId, task, timeoutMs: 600_000, detail: 'full' }))
    .assistantText;
const directive = (name, args) => tool(`rice_${name}`, args);

/** A session as a caller, with the same `call` and `refused` as an MCP client. */
function native(sessionId) {
  return {
    async call(name, args = {}) {
      const said = await say(sessionId, directive(name, args));
      assert.match(said, /^tool-result: /);
      return JSON.parse(said.slice('tool-result: '.length));
    },
    async refused(name, args, code, pattern = /./) {
      const said = await say(sessionId, directive(name, args));
      assert.match(said, new RegExp(`^tool-error: .*"code":"${code}"`));
      assert.match(said, pattern);
    },
  };
}

test('a workspace-write session delegates a job and reads the result', async () => {
  const cwd = host.folder();
  const own = await host.session({ cwd });
  const boss = native(own);
  const { sessionId, permission } = await boss.call('session_create', host.spec({ cwd }));
  assert.equal(permission, 'workspace-write');
  const { requestId, assistantTail } = await boss.call('session_prompt', {
    sessionId,
    task: 'for the boss',
  });
  assert.equal(assistantTail, 'echo: for the boss');
  assert.equal((await boss.call('session_result', { requestId })).assistantTail, assistantTail);
  assert.equal((await boss.call('session_meta')).sessionId, own);
  assert.equal((await boss.call('session_command', { action: 'list' })).sessionId, own);
  assert.equal((await call('request_list', { sessionId })).requests[0].caller, `session:${own}`);
  await host.mcp.refused('session_meta', {}, 'invalid_argument', /sessionId/);
});

const CALLERS = {
  'a workspace-write session': async (cwd) => native(await host.session({ cwd })),
  'a limited token': async (cwd) =>
    host.client(
      await host.newToken(cwd.split('/').pop(), '--permission', 'workspace-write', '--root', cwd),
    ),
};
for (const [who, make] of Object.entries(CALLERS)) {
  test(`${who} gains nothing`, async () => {
    const [cwd, outside] = [host.folder(), host.folder()];
    fs.symlinkSync(outside, `${cwd}/link`);
    fs.mkdirSync(`${cwd}-sibling`);
    const caller = await make(cwd);
    const sessions = (await call('session_list')).total;
    for (const path of [
      outside,
      `${cwd}/link`,
      `${cwd}/..`,
      `${cwd}/../${outside.split('/').pop()}`,
      `${cwd}-sibling`,
    ]) {
      await caller.refused(
        'session_create',
        host.spec({ cwd: path }),
        'forbidden',
        /outside your folders/,
      );
    }
    await caller.refused(
      'session_create',
      host.spec({ cwd, permission: 'danger-full-access' }),
      'forbidden',
    );
    await caller.refused(
      'session_create',
      host.spec({ cwd, preset: 'cordis', permission: 'read-only' }),
      'forbidden',
      /cordis/,
    );
    assert.equal((await call('session_list')).total, sessions);

    const stronger = [
      { cwd, permission: 'danger-full-access' },
      { cwd, preset: 'cordis' },
      { cwd: outside },
    ];
    for (const sessionId of await Promise.all(stronger.map((spec) => host.session(spec)))) {
      const attempts = [
        ['session_submit', { task: 'hello' }],
        ['session_fork', {}],
        ['session_cancel', {}],
        ['session_queue', { action: 'resume' }],
        ['session_set_permission', { permission: 'read-only' }],
        ['session_command', { action: 'run', name: 'goal', args: 'do things' }],
      ];
      for (const [name, args] of attempts)
        await caller.refused(name, { sessionId, ...args }, 'forbidden');
    }

    const { sessionId } = await caller.call(
      'session_create',
      host.spec({ cwd, permission: 'read-only' }),
    );
    await caller.call('session_set_permission', { sessionId, permission: 'workspace-write' });
    await caller.refused(
      'session_set_permission',
      { sessionId, permission: 'danger-full-access' },
      'forbidden',
    );
    for (const args of [
      { name: 'permission', args: 'danger-full-access' },
      { name: '/permission\tdanger-full-access' },
    ]) {
      await caller.refused('session_command', { sessionId, action: 'run', ...args }, 'forbidden');
    }
    await caller.refused(
      'bridge_call',
      { endpoint: 'session/rename', args: { request: { sessionId, title: 't' } } },
      'forbidden',
    );

    const asked = await caller.call('session_prompt', {
      sessionId,
      task: `@approve touch ${outside}/escaped`,
    });
    const approval = { sessionId, approvalId: asked.pendingApprovals[0].approvalId };
    await caller.refused(
      'approval_answer',
      { ...approval, decision: 'allow' },
      'forbidden',
      /full access/,
    );
    await caller.call('approval_answer', { ...approval, decision: 'reject' });
    await host.mcp.settle(asked.requestId);
    assert.deepEqual(
      [fs.readdirSync(outside), (await call('session_meta', { sessionId })).permission],
      [[], 'workspace-write'],
    );

    const overHome = await make(host.dir);
    for (const path of [host.dir, host.home, host.state])
      await overHome.refused('session_create', host.spec({ cwd: path }), 'forbidden', /DSH_HOME/);
    await overHome.call('session_create', host.spec({ cwd: host.home, permission: 'read-only' }));
  });
}

test('a folder that is swapped for a link after a job was let in leads nowhere', async () => {
  const [cwd, outside] = [host.folder(), host.folder()];
  fs.mkdirSync(`${cwd}/sub`);
  const limited = await host.client(await host.newToken('swapper', '--root', cwd));
  await limited.call(
    'session_create',
    host.spec({
      cwd: `${cwd}/sub`,
      requestId: 'swapped',
      task: '@gate swap\n@bash touch a\n@tool write {"file_path": "b", "content": ""}',
    }),
  );
  await host.model.reached('@gate swap');
  fs.rmdirSync(`${cwd}/sub`);
  fs.symlinkSync(outside, `${cwd}/sub`);
  await host.model.open('swap');
  assert.match((await limited.settle('swapped'))[0].assistantTail, /leads somewhere else/);
  assert.deepEqual(fs.readdirSync(outside), []);
});

test('no session changes its own permission, even with full access', async () => {
  for (const permission of ['workspace-write', 'danger-full-access']) {
    const sessionId = await host.session({ permission });
    await native(sessionId).refused(
      'session_set_permission',
      { sessionId, permission: 'danger-full-access' },
      'forbidden',
      /its own permission/,
    );
    await native(sessionId).refused(
      'session_command',
      { action: 'run', name: 'permission', args: 'read-only' },
      'forbidden',
      /its own permission/,
    );
    await native(sessionId).refused(
      'approval_policy',
      { sessionId, action: 'set', policy: 'ask' },
      'forbidden',
      /its own permission/,
    );
  }
});

test('a fork does not bring back a permission that its parent has lost', async () => {
  const cwd = host.folder();
  const sessionId = await host.session({ cwd, permission: 'danger-full-access' });
  await say(sessionId, 'with full access');
  const atSeq = (await call('session_history', { sessionId, roles: ['turn_end'] })).turns[0].index;
  await call('session_set_permission', { sessionId, permission: 'read-only' });
  const reader = await host.client(await host.newToken('reader', '--permission', 'read-only'));
  const fork = await reader.call('session_fork', { sessionId, atSeq });
  assert.equal((await call('session_meta', { sessionId: fork.sessionId })).sandbox, 'read-only');
  assert.equal((await reader.call('session_create', host.spec())).permission, 'read-only');
});

test('a token with roots reads only what is under them', async () => {
  const cwd = host.folder();
  const rooted = await host.client(await host.newToken('rooted', '--root', cwd));
  const [inside, sessionId] = [await host.session({ cwd }), await host.session()];
  await say(inside, 'a shared phrase');
  const { requestId } = await call('session_prompt', { sessionId, task: 'a shared phrase' });
  for (const name of ['session_meta', 'session_history', 'session_result'])
    await rooted.refused(name, { sessionId }, 'forbidden');
  await rooted.refused('session_result', { requestId }, 'forbidden');
  await rooted.refused('session_poll', { requestIds: [requestId] }, 'forbidden');
  await rooted.refused('session_poll', { sessionIds: [sessionId] }, 'forbidden');
  await rooted.refused(
    'bridge_call',
    { endpoint: 'session/list', args: { _request: {} } },
    'forbidden',
  );
  await rooted.refused(
    'session_submit',
    { sessionId: inside, task: 'look', attachments: [{ path: host.settingsFile }] },
    'forbidden',
  );
  for (const part of ['', '/history', '/events', '/activity'])
    await assert.rejects(
      rooted.request('resources/read', { uri: `dsh://sessions/${sessionId}${part}` }),
      /outside/,
    );
  const lists = ['session_list', 'request_list', 'workspace_list'].map((name) => rooted.call(name));
  for (const listed of await Promise.all([
    ...lists,
    rooted.call('session_search', { query: 'shared phrase' }),
    rooted.request('resources/list'),
  ])) {
    assert.deepEqual(
      [...new Set(JSON.stringify(listed).match(/session-[0-9a-f-]{36}/g))],
      [inside],
    );
  }
});

test('a token that is revoked while it waits gets nothing more', async () => {
  const brief = await host.client(await host.newToken('brief'));
  const waiting = brief.reply('session_prompt', {
    sessionId: await host.session(),
    task: '@gate revoked\n@echo secret',
    timeoutMs: 600_000,
  });
  await host.model.reached('@gate revoked');
  await host.operator('tokens/revoke', { name: 'brief' });
  await host.model.open('revoked');
  assert.equal((await waiting).value.code, 'forbidden');
});

test('the native tools work in all four presets, with typed arguments under ptc', async () => {
  for (const preset of ['standard', 'minimal', 'cordis']) {
    assert.match(
      await say(await host.session({ preset }), directive('echo', { text: preset })),
      new RegExp(`^tool-result: echo: ${preset} @`),
    );
  }
  const sessionId = await host.session({ preset: 'ptc' });
  const code = 'return (await tools.rice_session_meta({})).sessionId';
  assert.equal(
    await say(sessionId, tool('run_code', { description: 'd', code })),
    `tool-result: ${sessionId}`,
  );
  const declared = /rice_session_poll: \{[^]*?\}/.exec(await say(sessionId, '@system'))[0];
  assert.match(
    declared,
    /requestIds\?: string\[\][^]*until\?: "change" \| "any" \| "all"[^]*waitMs\?: number/,
  );
});

test('two calls from one session run at once', async () => {
  const cwd = host.folder();
  const [boss, ...workers] = await Promise.all([1, 2, 3].map(() => host.session({ cwd })));
  const answer = say(
    boss,
    workers
      .map((sessionId, n) =>
        directive('session_prompt', { sessionId, task: `@gate pair-${n}\n@echo worker ${n}` }),
      )
      .join('\n'),
  );
  await until(
    'both workers',
    async () =>
      new Set((await host.model.asked('@gate pair-')).map((request) => request.session)).size === 3,
  );
  await Promise.all(['pair-0', 'pair-1'].map(host.model.open));
  assert.match(await answer, /worker 0[^]*worker 1/);
});

test('no session waits on itself, directly or through a cycle', async () => {
  const cwd = host.folder();
  const [a, b] = await Promise.all([1, 2].map(() => host.session({ cwd })));
  await native(a).refused(
    'session_prompt',
    { sessionId: a, task: 'myself' },
    'forbidden',
    /wait on itself/,
  );
  await native(a).refused(
    'session_poll',
    { sessionIds: [a], until: 'all', waitMs: 600_000 },
    'forbidden',
    /wait on itself/,
  );
  const back = await native(a).call('session_prompt', {
    sessionId: b,
    task: directive('session_prompt', { sessionId: a, task: 'round again' }),
  });
  assert.match(back.assistantTail, /wait on itself/);
  assert.deepEqual(
    (await call('request_list', { sessionId: a })).requests.filter((job) => job.caller !== 'main'),
    [],
  );
});

test('a model that always delegates stops at the depth limit', async () => {
  const cwd = host.folder();
  await host.session({ cwd, task: `@delegate ${cwd}` });
  await until(
    'the refusal',
    async () =>
      (await call('session_search', { query: 'maxDelegationDepth is 3' })).results.length > 0,
  );
  assert.equal((await call('session_list', { cwd })).total, 4);
});

test('depth follows the job, so sessions that exist already cannot pass work on for ever', async (t) => {
  await host.configure(t, { maxDelegationDepth: 1 });
  const cwd = host.folder();
  const [a, b, c] = await Promise.all([1, 2, 3].map(() => host.session({ cwd })));
  const relayed = await native(a).call('session_prompt', {
    sessionId: b,
    task: directive('session_submit', { sessionId: c, task: 'too deep' }),
  });
  assert.match(relayed.assistantTail, /depth limit/);
});

test('the native tools follow their settings live', async (t) => {
  const sessionId = await host.session();
  const offered = async (id = sessionId) =>
    (await say(id, '@tools')).split(/[ ,]/).filter((name) => name.startsWith('rice_'));
  assert.equal((await offered()).length, 39);
  await host.configure(t, { selfToolset: 'core' });
  assert.equal((await offered(await host.session())).length, 16);
  await host.configure(t, { selfToolsEnabled: false });
  assert.deepEqual(await offered(await host.session()), []);
  assert.match(await say(sessionId, directive('model_list', {})), /^tool-error/);
});
