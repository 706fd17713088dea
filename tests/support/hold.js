// A dsh plugin for tests. While `file` exists, the shim's look-ups of an agent wait, and say so in that file.

import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const inject = ['sessionController'];

export function apply({ sessionController }, { file }) {
  const resolveAgent = sessionController.resolveAgent;
  sessionController.resolveAgent = async function (...args) {
    if (fs.existsSync(file)) fs.writeFileSync(file, 'held');
    while (fs.existsSync(file)) await sleep(10);
    return resolveAgent.apply(this, args);
  };
}
