// A dirty git checkout, and jobs whose changes to it are many, so that a landing which stopped half way would show.

import fs from 'node:fs';
import { git, read } from './checkout.js';

const ADDED = 60;
const BULK = 300;

export class Checkout {
  #usersOwn;

  /** Gives each job of `ids` a file to edit and one to delete. */
  constructor(cwd, ids) {
    this.cwd = cwd;
    for (const folder of ['added', 'bulk', 'deleted', 'edited']) fs.mkdirSync(`${cwd}/${folder}`);
    for (let n = 0; n < BULK; n++) fs.writeFileSync(`${cwd}/bulk/${n}`, `${n}\n`);
    for (const file of ids.flatMap((id) => [`deleted/${id}`, `edited/${id}`]))
      fs.writeFileSync(`${cwd}/${file}`, 'before\n');
    fs.writeFileSync(`${cwd}/added/keep`, '');
    git(cwd, 'init', '-q');
    git(cwd, 'add', '.');
    git(cwd, 'commit', '-qm', 'Start');
    fs.writeFileSync(`${cwd}/bulk/0`, 'not committed\n');
    fs.writeFileSync(`${cwd}/untracked`, 'not tracked\n');
    this.#usersOwn = this.#allButJobsFiles();
  }

  /** The shell command that makes a job's changes. */
  static change(id) {
    return `for n in $(seq ${ADDED}); do echo ${id} > added/${id}.$n; done; rm deleted/${id}; echo after >> edited/${id}`;
  }

  /** A shell command that passes only on the whole of those changes. */
  static check(id) {
    return `test -e added/${id}.${ADDED} && test ! -e deleted/${id} && grep -q after edited/${id}`;
  }

  /** How much of a job's changes the folder has: `all`, `none` or `part`. */
  has(id) {
    const added = Array.from({ length: ADDED }, (_, n) => read(this.cwd, `added/${id}.${n + 1}`));
    const deleted = read(this.cwd, `deleted/${id}`);
    const edited = read(this.cwd, `edited/${id}`);
    if (added.every((text) => text === `${id}\n`) && !deleted && edited === 'before\nafter\n')
      return 'all';
    const isUntouched = deleted === 'before\n' && edited === 'before\n';
    return isUntouched && added.every((text) => text === undefined) ? 'none' : 'part';
  }

  /** Whether the user's edits, index and refs are as they were, with no stray file beside them. */
  isOtherwiseUnchanged() {
    return this.#allButJobsFiles() === this.#usersOwn;
  }

  #allButJobsFiles() {
    const status = git(this.cwd, 'status', '--porcelain', '--untracked-files=all', '--ignored');
    return JSON.stringify([
      status
        .split('\n')
        .filter((line) => !/^(\?\? added\/[\w-]+\.\d+| [DM] (deleted|edited)\/.*)$/.test(line)),
      git(this.cwd, 'for-each-ref'),
      git(this.cwd, 'diff', '--', 'bulk'),
      read(this.cwd, 'untracked'),
    ]);
  }
}
