// Reads of a settled job over stdio, flat out, from `rice stdio` and from the peer.

import assert from 'node:assert/strict';
import { sized } from '../support/options.js';
import { checkEnvelope, delegation, startPeer } from '../support/peer.js';
import { TASK, checkResult, newHost, until } from '../support/rig.js';
import { Stdio } from '../support/stdio.js';
import { alone, better, percent } from '../support/table.js';
import { alternate, medians } from '../support/timing.js';

const IN_FLIGHT = 64;

export const title = `Reads of a settled job over stdio, ${IN_FLIGHT} in flight`;

/**
 * A call with its reply, which `check` has passed.
 * @param {Stdio} client
 * @param {string} name
 * @param {object} args
 * @param {(value: any) => void} check
 */
async function checked(client, name, args, check) {
  const { text, value } = await client.reply(name, args);
  check(value);
  return { name, args, text };
}

export async function measure() {
  const host = await (await newHost()).start();
  const [rice, peer] = [await Stdio.ofRice(host), await startPeer(host)];
  const { requestId } = await rice.call('session_prompt', {
    sessionId: await host.session(),
    task: TASK,
  });
  const receipt = await peer.call('delegate', { ...delegation(host.folder()), mode: 'async' });
  const job = { job_id: /^job_id: "?([\w-]+)/m.exec(receipt)?.[1] };
  await until(
    "the peer's job",
    async () => !/^status: (pending|running)$/m.test(await peer.call('job_status', job)),
  );

  const pairs = [
    [
      await checked(rice, 'session_result', { requestId }, checkResult),
      await checked(peer, 'job_result', job, checkEnvelope),
    ],
    [
      await checked(rice, 'session_poll', { requestIds: [requestId] }, ({ requests }) =>
        checkResult(requests[0]),
      ),
      await checked(peer, 'job_status', job, (status) =>
        assert.match(status, /^status: succeeded$/m),
      ),
    ],
  ];
  const callsBefore = (await host.stats()).hostCalls;
  const [rows, busy] = [/** @type {string[][]} */ ([]), /** @type {number[]} */ ([])];
  for (const [ours, theirs] of pairs) {
    const plan = { inFlight: IN_FLIGHT, seconds: 1 };
    const [mine, other] = (
      await alternate({ warmUp: 1, rounds: sized(3, 1) }, [
        () => rice.load(ours, { ...plan, others: [host.pid, host.dsh.pid] }),
        () => peer.load(theirs, { ...plan, others: [] }),
      ])
    ).map(medians);
    const [work, rival] = [`\`${ours.name}\``, `peer's \`${theirs.name}\``];
    rows.push(
      better(`${work}: rate`, 'calls/s', mine.rate, [rival, other.rate], 8),
      better(`${work}: CPU per call`, 'µs', mine.cpuUs, [rival, other.cpuUs], 8),
      better(`${work}: p99`, 'ms', mine.p99, [rival, other.p99], 8),
    );
    busy.push(mine.busy, other.busy);
  }
  rows.push(
    alone(
      'calls to dsh during all these reads',
      'calls',
      (await host.stats()).hostCalls - callsBefore,
      0,
    ),
  );
  return { rows, notes: [`The generator used at most ${percent(Math.max(...busy))} of one core.`] };
}
