// The Waiting tab: a card for each parked bridge call, approval and question, oldest first.

import { get, query } from './api.js';
import { card } from './card.js';
import { button } from './controls.js';
import { h } from './dom.js';
import { kept } from './kept.js';
import { empty, fault } from './parts.js';
import { Fetched } from './state.js';
import { t } from './words.js';

const AT_A_TIME = 20;

/** @type {Map<string, Fetched<Panel.Waiting | undefined>>} The feed has only ids. Each request is fetched once, since its arguments may be large. */
const requests = new Map();
/** @type {Record<string, import('./card.js').Draft>} */
const drafts = kept('drafts', {});
const shown = kept('cards', { limit: AT_A_TIME });

/** @param {string} id */
function requestOf(id) {
  let request = requests.get(id);
  if (!request) {
    request = new Fetched(async () => (await get(`waiting?${query({ id })}`)).waiting[0]);
    requests.set(id, request);
    request.load();
  }
  return request;
}

/** @param {string} id */
function cardOf(id) {
  const request = requestOf(id);
  const draft = (drafts[id] ??= { answers: [], reason: '' });
  if (request.value) return card(request.value, draft);
  const retry = button(t('Try again'), () => request.load());
  return request.error && h('div.card', { key: id }, fault(request.error), retry);
}

export const title = () => t('Waiting');

/** @param {Panel.Live} live */
export function view({ waiting }) {
  const ids = new Set(waiting.map(({ id }) => id));
  for (const id of Object.keys(drafts).filter((known) => !ids.has(known))) {
    requests.delete(id);
    delete drafts[id];
  }
  if (ids.size === 0)
    return empty(
      t('Nothing is waiting'),
      h(
        'span',
        null,
        t(
          'Bridge calls, approvals and questions appear here. What nobody answers in time is denied.',
        ),
      ),
    );
  return [
    h('div.cards', null, [...ids].slice(0, shown.limit).map(cardOf)),
    ids.size > shown.limit &&
      h(
        'div.pager',
        null,
        button(t('Show more'), () => (shown.limit += AT_A_TIME)),
      ),
  ];
}
