// The fault run: callers send jobs and retry with the same ids, while rice and dsh are killed and sockets are dropped.

import { setTimeout as sleep } from 'node:timers/promises';
import { Caller } from './chaos/caller.js';
import { RetryingClient } from './chaos/client.js';
import { generator, pick, planJob } from './chaos/plan.js';
import { Record, count } from './chaos/record.js';
import { Host } from './host.js';

const CALLERS = 8;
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

/** Spreads the faults over the jobs, so that each one lands on work in progress. Gives their names. */
async function sabotage(run, faults, jobs, random) {
  const names = Object.keys(FAULTS);
  const done = [];
  while (done.length < faults) {
    while (!run.isOver && run.record.settled.size < (done.length * jobs * 0.9) / faults)
      await sleep(5);
    await sleep(random() * 250);
    if (run.isOver) break;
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
    const folders = Array.from({ length: CALLERS }, () => host.folder());
    const record = new Record(host, folders, `${host.folder()}/approved`);
    const client = new RetryingClient(host);
    const run = { host, client, record, isOver: false };
    const random = generator(seed);
    const plans = Array.from({ length: jobs }, (_, n) =>
      planJob(`job-${n}`, record.outside, random),
    );
    const callers = folders.map((cwd, at) => {
      const caller = new Caller(run, cwd, generator(seed * 100 + at));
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
