// Small git checkouts for jobs to work in.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { run } from './host.js';

const IDENTITY = ['-c', 'user.name=test', '-c', 'user.email=test@example.test'];

export const git = (cwd, ...args) =>
  execFileSync('git', [...IDENTITY, ...args], { cwd, encoding: 'utf8' });

/** Commits `files` in a new folder of `host`. */
export function checkout(host, files = { 'a.txt': 'one\n' }) {
  const cwd = host.folder();
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(cwd, name)), { recursive: true });
    fs.writeFileSync(path.join(cwd, name), text);
  }
  git(cwd, 'init', '-q');
  git(cwd, 'add', '-A');
  git(cwd, 'commit', '-qm', 'first');
  return cwd;
}

/** A file's text, or nothing if it is not there. */
export function read(cwd, name) {
  const file = path.join(cwd, name);
  return fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : undefined;
}

/** Runs a script that must succeed, as the user, and gives its output. */
export async function sh(cwd, script) {
  const { code, stdout, stderr } = await run('bash', ['-euc', script], { cwd });
  assert.equal(code, 0, `${script}\n${stdout}${stderr}`);
  return stdout.trimEnd();
}

/** A checkout of `files` and a few more, with an uncommitted edit, an untracked file and an ignored `.env`. */
export async function dirtyCheckout(host, files = {}) {
  const cwd = checkout(host, {
    '.gitignore': '.env\n.venv\nnode_modules\n__pycache__\n',
    'lines.txt': Array.from({ length: 30 }, (_, n) => `${n + 1}\n`).join(''),
    'edited.txt': 'committed\n',
    ...files,
  });
  await sh(
    cwd,
    'echo uncommitted >> edited.txt; echo notes > notes.txt; echo SECRET=marker > .env',
  );
  return cwd;
}

/** A digest of every file outside `.git`, with its name and mode. */
export const fingerprint = (cwd) =>
  sh(
    cwd,
    `find . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec sha1sum {} + | sort | sha1sum`,
  );
