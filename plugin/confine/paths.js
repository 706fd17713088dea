import { existsSync, realpathSync } from 'node:fs';
import { sep } from 'node:path';

/**
 * Whether `path` is `folder` or lies in it.
 * @param {string} path
 * @param {string} folder
 */
export const isWithin = (path, folder) =>
  path.startsWith(folder) &&
  (path.length === folder.length || folder.endsWith(sep) || path[folder.length] === sep);

/**
 * Where a path leads, if anywhere.
 * @param {string} path
 */
export function real(path) {
  try {
    // Most of the paths in the settings are absent, and an exception costs far more than this call.
    return existsSync(path) ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}
