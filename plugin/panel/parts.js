// The pieces that several views are made of.

import { h } from './dom.js';
import { isFramed, tellDsh } from './frame.js';
import { changing, redraw } from './state.js';
import { plain, t, word } from './words.js';

/** @import { Content, Props } from './dom.js' */

const NOTICE_MS = 5000;
const TONES = {
  busy: ['running', 'routing', 'loading'],
  good: ['completed', 'ok', 'allowed-once', 'answered'],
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
 * @param {string} label
 * @param {() => unknown} action A failure is shown as a notice.
 * @param {Props} [props]
 */
export function button(label, action, props) {
  const onclick = async (/** @type {MouseEvent} */ event) => {
    // The second half of a double click could land on whatever has moved under the pointer.
    if (event.detail > 1 && !props?.['data-repeats']) return;
    await attempt(action);
  };
  return h('button', { type: 'button', onclick, ...props }, label);
}

/**
 * @param {() => unknown} action
 * @param {Props} props
 * @param {Content[]} content
 */
export function form(action, props, ...content) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    attempt(action);
  };
  return h('form', { onsubmit, ...props }, content);
}

/**
 * @param {string} value
 * @param {(value: string) => unknown} set
 * @param {Props} props
 */
export const textInput = (value, set, props) =>
  h('input', {
    type: 'text',
    autocomplete: 'off',
    spellcheck: 'false',
    value,
    oninput: changing((input) => set(input.value)),
    ...props,
  });

/**
 * @param {string} value
 * @param {string[][]} options Each a value and its label.
 * @param {(value: string) => unknown} set
 * @param {Props} props
 */
export const select = (value, options, set, props) =>
  h(
    'select',
    { value, onchange: changing((input) => set(input.value)), ...props },
    options.map(([option, label]) => h('option', { value: option }, label)),
  );

/**
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} set
 * @param {Props} [props]
 */
export const checkbox = (checked, set, props) =>
  h('input', {
    type: 'checkbox',
    checked,
    onchange: changing((input) => set(input.checked)),
    ...props,
  });

/** @param {string} name */
export function status(name) {
  const [tone] = Object.entries(TONES).find(([, names]) => names.includes(name)) ?? [];
  return h('span.status', { 'data-tone': tone }, name === 'pending' ? t('queued') : word(name));
}

/**
 * @param {string} name Its class.
 * @param {[label: string, classes?: string][]} columns
 * @param {{key?: string | number, cells: Content[], props?: Props}[]} rows
 */
export function table(name, columns, rows) {
  const row = (/** @type {(typeof rows)[0]} */ { key, cells, props }) =>
    h(
      'tr',
      { key, ...props },
      cells.map((cell, at) => h('td', { class: columns[at][1] }, cell)),
    );
  const head = h(
    'tr',
    null,
    columns.map(([label, classes]) => h('th', { scope: 'col', class: classes }, label)),
  );
  return h(`table.${name}`, null, h('thead', null, head), h('tbody', null, rows.map(row)));
}

/**
 * Buttons for the pages of a list that is newest first.
 * @param {number[]} cursors Those of the pages that led here. They are changed in place.
 * @param {number | null | undefined} next
 * @param {() => unknown} turned
 */
export function pager(cursors, next, turned) {
  const turn = (
    /** @type {string} */ label,
    /** @type {boolean} */ can,
    /** @type {() => unknown} */ move,
  ) =>
    button(label, () => can && move() && turned(), { 'aria-disabled': !can, 'data-repeats': true });
  return (
    (cursors.length > 0 || Boolean(next)) &&
    h(
      'div.pager',
      null,
      turn(t('Newer'), cursors.length > 0, () => cursors.pop()),
      turn(t('Older'), Boolean(next) && next !== cursors.at(-1), () => cursors.push(Number(next))),
    )
  );
}

/**
 * @param {string} title
 * @param {Content[]} more
 */
export const empty = (title, ...more) => h('div.empty', null, h('strong', null, title), more);

/** @param {string | undefined} text */
export const fault = (text) => text && h('p.fault', { role: 'alert' }, text);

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

/**
 * A session's name. Inside dsh, it opens the session.
 * @param {string} session
 * @param {string | undefined} title
 */
export function sessionLink(session, title) {
  const name = plain(title ?? session);
  return isFramed
    ? button(name, () => tellDsh({ session }), { class: 'link', title: session })
    : h('span', { title: session }, name);
}

/**
 * @param {string} text
 * @param {string} label What it is, for those who cannot see it.
 */
export function copyable(text, label) {
  const copy = async () => {
    if (!navigator.clipboard)
      throw new Error(t('This browser allows no copying here. Select the text instead.'));
    await navigator.clipboard.writeText(text);
    notify(t('Copied'));
  };
  return h(
    'div.copyable',
    null,
    h('code', null, text),
    button(t('Copy'), copy, { 'aria-label': `${t('Copy')}: ${label}` }),
  );
}

let notice = { text: '', timer: 0 };

/** @param {string} text */
export function notify(text) {
  clearTimeout(notice.timer);
  notice = { text, timer: text ? window.setTimeout(() => notify(''), NOTICE_MS) : 0 };
  redraw();
}

/** @param {() => unknown} action */
async function attempt(action) {
  if (dialog) dialog.error = '';
  try {
    await action();
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    if (dialog) dialog.error = message;
    else notify(message);
  }
  redraw();
}

/** @type {{title: string, body: () => Content, error?: string} | undefined} */
let dialog;
const dialogElement = () => /** @type {HTMLDialogElement} */ (document.querySelector('dialog'));

/**
 * @param {string} title
 * @param {() => Content} body
 */
export function openDialog(title, body) {
  dialog = { title, body };
  redraw();
  queueMicrotask(() => dialogElement().showModal());
}

export function closeDialog() {
  dialogElement().close();
  dialog = undefined;
  redraw();
}

/**
 * Asks before something that cannot be undone.
 * @param {string} title
 * @param {string} text
 * @param {string} verb
 * @param {() => Promise<unknown>} action
 */
export function confirm(title, text, verb, action) {
  const proceed = () => action().then(closeDialog);
  openDialog(title, () => [
    h('p', null, text),
    h(
      'div.actions',
      null,
      button(t('Keep it'), closeDialog),
      button(verb, proceed, { class: 'danger' }),
    ),
  ]);
}

/** The dialog and the notice, which lie over every view. */
export function overlays() {
  const toast = h('div.notice', { role: 'status' }, notice.text && h('span', null, notice.text));
  const onclose = () => dialogElement().open || closeDialog();
  const close = button('×', closeDialog, { class: 'close', 'aria-label': t('Close') });
  const content = dialog && [
    h('div.heading', null, h('h2', null, dialog.title), close),
    fault(dialog.error),
    h('div.body', null, dialog.body()),
    toast,
  ];
  return [h('dialog', { 'aria-label': dialog?.title, onclose }, content), !dialog && toast];
}
