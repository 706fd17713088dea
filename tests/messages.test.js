// Messages as real clients get them slightly wrong, and what the MCP specification asks of a transport.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { Stdio } from './clients/process.js';
import { run, useHost } from './support/host.js';
import { MODERN, toolReply } from './support/mcp.js';
import { until } from './support/wait.js';

const host = useHost();
const request = (id, method, params) => ({ jsonrpc: '2.0', id, method, params });
const tool = (id, name, args) => request(id, 'tools/call', { name, arguments: args });

/** Each way in gives a function that sends text and returns what is sent back. */
const WAYS = {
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
