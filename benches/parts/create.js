// From no session to the result of its first job, over stdio.

import { sized } from '../support/options.js';
import { checkEnvelope, delegation, startPeer } from '../support/peer.js';
import { TASK, checkResult, newHost } from '../support/rig.js';
import { Stdio } from '../support/stdio.js';
import { better } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

export const title = 'Create and prompt to result';

/** The peer starts a new dsh for each job. rice's stays up, and this many jobs warm it. */
const WARM_UP_JOBS = 10;

export async function measure() {
  const host = await (await newHost()).start();
  const [rice, peer, cwd] = [await Stdio.ofRice(host), await startPeer(host), host.folder()];

  async function throughRice() {
    const { requestId } = await rice.call('session_create', host.spec({ cwd, task: TASK }));
    checkResult((await rice.call('session_poll', { requestIds: [requestId] })).requests[0]);
  }
  const throughPeer = async () => checkEnvelope(await peer.call('delegate', delegation(cwd)));

  for (let job = 0; job < WARM_UP_JOBS; job++) await throughRice();
  const contenders = [throughRice, throughPeer].map((work) => async () => (await timed(work)).ms);
  const [ours, theirs] = (await alternate({ warmUp: 1, rounds: sized(7, 1) }, contenders)).map(
    median,
  );
  return {
    rows: [
      better(
        '`session_create` with a task, then `session_poll`: p50',
        'ms',
        ours,
        ["peer's `delegate`", theirs],
        25,
      ),
    ],
  };
}
