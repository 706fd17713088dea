// A dsh plugin for tests. It writes a line to `file` for each program that dsh starts, and each folder that it tries for a log.

import fs from 'node:fs';

export const inject = ['sessionPersistence', 'subprocess'];

export function apply(ctx, { file }) {
  for (const [service, member, describe] of [
    ['sessionPersistence', 'rejectLegacyFlatArtifact', (folder) => `tried ${folder}`],
    ['subprocess', 'spawn', ({ argv }) => `ran ${argv.join(' ').replaceAll('\n', ' ')}`],
  ]) {
    const prototype = Object.getPrototypeOf(ctx[service]);
    const original = prototype[member];
    prototype[member] = function (...args) {
      fs.appendFileSync(file, `${describe(args[0])}\n`);
      return original.apply(this, args);
    };
  }
}
