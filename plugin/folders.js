// Holds a session to the folder that rice judged.
//
// dsh resolves a session's folder anew for each tool call. Whoever can write to the folder above could swap it for a
// link after rice has let a job in, and the session would then write wherever the link leads.

import { realpathSync } from 'node:fs';
import { member } from './methods.js';

/** @param {string} path */
function resolve(path) {
  try {
    return realpathSync.native(path);
  } catch {
    return path;
  }
}

/**
 * @param {Dsh} ctx
 * @returns {Record<string, Handler>}
 */
export function pinnedFolders(ctx) {
  /** @type {Map<string, string>} The real path of each folder, by its path in a session's header. */
  const pinned = new Map();

  const guard = (/** @type {Dsh} */ exec) => {
    const cwd = exec.agent?.session.header.cwd;
    if (!pinned.has(cwd) || resolve(cwd) === pinned.get(cwd)) return undefined;
    return `The session's folder ${cwd} now leads somewhere else, so no tool may run.`;
  };

  return {
    'folder.pin'({ cwd, real }) {
      if (pinned.size === 0) ctx.effect(() => member(ctx, 'tools', 'guard')(guard));
      pinned.set(cwd, real);
    },
  };
}
