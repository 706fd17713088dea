// The panel's route on dsh's web server. What has passed dsh's login goes on to rice with the operator's secret.

import http from 'node:http';
import { pipeline } from 'node:stream';

const PREFIX = '/_dsh/dsh-rice-on-a-stick';

/**
 * @param {http.ServerResponse} response
 * @param {number} status
 * @param {object} body
 */
function answer(response, status, body) {
  if (response.headersSent) response.destroy();
  else response.writeHead(status, { 'content-type': 'application/json', 'cache-control': 'no-store' }).end(JSON.stringify(body));
}

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 */
export function panelRoute(ctx, server) {
  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  function handler(request, response) {
    const refusal = ctx.connection.requestRejection(request);
    if (refusal !== undefined) return answer(response, refusal, { error: "this needs dsh's login", code: 'forbidden' });
    const path = String(request.url).slice(PREFIX.length);
    if (!path.startsWith('/')) return void response.writeHead(308, { location: `${PREFIX.split('/').pop()}/` }).end();
    const down = () => answer(response, 503, { error: server.problem, code: 'host_unavailable' });
    if (!server.operator) return down();

    // dsh's cookie stays here.
    const headers = { authorization: `Bearer ${server.operator.secret}`, 'content-type': request.headers['content-type'] ?? '' };
    const onward = http.request({ host: '127.0.0.1', port: server.operator.port, method: request.method, path, headers, agent: false }, (reply) => {
      response.writeHead(reply.statusCode ?? 502, { ...reply.headers, connection: 'keep-alive' });
      pipeline(reply, response, () => {});
    });
    onward.on('error', down);
    response.on('close', () => onward.destroy());
    request.pipe(onward);
  }

  ctx.inject(['webServer'], (/** @type {Dsh} */ web) => {
    web.effect(() => web.webServer.register({ kind: 'prefix', path: PREFIX, handler }));
  });
}
