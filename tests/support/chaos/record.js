// What the callers of a fault run were told, and how it compares with what happened.
// What happened is counted at the model, in dsh's logs and in the files that commands write, not by asking rice.

import fs from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { readLog } from '../logs.js';

export const count = (items, item) => items.filter((other) => other === item).length;
const lines = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n') : []);
const tagOf = (text) => /^\[(.+?)\]/.exec(text)?.[1];

/**
 * The job that each request to the model was made for: the one that its newest text names, as a prompt's tag, in a
 * subagent's report or by the subagent's id. A request with only tool results goes on with its session's last job.
 */
function jobsAsked(requests) {
  const latest = new Map();
  return requests.map(({ session, texts }) => {
    const text = texts.at(-1);
    if (text !== undefined) {
      const child = [...latest.keys()].find((id) => id !== session && text.includes(id));
      latest.set(session, /\bjob-\d+\b/.exec(text)?.[0] ?? latest.get(child));
    }
    return latest.get(session);
  });
}

export class Record {
  receipts = new Set();
  sessions = new Set();
  allowed = new Set();
  mayBeCancelled = new Set();
  mustBeCancelled = new Set();
  outlivedCancel = new Set();
  unknown = new Set();
  /** For each settled job: its first final `row`, and how much had been `written`, `asked` and `landed` by then. */
  settled = new Map();
  cancels = [];
  forks = 0;
  /** Sessions of which a fork was asked for while dsh died. dsh names a fork itself, so rice may never learn of that one. */
  forkedInFault = [];
  resumed = 0;

  /** Jobs work in `folders`, or through job_run on `checkout`. Approved commands write the file `outside`. */
  constructor(host, { folders, checkout, outside }) {
    Object.assign(this, { host, folders, checkout, outside });
  }

  isOpen(id) {
    return !this.settled.has(id) && !this.unknown.has(id);
  }

  #lines(name) {
    return this.folders.flatMap((folder) => lines(`${folder}/${name}`));
  }

  #written() {
    return [...lines(this.outside), ...this.#lines('ran'), ...this.#lines('trail')];
  }

  /** Takes rows of a poll that will not move on. */
  async see(rows) {
    if (rows.length === 0) return;
    const written = this.#written();
    const asked = (await this.host.model.requests()).length;
    for (const row of rows) {
      const id = row.requestId;
      const landed = this.checkout.has(id);
      this.sessions.add(row.sessionId);
      if (row.status === 'not-found') this.unknown.add(id);
      else this.settled.set(id, { row, written: count(written, id), asked, landed });
    }
  }

  /** Sessions that are nobody's subagent, and that no caller was given. */
  #straySessions() {
    const excuses = [...this.forkedInFault];
    return fs
      .globSync(`${this.host.home}/sessions/*/*/*.jsonl.zstd`)
      .map((file) => readLog(file)[0])
      .filter((header) => !header.delegationDepth && !this.sessions.has(header.id))
      .filter((header) => {
        const excuse = excuses.indexOf(header.parentSession);
        return excuse < 0 || !excuses.splice(excuse, 1);
      })
      .map((header) => header.id);
  }

  /** The ids that broke each promise. `results` has what each job reads as now. dsh must have stopped. */
  async violations(jobs, results) {
    const outside = lines(this.outside);
    const effects = [...outside, ...this.#lines('ran')];
    const written = this.#written();
    const requests = await this.host.model.requests();
    const askedFor = jobsAsked(requests);
    // A prompt that got no reply is shown to the model again before the next one, but only the last is acted on.
    const started = requests.map(({ texts }) => tagOf(texts.at(-1)));
    const seen = new Set(requests.flatMap(({ texts }) => texts.map(tagOf)));

    const ids = (wrong) => jobs.filter(wrong).map((job) => job.id);
    const settled = (wrong) =>
      ids((job) => this.settled.has(job.id) && wrong({ ...job, ...this.settled.get(job.id) }));
    // A command that was put in the background on purpose may outlive a job whose result names it.
    const stopped = (wrong) =>
      settled((job) => !(job.row.status === 'completed' && job.row.background) && wrong(job));
    return {
      runTwice: ids(
        ({ id }) =>
          count(started, id) > 1 || count(started, `${id}/child`) > 1 || count(effects, id) > 1,
      ),
      receiptsUnknown: [...this.unknown],
      stuck: ids(({ id }) => this.isOpen(id)),
      runWithoutAllow: ids(({ id }) => outside.includes(id) && !this.allowed.has(id)),
      completedWithoutRunning: settled(
        ({ id, row }) => row.status === 'completed' && !seen.has(id),
      ),
      resultsChanged: stopped(({ id, row }) => !isDeepStrictEqual(results.get(id), row)),
      cancelsLost: settled(
        ({ id, row }) =>
          this.outlivedCancel.has(id) ||
          (this.mustBeCancelled.has(id) && row.status !== 'cancelled'),
      ),
      cancelledUnasked: settled(
        ({ id, row }) =>
          row.status === 'cancelled' &&
          !this.mayBeCancelled.has(id) &&
          !row.problems?.includes('dependency'),
      ),
      straySessions: this.#straySessions(),
      halfChanged: [
        ...settled(({ id, verify, row, landed }) => {
          const due = row.ok ? 'all' : 'none';
          return verify && (landed !== due || this.checkout.has(id) !== due);
        }),
        ...(this.checkout.isOtherwiseUnchanged() ? [] : ["the user's own files"]),
      ],
      wrongVerdict: settled(
        ({ kind, verify, row }) =>
          verify && row.status === 'completed' && row.ok !== (kind === 'run'),
      ),
      // The scripted model never fails in this run.
      erroredByFault: settled(({ row }) => row.status === 'errored'),
      wroteAfterFinal: stopped((job) => count(written, job.id) > job.written),
      askedAfterFinal: stopped(({ id, asked }) => askedFor.includes(id, asked)),
    };
  }

  /** Writes what the callers and the model saw beside the run's home. */
  async save(jobs, results) {
    const seen = {
      jobs: jobs.map((job) => ({ ...job, ...this.settled.get(job.id), now: results.get(job.id) })),
      requests: await this.host.model.requests(),
    };
    fs.writeFileSync(`${this.host.dir}/seen.json`, JSON.stringify(seen, null, 1));
  }
}
