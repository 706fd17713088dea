// The fault run. It is short here; `scripts/chaos` sets the variables for a full one.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chaos } from './support/chaos.js';

const [seed, jobs, faults] = [
  ['SEED', 1],
  ['JOBS', 200],
  ['FAULTS', 8],
].map(([name, usual]) => Number(process.env[`CHAOS_${name}`] ?? usual));

test(`${jobs} jobs through ${faults} faults: none is lost, stuck, run twice, run without an allow or at work after its end`, async (t) => {
  const { violations, ...figures } = await chaos({ seed, jobs, faults });
  t.diagnostic(JSON.stringify(figures));
  t.diagnostic(
    Object.entries(violations)
      .map(([name, ids]) => `${name}: ${ids.length}`)
      .join(', '),
  );
  assert.deepEqual(
    Object.entries(violations).filter(([, ids]) => ids.length > 0),
    [],
  );
  assert.deepEqual(
    [figures.jobs, Object.values(figures.faults).reduce((sum, count) => sum + count)],
    [jobs, faults],
  );
});
