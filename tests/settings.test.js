// Each setting, saved as the panel saves it, in both positions at the place where it is enforced.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { test } from 'node:test';
import { MODEL, useHost } from './support/host.js';
import { Client, MODERN } from './support/mcp.js';
import { riceStatus, untilOpenWaits, untilWaiting } from './support/observe.js';
import { png } from './support/png.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
const settingsFile = () => fs.readFileSync(host.settingsFile, 'utf8');
const prompt = async (task, more) =>
  call('session_prompt', { sessionId: await host.session(), task, timeoutMs: 600_000, ...more });

/** The HTTP status of a call on a connection of its own. */
const answers = async (url, token, headers) =>
  (
    await new Client(url, token, MODERN).start(
      'tools/list',
      {},
      { headers: { connection: 'close', ...headers } },
    ).done
  ).status;
const isListening = (url) =>
  new Promise((resolve) =>
    http
      .get(url, { agent: false }, (reply) => resolve(Boolean(reply.resume())))
      .on('error', () => resolve(false)),
  );

async function save(values) {
  const { status: code, value } = await host.operator('settings', values);
  assert.equal(code, 200, JSON.stringify(value));
}

async function refused(values, code, pattern) {
  const before = [settingsFile(), (await riceStatus(host)).config];
  const reply = await host.operator('settings', values);
  assert.deepEqual(
    [reply.status, settingsFile(), (await riceStatus(host)).config],
    [code, ...before],
  );
  assert.match(reply.value.error, pattern);
}

async function listen(t, handler) {
  const server = http.createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close());
  return server;
}

/** Opens an MCP call. Gives what checks that it is still answered. */
async function openCall(gate) {
  const reply = prompt(`@gate ${gate}\n@echo ${gate} survived`);
  await host.model.reached(`@gate ${gate}`);
  return async () => {
    await host.model.open(gate);
    assert.equal((await reply).assistantTail, `${gate} survived`);
  };
}

test('http, host and port move the listener, and drop no open call', async (t) => {
  const finish = await openCall('moving');
  const spare = await listen(t);
  const { port } = spare.address();
  await refused({ port }, 409, /in use/);
  assert.ok(await isListening(host.url));

  await once(spare.close(), 'close');
  await save({ port });
  const [moved, elsewhere] = ['127.0.0.1', '127.0.0.2'].map(
    (address) => `http://${address}:${port}/mcp`,
  );
  assert.deepEqual(
    [await answers(moved, host.token), await isListening(host.url), await isListening(elsewhere)],
    [200, false, false],
  );
  assert.match(settingsFile(), new RegExp(`port"?: ${port}`));
  await save({ host: '127.0.0.2' });
  assert.deepEqual([await answers(elsewhere, host.token), await isListening(moved)], [200, false]);
  await save({ http: false });
  assert.equal(await isListening(elsewhere), false);
  assert.match(await host.rice('call', 'echo', '{"text":"local"}'), /echo: local/);
  await save({ http: null, host: null, port: 0 });
  assert.deepEqual(
    [(await riceStatus(host)).endpoint, await isListening(host.url), (await riceStatus(host)).pid],
    [host.url, true, host.pid],
  );
  await finish();
});

test('a bad value is refused by name, and nothing of its save applies', async () => {
  await refused({ toolset: 'core', approvalTimeoutMs: 5 }, 400, /approvalTimeoutMs/);
  await refused({ port: 70_000 }, 400, /port/);
  await refused({ prot: 1 }, 400, /unknown setting/);
});

test('a hand edit to a port in use keeps the listener, is reported, and blocks no other change', async (t) => {
  host.writeSettings({ port: (await listen(t)).address().port });
  await until('the problem', async () => /in use/.test((await riceStatus(host)).problems));
  await save({ defaultWaitMs: 9 });
  assert.deepEqual(
    [(await riceStatus(host)).config.defaultWaitMs, await isListening(host.url)],
    [9, true],
  );
  await save({ port: 0, defaultWaitMs: null });
  assert.deepEqual((await riceStatus(host)).problems, []);
});

test('saves that are sent together all hold', async (t) => {
  const values = {
    defaultWaitMs: 11,
    maxDelegationDepth: 12,
    sessionTtlMs: 13_000_000,
    approvalTimeoutMs: 14_000,
  };
  t.after(() => save(Object.fromEntries(Object.keys(values).map((key) => [key, null]))));
  await Promise.all(Object.entries(values).map(([key, value]) => save({ [key]: value })));
  assert.partialDeepStrictEqual((await riceStatus(host)).config, values);
  for (const [key, value] of Object.entries(values))
    assert.match(settingsFile(), new RegExp(`${key}"?: ${value}`));
});

test('authEnabled', async (t) => {
  assert.equal(await answers(host.url), 401);
  await host.configure(t, { authEnabled: false });
  assert.equal(await answers(host.url), 200);
  await refused({ host: '0.0.0.0' }, 400, /loopback/);
  await refused({ host: '0.0.0.0', authEnabled: true }, 400, /loopback/);
  await save({ authEnabled: true });
  assert.equal(await answers(host.url), 401);
});

test('authToken', async (t) => {
  await host.configure(t, { authToken: 'fixed-token' });
  assert.equal(await answers(host.url, 'fixed-token'), 200);
  await save({ authToken: null });
  assert.equal(await answers(host.url, 'fixed-token'), 401);
});

test('allowedHosts', async (t) => {
  const named = () => answers(host.url, host.token, { host: 'Rice.Test:80' });
  assert.equal(await named(), 403);
  await host.configure(t, { allowedHosts: ['rice.test'] });
  assert.equal(await named(), 200);
});

test('sessionTtlMs', async (t) => {
  const idle = await host.client(host.token);
  await host.configure(t, { sessionTtlMs: 0 });
  await idle.request('ping');
  await save({ sessionTtlMs: 1 });
  await until('the session to be forgotten', () =>
    idle.request('ping').then(
      () => false,
      (error) => error.status === 404,
    ),
  );
});

test('toolset', async (t) => {
  const listed = async () =>
    (await host.mcp.request('tools/list')).tools
      .map(({ name }) => name)
      .filter((name) => /^(bridge_call|session_poll)$/.test(name));
  assert.equal((await listed()).length, 2);
  await host.configure(t, { toolset: 'core' });
  assert.deepEqual(await listed(), ['session_poll']);
});

test('selfToolsEnabled and selfToolset', async (t) => {
  const offered = async () =>
    (await prompt('@tools')).assistantTail.match(/rice_(bridge_call|session_poll)\b/g)?.sort();
  assert.deepEqual(await offered(), ['rice_bridge_call', 'rice_session_poll']);
  await host.configure(t, { selfToolset: 'core' });
  assert.deepEqual(await offered(), ['rice_session_poll']);
  await host.configure(t, { selfToolsEnabled: false });
  assert.equal(await offered(), undefined);
});

test('maxDelegationDepth', async (t) => {
  const delegate = async () => {
    const cwd = host.folder();
    const task = tool('rice_session_create', host.spec({ cwd, task: 'delegated' }));
    return (await prompt(task, { sessionId: await host.session({ cwd }) })).assistantTail;
  };
  await host.configure(t, { maxDelegationDepth: 1 });
  assert.match(await delegate(), /^tool-result.*requestId/s);
  await save({ maxDelegationDepth: 0 });
  assert.match(await delegate(), /depth limit/);
});

test('defaultDetail', async (t) => {
  const { requestId, detail } = await prompt('some words');
  assert.equal(detail, 'summary');
  await host.configure(t, { defaultDetail: 'full' });
  assert.equal((await call('session_result', { requestId })).assistantText, 'echo: some words');
});

test('defaultWaitMs', async (t) => {
  await host.configure(t, { defaultWaitMs: 0 });
  const { requestId, pending } = await prompt('@gate patience', { timeoutMs: null });
  assert.equal(pending, true);
  await save({ defaultWaitMs: 3_600_000 });
  const poll = call('session_poll', { requestIds: [requestId] });
  await untilOpenWaits(host, 1);
  await host.model.open('patience');
  assert.equal((await poll).requests[0].status, 'completed');
});

test('allowedModelsEnabled and allowedModels', async (t) => {
  const other = host.spec({ model: 'deepseek-v4-pro' });
  await host.configure(t, { allowedModelsEnabled: true, allowedModels: [] });
  await host.mcp.refused('session_create', host.spec(), 'forbidden');
  await save({ allowedModels: [`${MODEL.provider}/${MODEL.model}`] });
  await host.session();
  await host.mcp.refused('session_create', other, 'forbidden');
  await save({ allowedModelsEnabled: false });
  await call('session_create', other);
});

test('approvalControl', async (t) => {
  const prompts = await host.ui.prompts();
  t.after(() => prompts.close());
  const ask = async () => {
    const { sessionId, requestId } = await call('session_submit', {
      sessionId: await host.session(),
      task: '@approve true',
    });
    const { id } = await untilWaiting(host, (row) => row.sessionId === sessionId);
    return { sessionId, requestId, answer: { sessionId, approvalId: id, decision: 'reject' } };
  };
  const exclusive = await ask();
  await call('approval_answer', exclusive.answer);

  await host.configure(t, { approvalControl: 'fallback' });
  const fallback = await ask();
  await prompts.next(fallback.sessionId);
  await call('approval_answer', fallback.answer);
  assert.deepEqual(prompts.shown(exclusive.sessionId), []);

  await save({ approvalControl: 'off' });
  const off = await ask();
  await prompts.next(off.sessionId);
  await host.mcp.refused('approval_answer', off.answer, 'forbidden');
  assert.equal(
    (await host.operator('decide', { id: off.answer.approvalId, decision: 'allow' })).status,
    403,
  );
  await call('session_cancel', { requestId: off.requestId });
});

test('approvalTimeoutMs and bridgeWriteAllowlist', async (t) => {
  const rename = {
    endpoint: 'session/rename',
    args: { request: { sessionId: await host.session(), title: 'Renamed' } },
  };
  await host.configure(t, { approvalTimeoutMs: 0 });
  const patient = host.mcp.reply('bridge_call', rename);
  const parked = await untilWaiting(host, (row) => row.kind === 'bridge');
  assert.equal(parked.expiresAt, undefined);
  await save({ approvalTimeoutMs: 1000 });
  await host.mcp.refused('bridge_call', rename, 'denied', /timed out/);
  await host.operator('decide', { id: parked.id, decision: 'allow' });
  assert.equal((await patient).isError, false);

  await host.configure(t, { bridgeWriteAllowlist: ['session/rename'] });
  await call('bridge_call', rename);
});

test('attachmentAllowedHosts', async (t) => {
  let downloads = 0;
  const server = await listen(t, (_, response) => {
    downloads++;
    response.setHeader('connection', 'close').end(png());
  });
  const job = {
    sessionId: await host.session(),
    task: '@images',
    attachments: [{ url: `http://127.0.0.1:${server.address().port}/a.png` }],
    timeoutMs: 600_000,
  };
  await host.mcp.refused('session_prompt', job, 'forbidden');
  assert.equal(downloads, 0);
  await host.configure(t, { attachmentAllowedHosts: ['127.0.0.1'] });
  assert.equal((await call('session_prompt', job)).assistantTail, 'images: 1');
});
