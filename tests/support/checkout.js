// Real git checkouts for jobs to work in.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { run } from './host.js';

const GIT_ENV = {
  GIT_CONFIG_GLOBAL: '/dev/null',
  GIT_AUTHOR_NAME: 'User',
  GIT_AUTHOR_EMAIL: 'user@example.com',
  GIT_COMMITTER_NAME: 'User',
  GIT_COMMITTER_EMAIL: 'user@example.com',
};

/** Runs a script that must succeed, as the user, and gives its output. */
export async function sh(cwd, script) {
  const env = { ...process.env, ...GIT_ENV };
  const { code, stdout, stderr } = await run('bash', ['-euc', script], { cwd, env });
  assert.equal(code, 0, `${script}\n${stdout}${stderr}`);
  return stdout.trimEnd();
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), content);
  }
}

/** A repository with `files` committed, an uncommitted edit, an untracked file and an ignored `.env`. */
export async function dirtyCheckout(host, files = {}) {
  const cwd = host.folder();
  writeFiles(cwd, { '.gitignore': '.env\n.venv\nnode_modules\n__pycache__\n', ...files });
  await sh(
    cwd,
    `git init -q -b main; seq 30 > lines.txt; echo committed > edited.txt; git add -A; git commit -qm first
     echo uncommitted >> edited.txt; echo notes > notes.txt; echo SECRET=marker > .env`,
  );
  return cwd;
}

/** A digest of every file outside `.git`, with its name and mode. */
export const fingerprint = (cwd) =>
  sh(
    cwd,
    `find . -name .git -prune -o -printf '%p %m %l\\n' -type f -exec sha1sum {} + | sort | sha1sum`,
  );
