// The command line.

import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({
  options: { quick: { type: 'boolean', default: false } },
  allowPositionals: true,
});

export const options = { parts: positionals, quick: values.quick };

/**
 * A count that is smaller in a quick run.
 * @param {number} full
 * @param {number} quick
 */
export const sized = (full, quick) => (options.quick ? quick : full);
