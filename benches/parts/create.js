// From no session to the result of its first job, over stdio.

import { sized } from '../support/options.js';
import { checkEnvelope, delegation, startPeer } from '../support/peer.js';
import { TASK, checkResult, startRig } from '../support/rig.js';
import { Stdio } from '../support/stdio.js';
import { better, within } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

export const title = 'Create and prompt to result';

/** The peer starts a new dsh for each job. rice's stays up, and this many jobs warm it. */
const WARM_UP_JOBS = 10;

export async function measure() {
  const { host, probe } = await startRig();
  const [rice, peer, cwd] = [await Stdio.ofRice(host), await startPeer(host), host.folder()];

  async function throughRice() {
    const { requestId } = await rice.call('session_create', host.spec({ cwd, task: TASK }));
    checkResult((await rice.call('session_poll', { requestIds: [requestId] })).requests[0]);
  }
  const throughPeer = async () => checkEnvelope(await peer.call('delegate', delegation(cwd)));

  async function inDsh() {
    const { ms, value } = await probe('createAndTurn', { cwd, task: TASK });
    checkResult(value);
    return /** @type {number} */ (ms);
  }

  for (let job = 0; job < WARM_UP_JOBS; job++) await throughRice();
  const contenders = [throughRice, throughPeer].map((work) => async () => (await timed(work)).ms);
  const [ours, theirs] = (await alternate({ warmUp: 1, rounds: sized(7, 1) }, contenders)).map(
    median,
  );
  const [alone, floor] = (
    await alternate({ warmUp: 3, rounds: sized(21, 1) }, [contenders[0], inDsh])
  ).map(median);
  const work = '`session_create` with a task, then `session_poll`: p50';
  return {
    rows: [
      better(work, 'ms', ours, ["peer's `delegate`", theirs], 25),
      within(work, 'ms', alone, ['floor', floor]),
    ],
  };
}
