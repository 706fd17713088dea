// Reads from a short log and from one ten times longer.

import assert from 'node:assert/strict';
import { longSessions, readAhead } from '../support/homes.js';
import { sized } from '../support/options.js';
import { ANSWER, checkResult, startRig } from '../support/rig.js';
import { figure, within } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

const SHORT = sized(2000, 400);
const ROUNDS = sized(21, 5);

export const title = `A log of ${figure(SHORT * 10)} events against one of ${figure(SHORT)}`;

/** @typedef {Awaited<ReturnType<typeof longSessions>>[number]} Log */

export async function measure() {
  const rig = await startRig();
  // Each kind of read has its own logs: one to warm up on, a long one and a short one.
  const logs = await longSessions(rig, [SHORT, SHORT * 10, SHORT, SHORT, SHORT * 10, SHORT]);
  const host = await rig.host.start();

  /** @type {Record<string, (log: Log, share: number) => Promise<void>>} `share` says how far into the log to read. */
  const reads = {
    async 'a history page'({ sessionId, events }, share) {
      const { turns } = await host.mcp.call('session_history', {
        sessionId,
        beforeIndex: Math.round(events * share),
      });
      assert.ok(
        turns.length === 10 &&
          turns.every((/** @type {{text: string}} */ { text }) =>
            ANSWER.includes(text.slice(10, 100)),
          ),
      );
    },
    async "an old result, in dsh's log alone"({ sessionId, requestIds }, share) {
      const requestId = requestIds[Math.floor(requestIds.length * share)];
      const result = await host.mcp.call('session_result', { sessionId, requestId });
      assert.equal(result.requestId, requestId);
      checkResult(result);
    },
  };

  /** @type {(read: (typeof reads)[string], log: Log, share: number) => Promise<number>} */
  const time = async (read, log, share) => (await timed(() => read(log, share))).ms;
  /** @type {(work: string, samples: number[][], most?: number) => string[]} */
  const row = (work, [long, short], most) =>
    within(work, 'ms', median(long), ['short log', median(short)], most);

  const kinds = Object.entries(reads).map(([work, read]) => {
    const [warmUp, ...pair] = logs.splice(0, 3);
    return { work, read, warmUp, pair };
  });
  const rows = [];
  for (const { work, read, warmUp, pair } of kinds) {
    await read(warmUp, 0.5);
    // No place is read twice, so that no cache of replies can answer.
    const contenders = pair.map(
      (log) => (/** @type {number} */ round) => time(read, log, 0.2 + (0.7 * round) / ROUNDS),
    );
    const samples = await alternate({ warmUp: 0, rounds: ROUNDS + 1 }, contenders);
    rows.push(
      row(
        `${work}: p50`,
        samples.map((times) => times.slice(1)),
        2,
      ),
      row(
        `${work}: the first read ever`,
        samples.map((times) => times.slice(0, 1)),
      ),
    );
  }

  await readAhead(host);
  for (const { work, read, warmUp, pair } of kinds) {
    const contenders = pair.map((log) => async () => {
      await host.restart();
      await read(warmUp, 0.5);
      return time(read, log, 0.5);
    });
    const samples = await alternate({ warmUp: 0, rounds: sized(3, 1) }, contenders);
    rows.push(row(`${work}: the first read after a rest and a restart, p50`, samples, 2));
  }
  return { rows };
}
