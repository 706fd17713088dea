// The fault run: callers send jobs and retry with the same ids, while rice and dsh are killed and sockets are dropped.
// What ran is counted at the model and in the files that commands write, not by asking rice.

import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Host } from './host.js';
import { messages, toolReply } from './mcp.js';

const CALLERS = 8;
const FAULTS = ['kill rice', 'kill dsh', 'stop dsh', 'drop sockets'];
/** A job that has not settled after this long counts as stuck, and a call that has not succeeded ends the run. */
const PATIENCE_MS = 120_000;

/** Numbers from 0 to 1. The seed fixes the jobs and the faults; the scheduler still moves them against each other. */
function generator(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) >>> 0;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

const count = (items, item) => items.filter((other) => other === item).length;
const tally = (items) =>
  Object.fromEntries([...new Set(items)].sort().map((item) => [item, count(items, item)]));

class Run {
  host = new Host();
  open = new Set();
  receipts = new Set();
  allowed = new Set();
  unknown = new Set();
  results = new Map();
  faults = [];
  retries = 0;
  resumed = 0;

  /** Calls a tool until it answers with anything but a passing failure. */
  async call(name, args) {
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; this.retries++) {
      const request = this.client.startTool(name, args);
      this.open.add(request);
      const reply = await request.done
        .then(({ text }) => toolReply(messages(text).at(-1).result))
        .catch(() => {});
      this.open.delete(request);
      if (reply && !['host_unavailable', 'overloaded'].includes(reply.value.code)) return reply;
      await sleep(25);
    }
    throw new Error(`${name} never got through\n${this.host.output}`);
  }

  async must(name, args) {
    const { isError, text, value } = await this.call(name, args);
    if (isError) throw new Error(`${name}: ${text}`);
    return value;
  }

  plan(id, cwd, random) {
    const kind = ['say', 'command', 'command', 'approval'][Math.floor(random() * 4)];
    const action = {
      say: `@echo ${id}`,
      command: `@bash echo ${id} >> ${cwd}/ran`,
      approval: `@approve echo ${id} >> ${this.outside}`,
    }[kind];
    const decision = ['allow', 'allow', 'reject', 'silence'][Math.floor(random() * 4)];
    return { id, kind, decision, task: `[${id}]\n@sleep ${Math.floor(random() * 60)}\n${action}` };
  }

  /** One caller: it sends jobs a few at a time, to a new session now and then, and sees each batch through. */
  async caller(name, jobs, random) {
    let sessionId;
    for (let next = 0; next < jobs.length;) {
      const batch = jobs.slice(next, (next += 1 + Math.floor(random() * 4)));
      for (const [at, { id: requestId, task }] of batch.entries()) {
        if (at === 0 && (!sessionId || random() < 0.1)) {
          ({ sessionId } = await this.must(
            'session_create',
            this.host.spec({ cwd: this.folders[name], requestId, task }),
          ));
        } else {
          await this.must('session_submit', {
            sessionId,
            requestId,
            task,
            mode: at === 1 && random() < 0.3 ? 'steer' : 'queue',
          });
        }
        this.receipts.add(requestId);
      }
      await this.seeThrough(sessionId, batch);
    }
  }

  async seeThrough(sessionId, batch) {
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
      const requestIds = batch
        .map((job) => job.id)
        .filter((id) => !this.results.has(id) && !this.unknown.has(id));
      if (requestIds.length === 0) return;
      for (const row of (await this.must('session_poll', { requestIds, waitMs: 5000 })).requests) {
        for (const {
          approvalId,
          arguments: { command },
        } of row.pendingApprovals ?? []) {
          const { id, decision } = batch.find((job) => command.includes(` ${job.id} `));
          if (decision === 'allow') this.allowed.add(id);
          await (decision === 'silence'
            ? sleep(200)
            : this.call('approval_answer', { sessionId, approvalId, decision }));
        }
        if (row.status === 'not-found') this.unknown.add(row.requestId);
        else if (row.status === 'parked')
          this.resumed += (await this.must('session_queue', { sessionId, action: 'resume' })).total;
        else if (row.status !== 'pending' && row.status !== 'running')
          this.results.set(row.requestId, row);
      }
    }
  }

  /** Spreads the faults over the jobs, so that each one lands on work in progress. */
  async saboteur(faults, jobs, random, isOver) {
    for (let done = 0; done < faults; done++) {
      while (!isOver() && this.results.size < (done * jobs * 0.9) / faults) await sleep(5);
      await sleep(random() * 250);
      if (isOver()) return;
      const fault = FAULTS[done < FAULTS.length ? done : Math.floor(random() * FAULTS.length)];
      this.faults.push(fault);
      if (fault === 'drop sockets') this.open.forEach((request) => request.close());
      else if (fault === 'kill rice') await this.host.killRice();
      else await this.host.restart(fault === 'kill dsh' ? 'SIGKILL' : 'SIGTERM');
    }
  }

  async judge(jobs) {
    const lines = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n') : []);
    const [outside, requests] = [lines(this.outside), await this.host.model.requests()];
    const effects = [...outside, ...this.folders.flatMap((folder) => lines(`${folder}/ran`))];
    const idIn = (text) => /^\[(.+?)\]/.exec(text)?.[1];
    // A prompt that got no reply is shown to the model again before the next one, but only the last is acted on.
    const [started, seen] = [
      requests.map(({ texts }) => idIn(texts.at(-1))),
      new Set(requests.flatMap(({ texts }) => texts.map(idIn))),
    ];
    const changed = [];
    for (const [requestId, first] of this.results) {
      if (!isDeepStrictEqual((await this.call('session_result', { requestId })).value, first))
        changed.push(requestId);
    }
    const ids = (wrong) => jobs.filter(wrong).map((job) => job.id);
    return {
      runTwice: ids(({ id }) => count(started, id) > 1 || count(effects, id) > 1),
      receiptsUnknown: [...this.unknown],
      stuck: ids(({ id }) => !this.results.has(id) && !this.unknown.has(id)),
      runWithoutAllow: ids(({ id }) => outside.includes(id) && !this.allowed.has(id)),
      completedWithoutRunning: ids(
        ({ id }) => this.results.get(id)?.status === 'completed' && !seen.has(id),
      ),
      resultsChanged: changed,
    };
  }
}

/** Gives the run's figures, and in `violations` the ids of the jobs that broke each promise. */
export async function chaos({ seed, jobs, faults }) {
  const [run, started] = [new Run(), Date.now()];
  const { host } = run;
  try {
    await (await host.prepare({ approvalTimeoutMs: 1000 })).start();
    // One MCP session for the whole run.
    run.client = host.mcp;
    run.outside = `${host.folder()}/approved`;
    run.folders = Array.from({ length: CALLERS }, () => host.folder());
    const random = generator(seed);
    const plans = Array.from({ length: jobs }, (_, n) =>
      run.plan(`job-${n}`, run.folders[n % CALLERS], random),
    );
    let isOver = false;
    const callers = run.folders.map((_, name) =>
      run.caller(
        name,
        plans.filter((_, n) => n % CALLERS === name),
        generator(seed * 100 + name),
      ),
    );
    await Promise.all([
      Promise.all(callers).finally(() => (isOver = true)),
      run.saboteur(faults, jobs, random, () => isOver),
    ]);
    const { receipts, retries, resumed, results } = run;
    const [statuses, violations] = [
      tally([...results.values()].map((row) => row.status)),
      await run.judge(plans),
    ];
    return {
      seed,
      jobs: receipts.size,
      faults: tally(run.faults),
      retries,
      resumed,
      statuses,
      seconds: Math.round((Date.now() - started) / 1000),
      violations,
    };
  } finally {
    await host.dispose();
  }
}
