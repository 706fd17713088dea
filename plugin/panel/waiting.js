// The Waiting tab: a card for each parked bridge call, approval and question, oldest first.

import { get, post, query } from './api.js';
import { h } from './dom.js';
import { kept } from './kept.js';
import { act, button, checkbox, empty, facts, fault, form, textInput } from './parts.js';
import { sessionLink } from './sessions.js';
import { Fetched, now } from './state.js';
import { clock, duration, plain, t } from './words.js';

/**
 * @typedef {{id: string, selected: string[], custom: string}} Answer
 * @typedef {{answers: Answer[]}} Draft
 */

const AT_A_TIME = 20;
const URGENT_MS = 20_000;

/** @type {Map<string, Fetched<Panel.Waiting | undefined>>} The feed has only ids. Each request is fetched once, since its arguments may be large. */
const requests = new Map();
/** @type {Record<string, Draft>} */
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

/** @param {unknown} value */
const block = (value) =>
  h('pre', null, plain(typeof value === 'string' ? value : JSON.stringify(value, null, 2)));

/**
 * Each member under its name, so that a command reads as it will run and not as an escaped string.
 * @param {unknown} value
 */
function members(value) {
  if (value === undefined) return undefined;
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return block(value);
  const rows = Object.entries(value).map(([name, member]) => [
    h('dt', null, plain(name)),
    h('dd', null, block(member)),
  ]);
  return rows.length > 0 && h('dl.members', null, rows);
}

/**
 * @param {Panel.Waiting} request
 * @param {Panel.Question} asked
 * @param {Answer[]} answers
 */
function question(request, { id, question: text, options = [], multiSelect, ...rest }, answers) {
  const answer = answers.find((given) => given.id === id) ?? { id, selected: [], custom: '' };
  if (!answers.includes(answer)) answers.push(answer);
  const choose = (/** @type {string} */ label) => (/** @type {boolean} */ isChosen) => {
    answer.selected = [
      ...(multiSelect ? answer.selected.filter((other) => other !== label) : []),
      ...(isChosen ? [label] : []),
    ];
    if (!multiSelect) answer.custom = '';
  };
  const write = (/** @type {string} */ custom) =>
    Object.assign(answer, { custom }, !multiSelect && { selected: [] });
  const kind = { type: multiSelect ? 'checkbox' : 'radio', name: `${request.id} ${id}` };
  return h(
    'fieldset',
    { disabled: !request.held },
    h('legend', null, plain(text ?? id)),
    members(rest),
    options.map(({ label, description }) =>
      h(
        'label.choice',
        null,
        checkbox(answer.selected.includes(label), choose(label), kind),
        h('span', null, label),
        h('span.hint', null, description),
      ),
    ),
    textInput(answer.custom, write, {
      placeholder: t('Your own answer'),
      'aria-label': t('Your own answer'),
    }),
  );
}

/** @param {Panel.Waiting} request */
function countdown({ expiresAt, held }) {
  if (expiresAt === undefined) return h('span.hint', null, held && t('No time limit'));
  const left = expiresAt - now();
  return h(
    'span.countdown',
    { role: 'timer', 'data-urgent': left < URGENT_MS },
    t('Denied in {0}', duration(Math.ceil(left / 1000) * 1000)),
  );
}

/** @param {string} id */
function card(id) {
  const fetched = requestOf(id);
  const { answers } = (drafts[id] ??= { answers: [] });
  const request = fetched.value;
  if (!request)
    return (
      fetched.error &&
      h(
        'div.card',
        { key: id },
        fault(fetched.error),
        button(t('Try again'), () => fetched.load()),
      )
    );
  const isQuestion = request.kind === 'question';
  const decide = (/** @type {string} */ decision) =>
    post(
      'decide',
      {
        id,
        decision,
        answers: answers.map((answer) => ({
          ...answer,
          custom: answer.custom.trim() || undefined,
        })),
      },
      {
        not_found: t('Too late: it is no longer waiting.'),
        conflict: t('Too late: it is no longer waiting.'),
        invalid_argument: t('Each question needs a choice or an answer of your own.'),
      },
    );
  const kind = { bridge: t('Bridge call'), approval: t('Approval'), question: t('Question') }[
    request.kind
  ];
  const name = request.endpoint ?? request.toolName;
  const grant = isQuestion
    ? h('button.primary', { type: 'submit', 'data-acts': true }, t('Send answer'))
    : act(t('Allow once'), () => decide('allow'), { class: 'primary' });
  return h(
    'article.card',
    { key: id, 'aria-label': [kind, name].join(' ').trim() },
    h(
      'div.heading',
      null,
      h('h2', null, kind, name && h('code', null, plain(name))),
      countdown(request),
    ),
    facts([
      [t('Caller'), request.caller],
      [t('Session'), request.sessionId && sessionLink(request.sessionId, request.title)],
      [t('Asked'), clock(request.requestedAt)],
    ]),
    request.reason && h('p', null, plain(request.reason)),
    members(request.arguments),
    form(
      () => decide('answer'),
      {},
      request.questions?.map((asked) => question(request, asked, answers)),
      request.held
        ? h(
            'div.actions',
            null,
            act(t('Reject'), () => decide('reject')),
            grant,
          )
        : h('p.hint', null, t('rice does not hold this one. Answer it in its session.')),
    ),
  );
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
    h('div.cards', null, [...ids].slice(0, shown.limit).map(card)),
    ids.size > shown.limit &&
      h(
        'div.pager',
        null,
        button(t('Show more'), () => (shown.limit += AT_A_TIME)),
      ),
  ];
}
