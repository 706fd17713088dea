// Confines dsh's file service, which runs outside any sandbox. The file tools go through it, and so do the skills and
// instructions that dsh loads from a session's folder.

import { constants, mkdirSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { failure } from '../link.js';
import { isHanded } from './handed.js';
import { Handle } from './handles.js';
import { isWithin, real } from './paths.js';
import { refusal, View } from './view.js';

/** A path at which nothing can appear. */
const NOWHERE = '/proc/self/fd/none';
/** @type {Place[]} In dsh's process these are dsh's own, with its keys in them. */
const OF_DSH = ['/proc', '/dev'].map((path) => ({
  path,
  access: 'none',
  reason: "it would show dsh's own process. A command can read its own",
}));

/** @typedef {{targetKey: string, displayPath: string}} Target */
/** @typedef {(...args: any[]) => any} Method */

/** @param {import('./index.js').Confiner} confiner */
export function confineFiles(confiner) {
  const { ctx, records, seams } = confiner;
  /** @type {WeakMap<Limits, View>} */
  const views = new WeakMap();

  /** @param {Limits} limits */
  function viewOf(limits) {
    const view = views.get(limits) ?? new View(limits, { writing: true, under: OF_DSH });
    views.set(limits, view);
    return view;
  }

  /**
   * @param {Limits} limits
   * @param {string} path A real path.
   * @param {string} shown
   */
  function checkRead(limits, path, shown) {
    const place = viewOf(limits).at(path);
    const reason = place.source ? 'this job works in a copy of that folder' : refusal(place);
    // With this code, dsh passes over a skill or a file of instructions, and does not fail the turn.
    if (reason && !isHanded(limits, path))
      throw failure('FS_NOT_FOUND', `cannot read "${shown}": ${reason}.`);
  }

  /**
   * Opens a target and judges what was opened. Gives the target by which dsh must then read it.
   * @param {Limits} limits
   * @param {Target} target
   */
  function hold(limits, target) {
    checkRead(limits, target.targetKey, target.displayPath);
    const handle = Handle.find(target.targetKey);
    try {
      if (handle) checkRead(limits, handle.location, target.displayPath);
    } catch (error) {
      handle?.close();
      throw error;
    }
    return { handle, held: { ...target, targetKey: handle?.path ?? NOWHERE } };
  }

  /** @type {(read: Method, target: Target, ...rest: unknown[]) => Promise<any>} */
  async function reading(read, target, ...rest) {
    const limits = confiner.sandboxed(confiner.actor());
    if (!limits) return read(target, ...rest);
    const { handle, held } = hold(limits, target);
    try {
      return await read(held, ...rest);
    } finally {
      handle?.close();
    }
  }

  /**
   * dsh's own write follows links at several moments. So it works on a private draft, which then takes the file's place.
   * @param {Method} write
   * @param {Target} target
   * @param {unknown} change
   * @param {{version?: string} | undefined} expected
   * @param {AbortSignal | undefined} signal
   * @param {Dsh} policy
   */
  async function writing(write, target, change, expected, signal, policy) {
    const limits =
      policy?.mode === 'workspace-write' &&
      records.limits(policy.sessionId ?? confiner.actor()?.session.id);
    if (!limits) return write(target, change, expected, signal, policy);
    const mayWrite = (/** @type {string} */ path) => {
      const place = viewOf(limits).at(path);
      return place.access === 'write' && !place.source;
    };
    const name = basename(target.targetKey);
    mkdirSync(limits.temporary, { recursive: true });
    const folder = mayWrite(target.targetKey)
      ? Handle.folder(dirname(target.targetKey), mayWrite)
      : undefined;
    try {
      if (folder && mayWrite(join(folder.location, name))) {
        const unconfined = { ...policy, mode: 'danger-full-access' };
        /** @type {(draft: string, expected: unknown) => Promise<object>} */
        const edit = (targetKey, now) =>
          write({ ...target, targetKey }, change, now, signal, unconfined);
        return await ctx
          .get('fs')
          .withLock(target.targetKey, () => replace(folder, name, expected, edit));
      }
    } finally {
      folder?.close();
    }
    if (['/tmp', tmpdir()].some((shared) => isWithin(target.targetKey, real(shared) ?? shared)))
      throw new Error(
        `cannot write "${target.displayPath}": this session's temporary folder is ${limits.temporary}`,
      );
    // dsh's own refusal tells the agent how to ask for an approval.
    return write(target, change, expected, signal, { ...policy, mode: 'read-only' });
  }

  /**
   * @param {Handle} folder
   * @param {string} name
   * @param {{version?: string} | undefined} expected
   * @param {(draft: string, expected: unknown) => Promise<object>} edit
   */
  async function replace(folder, name, expected, edit) {
    const versionAt = async (/** @type {string} */ targetKey) =>
      (await ctx.get('agents').withoutInitiator(() => ctx.get('fs').stat({ targetKey })))?.version;
    const drafts = await mkdtemp(join(records.temporaries, 'draft-'));
    const draft = join(drafts, 'file');
    let old;
    try {
      old = Handle.find(join(folder.path, name), constants.O_NOFOLLOW);
      const isCurrent =
        old && expected?.version && expected.version === (await versionAt(old.path));
      // dsh refuses a folder as it would a link or a device.
      if (old) await (old.stat().isFile() ? copyFile(old.path, draft) : mkdir(draft));
      const outcome = await edit(
        draft,
        isCurrent ? { ...expected, version: await versionAt(draft) } : expected,
      );
      await folder.publish(name, draft, (await stat(draft)).mode & 0o777);
      return { ...outcome, version: await versionAt(join(folder.path, name)) };
    } finally {
      old?.close();
      await rm(drafts, { recursive: true, force: true });
    }
  }

  seams.need('fs', ['withLock']);
  seams.wrap('fs', {
    readText: reading,
    readBytes: reading,
    readByteRange: reading,
    listDir: reading,
    writeText: writing,
    editText: writing,

    /** A path in the original folder means the same file in the copy, as it does for a command. */
    async resolve(find, path, options) {
      const copy = confiner.sandboxed(confiner.actor())?.copy;
      if (!copy) return find(path, options);
      const inCopy = (/** @type {string} */ original) =>
        find(join(copy.root, relative(copy.original, original)), options);
      const named = resolve(options?.cwd ?? '/', path);
      const target = await (isWithin(named, copy.original) ? inCopy(named) : find(path, options));
      return isWithin(target.targetKey, copy.original) ? inCopy(target.targetKey) : target;
    },

    stat(look, target, signal) {
      // dsh looks at these before each step. A refusal would end the turn before the agent could be told why.
      const session = confiner.actor()?.session;
      const folders = session && [session.header.cwd, ctx.get('workingDirectory')?.get(session)];
      return folders?.includes(target.displayPath)
        ? look(target, signal)
        : reading(look, target, signal);
    },

    async lstat(look, path, options, signal) {
      const limits = confiner.sandboxed(confiner.actor());
      if (!limits) return look(path, options, signal);
      const named = resolve(options?.cwd ?? '/', path);
      const folder = await ctx.get('fs').resolve(dirname(named));
      const found = join(folder.targetKey, basename(named));
      checkRead(limits, found, named);
      return look(found, options, signal);
    },

    async streamText(stream, target, signal) {
      const limits = confiner.sandboxed(confiner.actor());
      if (!limits) return stream(target, signal);
      return (async function* () {
        const { handle, held } = hold(limits, target);
        try {
          yield* await stream(held, signal);
        } finally {
          handle?.close();
        }
      })();
    },
  });
}
