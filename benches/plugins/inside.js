// What the baseline and the probe share: dsh's endpoints and turns, called in process, and a loopback server.

import { createHash, timingSafeEqual } from 'node:crypto';
import http from 'node:http';

/** @param {Dsh} ctx */
export function inside(ctx) {
  const peer = ctx.connection.createPeer({ principal: { kind: 'owner' }, interactions: 'none' });
  ctx.effect(() => () => peer.dispose());

  /** @type {(method: string, args: object) => Promise<any>} Calls a `session/*` endpoint. */
  const invoke = (method, args) =>
    ctx.typertGateway.invoke({ namespace: 'session', method, args, peer });

  /** @type {Map<string, (event: {type: string, data: Dsh}) => void>} A session has one turn under way at most. */
  const listeners = new Map();
  ctx.on('session/event', (/** @type {Dsh} */ session, /** @type {Dsh} */ event) =>
    listeners.get(session.id)?.(event),
  );

  /**
   * Sends a prompt to an idle session, and gives a result with the members of rice's summary.
   * @param {string} sessionId
   * @param {string} requestId
   * @param {string} text
   */
  async function turn(sessionId, requestId, text) {
    const started = Date.now();
    const ended = Promise.withResolvers();
    /** @type {Dsh} */
    let said;
    listeners.set(sessionId, ({ type, data }) => {
      if (type === 'assistant/message') said = data;
      else if (type === 'turn/end') ended.resolve(data);
    });
    await invoke('prompt', {
      request: { sessionId, requestId, mode: 'queue', content: [{ type: 'text', text }] },
    });
    const end = /** @type {Dsh} */ (await ended.promise);
    listeners.delete(sessionId);
    return {
      detail: 'summary',
      sessionId,
      requestId,
      status: end.reason.kind,
      turn: end.turn,
      model: { provider: said?.message.source.provider, model: said?.message.source.model },
      preset: ctx.sessions.get(sessionId).header.agentPreset,
      durationMs: Date.now() - started,
      usage: said?.usage,
      toolCallCount: 0,
      toolResultCount: 0,
      assistantTail: said?.message.content.at(-1).text.slice(-8000),
    };
  }

  return { invoke, turn };
}

/** @param {string} text */
const digest = (text) => createHash('sha256').update(text).digest();

/**
 * Serves JSON requests that bear `token` on a free loopback port, and prints its URL after `name`.
 * @param {Dsh} ctx
 * @param {{name: string, token: string}} identity
 * @param {(request: http.IncomingMessage, response: http.ServerResponse, body: any) => Promise<unknown>} handle
 */
export function listen(ctx, { name, token }, handle) {
  const expected = digest(`Bearer ${token}`);
  const server = http.createServer({ keepAliveTimeout: 120_000 }, (request, response) => {
    if (!timingSafeEqual(digest(request.headers.authorization ?? ''), expected))
      return void response.writeHead(401).end();
    let body = '';
    request
      .setEncoding('utf8')
      .on('data', (chunk) => (body += chunk))
      .on('end', async () => {
        try {
          await handle(request, response, JSON.parse(body));
        } catch (error) {
          response.statusCode = 500;
          response.end(String(error));
        }
      });
  });
  server.listen(0, '127.0.0.1', () => {
    console.log(
      `${name}: http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`,
    );
  });
  ctx.effect(() => () => server.close().closeAllConnections());
}
