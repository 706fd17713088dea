// The Audit tab. It holds still while it is read: it loads when it is opened, filtered or refreshed.

import { get, query } from './api.js';
import { button, filterInput, pager, select } from './controls.js';
import { h } from './dom.js';
import { kept } from './kept.js';
import { empty, fault, status, table } from './parts.js';
import { Fetched } from './state.js';
import { clock, sentence, t, word } from './words.js';

/** A choice beside the outcomes. */
const REFUSED = 'refused';
const OUTCOMES = [
  'ok',
  'allowed-once',
  'allowed-in-advance',
  'remembered',
  'answered',
  'rejected',
  'timed-out',
  'withdrawn',
  'denied',
  'forbidden',
  'invalid_argument',
  'not_found',
  'conflict',
];

const filter = kept('audit filter', { caller: '', action: '', target: '', outcome: '' });
const place = kept('audit page', { cursors: /** @type {number[]} */ ([]) });

/** @type {Fetched<{records: Panel.AuditRecord[], pageSize: number}>} */
const page = new Fetched(() => {
  const wanted = filter.outcome === REFUSED && { outcome: '', refused: true };
  return get(`audit?${query({ ...filter, ...wanted, before: place.cursors.at(-1) })}`);
});

export const title = () => t('Audit');

export const load = () => page.load();

function restart() {
  place.cursors = [];
  load();
}

/** @param {string} outcome */
function setOutcome(outcome) {
  filter.outcome = outcome;
  restart();
}

/** @param {Panel.AuditRecord} record */
const row = ({ id, time, caller, action, target, outcome, detail }) => ({
  key: id,
  cells: [
    clock(time, true),
    caller,
    h('code', null, action),
    [h('code.path', null, target), detail && h('div.hint', null, sentence(detail))],
    status(outcome),
  ],
});

export function view() {
  const { records, pageSize } = page.value ?? {};
  return [
    h(
      'div.filters',
      { role: 'search' },
      filterInput(filter, 'caller', t('Caller'), restart),
      filterInput(filter, 'action', t('Action'), restart),
      filterInput(filter, 'target', t('Target'), restart),
      select(
        filter.outcome,
        [
          ['', t('Any outcome')],
          [REFUSED, t('Any refusal')],
          ...OUTCOMES.map((name) => [name, word(name)]),
        ],
        setOutcome,
        { 'aria-label': t('Outcome') },
      ),
      button(t('Refresh'), restart),
    ),
    fault(page.error),
    records &&
      (records.length === 0
        ? empty(
            Object.values(filter).some(Boolean) ? t('Nothing matches') : t('Nothing on record yet'),
          )
        : table(
            'audit',
            [
              [t('Time'), 'time'],
              [t('Caller'), 'caller'],
              [t('Action'), 'action'],
              [t('Target'), 'target'],
              [t('Outcome'), 'state'],
            ],
            records.map(row),
          )),
    pager(place.cursors, records?.length === pageSize ? records?.at(-1)?.id : undefined, load),
  ];
}
