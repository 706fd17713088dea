// One thing that waits for a person: what it asks, in full, and the ways to answer it.

import { post } from './api.js';
import { act, checkbox, form, labelledInput } from './controls.js';
import { h } from './dom.js';
import { jobLink } from './job-parts.js';
import { markdown } from './markdown.js';
import { facts } from './parts.js';
import { sessionLink } from './sessions.js';
import { now } from './state.js';
import { clock, duration, t } from './words.js';

/**
 * @typedef {{id: string, selected: string[], custom: string}} Answer
 * @typedef {{answers: Answer[], reason: string}} Draft What the operator has chosen and typed so far.
 */

const URGENT_MS = 20_000;

/** @param {unknown} value */
const block = (value) =>
  h('pre', null, typeof value === 'string' ? value : JSON.stringify(value, null, 2));

/**
 * Each member under its name, so that a command reads as it will run and not as an escaped string.
 * @param {unknown} value
 */
function members(value) {
  if (value === undefined) return undefined;
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return block(value);
  const rows = Object.entries(value).map(([name, member]) => [
    h('dt', null, name),
    h('dd', null, block(member)),
  ]);
  return rows.length > 0 && h('dl.members', null, rows);
}

/**
 * @param {Panel.Waiting} request
 * @param {Page.Question} asked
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
    h('legend', null, text ?? id),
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
    labelledInput(t('Your own answer'), answer.custom, write),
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

/**
 * @param {Panel.Waiting} request
 * @param {{decision: string, [more: string]: unknown}} verdict
 */
function decide({ id }, verdict) {
  const late = t('Too late: it is no longer waiting.');
  const incomplete = t('Each question needs a choice or an answer of your own.');
  return post(
    'decide',
    { id, ...verdict },
    { not_found: late, conflict: late, invalid_argument: incomplete },
  );
}

/**
 * @param {Draft} draft
 * @param {string} label
 */
const reasonInput = (draft, label) =>
  labelledInput(label, draft.reason, (text) => (draft.reason = text), { maxlength: 1000 });

/**
 * @param {Panel.Waiting} request
 * @param {Draft} draft
 */
function callButtons(request, draft) {
  const isApproval = request.kind === 'approval';
  const reject = () =>
    decide(request, { decision: 'reject', reason: draft.reason.trim() || undefined });
  const remember = () => decide(request, { decision: 'allow', remember: true });
  return [
    isApproval && reasonInput(draft, t('A reason for rejecting, if you like')),
    act(t('Reject'), reject),
    isApproval &&
      request.requestId &&
      act(t('Allow for this job'), remember, {
        title: t('Allows exactly this, whenever this job asks again.'),
      }),
    act(t('Allow once'), () => decide(request, { decision: 'allow' }), { class: 'primary' }),
  ];
}

/**
 * dsh asks for a plan's review as a question with two options, of which one approves.
 * @param {Panel.Waiting} request
 * @param {Draft} draft
 */
function planButtons(request, draft) {
  const [{ id, options = [], intent }] = /** @type {Page.Question[]} */ (request.questions);
  const answer = (/** @type {object} */ given) =>
    decide(request, { decision: 'answer', answers: [{ id, ...given }] });
  const others = options.map(({ label }) => label).filter((label) => label !== intent?.approve);
  const revise = () =>
    answer({ selected: others.slice(0, 1), custom: draft.reason.trim() || undefined });
  return [
    reasonInput(draft, t('What should change?')),
    act(t('Keep planning'), revise),
    act(t('Approve the plan'), () => answer({ selected: [intent?.approve] }), { class: 'primary' }),
  ];
}

/**
 * @param {Panel.Waiting} request
 * @param {import('./dom.js').Content} buttons
 */
const actions = ({ held }, buttons) =>
  held
    ? h('div.actions', null, buttons)
    : h('p.hint', null, t('rice does not hold this one. Answer it in its session.'));

/**
 * @param {Panel.Waiting} request
 * @param {Draft} draft
 */
function body(request, draft) {
  if (request.plan) return [markdown(request.plan), actions(request, planButtons(request, draft))];
  if (!request.questions)
    return [
      request.reason && h('p', null, request.reason),
      members(request.arguments),
      actions(request, callButtons(request, draft)),
    ];
  const send = () =>
    decide(request, {
      decision: 'answer',
      answers: draft.answers.map((answer) => ({
        ...answer,
        custom: answer.custom.trim() || undefined,
      })),
    });
  return form(
    send,
    /** @type {Page.Question[]} */ (request.questions).map((asked) =>
      question(request, asked, draft.answers),
    ),
    actions(request, [
      act(t('Reject'), () => decide(request, { decision: 'reject' })),
      h('button.primary', { type: 'submit', 'data-acts': true }, t('Send answer')),
    ]),
  );
}

/**
 * @param {Panel.Waiting} request
 * @param {Draft} draft
 */
export function card(request, draft) {
  const kinds = { bridge: t('Bridge call'), approval: t('Approval'), question: t('Question') };
  const kind = request.plan ? t('Plan') : kinds[request.kind];
  const name = request.endpoint ?? request.toolName;
  const { requestId, sessionId } = request;
  return h(
    'article.card',
    { key: request.id, 'aria-label': [kind, name].join(' ').trim() },
    h('div.heading', null, h('h2', null, kind, name && h('code', null, name)), countdown(request)),
    facts([
      [t('Caller'), request.caller],
      [t('Job'), requestId && h('a', { href: jobLink(requestId) }, requestId)],
      [t('Session'), sessionId && sessionLink(sessionId, request.title)],
      [t('Asked'), clock(request.requestedAt)],
    ]),
    body(request, draft),
  );
}
