// From the end of a turn inside dsh to the reply on the socket of whoever waits for it.

import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../support/options.js';
import { startRig } from '../support/rig.js';
import { within } from '../support/table.js';
import { alternate, median } from '../support/timing.js';
import { holdWaiters } from '../support/waiters.js';

export const title = "Turn end to the waiter's reply";

const MANY = 1000;
/** Long enough for rice to have sent early headers, as it has in any real wait. */
const SETTLE_MS = 1200;

export async function measure() {
  const { host, probe, plainSession, floorTurn } = await startRig();
  const [sessionId, direct] = [await host.session(), await plainSession()];

  /** @type {(count: number, pauseMs: number) => () => Promise<number>} */
  const lag = (count, pauseMs) => async () => {
    const release = await holdWaiters(host, sessionId, count);
    await sleep(pauseMs);
    return (await release()) - (await probe('turnEnd', { sessionId }));
  };

  const [one, floor] = (
    await alternate({ warmUp: sized(20, 5), rounds: sized(40, 5) }, [
      lag(1, 0),
      () => floorTurn(direct),
    ])
  ).map(median);
  const [many] = (await alternate({ warmUp: 1, rounds: sized(5, 1) }, [lag(MANY, SETTLE_MS)])).map(
    median,
  );
  return {
    rows: [
      within('one waiter: p50', 'ms', one, ["floor's turn", floor], 1 / 20),
      within('the last of 1,000 waiters: p50', 'ms', many, ["floor's turn", floor], 3),
    ],
  };
}
