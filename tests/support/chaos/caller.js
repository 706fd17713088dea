// The callers of a fault run. Each sends jobs a few at a time, cancels some, and sees each batch through.

import { setTimeout as sleep } from 'node:timers/promises';
import { PATIENCE_MS } from './client.js';
import { pick } from './plan.js';

const isActive = (row) => row.status === 'pending' || row.status === 'running';

/** A subclass says how to `send` a batch, and how to `interfere` with it. */
class Caller {
  constructor({ host, client, record }, cwd, random) {
    Object.assign(this, { host, client, record, cwd, random });
  }

  async work(jobs) {
    const waiting = [...jobs];
    while (waiting.length > 0) {
      const batch = waiting.splice(0, 1 + Math.floor(this.random() * 4));
      await this.send(batch);
      await this.interfere(batch);
      await this.#seeThrough(batch);
    }
  }

  async cancel(requestId) {
    this.record.cancels.push('id');
    this.record.mayBeCancelled.add(requestId);
    const { isError, text, value } = await this.client.call('session_cancel', { requestId });
    // A job that shares its turn cannot be cancelled alone.
    if (isError && value.code !== 'conflict') throw new Error(`cancel of ${requestId}: ${text}`);
    if (value.status === 'cancelled') this.record.mustBeCancelled.add(requestId);
  }

  async #seeThrough(batch) {
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
      const requestIds = batch.map((job) => job.id).filter((id) => this.record.isOpen(id));
      if (requestIds.length === 0) return;
      const { requests } = await this.client.must('session_poll', { requestIds, waitMs: 5000 });
      await this.record.see(requests.filter((row) => !isActive(row) && row.status !== 'parked'));
      for (const { sessionId, pendingApprovals = [] } of requests)
        for (const approval of pendingApprovals) await this.#answer(sessionId, approval, batch);
      const parked = requests.filter((row) => row.status === 'parked');
      for (const sessionId of new Set(parked.map((row) => row.sessionId))) {
        const { total } = await this.client.must('session_queue', { sessionId, action: 'resume' });
        this.record.resumed += total;
      }
    }
  }

  async #answer(sessionId, { approvalId, arguments: { command } }, batch) {
    const { id, decision } = batch.find((job) => command.includes(` ${job.id} `));
    if (decision === 'silence') return sleep(200);
    if (decision === 'allow') this.record.allowed.add(id);
    await this.client.call('approval_answer', { sessionId, approvalId, decision });
  }
}

/** Queues and steers jobs in one session, and now and then moves to a new one or a fork. */
export class SessionCaller extends Caller {
  #sessionId;
  #sent = [];

  /** dsh forks only a session that has a finished turn. */
  get #canFork() {
    return this.#sent.some((id) => this.record.settled.get(id)?.row.status === 'completed');
  }

  async send(batch) {
    const move = pick(['create', 'fork', 'fork', ...Array(7).fill('stay')], this.random);
    if (move === 'fork' && this.#canFork) {
      const args = { sessionId: this.#sessionId, requestId: `fork-for-${batch[0].id}` };
      const { dsh } = this.record.host;
      this.#enter(await this.client.must('session_fork', args));
      if (this.record.host.dsh !== dsh) this.record.forkedInFault.push(args.sessionId);
      this.record.forks++;
    }
    for (const [at, { id: requestId, task }] of batch.entries()) {
      if (at === 0 && (move === 'create' || !this.#sessionId)) {
        const spec = this.host.spec({ cwd: this.cwd, requestId, task });
        this.#enter(await this.client.must('session_create', spec));
      } else {
        const mode = at === 1 && this.random() < 0.3 ? 'steer' : 'queue';
        const sessionId = this.#sessionId;
        await this.client.must('session_submit', { sessionId, requestId, task, mode });
      }
      this.#sent.push(requestId);
      this.record.receipts.add(requestId);
    }
  }

  #enter({ sessionId }) {
    this.#sessionId = sessionId;
    this.#sent = [];
    this.record.sessions.add(sessionId);
  }

  async interfere(batch) {
    const how = pick(['id', 'id', 'session', ...Array(5).fill('none')], this.random);
    const { id } = pick(batch, this.random);
    const delay = this.random() * 600;
    if (how === 'none') return;
    await sleep(delay);
    if (how === 'id') return this.cancel(id);
    this.record.cancels.push('session');
    for (const job of batch) this.record.mayBeCancelled.add(job.id);
    await this.client.must('session_cancel', { sessionId: this.#sessionId });
    const requestIds = batch.map((job) => job.id);
    const { requests } = await this.client.must('session_poll', { requestIds, waitMs: 0 });
    for (const row of requests.filter(isActive)) this.record.outlivedCancel.add(row.requestId);
  }
}

/** Sends jobs with job_run to a checkout that another caller shares. Some wait for the one before. */
export class RunCaller extends Caller {
  async send(batch) {
    for (const [at, { id: requestId, task, verify }] of batch.entries()) {
      const after = at > 0 && this.random() < 0.4 ? [batch[at - 1].id] : undefined;
      const args = { cwd: this.cwd, requestId, task, verify, after, retries: 1, waitMs: 0 };
      // A repeat that finds the job failed is an error with the job's result in it.
      const { text, value } = await this.client.call('job_run', args);
      if (value.requestId !== requestId) throw new Error(`job_run of ${requestId}: ${text}`);
      this.record.receipts.add(requestId);
    }
  }

  async interfere(batch) {
    if (this.random() > 0.3) return;
    await sleep(this.random() * 3000);
    await this.cancel(pick(batch, this.random).id);
  }
}
