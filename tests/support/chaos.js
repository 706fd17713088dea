// The fault run: callers send jobs and retry with the same ids, while rice and dsh are killed and sockets are dropped.

import { setTimeout as sleep } from 'node:timers/promises';
import { RunCaller, SessionCaller } from './chaos/caller.js';
import { RetryingClient } from './chaos/client.js';
import { generator, pick, planJob, planRun } from './chaos/plan.js';
import { Record, count } from './chaos/record.js';
import { Checkout } from './checkout-jobs.js';
import { Host } from './host.js';

const CALLERS = 10;
/** This many of them use job_run. */
const RUN_CALLERS = 2;
const PHASES = ['landing', 'preparing', 'checking', 'waiting', 'working'];
/** How long a fault waits for a job to be in the phase that it aims at. */
const AIM_MS = 4000;
const FAULTS = {
  'kill rice': ({ host }) => host.killRice(),
  'kill dsh': ({ host }) => host.restart('SIGKILL'),
  'stop dsh': ({ host }) => host.restart('SIGTERM'),
  'drop sockets': ({ client }) => client.dropSockets(),
};
/** Longer than any command of the run, so that one which was left running shows. */
const AFTERMATH_MS = 1500;

const tally = (items) =>
  Object.fromEntries([...new Set(items)].sort().map((item) => [item, count(items, item)]));

/** Waits a while for a job to be in `phase`, and notes the phases that jobs are then in. */
async function aim(run, phase) {
  const { client, record, runIds } = run;
  let phases = [];
  for (const end = Date.now() + AIM_MS; !phases.includes(phase) && Date.now() < end;) {
    await sleep(5);
    const requestIds = runIds.filter((id) => record.receipts.has(id) && record.isOpen(id));
    if (requestIds.length === 0) return;
    const { requests } = await client.must('session_poll', { requestIds, waitMs: 0 });
    phases = requests.flatMap((row) => row.phase ?? []);
  }
  run.hit.push(...phases);
}

/** Spreads the faults over the jobs, so that each one lands on work in progress. Gives their names. */
async function sabotage(run, faults, jobs, random) {
  const names = Object.keys(FAULTS);
  const done = [];
  while (done.length < faults) {
    while (!run.isOver && run.record.settled.size < (done.length * jobs * 0.9) / faults)
      await sleep(5);
    await sleep(random() * 250);
    if (run.isOver) break;
    await aim(run, PHASES[done.length % PHASES.length]);
    done.push(names[done.length] ?? pick(names, random));
    await FAULTS[done.at(-1)](run);
  }
  return done;
}

/** Gives the run's figures, and in `violations` the ids that broke each promise. */
export async function chaos({ seed, jobs, faults }) {
  const started = Date.now();
  const host = new Host();
  let isClean = false;
  try {
    await (await host.prepare({ approvalTimeoutMs: 1000 })).start();
    const outside = `${host.folder()}/approved`;
    const random = generator(seed);
    const plans = Array.from({ length: jobs }, (_, n) =>
      n % CALLERS < RUN_CALLERS
        ? planRun(`job-${n}`, random)
        : planJob(`job-${n}`, outside, random),
    );
    const runIds = plans.filter((job) => job.verify).map((job) => job.id);
    const checkout = new Checkout(host.folder(), runIds);
    const folders = Array.from({ length: CALLERS - RUN_CALLERS }, () => host.folder());
    const record = new Record(host, { folders, checkout, outside });
    const client = new RetryingClient(host);
    const run = { host, client, record, runIds, isOver: false, hit: [] };
    const callers = Array.from({ length: CALLERS }, (_, at) => {
      const own = generator(seed * 100 + at);
      const caller =
        at < RUN_CALLERS
          ? new RunCaller(run, checkout.cwd, own)
          : new SessionCaller(run, folders[at - RUN_CALLERS], own);
      return caller.work(plans.filter((_, n) => n % CALLERS === at));
    });
    const saboteur = sabotage(run, faults, jobs, random);
    await Promise.all(callers).finally(() => {
      run.isOver = true;
      return saboteur;
    });

    await sleep(AFTERMATH_MS);
    const results = new Map();
    for (const requestId of record.settled.keys())
      results.set(requestId, (await client.call('session_result', { requestId })).value);
    await host.stop();
    const violations = await record.violations(plans, results);
    isClean = Object.values(violations).every((ids) => ids.length === 0);
    if (!isClean) await record.save(plans, results);
    return {
      seed,
      jobs: record.receipts.size,
      kinds: tally(plans.map((job) => job.kind)),
      faults: tally(await saboteur),
      phasesHit: tally(run.hit),
      cancels: tally(record.cancels),
      forks: record.forks,
      retries: client.retries,
      resumed: record.resumed,
      statuses: tally([...record.settled.values()].map(({ row }) => row.status)),
      seconds: Math.round((Date.now() - started) / 1000),
      violations,
    };
  } finally {
    if (isClean) await host.dispose();
    else await keep(host);
  }
}

/** A run cannot be replayed exactly, so one that went wrong leaves its logs and folders. */
async function keep(host) {
  await host.stop('SIGKILL');
  host.model?.stop();
  console.error(`The home and folders of this run are kept in ${host.dir}`);
}
