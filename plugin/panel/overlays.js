// What lies over every view: the dialog and the notice.

import { h } from './dom.js';
import { redraw } from './state.js';
import { t } from './words.js';

/** @import { Content } from './dom.js' */

const NOTICE_MS = 5000;

let notice = { text: '', isFault: false, timer: 0 };
/** @type {{title: string, body: () => Content, error?: string} | undefined} */
let dialog;

const dialogElement = () => /** @type {HTMLDialogElement} */ (document.querySelector('dialog'));

/**
 * @param {string} text Empty takes the notice away.
 * @param {boolean} [isFault] A fault stays until it is dismissed or replaced.
 */
export function notify(text, isFault = false) {
  clearTimeout(notice.timer);
  const timer = text && !isFault ? window.setTimeout(() => notify(''), NOTICE_MS) : 0;
  notice = { text, isFault, timer };
  redraw();
}

/**
 * Takes a notice away, unless another has replaced it.
 * @param {string} text
 */
export function withdraw(text) {
  if (notice.text === text) notify('');
}

/**
 * Runs what the operator asked for. A failure shows in the dialog that asked, or else as a notice.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  const asking = dialog;
  if (asking) asking.error = '';
  try {
    await action();
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    if (asking && asking === dialog) asking.error = message;
    else notify(message, true);
  }
  redraw();
}

/**
 * @param {string} title
 * @param {() => Content} body
 */
export function openDialog(title, body) {
  dialogElement().close();
  dialog = { title, body };
  notify('');
  queueMicrotask(() => dialogElement().showModal());
}

export function closeDialog() {
  dialogElement().close();
  dialog = undefined;
  redraw();
}

/**
 * @param {string} label
 * @param {() => void} close
 */
function cross(label, close) {
  const onclick = (/** @type {MouseEvent} */ { detail }) => detail > 1 || close();
  return h('button.close', { type: 'button', 'aria-label': label, onclick }, '×');
}

export function overlays() {
  const { text, isFault } = notice;
  const toast = h(
    'div.notice',
    { role: 'status', 'data-fault': isFault },
    text && h('span', null, text, isFault && cross(t('Dismiss'), () => notify(''))),
  );
  const onclose = () => dialogElement().open || closeDialog();
  const content = dialog && [
    h('div.heading', null, h('h2', null, dialog.title), cross(t('Close'), closeDialog)),
    dialog.error && h('p.fault', { role: 'alert' }, dialog.error),
    h('div.body', { key: dialog.title }, dialog.body()),
    toast,
  ];
  return [h('dialog', { 'aria-label': dialog?.title, onclose }, content), !dialog && toast];
}
