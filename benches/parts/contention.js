// What polling costs everyone else: a turn and a request of dsh's web UI, while rice or the baseline is polled flat out.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../support/options.js';
import { startRig, timeTurn } from '../support/rig.js';
import { openSessions, readCalls, settleJobs } from '../support/settled.js';
import { better, figure, percent, within } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';
import { CONNECTIONS, Wrk } from '../support/wrk.js';

export const title = `A turn and a dsh web request while ${CONNECTIONS} connections poll`;

const LEAD_IN_MS = 600;
const LONGEST_LOAD_S = 30;
const WEB_REQUESTS_TO_A_TURN = 5;

export async function measure() {
  const { host, baseline, plainSession } = await startRig();

  /**
   * @param {import('../support/rig.js').Client} client
   * @param {string} sessionId
   */
  async function work(client, sessionId) {
    const [turns, requests] = [/** @type {number[]} */ ([]), /** @type {number[]} */ ([])];
    while (turns.length < sized(5, 2)) {
      turns.push(await timeTurn(client, sessionId));
      for (let count = 0; count < WEB_REQUESTS_TO_A_TURN; count++) {
        const { ms, value } = await timed(() => host.ui.call('permissionPresets/catalog'));
        assert.ok(value.options.length > 0);
        requests.push(ms);
      }
    }
    return { turns, requests, rate: 0, busy: 0 };
  }

  /**
   * @param {import('../support/rig.js').Client} client
   * @param {() => Promise<string>} newSession
   */
  async function polled(client, newSession) {
    const jobs = await settleJobs(client, await newSession());
    const wrk = new Wrk(host, await readCalls(await openSessions(client), 'session_poll', jobs));
    const sessionId = await newSession();
    return async () => {
      const [stop, started] = [new AbortController(), Date.now()];
      const working = sleep(LEAD_IN_MS)
        .then(() => work(client, sessionId))
        .finally(() => stop.abort());
      const [times, { rate, busy }] = await Promise.all([
        working,
        wrk.run(LONGEST_LOAD_S, stop.signal),
      ]);
      assert.ok(Date.now() - started < LONGEST_LOAD_S * 1000, 'the work outlasted the load');
      return { ...times, rate, busy };
    };
  }

  const quietSession = await host.session();
  const samples = await alternate({ warmUp: 1, rounds: sized(3, 1) }, [
    await polled(host.mcp, () => host.session()),
    await polled(await (await baseline()).connect(), plainSession),
    () => work(host.mcp, quietSession),
  ]);
  const [rice, rival, quiet] = samples.map((rounds) => ({
    turn: median(rounds.flatMap((round) => round.turns)),
    request: median(rounds.flatMap((round) => round.requests)),
    rate: median(rounds.map((round) => round.rate)),
  }));
  const busy = Math.max(...samples.flat().map((round) => round.busy));
  return {
    rows: [
      better('a turn: p50', 'ms', rice.turn, ['baseline', rival.turn], 10),
      better('a dsh web request: p50', 'ms', rice.request, ['baseline', rival.request], 10),
      within('a turn: p50', 'ms', rice.turn, ['nobody polling', quiet.turn]),
      within('a dsh web request: p50', 'ms', rice.request, ['nobody polling', quiet.request]),
    ],
    notes: [
      `Meanwhile rice answered ${figure(rice.rate)} polls a second, and the baseline ${figure(rival.rate)}. ` +
        `The generator used at most ${percent(busy)} of one core.`,
    ],
  };
}
