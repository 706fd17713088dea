// A dsh plugin for tests. It takes host members away, and kills a process at the moment that a session is created.

import fs from 'node:fs';

export function apply(ctx, { tripwire, remove = [] }) {
  for (const [service, member] of remove)
    ctx.inject([service], (scope) => void (scope[service][member] = undefined));
  ctx.on('session/created', () => {
    if (!tripwire || !fs.existsSync(tripwire)) return;
    const pid = Number(fs.readFileSync(tripwire, 'utf8'));
    fs.rmSync(tripwire);
    process.kill(pid, 'SIGKILL');
  });
}
