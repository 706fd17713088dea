// A small MCP client over HTTP that hides nothing: tests see statuses, headers and bytes, and can close the socket.

import assert from 'node:assert/strict';
import http from 'node:http';

export const LEGACY = '2025-11-25';
export const MODERN = '2026-07-28';
/** What every request of that revision carries in `_meta`. */
export const MODERN_META = {
  'io.modelcontextprotocol/protocolVersion': MODERN,
  'io.modelcontextprotocol/clientCapabilities': {},
};
export const REVISIONS = ['2025-03-26', '2025-06-18', LEGACY, MODERN];

const agent = new http.Agent({ keepAlive: true });

/**
 * Sends one HTTP request. `head` resolves with the response as its headers arrive, and `done` with the whole of it.
 * `close()` closes the socket in the normal way, with no reset.
 */
export function send(url, { method = 'POST', headers = {}, body, onData } = {}) {
  const request = http.request(url, { method, headers, agent });
  const head = new Promise((resolve, reject) =>
    request.on('response', resolve).on('error', reject),
  );
  const done = head.then(async (response) => {
    let text = '';
    for await (const chunk of response.setEncoding('utf8')) {
      text += chunk;
      onData?.(chunk);
    }
    return { status: response.statusCode, headers: response.headers, text };
  });
  done.catch(() => {});
  request.end(body);
  return { head, done, close: () => request.destroy() };
}

/** The JSON-RPC messages in a body of either form. */
export function messages(text) {
  if (text.trimStart().startsWith('{')) return [JSON.parse(text)];
  return [...text.matchAll(/^data: ?(.+)\n/gm)].map(([, data]) => JSON.parse(data));
}

/** A tool's reply as `{isError, text, value, content}`. */
export function toolReply(result) {
  const { text } = result.content.at(-1);
  assert.ok(Buffer.byteLength(text) <= 40_000, `a reply of ${Buffer.byteLength(text)} bytes`);
  let value = text;
  try {
    value = JSON.parse(text);
  } catch {
    // echo and the guide are plain text.
  }
  return { isError: result.isError === true, text, value, content: result.content };
}

/** Tool calls, for any client that has `request(method, params)`. */
export class ToolCaller {
  async reply(name, args = {}) {
    return toolReply(await this.request('tools/call', { name, arguments: args }));
  }

  /** Calls a tool that must succeed, and gives its value. */
  async call(name, args) {
    const { isError, text, value } = await this.reply(name, args);
    assert.ok(!isError, `${name}: ${text}`);
    return value;
  }

  /** Calls a tool that must fail with `code`, in words that match `pattern`. */
  async refused(name, args, code, pattern = /./) {
    const { isError, text, value } = await this.reply(name, args);
    assert.ok(isError, `${name} succeeded: ${text}`);
    assert.equal(value.code, code, text);
    assert.match(`${value.error} ${value.hint ?? ''}`, pattern);
    return value;
  }

  /** Waits until the jobs are all settled or parked, or one needs this caller's answer. Gives their rows. */
  async settle(...requestIds) {
    const { requests, timedOut } = await this.call('session_poll', {
      requestIds,
      until: 'all',
      waitMs: 120_000,
    });
    assert.equal(timedOut, false, JSON.stringify(requests));
    return requests;
  }

  async statuses(...requestIds) {
    return (await this.call('session_poll', { requestIds, waitMs: 0 })).requests.map(
      (row) => row.status,
    );
  }
}

export class Client extends ToolCaller {
  #lastId = 0;

  constructor(url, token, revision = LEGACY) {
    super();
    Object.assign(this, { url, token, revision });
  }

  async connect() {
    if (this.revision === MODERN) return this;
    const clientInfo = { name: 'test', version: '1' };
    const { status, headers, text } = await this.start('initialize', {
      protocolVersion: this.revision,
      capabilities: {},
      clientInfo,
    }).done;
    assert.equal(status, 200, text);
    this.session = headers['mcp-session-id'];
    this.server = messages(text).at(-1).result;
    await this.notify('notifications/initialized');
    return this;
  }

  headers() {
    return {
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
      'mcp-protocol-version': this.revision,
      ...(this.token && { authorization: `Bearer ${this.token}` }),
      ...(this.session && { 'mcp-session-id': this.session }),
    };
  }

  /** Starts a request, and gives its `id` with what `send` gives. */
  start(method, params = {}, options = {}) {
    const headers = { ...this.headers(), ...options.headers };
    if (this.revision === MODERN) {
      params = { ...params, _meta: { ...MODERN_META, ...params._meta } };
      Object.assign(
        headers,
        { 'mcp-method': method },
        (params.name ?? params.uri) && { 'mcp-name': params.name ?? params.uri },
      );
    }
    const id = ++this.#lastId;
    return {
      id,
      ...send(this.url, {
        ...options,
        headers,
        body: JSON.stringify({ jsonrpc: '2.0', id, method, params }),
      }),
    };
  }

  notify(method, params) {
    return send(this.url, {
      headers: this.headers(),
      body: JSON.stringify({ jsonrpc: '2.0', method, params }),
    }).done;
  }

  /** The result of a request. A JSON-RPC error is thrown with its `code`. */
  async request(method, params) {
    const { status, text } = await this.start(method, params).done;
    const { result, error } = messages(text).at(-1) ?? { error: { message: 'an empty reply' } };
    if (error) throw Object.assign(new Error(error.message), { status, code: error.code });
    return result;
  }

  startTool(name, args, options) {
    return this.start('tools/call', { name, arguments: args }, options);
  }
}
