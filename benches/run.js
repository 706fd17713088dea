// Runs the parts that are named, or all of them. Tables go to standard output, and progress to standard error.
// A missed target is a result; only a part that fails, as on a wrong reply, makes the exit status 1.

import os from 'node:os';
import { cleanUp } from './support/cleanup.js';
import { options } from './support/options.js';
import { RICE, run } from './support/rig.js';
import { markdown } from './support/table.js';

const PARTS = [
  'jobs',
  'reads',
  'stdio',
  'turns',
  'create',
  'confinement',
  'contention',
  'waiters',
  'home',
  'logs',
  'polls',
  'memory',
  'catalogue',
  'copies',
  'wide-tools',
  'wide-large',
  'wide-home',
  'wide-changes',
  'wide-jobs',
];

/** @param {string} name A part, or the first word of several. */
function select(name) {
  const found = PARTS.filter((part) => part === name || part.startsWith(`${name}-`));
  if (found.length > 0) return found;
  console.error(`There is no part ${name}. The parts are: ${PARTS.join(', ')}.`);
  return process.exit(2);
}

const chosen = options.parts.length > 0 ? options.parts.flatMap(select) : PARTS;
for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => cleanUp().finally(() => process.exit(130)));

const version = (await run(RICE, ['--version'])).stdout.trim();
const hardware = `${os.availableParallelism()} cores of ${os.cpus()[0].model}, ${Math.round(os.totalmem() / 2 ** 30)} GiB`;
console.log(
  `${version} on ${hardware}, ${os.type()} ${os.release()}, Node ${process.versions.node}.`,
);
console.log(
  `Load average at the start: ${os.loadavg()[0].toFixed(2)}.${options.quick ? ' A quick run: the figures are rough.' : ''}`,
);

for (const name of chosen) {
  const started = Date.now();
  /** @type {{title: string, measure(): Promise<import('./support/table.js').Table>}} */
  const part = await import(`./parts/${name}.js`);
  console.log(`\n### ${part.title}\n`);
  try {
    console.log(markdown(await part.measure()));
  } catch (error) {
    console.log('This part failed.');
    console.error(error);
    process.exitCode = 1;
  }
  await cleanUp();
  console.error(`[${name} took ${Math.round((Date.now() - started) / 1000)} s]`);
}
process.exit();
