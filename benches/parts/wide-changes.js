// Large jobs through every route: a large patch, many changed files, a loud check and a long chain.

import assert from 'node:assert/strict';
import { checkout } from '../support/checkout.js';
import { sized } from '../support/options.js';
import { peakKib } from '../support/proc.js';
import { startRig } from '../support/rig.js';
import { openRoutes, timeCases, timeCommands } from '../support/routes.js';
import { figure } from '../support/table.js';
import { timed } from '../support/timing.js';

export const title = 'Large jobs through every route';

const PATCH_MB = sized(50, 2);
const FILES = sized(5_000, 200);
const CHECK_MB = sized(100, 5);
const CHAIN = sized(50, 4);
const WAIT = { waitMs: 600_000 };

/** @typedef {import('../support/routes.js').Case} Case */
/** @typedef {import('../support/rig.js').Host} Host */

/**
 * The four job tools on one change. Its content is new each time, so that no object is in the store already.
 * @param {Host} host
 * @param {{label: string, cwd: string, command: string, files: number}} change
 * @returns {Promise<{cases: Case[], requestId: string}>}
 */
async function changing(host, { label, cwd, command, files }) {
  const job = { cwd, task: `@bash ${command}`, apply: false, ...WAIT };
  const { requestId } = await host.mcp.call('job_run', job);
  const after = (/** @type {string} */ tool) => async () => {
    await host.mcp.call(tool, { requestId });
    return { requestId };
  };
  /** @type {(state: string) => Case['check']} */
  const is =
    (state) =>
    ({ diff }) =>
      diff.state === state && diff.files === files;
  /** @type {Case[]} */
  const cases = [
    { tool: 'job_run', slow: true, args: job, check: is('held') },
    { tool: 'job_diff', args: { requestId }, check: ({ nextOffset }) => nextOffset > 0 },
    { tool: 'job_apply', slow: true, args: after('job_undo'), check: is('applied') },
    { tool: 'job_undo', slow: true, args: after('job_apply'), check: is('undone') },
  ];
  return { requestId, cases: cases.map((one) => ({ ...one, label })) };
}

/**
 * From the first call to the result of the last job.
 * @param {Host} host
 * @param {import('../support/routes.js').Route} route
 */
async function chain(host, route) {
  const job = { cwd: await checkout(host, 16), task: '@bash echo >> log', verify: 'true' };
  const { ms, value } = await timed(async () => {
    let last;
    for (let n = 1; n <= CHAIN; n++) {
      const after = last ? [last.requestId] : [];
      const waitMs = n === CHAIN ? WAIT.waitMs : 0;
      ({ value: last } = await route('job_run', { ...job, after, waitMs }));
    }
    return last;
  });
  assert.ok(value.ok, JSON.stringify(value));
  return figure(ms);
}

export async function measure() {
  const rig = await startRig();
  const { host } = rig;
  const routes = await openRoutes(rig);
  const patch = await changing(host, {
    label: `a patch of ${PATCH_MB} MB`,
    cwd: await checkout(host, 16),
    command: `head -c ${PATCH_MB * 750}KB /dev/urandom | base64 > large.txt`,
    files: 1,
  });
  const many = await changing(host, {
    label: `${figure(FILES)} changed files`,
    cwd: await checkout(host, FILES),
    command: 'mark=$(date +%N); for file in src/*/*/*.c; do echo $mark >> $file; done',
    files: FILES,
  });
  /** @type {Case} */
  const loud = {
    tool: 'job_run',
    label: `a check that prints ${CHECK_MB} MB`,
    slow: true,
    args: {
      cwd: host.folder(),
      task: '@bash true',
      verify: `yes a line of a test | head -c ${CHECK_MB}MB`,
      ...WAIT,
    },
    check: ({ ok }) => ok,
  };
  const cases = [...patch.cases, ...many.cases, loud];
  const { head, rows } = await timeCases(routes, cases, {
    fast: sized(5, 1),
    slow: 1,
    slowWarmUp: 0,
  });

  const chains = [];
  for (const route of Object.values(routes)) chains.push(await chain(host, route));
  const commands = await timeCommands(host, {
    [`\`rice diff\` of the ${PATCH_MB} MB`]: ['diff', patch.requestId],
    [`\`rice diff\` of the ${figure(FILES)} files`]: ['diff', many.requestId],
    '`rice logs`': ['logs', many.requestId],
    '`rice run` of a small job': ['run', '--cwd', host.folder(), '@bash echo >> log'],
    '`rice prune --dry-run`': ['prune', '--dry-run'],
  });
  return {
    head,
    rows: [...rows, [`\`job_run\`, a chain of ${CHAIN}`, ...chains]],
    notes: [`${commands} rice's peak memory was ${figure(peakKib(host.pid) / 1024)} MiB.`],
  };
}
