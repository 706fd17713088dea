// The first start on a home with many sessions, and the first calls that have to look at them all.

import assert from 'node:assert/strict';
import { manySessions } from '../support/homes.js';
import { sized } from '../support/options.js';
import { residentKib } from '../support/proc.js';
import { startRig } from '../support/rig.js';
import { openRoutes, timeCases } from '../support/routes.js';
import { POLLED } from '../support/settled.js';
import { figure } from '../support/table.js';
import { timed } from '../support/timing.js';

const SESSIONS = sized(2000, 200);

export const title = `A home with ${figure(SESSIONS)} sessions through every route`;

export async function measure() {
  const rig = await startRig();
  const { host } = rig;
  const sessionIds = (await manySessions(rig, SESSIONS)).slice(0, POLLED);
  const [boot, ready] = [await timed(() => host.boot()), await timed(() => host.ready())];
  host.mcp = await host.client(host.token);

  /** @type {(import('../support/routes.js').Case & {args: object})[]} */
  const cases = [
    { tool: 'session_list', args: {}, check: ({ total }) => total >= SESSIONS },
    {
      tool: 'session_list',
      label: 'by title',
      args: { title: 'missing' },
      check: ({ total }) => total === SESSIONS,
    },
    {
      tool: 'session_search',
      label: 'in every session',
      args: { query: 'missing check' },
      check: (found) => found.hasMore && !found.unreadableSessions,
    },
    {
      tool: 'session_search',
      label: 'in none',
      args: { query: 'no such words' },
      check: ({ results }) => results.length === 0,
    },
    {
      tool: 'session_poll',
      label: `${POLLED} sessionIds`,
      args: { sessionIds },
      check: ({ sessions }) =>
        sessions.filter((/** @type {{state: string}} */ { state }) => state === 'inactive')
          .length === POLLED,
    },
  ];
  /** @type {string[]} */
  const firsts = [];
  for (const { tool, args, check } of cases) {
    const { ms, value } = await timed(() => host.mcp.call(tool, args));
    assert.ok(
      check(value, args),
      `a wrong reply of ${tool}: ${JSON.stringify(value).slice(0, 2000)}`,
    );
    firsts.push(figure(ms));
  }

  const { head = [], rows } = await timeCases(await openRoutes(rig), cases, {
    fast: sized(11, 1),
    slow: 1,
  });
  return {
    head: [...head, 'first call, HTTP'],
    rows: rows.map((row, at) => [...row, firsts[at]]),
    notes: [
      `dsh booted in ${figure(boot.ms)} ms, and rice was ready ${figure(ready.ms)} ms later. ` +
        `After these calls it held ${figure(residentKib(host.pid) / 1024)} MiB. The first calls were made in the order of the rows, before rice had read any log ahead.`,
    ],
  };
}
