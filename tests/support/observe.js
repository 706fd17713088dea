// What tests read from a running host, and the states that they wait for.

import { PLUGIN } from './host.js';
import { send } from './mcp.js';
import { until } from './wait.js';

/** `dsh_status` as the operator gets it, so it needs no token and no open port. */
export const riceStatus = async (host) =>
  (await host.operator('call', { tool: 'dsh_status' })).value;

/** The bridge calls, approvals and questions that wait for an answer. */
export const waitingOn = async (host) => (await host.operator('waiting')).value.waiting;

export const untilWaiting = (host, isIt = () => true) =>
  until('a request to wait for an answer', async () => (await waitingOn(host)).find(isIt));

export const untilOpenWaits = (host, count) =>
  until(`${count} open waits`, async () => (await host.stats()).openWaits === count);

export const untilTurns = (host, sessionId, count) =>
  until(
    `${count} completed turns`,
    async () => (await host.mcp.call('session_meta', { sessionId })).turn.completed === count,
  );

/** Opens the panel's event stream for one test. Gives a way to read all that it has sent. */
export function followFeed(test, host) {
  let text = '';
  const stream = send(`${host.ui.origin}/_dsh/${PLUGIN}/api/events`, {
    method: 'GET',
    headers: { cookie: host.ui.cookie },
    onData: (chunk) => (text += chunk),
  });
  test.after(() => stream.close());
  return () => text;
}
