// The table of jobs, and one job's result.

import { tool } from './api.js';
import { h } from './dom.js';
import { followJobs } from './feed.js';
import { cancel, resume } from './job-actions.js';
import { kept } from './kept.js';
import { openDialog } from './overlays.js';
import {
  act,
  button,
  empty,
  facts,
  fault,
  pager,
  section,
  select,
  status,
  table,
} from './parts.js';
import { sessionLink } from './sessions.js';
import { Fetched, now, state } from './state.js';
import { clock, count, duration, plain, t, word } from './words.js';

const UNFINISHED = ['running', 'pending', 'parked'];
const SETTLED = ['completed', 'errored', 'blocked', 'cancelled', 'interrupted'];

const filter = kept('job filter', { status: '' });
const place = kept('job page', { cursors: /** @type {number[]} */ ([]) });

const follow = () => followJobs({ ...filter, cursor: place.cursors.at(-1) });
follow();

/** @param {string} wanted */
function setFilter(wanted) {
  filter.status = wanted;
  place.cursors = [];
  follow();
}

/**
 * @param {string} name
 * @param {string[] | undefined} lines
 */
const listing = (name, lines) => lines && [h('h3', null, name), h('pre', null, lines.join('\n'))];

/** @param {Panel.Job} job */
function openResult(job) {
  const read = (offset = 0) =>
    tool('session_result', { requestId: job.requestId, detail: 'full', offset });
  const result = new Fetched(read);
  const readOn = async () => {
    const { value } = result;
    const offset = value.nextOffset;
    const { assistantText, nextOffset } = await read(offset);
    if (value.nextOffset === offset)
      Object.assign(value, { assistantText: value.assistantText + assistantText, nextOffset });
  };
  let loadedAt = '';
  openDialog(t('Job {0}', job.requestId), () => {
    const seen =
      state.live?.jobs.rows.find((row) => row.requestId === job.requestId)?.status ?? 'elsewhere';
    if (seen !== loadedAt) result.load();
    loadedAt = seen;
    const { value, error } = result;
    if (!value) return fault(error) || h('p.hint', null, t('Loading…'));
    return [
      facts([
        [t('Status'), status(value.status)],
        [t('Caller'), job.caller],
        [t('Session'), sessionLink(job.sessionId, job.title)],
        [t('Model'), value.model?.model],
        [t('Duration'), value.turn && duration(value.durationMs)],
        [t('Model tokens'), value.usage && count(value.usage.totalTokens)],
      ]),
      fault(value.error),
      listing(t('Task'), [job.task]),
      listing(
        t('Denied'),
        value.denied?.map(
          (/** @type {{tool: string, cause: string}} */ denial) =>
            `${denial.tool}: ${word(denial.cause)}`,
        ),
      ),
      listing(
        t('Commands'),
        value.commands?.map(
          (/** @type {{command: string, exitCode?: number}} */ ran) =>
            `$ ${plain(ran.command)}  → ${ran.exitCode ?? '…'}`,
        ),
      ),
      listing(t('Files changed'), value.filesChanged),
      listing(t('Answer'), value.assistantText ? [value.assistantText] : undefined),
      value.nextOffset && h('div.actions', null, button(t('Show more'), readOn)),
    ];
  });
}

/** @param {Panel.Job} job */
function row(job) {
  const { requestId, sessionId } = job;
  const took =
    job.settledAt === undefined
      ? Math.floor((now() - job.createdAt) / 1000) * 1000
      : job.settledAt - job.createdAt;
  return {
    key: requestId,
    props: { 'data-job': requestId },
    cells: [
      [
        button(plain(job.task.trim().split('\n')[0]) || requestId, () => openResult(job), {
          class: 'link task',
          title: requestId,
        }),
      ],
      job.caller,
      sessionLink(sessionId, job.title),
      status(job.status),
      clock(job.createdAt),
      job.status === 'parked' ? '–' : duration(took),
      [
        job.status === 'parked' && act(t('Resume'), () => resume(job)),
        UNFINISHED.includes(job.status) && act(t('Cancel'), () => cancel(job)),
      ],
    ],
  };
}

/** @param {Panel.Live} live */
export function jobs({ jobs: { rows, next }, status: { stats } }) {
  const chip = (/** @type {string} */ name, /** @type {string} */ label) =>
    button(label, () => setFilter(name), { 'aria-pressed': filter.status === name });
  const labels = [t('Running'), t('Queued'), t('Parked')];
  const isSettled = SETTLED.includes(filter.status);
  const filters = h(
    'div.chips',
    null,
    chip('', t('All')),
    UNFINISHED.map((name, at) => chip(name, `${labels[at]} ${count(stats.jobs[name])}`)),
    select(
      isSettled ? filter.status : '',
      [['', t('By outcome')], ...SETTLED.map((name) => [name, word(name)])],
      setFilter,
      { 'aria-label': t('By outcome'), 'data-chosen': isSettled },
    ),
  );
  const nothing =
    filter.status || place.cursors.length > 0
      ? empty(t('No such jobs'))
      : empty(
          t('No jobs yet'),
          h('span', null, t('Jobs that agents hand to dsh appear here.')),
          h('a', { href: '#access' }, t('Connect an agent')),
        );
  return section(
    t('Jobs'),
    filters,
    rows.length === 0
      ? nothing
      : table(
          'jobs',
          [
            [t('Task'), 'lead'],
            [t('Caller'), 'caller'],
            [t('Session'), 'session'],
            [t('Status'), 'state'],
            [t('Sent'), 'time'],
            [t('Duration'), 'number'],
            ['', 'buttons'],
          ],
          rows.map(row),
        ),
    pager(place.cursors, next, follow),
  );
}
