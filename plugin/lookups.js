// Keeps dsh's look-ups of logs quick. dsh files each log under its session's folder, and to find one it tries every such
// folder with three calls in a row. Each isolated session adds a folder, so dsh would slow down with every job.

import { existsSync } from 'node:fs';
import { join } from 'node:path';

/** What dsh makes of a copy's path, as `src/workspace/` names it. */
const OF_A_COPY = /-[0-9a-f]{20}-[0-9a-f]{20}-work-/;
/** dsh uses such an id as a folder's name, unescaped. */
const PLAIN_ID = /^[\w-]+$/;

/**
 * Has a look-up pass over the copies' folders that lack the session. A dsh without these members is left as it is.
 * @param {Dsh} ctx
 */
export function quickenLookups(ctx) {
  ctx.inject(['sessionPersistence'], (/** @type {Dsh} */ scope) => {
    const prototype = Object.getPrototypeOf(scope.sessionPersistence);
    const { findLog, listProjectDirs } = prototype;
    if (!findLog || !listProjectDirs) return;
    scope.effect(() => {
      prototype.findLog = function (/** @type {string} */ id, /** @type {unknown[]} */ ...rest) {
        const mayHoldIt = (/** @type {string} */ folder) =>
          !OF_A_COPY.test(folder) || !PLAIN_ID.test(id) || existsSync(join(folder, id));
        const value = async (/** @type {unknown[]} */ ...args) =>
          (await listProjectDirs.apply(this, args)).filter(mayHoldIt);
        return findLog.call(Object.create(this, { listProjectDirs: { value } }), id, ...rest);
      };
      return () => (prototype.findLog = findLog);
    });
  });
}
