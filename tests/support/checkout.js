// Small git checkouts for jobs to work in.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';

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
