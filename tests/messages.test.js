// Messages as real clients get them slightly wrong, and what the MCP specification asks of a transport.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Stdio } from './clients/process.js';
import { run, useHost } from './support/host.js';
import { messages, MODERN, send, toolReply } from './support/mcp.js';
import { untilOpenWaits } from './support/observe.js';
import { until } from './support/wait.js';

const host = useHost();
const request = (id, method, params) => ({ jsonrpc: '2.0', id, method, params });
const tool = (id, name, args) => request(id, 'tools/call', { name, arguments: args });

/** Each way in gives a function that sends text and returns what is sent back. */
const WAYS = {
  async HTTP() {
    const client = await host.client(host.token, '2025-03-26');
    return async (body) => {
      const { text } = await send(host.url, { headers: client.headers(), body }).done;
      return text.startsWith('[') ? JSON.parse(text) : messages(text).at(-1);
    };
  },
  async stdio(t) {
    const client = await Stdio.open(t, host, [], '2025-03-26');
    const replies = () => client.messages.filter((message) => !message.method);
    return (text) => {
      const seen = replies().length;
      client.process.child.stdin.write(`${text}\n`);
      return until('a reply', () => replies()[seen]);
    };
  },
};

for (const [way, open] of Object.entries(WAYS)) {
  test(`over ${way}, slips are read as they were meant`, async (t) => {
    const exchange = await open(t);
    const ask = async (message, prefix = '') => {
      const { result, error } = await exchange(prefix + JSON.stringify(message));
      assert.equal(error, undefined);
      return toolReply(result).value;
    };
    const sessionId = await host.session();
    const attachments = [{ path: '', url: '' }];
    const job = { sessionId, task: 'ok 🍚'.slice(0, -1), attachments, timeoutMs: 120_000 };
    assert.equal((await ask(tool(10, 'session_prompt', job))).assistantTail, 'echo: ok \ufffd');
    const nulls = request(11, 'tools/call', { name: 'dsh_status', arguments: null, _meta: null });
    assert.equal((await ask(nulls)).pid, host.pid);
    assert.match(await ask(tool(12, 'echo', { text: 'marked' }), '\ufeff'), /^echo: marked/);
    assert.ok((await exchange(JSON.stringify(request(13, 'tools/list', null)))).result.tools);
  });

  test(`over ${way}, what cannot be read gets an error that says why`, async (t) => {
    const exchange = await open(t);
    const hello = { protocolVersion: '2025-03-26', capabilities: {} };
    const many = { requestIds: Array(20_001).fill('x') };
    for (const [sent, code, pattern] of [
      ['{"jsonrpc": "2.0", "id": 1,', -32700, /not JSON/],
      ['[]', -32600, /1 to 100/],
      [request(20, 'initialize', hello), -32602, /clientInfo/],
      [request(21, 'tools/call', { arguments: {} }), -32602, /name/],
      [request(22, 'no/such', {}), -32601, /no\/such/],
      [request(23, 'resources/read', { uri: 'dsh://nothing' }), -32002, /"uri":"dsh:\/\/nothing"/],
      [tool(24, 'session_poll', many), -32602, /limit of 20000 values/],
    ]) {
      const { id, error } = await exchange(typeof sent === 'string' ? sent : JSON.stringify(sent));
      assert.deepEqual([id, error.code], [sent.id, code], JSON.stringify(error));
      assert.match(JSON.stringify(error), pattern);
    }
  });

  test(`over ${way}, a batch is answered as one list`, async (t) => {
    const exchange = await open(t);
    const notice = { jsonrpc: '2.0', method: 'notifications/initialized' };
    const batch = [tool(30, 'echo', { text: 'a' }), notice, request(31, 'ping'), 7];
    const replies = await exchange(JSON.stringify(batch));
    assert.deepEqual(replies.map(({ id, error }) => `${id} ${error?.code}`).sort(), [
      '30 undefined',
      '31 undefined',
      'undefined -32600',
    ]);
  });
}

test('a client that asks for HTTP/2 is told that its connection closes, and loses no call', async () => {
  const upgrade = { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' };
  for (let call = 0; call < 3; call++) {
    const { status, headers } = await host.mcp.start('ping', {}, { headers: upgrade }).done;
    assert.deepEqual([status, headers.connection], [200, 'close']);
  }
});

test('initialize with the id of an ended session opens a new one, and a 405 says what is allowed', async () => {
  const client = await host.client(host.token);
  const ended = client.session;
  assert.equal(
    (await send(host.url, { method: 'DELETE', headers: client.headers() }).done).status,
    204,
  );
  await client.connect();
  assert.notEqual(client.session, ended);
  assert.match(await client.call('echo', { text: 'again' }), /again/);
  const { status, headers } = await send(host.url, { method: 'PUT', headers: client.headers() })
    .done;
  assert.deepEqual([status, headers.allow], [405, 'GET, POST, DELETE']);
});

test('a client with OAuth and a wrong token tells its user how to get one', async () => {
  const authProvider = {
    redirectUrl: 'http://127.0.0.1/unused',
    clientMetadata: { redirect_uris: ['http://127.0.0.1/unused'] },
    tokens: () => ({ access_token: 'rice_wrong', token_type: 'Bearer' }),
    clientInformation() {},
    saveClientInformation() {},
  };
  const transport = new StreamableHTTPClientTransport(new URL(host.url), { authProvider });
  await assert.rejects(
    new Client({ name: 'test', version: '1' }).connect(transport),
    /rice token create/,
  );
});

test('a cancelled call gets no reply, with or without progress', async () => {
  await host.session({ requestId: 'held', task: '@gate held' });
  for (const _meta of [undefined, { progressToken: 1 }]) {
    let body = '';
    const params = {
      name: 'session_poll',
      arguments: { requestIds: ['held'], waitMs: 120_000 },
      _meta,
    };
    const call = host.mcp.start('tools/call', params, { onData: (chunk) => (body += chunk) });
    await until(
      'the wait',
      async () => (await host.stats()).openWaits === 1 && (!_meta || messages(body).length),
    );
    await host.mcp.notify('notifications/cancelled', { requestId: call.id });
    assert.deepEqual(
      messages((await call.done).text).filter((message) => !message.method),
      [],
    );
    await untilOpenWaits(host, 0);
  }
});

test('a notification goes to one of the streams of a session', async (t) => {
  const client = await host.client(host.token);
  const heard = ['', ''];
  const streams = [];
  for (const at of [0, 1]) {
    const onData = (chunk) => (heard[at] += chunk);
    streams.push(send(host.url, { method: 'GET', headers: client.headers(), onData }));
    t.after(streams[at].close);
    await streams[at].head;
  }
  const hears = (at) =>
    until('a change', async () => (await host.session(), messages(heard[at]).length));
  await hears(1);
  assert.deepEqual(messages(heard[0]), []);
  streams[1].close();
  await hears(0);
});

test('the methods that 2026-07-28 removed are unknown to it, whatever their parameters', async () => {
  const client = await host.client(host.token, MODERN);
  for (const method of ['initialize', 'resources/subscribe'])
    await assert.rejects(client.request(method), { status: 404, code: -32601 });
});

test('listen acknowledges only addresses of ours, and one that is missing does not end it', async (t) => {
  const client = await Stdio.open(t, host, [], MODERN);
  const uris = ['dsh://sessions/session-none', 'dsh://sessions'];
  client.start('subscriptions/listen', {
    notifications: { resourceSubscriptions: ['dsh://nothing', ...uris] },
  });
  const { params } = await client.told('notifications/subscriptions/acknowledged');
  assert.deepEqual(params.notifications.resourceSubscriptions, uris);
  await until('a change to be heard', async () => {
    await host.session();
    return client.messages.some((message) => message.params?.uri === 'dsh://sessions');
  });
});

test('commands take a byte order mark, and a home that starts with ~', async () => {
  const input = '\ufeff{"text": "half \\ud83c"}';
  const env = { ...host.env, HOME: host.dir, DSH_HOME: '' };
  const { stdout, stderr } = await host.cli(['--home', '~/home', 'call', 'echo', '-'], {
    input,
    env,
  });
  assert.match(stdout, /^echo: half \ufffd/, stderr);
});

test("bash completes a command's name from the script that rice prints", async () => {
  fs.writeFileSync(`${host.dir}/complete.sh`, await host.rice('completions', 'bash'));
  const typed = 'COMP_WORDS=(rice doc); COMP_CWORD=1; _rice rice doc rice; echo "$COMPREPLY"';
  const { stdout } = await run('bash', ['-c', `. ./complete.sh; ${typed}`], { cwd: host.dir });
  assert.equal(stdout, 'doctor\n');
});
