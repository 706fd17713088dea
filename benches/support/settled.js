// Settled jobs, and the calls that read them.

import { Client, TASK, checkResult } from './rig.js';
import { CONNECTIONS } from './wrk.js';

const JOBS = 8;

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
