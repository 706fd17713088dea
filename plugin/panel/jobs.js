// The table of jobs, with its filters.

import { tool } from './api.js';
import { button, filterInput, pager, select } from './controls.js';
import { h } from './dom.js';
import { followJobs } from './feed.js';
import { elapsed, headline, jobButtons, jobLink, marks } from './job-parts.js';
import { kept } from './kept.js';
import { empty, section, status, table, unreadable } from './parts.js';
import { sessionLink } from './sessions.js';
import { Fetched } from './state.js';
import { SETTLED, UNFINISHED } from './statuses.js';
import { clock, count, duration, t, word } from './words.js';

/** A choice beside the statuses. */
const NOT_OK = 'not-ok';

const filter = kept('job filter', { status: '', text: '', caller: '', folder: '' });
const place = kept('job page', { cursors: /** @type {number[]} */ ([]) });

/** @type {Fetched<{path: string}[]>} Offered for the folder's filter, which takes a whole path. */
const folders = new Fetched(async () => (await tool('workspace_list')).workspaces);

function follow() {
  const wanted = filter.status === NOT_OK && { status: '', ok: 'false' };
  followJobs({ ...filter, ...wanted, cursor: place.cursors.at(-1) });
}
follow();

function restart() {
  place.cursors = [];
  follow();
}

/** @param {string} wanted */
function setStatus(wanted) {
  filter.status = wanted;
  restart();
}

/** @param {Panel.Job} job */
function row(job) {
  const { requestId } = job;
  const took = elapsed(job);
  return {
    key: requestId,
    props: { 'data-job': requestId },
    cells: [
      [h('a.task', { href: jobLink(requestId), title: requestId }, headline(job)), ' ', marks(job)],
      job.caller,
      sessionLink(job.sessionId, job.title),
      status(job.status),
      clock(job.createdAt),
      took === undefined ? '–' : duration(took),
      jobButtons(job),
    ],
  };
}

/** @param {Record<string, number>} counts Of unfinished jobs, by status. */
function statuses(counts) {
  const chip = (/** @type {string} */ name, /** @type {string} */ label) =>
    button(label, () => setStatus(name), { 'aria-pressed': filter.status === name });
  const labels = [t('Running'), t('Queued'), t('Parked')];
  const isSettled = SETTLED.includes(filter.status);
  return h(
    'div.chips',
    null,
    chip('', t('All')),
    UNFINISHED.map((name, at) => chip(name, `${labels[at]} ${count(counts[name])}`)),
    chip(NOT_OK, t('Not ok')),
    select(
      isSettled ? filter.status : '',
      [['', t('By outcome')], ...SETTLED.map((name) => [name, word(name)])],
      setStatus,
      { 'aria-label': t('By outcome'), 'data-chosen': isSettled },
    ),
  );
}

function nothing() {
  if (Object.values(filter).some(Boolean) || place.cursors.length > 0)
    return empty(t('No such jobs'));
  return empty(
    t('No jobs yet'),
    h('span', null, t('Jobs that agents hand to dsh appear here.')),
    h('a', { href: '#access' }, t('Connect an agent')),
  );
}

/** @param {Panel.JobPage} page */
const list = ({ rows, next }) => [
  rows.length === 0
    ? nothing()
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
];

/** @param {Panel.Live} live */
export const jobs = ({ jobs: page, status: { stats } }) =>
  section(
    t('Jobs'),
    statuses(stats.jobs),
    h(
      'div.filters',
      { role: 'search' },
      filterInput(filter, 'text', t('Text, id or session'), restart),
      filterInput(filter, 'caller', t('Caller'), restart),
      filterInput(filter, 'folder', t('Folder'), restart, {
        list: 'folders',
        onfocus: () => folders.load(),
      }),
      h(
        'datalist',
        { id: 'folders' },
        folders.value?.map(({ path }) => h('option', { value: path })),
      ),
    ),
    page ? list(page) : unreadable(),
  );
