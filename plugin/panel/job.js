// One job's own view. It follows the job for as long as anything about it can change.

import { get, query, tool } from './api.js';
import { h } from './dom.js';
import { isFramed } from './frame.js';
import { Changes } from './job-changes.js';
import { answer, check, evidence, meters, problems } from './job-result.js';
import { headline, jobButtons, jobLink, marks } from './job-parts.js';
import { Log } from './log.js';
import { details, facts, fault, mark, section, status } from './parts.js';
import { sessionLink } from './sessions.js';
import { Fetched } from './state.js';
import { UNFINISHED } from './statuses.js';
import { clock, duration, sentence, t, wholeSeconds, word } from './words.js';

/** A settled job changes only when its changes are moved, or a background command ends. */
const SETTLED_EVERY_MS = 5000;
/** A shorter silence is not worth a mention. */
const QUIET_MS = 5000;

/** @param {string} requestId */
function reader(requestId) {
  /** @type {string | undefined} */
  let task;
  return async () => {
    const missing = { not_found: t('There is no such job. Jobs are kept for 30 days.') };
    /** @type {Panel.WholeJob} */
    const whole = await get(
      `job?${query({ id: requestId, withTask: task === undefined })}`,
      missing,
    );
    // Read second, the result is never behind the status.
    const result = await tool('session_result', { requestId, detail: 'summary' }, missing);
    task ??= whole.task ?? whole.row.task;
    return /** @type {Page.JobView} */ ({ ...whole, task, result });
  };
}

/** @param {string} requestId */
const follow = (requestId) => ({
  job: new Fetched(reader(requestId)),
  changes: new Changes(requestId),
  log: new Log(requestId),
  /** The feed's second in which the job was last read. */
  readAt: 0,
});

/** @type {ReturnType<typeof follow> | undefined} */
let shown;

document.addEventListener('visibilitychange', () => document.hidden && shown?.log.stop());

/** @param {string | undefined} requestId None closes the view. */
export function open(requestId) {
  shown?.log.stop();
  shown = requestId === undefined ? undefined : follow(requestId);
}

/**
 * @param {Page.JobView} job
 * @param {Log} log
 */
function activity({ result: { phase, activity: doing } }, log) {
  const quiet =
    doing && doing.quietMs >= QUIET_MS && t('Quiet for {0}', duration(wholeSeconds(doing.quietMs)));
  return section(
    t('Now'),
    h('span.hint', null, quiet),
    facts([
      [t('Phase'), phase && word(phase)],
      [t('Doing'), doing && sentence(doing.doing)],
    ]),
    log.view(),
  );
}

/**
 * @param {Page.JobView} job
 * @param {NonNullable<typeof shown>} followed
 */
function whole(job, followed) {
  const { row, result, task } = job;
  const link = { href: jobLink(row.requestId), target: isFramed ? '_blank' : undefined };
  const isTaskLonger = task.trim() !== headline(row);
  return [
    h(
      'div.heading',
      null,
      h('h2', null, headline(row), marks(row)),
      h('div.actions', null, jobButtons(row)),
    ),
    facts([
      [t('Status'), [status(row.status), result.ok && mark('good', t('ok'))]],
      [t('Id'), h('a', link, row.requestId)],
      [t('Caller'), row.caller],
      [t('Session'), sessionLink(row.sessionId, row.title)],
      [t('Model'), result.model?.model],
      [t('Sent'), clock(row.createdAt)],
      [t('Folder'), h('code', null, job.folder)],
    ]),
    problems(result),
    meters(job),
    isTaskLonger && details(t('The whole task'), h('pre', null, task)),
    evidence(job),
    row.settledAt !== undefined && followed.log.folded(),
    row.status !== 'parked' && UNFINISHED.includes(row.status) && activity(job, followed.log),
    check(result),
    !UNFINISHED.includes(row.status) && answer(job),
    followed.changes.view(job, () => followed.job.load()),
  ];
}

/** @param {Panel.Live} live */
export function view({ samples }) {
  if (!shown) return undefined;
  const { value, error, isLoading } = shown.job;
  const second = samples.at(-1)?.time ?? 1;
  const pause = value?.row.settledAt ? SETTLED_EVERY_MS : 0;
  if (second > shown.readAt + pause && !isLoading) {
    shown.readAt = second;
    shown.job.load();
  }
  return h(
    'div.job',
    null,
    h('a', { href: '#live' }, `← ${t('Jobs')}`),
    fault(error),
    value ? whole(value, shown) : !error && h('p.hint', null, t('Loading…')),
  );
}
