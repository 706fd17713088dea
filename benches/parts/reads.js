// Reads of settled jobs over HTTP, flat out, from rice and from the baseline.

import assert from 'node:assert/strict';
import { sized } from '../support/options.js';
import { cpuMs } from '../support/proc.js';
import { Client, MODERN, startRig } from '../support/rig.js';
import { openSessions, readCalls, settleJobs } from '../support/settled.js';
import { alone, better, percent } from '../support/table.js';
import { alternate, median, medians } from '../support/timing.js';
import { CONNECTIONS, Wrk } from '../support/wrk.js';

export const title = `Reads of settled jobs over HTTP, ${CONNECTIONS} connections`;

/** @typedef {import('../support/wrk.js').Load} Load */

/** @type {(work: string, rice: Load, baseline: Load) => string[][]} */
const compare = (work, rice, baseline) => [
  better(`${work}: rate`, 'calls/s', rice.rate, ['baseline', baseline.rate]),
  better(`${work}: CPU per call`, 'µs', rice.cpuUs, ['baseline', baseline.cpuUs], 8),
  better(`${work}: p99`, 'ms', rice.p99, ['baseline', baseline.p99]),
];

/**
 * The CPU that a call costs dsh and rice when ordinary clients in this process make it, each waiting for its reply.
 * @param {import('../support/rig.js').Host} host
 * @param {import('../support/wrk.js').Call[]} calls
 */
async function cpuFromNode(host, calls) {
  const pids = [host.dsh.pid, host.pid];
  const [before, end] = [cpuMs(pids), Date.now() + sized(3000, 500)];
  let replies = 0;
  await Promise.all(
    calls.map(async ({ client, name, args, text }) => {
      for (; Date.now() < end; replies++) assert.equal((await client.reply(name, args)).text, text);
    }),
  );
  return ((cpuMs(pids) - before) / replies) * 1000;
}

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

  let hostCalls = 0;
  /**
   * rice reads logs ahead while the baseline has its turn, so its calls to dsh are counted only during its own.
   * @type {<T>(calls: import('../support/wrk.js').Call[], run: () => Promise<T>) => () => Promise<T>}
   */
  const counted = (calls, run) => async () => {
    if (calls[0].client.url !== host.url) return run();
    const before = (await host.stats()).hostCalls;
    const measured = await run();
    hostCalls += (await host.stats()).hostCalls - before;
    return measured;
  };

  const [rows, busy, sizes] = [
    /** @type {string[][]} */ ([]),
    /** @type {number[]} */ ([]),
    /** @type {string[]} */ ([]),
  ];
  for (const tool of /** @type {const} */ (['session_result', 'session_poll'])) {
    const plans = await Promise.all(
      contenders.map(({ clients, jobs }) => readCalls(clients, tool, jobs)),
    );
    const runs = plans.map((calls) => {
      const wrk = new Wrk(host, calls);
      return counted(calls, () => wrk.run(1));
    });
    const loads = (await alternate({ warmUp: 1, rounds: sized(4, 1) }, runs)).map(medians);
    const [inSession, rivalInSession, stateless, rivalStateless, modern] = loads;
    rows.push(
      ...compare(`\`${tool}\` in a session`, inSession, rivalInSession),
      ...compare(`\`${tool}\` stateless`, stateless, rivalStateless),
      ...compare(`\`${tool}\` on ${MODERN}`, modern, rivalStateless),
    );
    const fromNode = plans
      .slice(0, 2)
      .map((calls) => counted(calls, () => cpuFromNode(host, calls)));
    const [ours, theirs] = (await alternate({ warmUp: 0, rounds: sized(3, 1) }, fromNode)).map(
      median,
    );
    rows.push(
      better(`\`${tool}\` from Node clients: CPU per call`, 'µs', ours, ['baseline', theirs], 5),
    );
    busy.push(...loads.map((load) => load.busy));
    sizes.push(
      `\`${tool}\` gives ${plans[0][1].text.length} bytes from rice and ${plans[1][1].text.length} from the baseline.`,
    );
  }
  rows.push(alone('calls to dsh during all these reads', 'calls', hostCalls, 0));
  const modernNote = `The baseline's SDK lacks ${MODERN}, so those rows repeat its stateless figures.`;
  return {
    rows,
    notes: [
      `The generator used at most ${percent(Math.max(...busy))} of one core. ${sizes.join(' ')} ${modernNote}`,
    ],
  };
}
