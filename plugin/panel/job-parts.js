// What a job's row and its view both say, so that they cannot disagree.

import { act } from './controls.js';
import { h } from './dom.js';
import { cancel, resume } from './job-actions.js';
import { mark } from './parts.js';
import { now } from './state.js';
import { UNFINISHED } from './statuses.js';
import { t, wholeSeconds } from './words.js';

/** @param {string} requestId */
export const jobLink = (requestId) => `#${new URLSearchParams({ job: requestId })}`;

/** @param {Panel.Job} job */
export const headline = ({ task, requestId }) => task.trim().split('\n')[0] || requestId;

/**
 * Milliseconds since the job was accepted, up to its end. A parked job has none.
 * @param {Panel.Job} job
 */
export function elapsed({ status, createdAt, settledAt }) {
  if (status === 'parked') return undefined;
  return settledAt ? settledAt - createdAt : wholeSeconds(now() - createdAt);
}

/**
 * What a status does not tell.
 * @param {Panel.Job} job
 */
export const marks = ({ status, ok, waits, holdsChanges }) => [
  waits && h('a.mark', { href: '#waiting', 'data-tone': 'wait' }, t('Waits for a person')),
  ok === false && status === 'completed' && mark('bad', t('Not ok')),
  holdsChanges && mark('busy', t('Holds changes')),
];

/** @param {Panel.Job} job */
export const jobButtons = (job) => [
  job.status === 'parked' && act(t('Resume'), () => resume(job)),
  UNFINISHED.includes(job.status) && act(t('Cancel'), () => cancel(job)),
];
