// Rows of results, their verdicts, and Markdown.

/** @typedef {{head?: string[], rows: string[][], notes?: string[]}} Table */
/** @typedef {'calls/s' | 'ms' | 's' | 'µs' | 'KiB' | 'MiB' | 'bytes' | 'calls'} Unit */
/** @typedef {[name: string, value: number]} Rival */

const HEAD = ['work', 'rice', 'comparison', 'ratio', 'target', 'verdict'];

/** @param {number} value */
export const figure = (value) =>
  value.toLocaleString(
    'en',
    value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @type {(target: string, isMet: boolean) => string[]} */
const verdict = (target, isMet) => [target, isMet ? 'met' : '**missed**'];

/**
 * A row whose ratio says how many times better rice is: more calls a second, or less of anything else.
 * @param {string} work
 * @param {Unit} unit
 * @param {number} rice
 * @param {Rival} rival
 * @param {number} [least]
 */
export function better(work, unit, rice, [name, value], least) {
  const ratio = unit === 'calls/s' ? rice / value : value / rice;
  const judged = least === undefined ? ['', ''] : verdict(`≥ ${least}×`, ratio >= least);
  return [
    work,
    `${figure(rice)} ${unit}`,
    `${name}: ${figure(value)} ${unit}`,
    ratio >= 1 ? `${figure(ratio)}× better` : `${figure(1 / ratio)}× worse`,
    ...judged,
  ];
}

/**
 * A row whose ratio is rice's figure over the other.
 * @param {string} work
 * @param {Unit} unit
 * @param {number} rice
 * @param {Rival} rival
 * @param {number} [most]
 */
export function within(work, unit, rice, [name, value], most) {
  const judged = most === undefined ? ['', ''] : verdict(`≤ ${most}×`, rice / value <= most);
  return [
    work,
    `${figure(rice)} ${unit}`,
    `${name}: ${figure(value)} ${unit}`,
    `${figure(rice / value)}× as much`,
    ...judged,
  ];
}

/**
 * A row with nothing to compare.
 * @param {string} work
 * @param {Unit} unit
 * @param {number} rice
 * @param {number} [most]
 */
export function alone(work, unit, rice, most) {
  const judged = most === undefined ? ['', ''] : verdict(`≤ ${figure(most)} ${unit}`, rice <= most);
  return [work, `${figure(rice)} ${unit}`, '', '', ...judged];
}

/** @param {Table} table */
export function markdown({ head = HEAD, rows, notes = [] }) {
  const lines = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  return [lines.join('\n'), ...notes].join('\n\n');
}
