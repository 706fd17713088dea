// Finding and adding up jobs, with very many on record. A fake host runs them, and real dsh then takes over its home.

import assert from 'node:assert/strict';
import path from 'node:path';
import { startFakeHost } from '../support/fake-host.js';
import { sized } from '../support/options.js';
import { newHost, startRig } from '../support/rig.js';
import { openRoutes, timeCases, timeCommands } from '../support/routes.js';
import { figure } from '../support/table.js';

const JOBS = sized(100_000, 2000);

export const title = `${figure(JOBS)} jobs on record`;

export async function measure() {
  const host = await newHost();
  const fake = await startFakeHost(host);
  await fake.runJobs(JOBS);
  await fake.stop();
  const routes = await openRoutes(await startRig(host));
  const { requests } = await host.mcp.call('request_list', { sessionId: 'session-0', limit: 1 });
  assert.equal(requests.length, 1);

  /** @type {(label: string, args: object, count: number) => import('../support/routes.js').Case} */
  const listing = (label, args, count) => ({
    tool: 'request_list',
    label,
    args: { limit: 20, ...args },
    check: (listed) => listed.requests.length === count,
  });
  /** @type {import('../support/routes.js').Case[]} */
  const cases = [
    listing('the newest', {}, 20),
    listing('of one session', { sessionId: 'session-0' }, 20),
    listing('the failed, of which there are none', { ok: false }, 0),
    listing('of a folder that has none', { cwd: host.folder() }, 0),
    listing('by a text that none has', { text: 'no such words' }, 0),
    {
      tool: 'request_list',
      label: 'totals by model',
      args: { totalsBy: 'model' },
      check: ({ totals }) => totals.jobs === JOBS,
    },
    { tool: 'session_result', args: { requestId: requests[0].requestId }, check: ({ ok }) => ok },
  ];
  const table = await timeCases(routes, cases, { fast: sized(3, 1), slow: 1 });
  const commands = await timeCommands(host, {
    '`rice jobs`': ['jobs'],
    '`rice usage`': ['usage'],
    '`rice backup`': ['backup', path.join(host.dir, 'backup.db')],
  });
  return { ...table, notes: [commands] };
}
