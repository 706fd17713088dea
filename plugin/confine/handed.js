// Files that dsh hands to a session by name: its attachments, and output too long to show.
//
// Those of all sessions share a few folders, under names that cannot be guessed. So a session may read one that it
// can name, and may not list the folders.

import { statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { real } from './paths.js';

/** How dsh starts the names of its folders for long output. */
const SPILL_PREFIXES = ['dsh-spill-', 'dsh-subprocess-'];
/** An uploaded file has a folder of its own, named by its digest. */
const UPLOAD = /^.*\/files\/[0-9a-f]{2}\/[0-9a-f]{64}(?=\/)/;

/** @param {Limits} limits */
const prefixes = (limits) => [
  ...limits.unlisted.map((folder) => `${real(folder) ?? folder}/`),
  ...SPILL_PREFIXES.map((prefix) => join(real(tmpdir()) ?? tmpdir(), prefix)),
];

/**
 * @param {Limits} limits
 * @param {string} path A real path.
 */
export const isHanded = (limits, path) =>
  prefixes(limits).some((prefix) => path.startsWith(prefix)) &&
  statSync(path, { throwIfNoEntry: false })?.isFile() === true;

/**
 * The ones that a command names.
 * @param {Limits} limits
 * @param {string[]} argv
 * @returns {Place[]}
 */
export function handedIn(limits, argv) {
  const text = argv.join(' ');
  return prefixes(limits).flatMap((prefix) =>
    text
      .split(prefix)
      .slice(1)
      .map((rest) => prefix + /^[\w./~-]*/.exec(rest)?.[0])
      .map((path) => UPLOAD.exec(path)?.[0] ?? (isHanded(limits, path) ? path : ''))
      .filter((path) => real(path) === path)
      .map((path) => /** @type {Place} */ ({ path, access: 'read' })),
  );
}
