// A large git checkout to work on.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { run } from './rig.js';
import { timed } from './timing.js';

/** @type {(cwd: string, ...args: string[]) => Promise<number>} */
export async function git(cwd, ...args) {
  const identity = [
    '-c',
    'user.name=Bench',
    '-c',
    'user.email=bench@example.com',
    '-c',
    'gc.auto=0',
  ];
  const { ms, value } = await timed(() => run('git', [...identity, ...args], { cwd }));
  assert.equal(value.code, 0, value.stderr);
  return ms;
}

/**
 * A packed repository, as a clone is, with an uncommitted edit. Its files are text, 16 to a folder and 8 KiB on average.
 * @param {import('./rig.js').Host} host
 * @param {number} files
 */
export async function checkout(host, files) {
  const cwd = host.folder();
  for (let n = 0; n < files; n++) {
    const folder = path.join(cwd, `src/${n >> 9}/${(n >> 4) % 32}`);
    fs.mkdirSync(folder, { recursive: true });
    const line = () =>
      `    total += lookup(table, "${randomBytes(8).toString('hex')}", fallback, flags);\n`;
    fs.writeFileSync(
      path.join(folder, `${n}.c`),
      Array.from({ length: 1 + (n % 256) }, line).join(''),
    );
  }
  fs.writeFileSync(path.join(cwd, '.gitignore'), '*.o\n/build\n.env\n');
  await git(cwd, 'init', '-q');
  await git(cwd, 'add', '-A');
  await git(cwd, 'commit', '-qm', 'First');
  await git(cwd, 'repack', '-adq', '--window=0');
  fs.appendFileSync(path.join(cwd, 'src/0/0/1.c'), '// edited\n');
  await git(cwd, 'status');
  return cwd;
}
