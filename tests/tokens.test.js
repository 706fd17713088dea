// What a token is and is not, what ends with it, and judging its work again when things have changed.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { put, rooted, say } from './support/confined.js';
import { Host, useHost } from './support/host.js';
import { LEGACY, MODERN, send } from './support/mcp.js';
import { untilOpenWaits } from './support/observe.js';
import { png } from './support/png.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const holder = async (name, ...limits) => host.client(await host.newToken(name, ...limits));
const audit = async (action) => (await host.operator(`audit?action=${action}`)).value.records;
const becomes = (requestId, status) =>
  until(
    `${requestId} to be ${status}`,
    async () => (await host.mcp.statuses(requestId))[0] === status,
  );
const get = (route, token) =>
  send(new URL(route, host.url), {
    method: 'GET',
    headers: token ? { authorization: `Bearer ${token}` } : {},
  }).done;

const raiseInUi = (sessionId) =>
  host.ui.call('commands/execute', {
    agentId: sessionId,
    line: '/permission danger-full-access',
    submittedAttachments: [],
  });

/** Starts a job that runs until its gate, which has its name, is opened. Gives its session. */
async function hold(client, requestId, spec = {}) {
  const sessionId = await host.session({ requestId, task: `@gate ${requestId}`, ...spec }, client);
  await host.model.reached(`@gate ${requestId}`);
  return sessionId;
}

test('revoking a token ends its wait, its streams and its jobs, and those that they delegated', async () => {
  const cwd = host.folder();
  const token = await host.newToken('ended', '--root', cwd);
  const [legacy, modern] = [await host.client(token, LEGACY), await host.client(token, MODERN)];
  const child = host.spec({ cwd, requestId: 'delegated', task: '@gate delegated' });
  const task = `${tool('rice_session_create', child)}\n@then\n@gate running`;
  const sessionId = await host.session({ cwd, requestId: 'running', task }, legacy);
  await until('the child', async () => (await host.mcp.call('session_list', { cwd })).total === 2);
  await becomes('running', 'running');
  await until('its job', async () => (await host.model.asked('@gate delegated')).length === 2);
  await legacy.call('session_submit', { sessionId, requestId: 'queued', task: 'never' });
  await hold(host.mcp, 'bystander', { cwd });

  const waiting = legacy.reply('session_poll', {
    requestIds: ['bystander'],
    until: 'all',
    waitMs: 3_600_000,
  });
  const streams = [
    send(legacy.url, { method: 'GET', headers: legacy.headers() }),
    modern.start('subscriptions/listen', { notifications: { resourcesListChanged: true } }),
  ];
  await Promise.all(streams.map((stream) => stream.head));
  await untilOpenWaits(host, 1);
  await host.rice('token', 'revoke', 'ended');

  assert.equal((await waiting).value.code, 'forbidden');
  await Promise.all(streams.map((stream) => stream.done));
  for (const requestId of ['running', 'queued', 'delegated']) await becomes(requestId, 'cancelled');
  assert.deepEqual(await host.mcp.statuses('bystander'), ['running']);
  assert.deepEqual(await host.model.asked('never'), []);
  await until(
    'the record',
    async () => (await audit('job_cancel'))[0]?.detail === 'its token was revoked',
  );
});

test('a token that is made again with another root has none of the old subscriptions', async () => {
  const cwd = host.folder();
  const first = await holder('remade', '--root', cwd);
  await first.request('resources/subscribe', {
    uri: `dsh://sessions/${await host.session({ cwd })}`,
  });
  const subscriptions = async () => (await host.stats()).subscriptions;
  assert.equal(await subscriptions(), 1);
  await host.rice('token', 'revoke', 'remade');
  first.token = await host.newToken('remade', '--root', host.folder());
  await host.killRice();
  await first.call('dsh_status');
  assert.equal(await subscriptions(), 0);
});

test('limiting a token cancels the jobs that it could no longer send, and narrows the rest', async () => {
  const [cwd, marker] = [host.folder(), put(path.join(host.folder(), 'note'), 'OUTSIDE')];
  const client = await holder('narrowed');
  await hold(client, 'elsewhere');
  await hold(client, 'too-strong', { cwd, permission: 'danger-full-access' });
  await hold(client, 'kept', { cwd, task: `@gate kept\n@bash cat ${marker}` });
  await host.operator('tokens/limit', { name: 'narrowed', roots: [cwd] });
  for (const requestId of ['elsewhere', 'too-strong']) await becomes(requestId, 'cancelled');
  await host.model.open('kept');
  assert.match((await client.settle('kept'))[0].assistantTail, /No such file/);
  const [{ detail }] = await audit('token_limit');
  assert.equal(detail, `danger-full-access (anywhere) -> workspace-write (${cwd})`);
});

test('a queued job is parked when its session is raised above its sender', async () => {
  const cwd = host.folder();
  const client = await rooted(host, cwd);
  const sessionId = await hold(host.mcp, 'ahead', { cwd });
  await client.call('session_submit', { sessionId, requestId: 'behind', task: 'too low' });
  await host.mcp.call('session_submit', { sessionId, requestId: 'entitled', task: 'hello' });
  await raiseInUi(sessionId);
  await becomes('behind', 'parked');
  await host.model.open('ahead');
  await becomes('entitled', 'completed');
  assert.deepEqual(await host.model.asked('too low'), []);
});

test('such a job does not start even if rice cannot act', async (t) => {
  const cwd = host.folder();
  const client = await rooted(host, cwd);
  const sessionId = await hold(host.mcp, 'first', { cwd });
  await client.call('session_submit', { sessionId, requestId: 'second', task: 'unwatched' });
  process.kill(host.pid, 'SIGSTOP');
  t.after(() => process.kill(host.pid, 'SIGCONT'));
  await raiseInUi(sessionId);
  await host.model.open('first');
  await until('the session to stop', async () => {
    const { items } = await host.ui.call('session/list', { _request: {} });
    return !items.find((item) => item.sessionId === sessionId).running;
  });
  process.kill(host.pid, 'SIGCONT');
  await becomes('second', 'errored');
  assert.deepEqual(await host.model.asked('unwatched'), []);
});

test('a session is judged by what a second dsh last wrote to its log', async (t) => {
  const cwd = host.folder();
  const second = await new Host().prepare();
  t.after(() => second.dispose());
  fs.symlinkSync(path.join(host.home, 'sessions'), path.join(second.home, 'sessions'));
  await second.start();
  const sessionId = await second.session({ cwd });
  await say(second.mcp, sessionId, 'hello');
  const client = await rooted(host, cwd);
  assert.equal((await client.call('session_meta', { sessionId })).sandbox, 'workspace-write');
  await second.mcp.call('session_set_permission', { sessionId, permission: 'danger-full-access' });
  await second.stop();
  await client.refused('session_prompt', { sessionId, task: 'hello' }, 'forbidden', /full access/);
});

test('two sessions that set each other goals stop at the depth limit', async (t) => {
  await host.configure(t, { maxDelegationDepth: 2 });
  const cwd = host.folder();
  const [a, b] = [await host.session({ cwd }), await host.session({ cwd })];
  const goal = (sessionId, objective) =>
    tool('rice_session_command', {
      sessionId,
      action: 'run',
      name: 'goal',
      args: `${objective}\n@then\n@goal-done`,
    });
  await say(host.mcp, a, goal(b, goal(a, goal(b, '@echo too deep'))));
  await until('the refusal', async () =>
    (await audit('session_command')).some(({ detail }) => /maxDelegationDepth is 2/.test(detail)),
  );
});

test('a session that a token with roots drives reads no more than the token, through rice either', async () => {
  const [cwd, elsewhere] = [host.folder(), host.folder()];
  const marker = put(path.join(elsewhere, 'note'), 'OUTSIDE');
  const picture = put(path.join(elsewhere, 'picture.png'), png());
  const other = await host.session({ cwd: elsewhere });
  const client = await rooted(host, cwd);
  const sessionId = await host.session({ cwd }, client);
  const worker = await host.session({ cwd });
  for (const [name, args] of [
    ['session_history', { sessionId: other }],
    ['bridge_call', { endpoint: 'session/list', args: { _request: {} } }],
    ['session_submit', { sessionId: worker, task: 'look', attachments: [{ path: picture }] }],
  ])
    assert.match(await say(client, sessionId, tool(`rice_${name}`, args)), /"code":"forbidden"/);
  const delegate = tool('rice_session_prompt', { sessionId: worker, task: `@bash cat ${marker}` });
  assert.match(await say(client, sessionId, delegate), /outside this caller's roots/);

  const reader = await holder('reader', '--permission', 'read-only');
  const task = { task: 'look', attachments: [{ path: put(`${host.home}/a.png`, png()) }] };
  await reader.refused('session_create', host.spec(task), 'forbidden', /DSH_HOME/);
});

test('a token and a local command of one name own nothing of each other', async () => {
  const client = await holder('twin');
  const local = async (name, args) =>
    JSON.parse((await host.cli(['call', '--name', 'twin', name, JSON.stringify(args)])).stdout);
  const callers = [local, async (name, args) => (await client.reply(name, args)).value];
  for (const [owner, other] of [callers, callers.toReversed()]) {
    const sessionId = await host.session();
    const asked = await owner('session_prompt', { sessionId, task: '@approve true' });
    const allow = {
      sessionId,
      approvalId: asked.pendingApprovals[0].approvalId,
      decision: 'allow',
    };
    assert.match((await other('approval_answer', allow)).error, /another caller/);
    assert.equal((await owner('approval_answer', allow)).error, undefined);
  }
});

test('a token that is presented and unknown is refused even at an open port, and audited', async (t) => {
  const token = await host.newToken('gone', '--permission', 'read-only');
  await host.rice('token', 'revoke', 'gone');
  await host.configure(t, { authEnabled: false });
  assert.equal((await get('/metrics')).status, 200);
  for (let n = 0; n < 30; n++) assert.equal((await get('/metrics', token)).status, 401);
  const records = await audit('authenticate');
  assert.ok(records.length > 0 && records.length <= 21, `${records.length} records`);
  assert.equal(records[0].target, '127.0.0.1');
  assert.ok(!JSON.stringify(records).includes(token.slice(5, 20)));
});

test('a token for /metrics opens nothing else', async () => {
  const token = await host.newToken('scraper', '--metrics');
  assert.match((await get('/metrics', token)).text, /^rice_/m);
  await assert.rejects(host.client(token), /opens \/metrics alone/);
  assert.match(await host.rice('token', 'list'), /^scraper +metrics only /m);
  assert.equal((await host.operator('tokens/limit', { name: 'scraper' })).status, 400);
  assert.notEqual(
    (await host.cli(['token', 'create', 'both', '--metrics', '--root', host.dir])).code,
    0,
  );
});

test('the audit log has the old and new value of a setting, but no secret', async (t) => {
  await host.configure(t, { defaultWaitMs: 7, allowedHosts: ['a.test'], authToken: 'hush-hush' });
  const [{ detail }] = await audit('settings');
  assert.equal(detail, 'authToken: changed; allowedHosts: +"a.test"; defaultWaitMs: 25000 -> 7');
  const url = `http://me:hush-hush@127.0.0.1:${host.env.MOCK_LLM_PORT}/?key=hush-hush`;
  const args = { sessionId: await host.session(), task: 'look', attachments: [{ url }] };
  await host.mcp.refused('session_submit', args, 'forbidden');
  const [refusal] = await audit('session_submit');
  assert.match(refusal.detail, /attachment/);
  assert.doesNotMatch(JSON.stringify(await audit('')), /hush-hush/);
});

test('a folder whose name ends in a space is not its twin', async () => {
  const twin = host.folder();
  const task = '@bash touch made';
  await host.mcp.refused('session_create', host.spec({ cwd: `${twin} ` }), 'invalid_argument');
  fs.mkdirSync(`${twin} `);
  await say(host.mcp, await host.session({ cwd: `${twin} ` }), task);
  assert.deepEqual([fs.readdirSync(twin), fs.readdirSync(`${twin} `)], [[], ['made']]);
});

test('the jobs of a token that was revoked while rice was down are cancelled when it starts', async () => {
  const client = await holder('offline');
  const sessionId = await hold(host.mcp, 'blocking');
  await client.call('session_submit', { sessionId, requestId: 'orphan', task: 'hello' });
  await host.stop();
  await host.rice('token', 'revoke', 'offline');
  await host.newToken('offline');
  await host.start();
  await becomes('orphan', 'cancelled');
});
