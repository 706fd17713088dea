// Settled jobs, and the calls that read them.

import { sized } from './options.js';
import { Client, TASK, checkResult } from './rig.js';
import { CONNECTIONS } from './wrk.js';

const JOBS = 8;
/** The most that one poll can name. */
export const POLLED = sized(200, 20);

/** @typedef {'session_result' | 'session_poll'} Reader */

/**
 * Runs a few jobs to their end, and gives their ids.
 * @param {import('./rig.js').Client} client
 * @param {string} sessionId
 */
export async function settleJobs(client, sessionId) {
  const ids = [];
  while (ids.length < JOBS)
    ids.push((await client.call('session_prompt', { sessionId, task: TASK })).requestId);
  return ids;
}

/**
 * An MCP session for each connection, with the server and token of `client`.
 * @param {import('./rig.js').Client} client
 */
export function openSessions({ url, token }) {
  return Promise.all(Array.from({ length: CONNECTIONS }, () => new Client(url, token).connect()));
}

/**
 * A read of a job for each connection. Each is made once and checked, and later replies must equal that one.
 * @param {import('./rig.js').Client[]} clients
 * @param {Reader} name
 * @param {string[]} ids
 * @returns {Promise<import('./wrk.js').Call[]>}
 */
export function readCalls(clients, name, ids) {
  return Promise.all(
    Array.from({ length: CONNECTIONS }, async (_, at) => {
      const [client, requestId] = [clients[at % clients.length], ids[at % ids.length]];
      const args = name === 'session_poll' ? { requestIds: [requestId] } : { requestId };
      const { text, value } = await client.reply(name, args);
      checkResult(name === 'session_poll' ? value.requests[0] : value);
      return { client, name, args, text };
    }),
  );
}

/**
 * Settles a poll's worth of jobs that all have the answer to `task`, and gives their ids. Jobs that steer a held turn
 * settle with it, which is much quicker than a turn for each.
 * @param {import('./rig.js').Host} host
 * @param {string} task
 */
export async function settleTogether(host, task) {
  const sessionId = await host.session();
  const gate = `together-${sessionId}`;
  /** @type {string[]} */
  const requestIds = [];
  const submit = async (/** @type {object} */ job) =>
    requestIds.push((await host.mcp.call('session_submit', { sessionId, ...job })).requestId);
  await submit({ task: `@gate ${gate}\n${task}` });
  await host.model.reached(gate);
  while (requestIds.length < POLLED - 1) await submit({ task: 'Go on.', mode: 'steer' });
  await submit({ task, mode: 'steer' });
  await host.model.open(gate);
  await host.mcp.settle(...requestIds);
  return requestIds;
}
