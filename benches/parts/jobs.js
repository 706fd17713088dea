// Many small jobs on one checkout, each isolated, checked and merged, beside a script that does the same with git and dsh.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { checkout, git } from '../support/checkout.js';
import { sized } from '../support/options.js';
import { DSH, ROOT, TASK, newHost, run } from '../support/rig.js';
import { better, figure } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

export const title = 'Isolated, checked and merged jobs';

const FILES = sized(5_000, 300);
const JOBS = sized(32, 4);
/** The default of `maxRunningJobs`. */
const AT_ONCE = 8;

/** @typedef {import('../support/rig.js').Host} Host */
/** @typedef {{name: string, task: string, verify: string}} Job */

/** @type {Job[]} */
const jobs = Array.from({ length: JOBS }, (_, n) => ({
  name: `job-${n}`,
  task: `@bash echo done > job-${n}\n@then\n${TASK}`,
  verify: `grep -q done job-${n}`,
}));

/** @type {(host: Host, cwd: string) => Promise<unknown>} */
function throughRice(host, cwd) {
  const send = async (/** @type {Job} */ { task, verify }) => {
    const result = await host.mcp.call('job_run', { cwd, task, verify, waitMs: 600_000 });
    assert.ok(result.ok, JSON.stringify(result));
  };
  return Promise.all(jobs.map(send));
}

/** @type {(host: Host, cwd: string, home: string, task: string) => Promise<void>} */
async function headless(host, cwd, home, task) {
  const args = ['--profile', 'headless', '--patch', path.join(ROOT, 'config/offline.patch.yml')];
  const env = { ...host.env, DSH_HOME: home };
  const { code, stderr } = await run(DSH, [...args, '-'], { cwd, env, input: task });
  assert.equal(code, 0, stderr);
}

/** @type {(host: Host, cwd: string, home: string) => Promise<unknown>} */
function throughScript(host, cwd, home) {
  const waiting = [...jobs];
  /** @type {Promise<unknown>} */
  let lock = Promise.resolve();
  /** git cannot add worktrees or merge side by side in one repository. */
  const inTurn = (/** @type {string[]} */ ...args) => (lock = lock.then(() => git(cwd, ...args)));
  async function work() {
    for (let job; (job = waiting.shift());) {
      const tree = host.folder();
      await inTurn('worktree', 'add', '-q', '--no-checkout', '-b', job.name, tree);
      await git(tree, 'checkout', '-q');
      await headless(host, tree, home, job.task);
      assert.equal((await run('sh', ['-c', job.verify], { cwd: tree })).code, 0);
      await git(tree, 'add', '-A');
      await git(tree, 'commit', '-qm', job.name);
      await inTurn('merge', '-q', '--no-edit', job.name);
    }
  }
  return Promise.all(Array.from({ length: AT_ONCE }, work));
}

export async function measure() {
  const host = await (await newHost()).start();
  const home = host.folder();
  // Each side has run once, but neither has seen its checkout.
  await host.mcp.call('job_run', { cwd: host.folder(), task: TASK });
  await headless(host, host.folder(), home, TASK);

  const seconds = async (/** @type {typeof throughScript} */ contender) => {
    const cwd = await checkout(host, FILES);
    await run('sync', []);
    const { ms } = await timed(() => contender(host, cwd, home));
    assert.ok(jobs.every(({ name }) => fs.existsSync(path.join(cwd, name))));
    return ms / 1000;
  };
  const runs = [throughRice, throughScript].map((contender) => () => seconds(contender));
  const [ours, theirs] = (await alternate({ warmUp: 0, rounds: sized(3, 1) }, runs)).map(median);
  const work = `${JOBS} jobs on ${figure(FILES)} files, ${AT_ONCE} at a time: p50`;
  return { rows: [better(work, 's', ours, ['a script of git and `dsh headless`', theirs], 5)] };
}
