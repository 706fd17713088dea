// Lines for the scripted model, and ways to see what its commands left behind.

import fs from 'node:fs';

export const script = (...lines) => lines.join('\n');
export const tool = (name, args) => `@tool ${name} ${JSON.stringify(args)}`;
export const subagent = (...lines) =>
  tool('subagent', { description: 'helper', prompt: script(...lines) });
export const goal = (...lines) => tool('create_goal', { objective: script(...lines) });

/** A command that ends once `file` exists in its folder. */
export const untilFile = (file) => `until [ -e ${file} ]; do sleep 0.05; done`;

/** The ids of the processes that work in `folder`. */
export function processesIn(folder) {
  return fs.readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && fs.readlinkSync(`/proc/${pid}/cwd`) === folder;
    } catch {
      return false;
    }
  });
}
