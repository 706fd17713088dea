// The Audit tab. It holds still while it is read: it loads when it is opened, filtered or refreshed.

import { get, query } from './api.js';
import { h } from './dom.js';
import { button, empty, fault, pager, status, table, textInput } from './parts.js';
import { Fetched } from './state.js';
import { clock, plain, t } from './words.js';

const TYPING_MS = 200;

/** @type {Record<string, string>} */
const filter = { caller: '', action: '', target: '', outcome: '' };
/** @type {number[]} */
let cursors = [];
let typing = 0;

/** @type {Fetched<{records: Panel.AuditRecord[], pageSize: number}>} */
const page = new Fetched(() => get(`audit?${query({ ...filter, before: cursors.at(-1) })}`));

export const title = () => t('Audit');

export function load() {
  cursors = [];
  page.load();
}

/**
 * @param {string} column
 * @param {string} label
 */
function filterBy(column, label) {
  const set = (/** @type {string} */ text) => {
    filter[column] = text;
    clearTimeout(typing);
    typing = window.setTimeout(load, TYPING_MS);
  };
  return textInput(filter[column], set, { placeholder: label, 'aria-label': label });
}

/** @param {Panel.AuditRecord} record */
const row = ({ id, time, caller, action, target, outcome }) => ({
  key: id,
  // Outcomes stay in English, as the filter matches them.
  cells: [
    clock(time, true),
    caller,
    h('code', null, action),
    h('code.path', null, plain(target)),
    { ...status(outcome), children: [outcome] },
  ],
});

export function view() {
  const { records, pageSize } = page.value ?? {};
  return [
    h(
      'div.filters',
      { role: 'search' },
      filterBy('caller', t('Caller')),
      filterBy('action', t('Action')),
      filterBy('target', t('Target')),
      filterBy('outcome', t('Outcome')),
      button(t('Refresh'), load),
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
    pager(cursors, records?.length === pageSize ? records?.at(-1)?.id : undefined, () =>
      page.load(),
    ),
  ];
}
