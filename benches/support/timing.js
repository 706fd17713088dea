// Clocks, medians, and taking turns.

/** Milliseconds on the system's monotonic clock, which reads the same in every process. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

/**
 * @template T
 * @param {() => Promise<T>} work
 * @returns {Promise<{ms: number, value: T}>}
 */
export async function timed(work) {
  const started = now();
  const value = await work();
  return { ms: now() - started, value };
}

/** @param {number[]} values */
export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * The median of each member.
 * @template {Record<string, number>} T
 * @param {T[]} samples
 */
export function medians(samples) {
  return /** @type {T} */ (
    Object.fromEntries(
      Object.keys(samples[0]).map((key) => [key, median(samples.map((sample) => sample[key]))]),
    )
  );
}

/**
 * Runs each contender once a round, and gives the samples of each. The order is reversed in every other round, so
 * that drift is shared. The warm-up rounds come first and are dropped.
 * @template T
 * @param {{warmUp: number, rounds: number}} plan
 * @param {((round: number) => Promise<T>)[]} contenders
 * @returns {Promise<T[][]>}
 */
export async function alternate({ warmUp, rounds }, contenders) {
  const entries = contenders.map((sample) => ({ sample, samples: /** @type {T[]} */ ([]) }));
  for (let round = 0; round < warmUp + rounds; round++) {
    for (const { sample, samples } of round % 2 ? entries.toReversed() : entries)
      samples.push(await sample(round));
  }
  return entries.map(({ samples }) => samples.slice(warmUp));
}
