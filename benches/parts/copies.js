// Copies, snapshots and landings on checkouts of two sizes, beside git's own commands.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { checkout, git } from '../support/checkout.js';
import { sized } from '../support/options.js';
import { peakKib } from '../support/proc.js';
import { MODEL, TASK, checkResult, run, startRig, until } from '../support/rig.js';
import { alone, better, figure, within } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

export const title = 'Copies, snapshots and landings';

const SIZES = [sized(5_000, 300), sized(80_000, 1_000)];
const WAIT = { waitMs: 600_000 };
const COMMAND = `@bash date +%N >> src/0/0/0.c\n@then\n${TASK}`;

/** @typedef {import('../support/rig.js').Rig} Rig */

/**
 * Runs an isolated job that changes one file, and gives the times that rice logs for its copy and its landing.
 * @param {Rig} rig
 * @param {string} cwd
 */
async function isolatedJob({ host }, cwd) {
  const model = `${MODEL.provider}/${MODEL.model}`;
  const { requestId, ok, diff } = await host.mcp.call('job_run', {
    cwd,
    model,
    task: COMMAND,
    ...WAIT,
  });
  assert.deepEqual([ok, diff.files, diff.state], [true, 1, 'applied']);
  const logged = (/** @type {string} */ step) =>
    until(`the log of ${step}`, () => {
      const lines = fs.readFileSync(path.join(host.state, 'rice.log'), 'utf8').split('\n');
      const line = lines.find((line) => line.includes(requestId) && line.includes(`"${step}"`));
      return line && Number(/"micros":(\d+)/.exec(line)?.[1]) / 1000;
    });
  return { copy: await logged('copied'), landing: await logged('merged') };
}

/**
 * @param {Rig} rig
 * @param {number} files
 */
async function measureSize(rig, files) {
  const { host, probe } = rig;
  const cwd = await checkout(host, files);
  /** Neither side should pay for writing out what the other left in the page cache. */
  const flush = () => run('sync', []);
  await flush();
  const worktree = await git(cwd, 'worktree', 'add', '-q', '--detach', host.folder());
  await flush();
  const first = await isolatedJob(rig, cwd);
  await flush();
  const rounds = { warmUp: 1, rounds: sized(7, 2) };
  const [later] = await alternate(rounds, [() => isolatedJob(rig, cwd)]);
  const [status] = await alternate(rounds, [() => git(cwd, 'status')]);

  const ours = await host.session({ cwd });
  const theirs = await probe('create', { cwd });
  const turns = async (/** @type {string} */ task) => {
    const contenders = [
      () =>
        timed(() =>
          host.mcp.call('session_prompt', { sessionId: ours, task, timeoutMs: WAIT.waitMs }),
        ),
      () => probe('turn', { sessionId: theirs, task }),
    ];
    const checked = contenders.map((turn) => async () => {
      const { ms, value } = await turn();
      checkResult(value);
      return /** @type {number} */ (ms);
    });
    return (await alternate({ warmUp: 2, rounds: sized(11, 2) }, checked)).map(median);
  };
  const [command, commandFloor] = await turns(COMMAND);
  const [talk, talkFloor] = await turns(TASK);

  const of = (/** @type {string} */ work) => `${figure(files)} files: ${work}`;
  /** @type {import('../support/table.js').Rival} */
  const rival = ['`git worktree add`', worktree];
  return [
    better(of('the first copy, with the first snapshot'), 'ms', first.copy, rival, 1),
    better(of('a later copy'), 'ms', median(later.map((job) => job.copy)), rival, 10),
    within(
      of('landing one file'),
      'ms',
      median(later.map((job) => job.landing)),
      ['`git status`', median(status)],
      2,
    ),
    within(of('a turn in place with one command'), 'ms', command, ['floor', commandFloor], 1.25),
    within(of('a turn with no tool call'), 'ms', talk, ['floor', talkFloor], 1.1),
  ];
}

/**
 * How far rice's peak memory rises while it captures, prints, undoes and applies a patch.
 * @param {Rig} rig
 * @param {number} mib
 */
async function patchMemory({ host }, mib) {
  const sessionId = await host.session();
  const task = `@bash head -c ${mib * 768}K /dev/urandom | base64 > large.txt`;
  const { requestId } = await host.mcp.call('session_prompt', {
    sessionId,
    task,
    timeoutMs: WAIT.waitMs,
  });
  assert.ok((await host.rice('diff', requestId)).length > mib * 2 ** 20);
  await host.rice('undo', requestId);
  await host.rice('apply', requestId);
  return peakKib(host.pid) / 1024;
}

export async function measure() {
  const rig = await startRig();
  const large = sized(50, 5);
  const before = await patchMemory(rig, 1);
  const after = await patchMemory(rig, large);
  const rows = [
    alone(
      `rise in rice's peak memory, from a patch of 1 MiB to one of ${large}`,
      'MiB',
      after - before,
      5,
    ),
  ];
  for (const files of SIZES) rows.push(...(await measureSize(rig, files)));
  return {
    rows,
    notes: [
      "Copies and landings are timed by rice, in its log. The first copy and `git worktree add` are single samples. git's own memory is not counted.",
    ],
  };
}
