// The panel's route on dsh's web server. What has passed dsh's login goes on to rice with the operator's secret.

import { readFile } from 'node:fs/promises';
import http from 'node:http';
import { pipeline } from 'node:stream';
import shared from './shared.json' with { type: 'json' };

const PREFIX = '/_dsh/dsh-rice-on-a-stick';
/** @type {Record<string, string>} */
const MEDIA_TYPES = shared.mediaTypes;

/**
 * @param {http.ServerResponse} response
 * @param {number} status
 * @param {object} body
 */
function answer(response, status, body) {
  if (response.headersSent) response.destroy();
  else
    response
      .writeHead(status, { 'content-type': 'application/json', 'cache-control': 'no-store' })
      .end(JSON.stringify(body));
}

/**
 * Answers while rice is down. The page still loads, from this package, so that it can show the problem and wait.
 * @param {http.ServerResponse} response
 * @param {string} path
 * @param {string} problem
 */
async function standIn(response, path, problem) {
  const [, name, extension] = /^\/([\w-]+\.(\w+))$/.exec(path === '/' ? '/index.html' : path) ?? [];
  const file =
    Object.hasOwn(MEDIA_TYPES, extension) &&
    (await readFile(new URL(`panel/${name}`, import.meta.url)).catch(() => undefined));
  if (!file || response.headersSent)
    return answer(response, 503, { error: problem, code: 'host_unavailable' });
  const headers = {
    'content-type': MEDIA_TYPES[extension],
    'content-security-policy': shared.contentPolicy,
    'cache-control': 'no-store',
  };
  response.writeHead(200, headers).end(file);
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
    if (refusal !== undefined)
      return answer(response, refusal, { error: "this needs dsh's login", code: 'forbidden' });
    const path = String(request.url).slice(PREFIX.length);
    if (!path.startsWith('/'))
      return void response.writeHead(308, { location: `${PREFIX.split('/').pop()}/` }).end();
    const down = () => void standIn(response, path, server.problem);
    if (!server.operator) return down();

    // dsh's cookie stays here.
    const headers = {
      authorization: `Bearer ${server.operator.secret}`,
      'content-type': request.headers['content-type'] ?? '',
    };
    const onward = http.request(
      {
        host: '127.0.0.1',
        port: server.operator.port,
        method: request.method,
        path,
        headers,
        agent: false,
      },
      (reply) => {
        response.writeHead(reply.statusCode ?? 502, { ...reply.headers, connection: 'keep-alive' });
        pipeline(reply, response, () => {});
      },
    );
    onward.on('error', down);
    response.on('close', () => onward.destroy());
    request.pipe(onward);
  }

  ctx.inject(['webServer'], (/** @type {Dsh} */ web) => {
    web.effect(() => web.webServer.register({ kind: 'prefix', path: PREFIX, handler }));
  });
}
