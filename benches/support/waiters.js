// Many waits on one job, each on a bare socket of its own, so that reading their replies costs next to nothing.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import net from 'node:net';
import { defer } from './cleanup.js';
import { TASK, checkResult, toolReply, until } from './rig.js';
import { now } from './timing.js';
import { ID_SLOT, rawCall } from './wire.js';

const WAIT_MS = 120_000;
/** Fewer than a listener's backlog, so that no connection is dropped and tried again. */
const OPENED_AT_ONCE = 500;
let lastId = 100_000_000;

/**
 * Opens one call. `answered` gives the reply's line and the time at which it arrived.
 * @param {URL} url
 * @param {string} request
 */
async function open({ hostname, port }, request) {
  const [id, socket] = [
    ++lastId,
    net.connect({ host: hostname, port: Number(port), noDelay: true }),
  ];
  /** @type {Promise<{at: number, line: string}>} */
  const answered = new Promise((resolve, reject) => {
    let heard = '';
    socket.setEncoding('utf8').on('data', (chunk) => {
      const line = /\{"jsonrpc".*\}(?=\n|$)/.exec((heard += chunk))?.[0];
      if (line) resolve({ at: now(), line });
    });
    socket.on('error', reject).on('end', () => reject(new Error(`a wait was closed: ${heard}`)));
  });
  answered.catch(() => {});
  await once(socket, 'connect');
  socket.write(request.replace(ID_SLOT, String(id)));
  return { id, socket, answered };
}

/**
 * Starts a job that the model holds, and has `count` calls of `session_poll` wait for it.
 * Gives a function that lets the job end, checks every reply, and gives the time of the last.
 * @param {import('./rig.js').Host} host
 * @param {string} sessionId
 * @param {number} count
 */
export async function holdWaiters(host, sessionId, count) {
  const requestId = randomUUID();
  await host.mcp.call('session_submit', {
    sessionId,
    requestId,
    task: `@gate ${requestId}\n${TASK}`,
  });
  await host.model.reached(requestId);

  const request = rawCall(host.mcp, 'session_poll', { requestIds: [requestId], waitMs: WAIT_MS });
  /** @type {Awaited<ReturnType<typeof open>>[]} */
  const waits = [];
  const close = () => waits.splice(0).forEach(({ socket }) => socket.resetAndDestroy());
  defer(close);
  while (waits.length < count) {
    const length = Math.min(OPENED_AT_ONCE, count - waits.length);
    waits.push(
      ...(await Promise.all(Array.from({ length }, () => open(new URL(host.url), request)))),
    );
    await until('the waits to open', async () => (await host.stats()).openWaits === waits.length);
  }

  return async () => {
    await host.model.open(requestId);
    const replies = await Promise.all(waits.map(({ answered }) => answered));
    for (const [at, { line }] of replies.entries()) {
      const { id, result } = JSON.parse(line);
      assert.equal(id, waits[at].id);
      checkResult(toolReply(result).value.requests[0]);
    }
    close();
    return Math.max(...replies.map(({ at }) => at));
  };
}
