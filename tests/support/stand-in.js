// Programs that take the place of ones which a test must not run, such as the user's systemctl.

import fs from 'node:fs';
import path from 'node:path';

/** Puts a program into `folder` that notes its arguments and then runs the shell text `then`. */
export function standIn(folder, name, then = '') {
  const log = path.join(folder, `${name}.calls`);
  fs.writeFileSync(log, '');
  const script = `#!/bin/sh\n{ printf '%s\\0' "$@"; echo; } >>'${log}'\n${then}\n`;
  fs.writeFileSync(path.join(folder, name), script, { mode: 0o755 });
  const lines = () => fs.readFileSync(log, 'utf8').split('\n').slice(0, -1);
  return { calls: () => lines().map((line) => line.split('\0').slice(0, -1)) };
}
