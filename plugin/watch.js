// What happens between a session's events: streamed tokens, and the output of commands.

import { driven, lineage } from './records.js';

/** Between two signs of life from one source. */
const SIGN_MS = 250;
/** A tap closes when nobody has read it for this long. */
const TAP_IDLE_MS = 30_000;
const TAP_CHARS = 1024 * 1024;

/**
 * Some output of a command. It came before the session's event `seq`.
 * @typedef {{command: string, seq: number, text: string}} Chunk
 */

/** The recent output of the commands of one session and its subagents. */
class Tap {
  /** @type {Chunk[]} */
  #chunks = [];
  #dropped = 0;
  #chars = 0;
  /** @type {Map<string, number>} How far each command has been read. */
  offsets = new Map();
  id = crypto.randomUUID();

  /** @param {() => void} close */
  constructor(close) {
    this.timer = setTimeout(close, TAP_IDLE_MS).unref();
  }

  /**
   * @param {Dsh} jobs
   * @param {string} command
   * @param {string} owner
   * @param {number} seq
   */
  drain(jobs, command, owner, seq) {
    const { chunks, next, lossy } = jobs.readAt(command, this.offsets.get(command) ?? 0, owner);
    this.offsets.set(command, next);
    const output = chunks.map((/** @type {Dsh} */ chunk) => chunk.text).join('');
    if (!output) return;
    const text = lossy ? `[output left out]\n${output}` : output;
    this.#chunks.push({ command, seq, text });
    this.#chars += text.length;
    while (this.#chars > TAP_CHARS && this.#chunks.length > 1) {
      this.#chars -= this.#chunks.shift()?.text.length ?? 0;
      this.#dropped++;
    }
  }

  /** @param {{tap: string, next: number} | null} after What the last read gave. */
  read(after) {
    this.timer.refresh();
    const from = after?.tap === this.id ? after.next : 0;
    return {
      place: { tap: this.id, next: this.#dropped + this.#chunks.length },
      lossy: after !== null && (after.tap !== this.id || from < this.#dropped),
      chunks: this.#chunks.slice(Math.max(from - this.#dropped, 0)),
    };
  }
}

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 * @returns {Record<string, Handler>}
 */
export function watching(ctx, server) {
  /** @type {Map<string, Tap>} By session. Only while somebody follows. */
  const taps = new Map();
  /** @type {Set<string>} The sessions and commands that have just given a sign. */
  const recent = new Set();

  const signOfLife = (/** @type {Dsh} */ session, /** @type {string | null} */ command) => {
    const source = command ?? session.id;
    if (recent.has(source)) return;
    const { root, child } = lineage(ctx, session);
    if (!driven.has(root)) return;
    recent.add(source);
    setTimeout(() => recent.delete(source), SIGN_MS).unref();
    server.link?.notify('alive', [root.id, { child, command, time: Date.now() }]);
  };

  ctx.on('agent/assistant-stream', (/** @type {Dsh} */ { agent }) =>
    signOfLife(agent.session, null),
  );
  ctx.inject(['jobs'], (/** @type {Dsh} */ { jobs }) => {
    jobs.events.subscribe({ owners: 'all' }, (/** @type {Dsh} */ { type, id, owner, job }) => {
      if (type === 'removed') taps.forEach((tap) => tap.offsets.delete(job.id));
      const session = type === 'output' && owner && ctx.sessions.get(owner);
      if (!session) return;
      signOfLife(session, id);
      const { root } = lineage(ctx, session);
      taps.get(root?.id)?.drain(jobs, id, owner, root.seq);
    });
  });

  /** A new tap starts with what the running commands have written so far. */
  function openTap(/** @type {Dsh} */ root) {
    const tap = new Tap(() => taps.delete(root.id));
    taps.set(root.id, tap);
    const jobs = ctx.get('jobs');
    for (const session of ctx.sessions.list()) {
      if (lineage(ctx, session).root?.id !== root.id) continue;
      for (const { id, owner, finishedAt } of jobs?.list(session.id) ?? [])
        if (owner && finishedAt === undefined) tap.drain(jobs, id, owner, root.seq);
    }
    return tap;
  }

  return {
    'output.read'({ sessionId, after }) {
      const session = ctx.sessions.get(sessionId);
      return session && (taps.get(sessionId) ?? openTap(session)).read(after);
    },
  };
}
