// The jobs of a fault run. Each prompt starts with its job's id in brackets, and each command writes that id.

import { subagent, tool } from '../script.js';
import { Checkout } from '../checkout-jobs.js';

/** Numbers from 0 to 1. The seed fixes the jobs and the faults; the scheduler still moves them against each other. */
export function generator(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) >>> 0;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

export const pick = (items, random) => items[Math.floor(random() * items.length)];

const bash = (args) => tool('bash', { description: 'part of the fault run', ...args });

/** Writes one line to `ran` as it starts, then goes on writing to `trail` for long enough to be cut short. */
const work = (id) =>
  `echo ${id} >> ran; for n in 1 2 3 4; do sleep 0.08; echo ${id} >> trail; done; echo ${id}`;

const ACTIONS = {
  say: (id) => `@echo ${id}`,
  command: (id) => `@bash ${work(id)}`,
  approval: (id, outside) => `@approve echo ${id} >> ${outside}`,
  subagent: (id) => subagent(`[${id}/child]`, '@sleep 100', `@bash ${work(id)}`),
  background: (id) => bash({ command: work(id), run_in_background: true }),
  slow: (id) => bash({ command: work(id), timeoutMs: 100 }),
};
const KINDS = [...Object.keys(ACTIONS), 'command', 'approval'];

/** `outside` is a file that only an approved command can write. */
export function planJob(id, outside, random) {
  const kind = pick(KINDS, random);
  return {
    id,
    kind,
    task: `[${id}]\n@sleep ${Math.floor(random() * 60)}\n${ACTIONS[kind](id, outside)}`,
    decision: pick(['allow', 'allow', 'reject', 'silence'], random),
  };
}

/** A job for job_run. One in five has a check that never passes. */
export function planRun(id, random) {
  const kind = random() < 0.2 ? 'failing run' : 'run';
  return {
    id,
    kind,
    task: `[${id}]\n@bash ${Checkout.change(id)}`,
    verify: `sleep 0.2; ${kind === 'run' ? Checkout.check(id) : 'false'}`,
  };
}
