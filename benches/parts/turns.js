// Prompt to result in a session that exists, beside the floor and the baseline.

import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../support/options.js';
import { startRig, timeTurn } from '../support/rig.js';
import { within } from '../support/table.js';
import { alternate, median } from '../support/timing.js';

export const title = 'Prompt to result, same session';

/** A turn costs more as its session grows, so each batch has new sessions, which grow in step. */
const TURNS_TO_A_SESSION = 20;
/** dsh works on for a moment after a turn, which the next contender should not pay for. */
const PAUSE_MS = 10;

export async function measure() {
  const { host, baseline, plainSession, floorTurn } = await startRig();
  const rival = await (await baseline()).connect();

  async function batch() {
    const [ours, direct, theirs] = [
      await host.session(),
      await plainSession(),
      await plainSession(),
    ];
    const turns = [
      () => timeTurn(host.mcp, ours),
      () => timeTurn(rival, theirs),
      () => floorTurn(direct),
    ];
    return alternate(
      { warmUp: 2, rounds: sized(TURNS_TO_A_SESSION, 6) },
      turns.map((turn) => () => sleep(PAUSE_MS).then(turn)),
    );
  }

  const [batches] = await alternate({ warmUp: 1, rounds: sized(5, 1) }, [batch]);
  const [rice, plugin, floor] = [0, 1, 2].map((at) =>
    median(batches.flatMap((samples) => samples[at])),
  );
  return {
    rows: [
      within('`session_prompt` over HTTP: p50', 'ms', rice, ['floor', floor], 1.1),
      within('`session_prompt` over HTTP: p50', 'ms', rice, ['baseline', plugin]),
    ],
  };
}
