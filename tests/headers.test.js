// What MCP asks of a POST's headers, and the HTTP status that goes with each error.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { useHost } from './support/host.js';
import { LEGACY, MODERN, MODERN_META, messages, send } from './support/mcp.js';

const host = useHost();
const [INVALID_REQUEST, NO_METHOD, INVALID_PARAMS] = [-32600, -32601, -32602];
const [MISMATCH, UNSUPPORTED] = [-32020, -32022];
const VERSION = 'mcp-protocol-version';
const META_VERSION = 'io.modelcontextprotocol/protocolVersion';

const echo = (_meta) => ({
  id: 1,
  method: 'tools/call',
  params: { name: 'echo', arguments: { text: 'hi' }, _meta },
});
const modern = (method, params) => ({ id: 1, method, params: { ...params, _meta: MODERN_META } });
const initialize = {
  id: 1,
  method: 'initialize',
  params: { protocolVersion: LEGACY, capabilities: {}, clientInfo: { name: 'a', version: '1' } },
};
const named = (method, name) => ({
  [VERSION]: MODERN,
  'mcp-method': method,
  ...(name && { 'mcp-name': name }),
});
const ECHO = named('tools/call', 'echo');
const encoded = (text) => `=?base64?${Buffer.from(text).toString('base64')}?=`;
const cancelled = { method: 'notifications/cancelled', params: { requestId: 9 } };

/** What it is, the headers, the message, and the status with the error's code if there is one. */
const CASES = [
  ['no version', {}, echo(), [200]],
  ['an older version', { [VERSION]: '2025-06-18' }, echo(), [200]],
  ['an unknown version', { [VERSION]: '2020-01-01' }, echo(), [400, INVALID_REQUEST]],
  ['two versions', { [VERSION]: [LEGACY, LEGACY] }, echo(), [400, MISMATCH]],
  ['a charset', { 'content-type': 'Application/JSON; charset=utf-8' }, echo(), [200]],
  ['a form', { 'content-type': 'text/plain' }, echo(), [415, INVALID_REQUEST]],
  ['an older unknown method', {}, { id: 1, method: 'no/such' }, [200, NO_METHOD]],
  ['a response', {}, { id: 1, result: {} }, [400, INVALID_REQUEST]],
  ['initialize with its own version', { [VERSION]: LEGACY }, initialize, [200]],
  [
    'initialize with another version',
    { [VERSION]: '2025-06-18' },
    initialize,
    [400, INVALID_REQUEST],
  ],

  ['all that 2026-07-28 asks for', ECHO, echo(MODERN_META), [200]],
  ['a name in base64', named('tools/call', encoded('echo')), echo(MODERN_META), [200]],
  [
    'a name in broken base64',
    named('tools/call', '=?base64?*?='),
    echo(MODERN_META),
    [400, MISMATCH],
  ],
  ['another name', named('tools/call', 'dsh_status'), echo(MODERN_META), [400, MISMATCH]],
  ['two names', named('tools/call', ['echo', 'echo']), echo(MODERN_META), [400, MISMATCH]],
  ['no name', named('tools/call'), echo(MODERN_META), [400, MISMATCH]],
  ['another method', named('tools/list', 'echo'), echo(MODERN_META), [400, MISMATCH]],
  ['no method', { [VERSION]: MODERN, 'mcp-name': 'echo' }, echo(MODERN_META), [400, MISMATCH]],
  [
    'another resource',
    named('resources/read', 'dsh://a'),
    modern('resources/read', { uri: 'dsh://b' }),
    [400, MISMATCH],
  ],
  ['another task', named('tasks/get', 'a'), modern('tasks/get', { taskId: 'b' }), [400, MISMATCH]],
  ['a version in the body alone', {}, echo(MODERN_META), [400, MISMATCH]],
  ['another version than the body has', { [VERSION]: LEGACY }, echo(MODERN_META), [400, MISMATCH]],
  ['no version in the body', ECHO, echo(), [400, INVALID_PARAMS]],
  ['no capabilities in the body', ECHO, echo({ [META_VERSION]: MODERN }), [400, INVALID_PARAMS]],
  [
    'discovery with no version',
    {},
    { id: 1, method: 'server/discover', params: {} },
    [400, INVALID_PARAMS],
  ],
  [
    'a later version',
    { ...ECHO, [VERSION]: '2099-01-01' },
    echo({ ...MODERN_META, [META_VERSION]: '2099-01-01' }),
    [400, UNSUPPORTED],
  ],
  ['an unknown method', named('no/such'), modern('no/such'), [404, NO_METHOD]],
  [
    'an unknown tool',
    named('tools/call', 'nope'),
    modern('tools/call', { name: 'nope' }),
    [200, INVALID_PARAMS],
  ],
  ['a notification with no method', { [VERSION]: MODERN }, cancelled, [202]],
  ['a notification with another method', named('ping'), cancelled, [400, MISMATCH]],
];

for (const [what, headers, message, expected] of CASES) {
  test(`${what} gets ${expected.join(' and ')}`, async () => {
    const { status, text } = await send(host.url, {
      headers: {
        authorization: `Bearer ${host.token}`,
        'content-type': 'application/json',
        ...headers,
      },
      body: JSON.stringify({ jsonrpc: '2.0', ...message }),
    }).done;
    const [{ error } = {}] = messages(text);
    assert.deepEqual(error ? [status, error.code] : [status], expected, text);
  });
}

test("one client's initialize says nothing about another", async () => {
  const [old, current] = [
    await host.client(host.token, '2025-03-26'),
    await host.client(host.token, MODERN),
  ];
  await host.client(host.token, LEGACY);
  const shape = async (client) => (await client.request('tools/list')).resultType;
  assert.deepEqual([await shape(old), await shape(current)], [undefined, 'complete']);
});
