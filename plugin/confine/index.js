// Holds the sessions that callers drive to what rice has decided for them. dsh's own sandbox limits only what commands
// write. `docs/security.md` has the rules.

import { Bubblewrap } from './bubblewrap.js';
import { confineFiles } from './files.js';
import { confinePrograms } from './programs.js';
import { Records } from './records.js';
import { Seams } from './seams.js';
import { confineTurns } from './turns.js';

/** What the wrappers share: who is acting, what binds them, and whether it can be enforced here. */
export class Confiner {
  /** @type {string | undefined} Why programs cannot be confined. Until the probe ends, they are taken to be. */
  sandboxProblem;
  #probed;
  /**
   * One step of a turn looks at dozens of files, so a session's limits are kept until its next event.
   * @type {WeakMap<Dsh, Limits | undefined>}
   */
  #recent = new WeakMap();

  /** @param {Dsh} ctx */
  constructor(ctx) {
    this.ctx = ctx;
    this.records = new Records(ctx);
    this.seams = new Seams(ctx);
    this.bubblewrap = new Bubblewrap(this.records.exposedFolders());
    if (process.platform === 'linux')
      this.#probed = this.bubblewrap.probe().then((problem) => (this.sandboxProblem = problem));
    else this.sandboxProblem = `confinement needs Linux, and this is ${process.platform}`;
    this.seams.need('agents', ['currentInitiator', 'withInitiator', 'withoutInitiator']);
    this.seams.need('sandboxPolicy', ['resolve']);
    const forget = (/** @type {Dsh} */ session) => void this.#recent.delete(session);
    ctx.on('session/event', forget, { prepend: true });
  }

  /** @returns {Dsh} The agent for which dsh is working at this moment, if any. */
  actor() {
    return this.ctx.get('agents')?.currentInitiator?.();
  }

  /**
   * The limits on an agent's files and programs. It has none while its session has full access.
   * @param {Dsh} agent
   */
  sandboxed(agent) {
    const session = agent?.session;
    if (!session) return undefined;
    if (!this.#recent.has(session)) {
      const limits = this.records.limits(session.id);
      const policy = limits && this.ctx.get('sandboxPolicy')?.resolve?.({ session });
      this.#recent.set(session, policy?.mode === 'danger-full-access' ? undefined : limits);
    }
    return this.#recent.get(session);
  }

  #gaps() {
    return [this.sandboxProblem ?? [], this.seams.missing].flat();
  }

  /** What keeps confinement from being enforced in full. */
  async missing() {
    await this.#probed;
    return this.#gaps();
  }

  /**
   * Why a session may do nothing at all, if that is so.
   * @param {Limits} limits
   */
  unmet({ limited, required }) {
    const gaps = limited && required ? this.#gaps() : [];
    if (gaps.length === 0) return undefined;
    return `This session cannot be confined: ${gaps.join('; ')}. See the setting requireConfinement.`;
  }

  /** @param {Limits} limits */
  async require(limits) {
    await this.#probed;
    const unmet = this.unmet(limits);
    if (unmet) throw new Error(unmet);
  }
}

/**
 * @param {Dsh} ctx
 * @returns {Record<string, Handler>}
 */
export function confinement(ctx) {
  const confiner = new Confiner(ctx);
  const { records } = confiner;
  confinePrograms(confiner);
  confineTurns(confiner);
  if (process.platform === 'linux') confineFiles(confiner);

  const loadedAt = Date.now();
  const report = (/** @type {Error} */ error) => console.error(`rice: ${error.message}`);
  // dsh also says this of an old session that it loads, whose parent may have met a caller only after the fork.
  ctx.on('session/created', (/** @type {Dsh} */ { header }) => {
    if (header.createdAt >= loadedAt) records.inherit(header);
  });
  ctx.on('session/disposed', (/** @type {Dsh} */ { id }) => {
    records.removeTemporary(id).catch(report);
  });
  records.sweepTemporaries().catch(report);

  return { 'confinement.missing': () => confiner.missing() };
}
