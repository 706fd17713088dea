// The resident memory of `rice serve`: idle, with many waits open, and over a long run of jobs.

import { setTimeout as sleep } from 'node:timers/promises';
import { SESSIONS, startFakeHost } from '../support/fake-host.js';
import { sized } from '../support/options.js';
import { ownKib, residentKib } from '../support/proc.js';
import { newHost, timeTurn } from '../support/rig.js';
import { alone, figure, within } from '../support/table.js';
import { timed } from '../support/timing.js';
import { holdWaiters } from '../support/waiters.js';

export const title = 'Memory';

const WAITS = sized(10_000, 1000);
const JOBS = sized(100_000, 5000);
/** Long enough for rice to have sent early headers, and to have finished what it was doing. */
const SETTLE_MS = 1500;
/** How much growth still counts as flat. */
const FLAT = 1.1;

/** @param {number} pid */
const settledKib = (pid) => sleep(SETTLE_MS).then(() => residentKib(pid));

async function onDsh() {
  const host = await (await newHost()).start();
  const sessionId = await host.session();
  await timeTurn(host.mcp, sessionId);
  const idle = await settledKib(host.pid);
  const own = ownKib(host.pid);
  const release = await holdWaiters(host, sessionId, WAITS);
  const waiting = await settledKib(host.pid);
  await release();
  await host.stop();
  return [
    alone('idle, after one job', 'MiB', idle / 1024, 20),
    alone('the same, without the pages of its binary and libraries', 'MiB', own / 1024),
    alone(`each of ${figure(WAITS)} open waits`, 'KiB', (waiting - idle) / WAITS, 16),
  ];
}

export async function measure() {
  const rows = await onDsh();
  const { pid, runJobs } = await startFakeHost(await newHost());

  const first = JOBS / 10;
  await runJobs(first);
  const early = await settledKib(pid);
  const { ms } = await timed(() => runJobs(JOBS - first));
  const late = await settledKib(pid);
  rows.push(
    within(
      `after ${figure(JOBS)} jobs`,
      'MiB',
      late / 1024,
      [`after ${figure(first)}`, early / 1024],
      FLAT,
    ),
  );
  return {
    rows,
    notes: [
      `A fake host ran the jobs, in ${SESSIONS} sessions, at ${figure(((JOBS - first) / ms) * 1000)} a second.`,
    ],
  };
}
