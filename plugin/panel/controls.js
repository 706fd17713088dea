// What the operator clicks and types in.

import { h } from './dom.js';
import { attempt, closeDialog, notify, openDialog, withdraw } from './overlays.js';
import { changing } from './state.js';
import { t } from './words.js';

/** @import { Content, Props } from './dom.js' */

const PATIENCE_MS = 2000;
const TYPING_MS = 200;

/**
 * Runs a control's action, one at a time, and shows that it is under way.
 * @param {Element} control
 * @param {() => unknown} action
 */
async function run(control, action) {
  if (control.hasAttribute('aria-busy')) return;
  control.setAttribute('aria-busy', 'true');
  const slow = t('Sent. rice has not answered yet.');
  const timer = setTimeout(() => notify(slow), PATIENCE_MS);
  await attempt(action);
  clearTimeout(timer);
  withdraw(slow);
  control.removeAttribute('aria-busy');
}

/**
 * @param {string} label
 * @param {() => unknown} action A failure is shown as a notice.
 * @param {Props} [props]
 */
export function button(label, action, props) {
  const onclick = (/** @type {MouseEvent} */ { detail, currentTarget }) => {
    // The second half of a double click could land on whatever the first has brought there.
    if (detail > 1 && !props?.['data-repeats']) return;
    run(/** @type {Element} */ (currentTarget), action);
  };
  return h('button', { type: 'button', onclick, ...props }, label);
}

/**
 * A button that changes something outside the page, which guard.js therefore watches.
 * @type {typeof button}
 */
export const act = (label, action, props) => button(label, action, { 'data-acts': true, ...props });

/**
 * A button that folds and unfolds what follows it.
 * @param {string} label
 * @param {boolean} isOpen
 * @param {(isOpen: boolean) => unknown} set
 */
export const foldButton = (label, isOpen, set) =>
  h(
    'button.fold',
    { type: 'button', 'aria-expanded': isOpen, onclick: changing(() => set(!isOpen)) },
    label,
  );

/**
 * @param {() => unknown} action
 * @param {Content[]} content
 */
export function form(action, ...content) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    run(event.submitter ?? /** @type {Element} */ (event.target), action);
  };
  return h('form', { onsubmit }, content);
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
 * A text field whose placeholder is its only label.
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => unknown} set
 * @param {Props} [props]
 */
export const labelledInput = (label, value, set, props) =>
  textInput(value, set, { placeholder: label, 'aria-label': label, ...props });

let typing = 0;

/**
 * A field that filters a list.
 * @template {string} K
 * @param {Record<K, string>} filter It is changed in place.
 * @param {K} name
 * @param {string} label
 * @param {() => unknown} load Called when the typing pauses.
 * @param {Props} [props]
 */
export function filterInput(filter, name, label, load, props) {
  const set = (/** @type {string} */ text) => {
    filter[name] = text;
    clearTimeout(typing);
    typing = window.setTimeout(load, TYPING_MS);
  };
  return labelledInput(label, filter[name], set, props);
}

/**
 * @param {string} value
 * @param {string[][]} options Each a value and its label.
 * @param {(value: string) => unknown} set
 * @param {Props} [props]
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
    'data-acts': true,
    onchange: changing((input) => set(input.checked)),
    ...props,
  });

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
 * @param {string} text
 * @param {string} label What it is, for those who cannot see it.
 * @param {Props} [props] For its button.
 */
export function copyable(text, label, props) {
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
    button(t('Copy'), copy, { 'aria-label': `${t('Copy')}: ${label}`, ...props }),
  );
}

/**
 * Asks before it acts.
 * @param {{title: string, text: Content, verb: string, action: () => Promise<unknown>, isSafe?: boolean}} question
 */
export function confirm({ title, text, verb, action, isSafe }) {
  const proceed = () => action().then(closeDialog);
  openDialog(title, () => [
    h('p', null, text),
    h(
      'div.actions',
      null,
      button(t('Not now'), closeDialog),
      button(verb, proceed, { class: isSafe ? 'primary' : 'danger' }),
    ),
  ]);
}
