// The pieces that several views lay their content out with.

import { h } from './dom.js';
import { t, word } from './words.js';

/** @import { Content, Props } from './dom.js' */

const TONES = {
  busy: ['running', 'routing', 'loading'],
  good: ['completed', 'ok', 'allowed-once', 'allowed-in-advance', 'remembered', 'answered'],
  wait: ['parked', 'held', 'blocked', 'interrupted', 'timed-out'],
  bad: ['errored', 'unreadable', 'rejected', 'denied', 'forbidden', 'failed'],
};

/**
 * @param {string} title
 * @param {Content} aside What stands beside the title.
 * @param {Content[]} content
 */
export const section = (title, aside, ...content) =>
  h(
    'section',
    { 'aria-label': title, tabindex: -1 },
    h('div.heading', null, h('h2', null, title), aside),
    content,
  );

/**
 * A text behind a coloured dot.
 * @param {string | undefined} tone
 * @param {Content} content
 */
export const dotted = (tone, content) => h('span.status', { 'data-tone': tone }, content);

/**
 * @param {string} tone
 * @param {string} text
 */
export const mark = (tone, text) => h('span.mark', { 'data-tone': tone }, text);

/**
 * @param {string} summary
 * @param {Content} content
 * @param {Props} [props]
 */
export const details = (summary, content, props) =>
  h('details', props, h('summary', null, summary), content);

/** @param {string} name */
export function status(name) {
  const [tone] = Object.entries(TONES).find(([, names]) => names.includes(name)) ?? [];
  return dotted(tone, name === 'pending' ? t('queued') : word(name));
}

/**
 * In a narrow page each row becomes a block, whose cells carry their column's label.
 * @param {string} name Its class.
 * @param {[label: string, classes?: string][]} columns
 * @param {{key?: string | number, cells: Content[], props?: Props}[]} rows
 */
export function table(name, columns, rows) {
  const row = (/** @type {(typeof rows)[0]} */ { key, cells, props }) =>
    h(
      'tr',
      { key, 'data-row': true, ...props },
      columns.map(([label, classes], at) =>
        h('td', { class: classes, 'data-label': label }, cells[at]),
      ),
    );
  const head = h(
    'tr',
    null,
    columns.map(([label, classes]) => h('th', { scope: 'col', class: classes }, label)),
  );
  return h(`table.${name}`, null, h('thead', null, head), h('tbody', null, rows.map(row)));
}

/**
 * @param {string} title
 * @param {Content[]} more
 */
export const empty = (title, ...more) => h('div.empty', null, h('strong', null, title), more);

/** @param {string | undefined} text */
export const fault = (text) => text && h('p.fault', { role: 'alert' }, text);

/** Stands in for a section that the feed has left out. */
export const unreadable = () => fault(t('rice cannot read this now.'));

/** @param {[string, Content][]} pairs Those without content are left out. */
export const facts = (pairs) =>
  h(
    'dl.facts',
    null,
    pairs.map(
      ([name, value]) =>
        Boolean(value) && h('div', null, h('dt', null, name), h('dd', null, value)),
    ),
  );
