// What is refused at the door, how arguments are read, and the process's life inside dsh.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { test } from 'node:test';
import { processesWith } from './clients/process.js';
import { PLUGIN, useHost } from './support/host.js';
import { Client, messages, REVISIONS, send } from './support/mcp.js';
import { untilTurns } from './support/observe.js';
import { isAlive, until } from './support/wait.js';

const host = useHost();
const PING = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });
const post = (headers, body = PING, url = host.url) =>
  send(url, { headers: { ...host.mcp.headers(), ...headers }, body }).done;

test('a wrong model, preset, permission or cwd lists what is valid, and leaves no session', async () => {
  const file = `${host.folder()}/file`;
  fs.writeFileSync(file, '');
  const cases = [
    [{ provider: 'openai' }, /deepseek-official/],
    [{ model: 'deepseek-chat' }, /deepseek-flash, deepseek-v4-pro/],
    [{ reasoningEffort: 'extreme' }, /off, low, high, max/],
    [{ preset: 'default' }, /unknown preset.*standard, ptc, minimal, cordis/],
    [
      { permission: 'write' },
      /unknown permission preset.*read-only, workspace-write, danger-full-access/,
    ],
    [{ model: '' }, /model is required/],
    [{ task: ' \n' }, /blank/],
    ...[`${host.dir}/missing`, 'project', './project', 'C:\\Users\\me\\project', file].map(
      (cwd) => [{ cwd }, /existing absolute folder.*\/home\/me\/project/],
    ),
  ];
  for (const [wrong, pattern] of cases)
    await host.mcp.refused('session_create', host.spec(wrong), 'invalid_argument', pattern);
  assert.deepEqual((await host.ui.call('session/list', { _request: {} })).items, []);
  assert.equal(fs.existsSync(`${host.dir}/missing`), false);
});

test('bad requests are each refused, and the server goes on', async () => {
  const revoked = await host.newToken('gone');
  assert.equal(
    (await send(host.url, { headers: new Client(host.url, revoked).headers(), body: PING }).done)
      .status,
    200,
  );
  await host.rice('token', 'revoke', 'gone');
  await until(
    'the revocation',
    async () => (await post({ authorization: `Bearer ${revoked}` })).status === 401,
  );

  const nested = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":${'['.repeat(129)}${']'.repeat(129)}}}}`;
  const cases = [
    [401, () => post({ authorization: '' })],
    [401, () => post({ authorization: 'Bearer rice_wrong' })],
    [403, () => post({ host: 'evil.example' })],
    [403, () => post({ origin: 'https://evil.example' })],
    [403, () => post({ origin: 'null' })],
    [403, () => post({ host: 'evil.example' }, undefined, host.url.replace('/mcp', '/metrics'))],
    [404, () => post({}, PING, host.url.replace('/mcp', '/other'))],
    [404, () => post({ 'mcp-session-id': 'never-issued' })],
    [400, () => post({}, '{"jsonrpc": "2.0", "id": 1,')],
    [400, () => post({}, nested)],
    [400, () => post({}, PING, `${host.url}?toolset=tiny`)],
    [413, () => post({}, ' '.repeat(10 * 1024 * 1024 + 1))],
    [413, () => post({ 'transfer-encoding': 'chunked' }, ' '.repeat(10 * 1024 * 1024 + 1))],
  ];
  for (const [expected, request] of cases) {
    const { status, text } = await request();
    assert.equal(status, expected, `${request}: ${text}`);
    assert.ok(messages(text)[0].error.message, text);
    assert.match(await host.mcp.call('echo', { text: 'alive' }), /^echo: alive @ \d+$/);
  }
  assert.match((await post({ authorization: '' })).headers['www-authenticate'], /^Bearer/);
  assert.equal(
    (await post({ origin: 'http://localhost:1234' }, PING.padEnd(10 * 1024 * 1024))).status,
    200,
  );
});

test("one caller cannot use another's MCP session", async () => {
  assert.equal(
    (await post({ authorization: `Bearer ${await host.newToken('other')}` })).status,
    404,
  );
});

test('every revision lists the same tools, and ?toolset=core only those for delegation', async () => {
  for (const revision of REVISIONS)
    assert.equal(
      (await (await host.client(host.token, revision)).request('tools/list')).tools.length,
      39,
    );
  assert.match(host.mcp.server.instructions, /job_run/);
  const { tools } = await (
    await host.client(host.token, undefined, '?toolset=core')
  ).request('tools/list');
  const sessionTools = ['cancel', 'create', 'poll', 'prompt', 'queue', 'result', 'submit'].map(
    (name) => `session_${name}`,
  );
  assert.deepEqual(tools.map((tool) => tool.name).sort(), [
    'approval_answer',
    'job_apply',
    'job_diff',
    'job_run',
    'job_undo',
    'model_list',
    'permission_list',
    'question_answer',
    'request_list',
    ...sessionTools,
  ]);
  await assert.rejects(host.mcp.call('no_such_tool'), { code: -32602 });
});

test('arguments work as strict and sloppy clients send them', async () => {
  const { sessionId } = await host.mcp.call(
    'session_create',
    host.spec({ title: null, permission: '', task: null, attachments: [], requestId: '' }),
  );
  const result = await host.mcp.call('session_prompt', {
    sessionId,
    task: 'hi',
    mode: '',
    requestId: 42,
    timeoutMs: '60000',
    detail: 'Normal',
    attachments: '[]',
  });
  assert.deepEqual([result.requestId, result.detail, result.status], ['42', 'normal', 'completed']);
  for (const sessionIds of [JSON.stringify([sessionId]), sessionId]) {
    assert.equal(
      (await host.mcp.call('session_poll', { sessionIds, requestIds: [], waitMs: null }))
        .sessions[0].state,
      'idle',
    );
  }
  assert.equal((await host.mcp.call('session_list', { archived: 'false', limit: 5.0 })).total, 1);
  await host.mcp.refused(
    'session_prompt',
    { session_id: sessionId, task: 'hi' },
    'invalid_argument',
    /"session_id".*sessionId/,
  );
  await host.mcp.refused(
    'session_prompt',
    { sessionId, task: 'hi', mode: 'now' },
    'invalid_argument',
    /queue, steer/,
  );
  await host.mcp.refused(
    'session_prompt',
    { sessionId, task: 'hi', timeoutMs: 'soon' },
    'invalid_argument',
    /timeoutMs must be an integer/,
  );
  await host.mcp.refused(
    'session_prompt',
    { sessionId, task: 'hi', timeoutMs: 3_600_001 },
    'too_large',
    /3600000/,
  );
});

test('text that is not Unicode, typed in the UI, does not break the link', async () => {
  const sessionId = await host.session({ title: ' \u200b' });
  await host.ui.type(sessionId, 'half \ud83d and \\ud83d');
  await untilTurns(host, sessionId, 1);
  assert.equal(
    (await host.mcp.call('session_history', { sessionId })).turns[0].text,
    'half \ufffd and \\ud83d',
  );
  assert.equal((await host.mcp.call('dsh_status')).pid, host.pid);
});

/** The rice processes that run from this home. */
const servers = () => processesWith(`${host.state}/plugin/bin/rice\0serve`);

test('twenty plugin reloads leave one process, and SIGKILL on dsh leaves none and a free port', async () => {
  const { entryId: id } = (await host.ui.call('pluginManager/listPlugins')).find((plugin) =>
    JSON.stringify(plugin).includes(PLUGIN),
  );
  for (let reload = 0; reload < 20; reload++) {
    for (const enabled of [false, true])
      await host.ui.call('pluginManager/setPluginEnabled', { id, enabled });
    await host.ready(host.pid);
  }
  assert.deepEqual(servers(), [host.pid]);
  assert.match(await host.mcp.call('echo', { text: 'reloaded' }), /reloaded/);

  await host.stop('SIGKILL');
  assert.deepEqual([isAlive(host.pid), servers()], [false, []]);
  const listener = net.createServer().listen(new URL(host.url).port, '127.0.0.1');
  await once(listener, 'listening');
  listener.close();
});

test('a port in use is reported, dsh still boots, and rice takes the port when it is free', async () => {
  const squatter = net.createServer().listen(0, '127.0.0.1');
  await once(squatter, 'listening');
  const { port } = squatter.address();
  host.writeSettings({ port });
  await host.start();
  await until('the report', () =>
    host.output.includes(`rice: cannot listen on 127.0.0.1:${port}: the port is in use`),
  );
  assert.match(await host.rice('status'), /not listening[^]*port is in use/);
  squatter.close();
  await until('rice to listen', async () => (await host.rice('status')).includes(`:${port}/mcp`));
});
