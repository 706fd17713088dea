// The Live tab: plots, jobs, the tree of actors, and clients.

import { foldButton } from './controls.js';
import { h } from './dom.js';
import { jobs } from './jobs.js';
import { empty, section, status, table } from './parts.js';
import { plots } from './plots.js';
import { now } from './state.js';
import { clock, count, duration, t, wholeSeconds, word } from './words.js';

/** @type {Set<string>} The supervisors whose children are hidden. */
const folded = new Set();

/** @param {Panel.Supervisor} supervisor */
function branch({ kind, count: alive, started, restarts, children = [] }) {
  const isOpen = !folded.has(kind);
  const name = foldButton(t('{0} supervisor', word(kind)), isOpen, (wanted) =>
    wanted ? folded.delete(kind) : folded.add(kind),
  );
  const tally = h('span.hint', null, t('{0} of {1} live', count(alive), count(started)));
  const head = { key: kind, cells: [name, tally, '', '', '', count(restarts)] };
  if (!isOpen) return [head];
  const props = { class: 'leaf' };
  const leaves = children.map((child) => ({
    key: `${kind} ${child.id}`,
    props,
    cells: [
      h('code', { title: child.id }, child.id),
      status(child.state),
      duration(wholeSeconds(child.ageMs)),
      count(child.waiters),
      count(child.messages),
      count(child.restarts),
    ],
  }));
  const rest = {
    key: `${kind}+`,
    props,
    cells: [h('span.hint', null, t('and {0} older', count(alive - children.length)))],
  };
  return [head, ...leaves, ...(alive > children.length ? [rest] : [])];
}

/** @param {Panel.Supervisor[]} supervisors */
const actors = (supervisors) =>
  section(
    t('Actors'),
    null,
    table(
      'actors',
      [
        [t('Actor'), 'lead'],
        [t('State'), 'state'],
        [t('Age'), 'number'],
        [t('Waiters'), 'number'],
        [t('Messages'), 'number'],
        [t('Restarts'), 'number'],
      ],
      supervisors.flatMap(branch),
    ),
  );

/** @param {Panel.Live} live */
function clients({ clients: shown, status: { stats } }) {
  const row = (/** @type {Panel.Client} */ client) => ({
    cells: [
      client.caller,
      client.userAgent || '–',
      clock(client.connectedAt),
      t('{0} ago', duration(wholeSeconds(now() - client.lastActivity))),
      count(client.requests),
      count(client.subscriptions),
    ],
  });
  const more =
    stats.connections > shown.length &&
    h('span.hint', null, t('The latest {0} of {1}', shown.length, count(stats.connections)));
  return section(
    t('Clients'),
    more,
    shown.length === 0
      ? empty(t('No client has called in the last minute'))
      : table(
          'clients',
          [
            [t('Caller'), 'lead'],
            [t('Program')],
            [t('Connected'), 'time'],
            [t('Last call'), 'time'],
            [t('Requests'), 'number'],
            [t('Subscriptions'), 'number time'],
          ],
          shown.map(row),
        ),
  );
}

export const title = () => t('Live');

/** @param {Panel.Live} live */
export const view = (live) => [plots(live.samples), jobs(live), actors(live.actors), clients(live)];
