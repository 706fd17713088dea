// A dsh plugin for tests. Its slash command `/linger FILE` ends only when it is aborted, or when FILE is deleted.

import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const inject = ['commands'];

export function apply(ctx) {
  ctx.commands.register({
    name: 'linger',
    description: 'Take a very long time',
    input: { hint: '<file>' },
    async handler({ rawInput, signal }) {
      const file = rawInput.trim();
      fs.writeFileSync(file, 'started');
      while (fs.existsSync(file) && !signal.aborted) await sleep(20);
      if (signal.aborted) fs.writeFileSync(file, 'aborted');
      return { kind: 'success', text: 'lingered' };
    },
  });
}
