// Tool calls as the bytes of HTTP requests, for generators that cannot afford an HTTP library.

import { MODERN, MODERN_META } from './rig.js';

/** Stands for the JSON-RPC id, which takes its place with as many digits. */
export const ID_SLOT = '#########';

/**
 * @param {import('./rig.js').Client} client
 * @param {string} name
 * @param {object} args
 */
export function rawCall(client, name, args) {
  const isModern = client.revision === MODERN;
  const params = { name, arguments: args, ...(isModern && { _meta: MODERN_META }) };
  const body = `{"jsonrpc":"2.0","id":${ID_SLOT},"method":"tools/call","params":${JSON.stringify(params)}}`;
  const { host, pathname } = new URL(client.url);
  const headers = {
    host,
    ...client.headers(),
    ...(isModern && { 'mcp-method': 'tools/call', 'mcp-name': name }),
    'content-length': Buffer.byteLength(body),
  };
  return [
    `POST ${pathname} HTTP/1.1`,
    ...Object.entries(headers).map(([key, value]) => `${key}: ${value}`),
    '',
    body,
  ].join('\r\n');
}
