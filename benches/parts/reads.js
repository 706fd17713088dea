// Reads of settled jobs over HTTP, flat out, from rice and from the baseline.

import { sized } from '../support/options.js';
import { Client, MODERN, startRig } from '../support/rig.js';
import { openSessions, readCalls, settleJobs } from '../support/settled.js';
import { alone, better, percent } from '../support/table.js';
import { alternate, medians } from '../support/timing.js';
import { CONNECTIONS, Wrk } from '../support/wrk.js';

export const title = `Reads of settled jobs over HTTP, ${CONNECTIONS} connections`;

/** @typedef {import('../support/wrk.js').Load} Load */

/** @type {(work: string, rice: Load, baseline: Load) => string[][]} */
const compare = (work, rice, baseline) => [
  better(`${work}: rate`, 'calls/s', rice.rate, ['baseline', baseline.rate], 4),
  better(`${work}: CPU per call`, 'µs', rice.cpuUs, ['baseline', baseline.cpuUs], 4),
  better(`${work}: p99`, 'ms', rice.p99, ['baseline', baseline.p99], 10),
];

export async function measure() {
  const { host, baseline, plainSession } = await startRig();
  const rival = await baseline();
  const riceJobs = await settleJobs(host.mcp, await host.session());
  const rivalJobs = await settleJobs(rival, await plainSession());
  const contenders = [
    { clients: await openSessions(host), jobs: riceJobs },
    { clients: await openSessions(rival), jobs: rivalJobs },
    { clients: [new Client(host.url, host.token)], jobs: riceJobs },
    { clients: [rival], jobs: rivalJobs },
    { clients: [new Client(host.url, host.token, MODERN)], jobs: riceJobs },
  ];

  const callsBefore = (await host.stats()).hostCalls;
  const [rows, busy, sizes] = [
    /** @type {string[][]} */ ([]),
    /** @type {number[]} */ ([]),
    /** @type {string[]} */ ([]),
  ];
  for (const tool of /** @type {const} */ (['session_result', 'session_poll'])) {
    const plans = await Promise.all(
      contenders.map(({ clients, jobs }) => readCalls(clients, tool, jobs)),
    );
    const runs = plans.map((calls) => new Wrk(host, calls)).map((wrk) => () => wrk.run(1));
    const loads = (await alternate({ warmUp: 1, rounds: sized(4, 1) }, runs)).map(medians);
    const [inSession, rivalInSession, stateless, rivalStateless, modern] = loads;
    rows.push(
      ...compare(`\`${tool}\` in a session`, inSession, rivalInSession),
      ...compare(`\`${tool}\` stateless`, stateless, rivalStateless),
      ...compare(`\`${tool}\` on ${MODERN}`, modern, rivalStateless),
    );
    busy.push(...loads.map((load) => load.busy));
    sizes.push(
      `\`${tool}\` gives ${plans[0][1].text.length} bytes from rice and ${plans[1][1].text.length} from the baseline.`,
    );
  }
  rows.push(
    alone(
      'calls to dsh during all these reads',
      'calls',
      (await host.stats()).hostCalls - callsBefore,
      0,
    ),
  );
  const modernNote = `The baseline's SDK lacks ${MODERN}, so those rows repeat its stateless figures.`;
  return {
    rows,
    notes: [
      `The generator used at most ${percent(Math.max(...busy))} of one core. ${sizes.join(' ')} ${modernNote}`,
    ],
  };
}
