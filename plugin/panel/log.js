// What a job says and runs, as it comes. Its stream is open only while somebody can see it.

import { events, query, send } from './api.js';
import { h } from './dom.js';
import { details, fault } from './parts.js';
import { explain } from './refusal.js';
import { changing, redraw } from './state.js';
import { sentence, t } from './words.js';

/** Only the end is kept, so that an endless command cannot fill the browser. */
const CHARS_KEPT = 100_000;
const LINES_KEPT = 500;
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\u001b\[[\d;?]*[A-Za-z]|\r(?=\n)/g;

/** @param {Panel.Line} line */
function lineView({ kind, text, subagent }) {
  const shown = (kind === 'note' ? sentence(text) : text)
    .replace(TERMINAL_CODES, '')
    .replaceAll('\r', '\n');
  return h('div', { 'data-kind': kind }, subagent && '↳ ', kind === 'command' && '$ ', shown);
}

export class Log {
  #requestId;
  /** @type {Panel.Line[]} */
  #lines = [];
  #isCut = false;
  #error = '';
  #isUnfolded = false;
  /** @type {AbortController | undefined} */
  #reading;

  /** @param {string} requestId */
  constructor(requestId) {
    this.#requestId = requestId;
  }

  /** @param {Panel.Line[]} batch */
  #take(batch) {
    for (const line of batch) {
      const last = this.#lines.at(-1);
      const goesOn =
        line.kind === 'output' && last?.kind === 'output' && last.subagent === line.subagent;
      if (goesOn) last.text += line.text;
      else this.#lines.push(line);
    }
    const kept = [];
    let room = CHARS_KEPT;
    for (const line of this.#lines.toReversed()) {
      this.#isCut ||= line.text.length > room || kept.length === LINES_KEPT;
      if (room <= 0 || kept.length === LINES_KEPT) break;
      kept.push({ ...line, text: line.text.slice(-room) });
      room -= line.text.length;
    }
    this.#lines = kept.reverse();
  }

  async #read() {
    this.#reading = new AbortController();
    const { signal } = this.#reading;
    this.#lines = [];
    this.#isCut = false;
    this.#error = '';
    try {
      for await (const batch of events(
        await send(`log?${query({ id: this.#requestId })}`, { signal }),
      )) {
        if (!Array.isArray(batch)) throw new Error(explain(batch));
        this.#take(batch);
        redraw();
      }
    } catch (error) {
      if (!signal.aborted) this.#error = /** @type {Error} */ (error).message;
    }
    redraw();
  }

  /** The next drawing reads it anew. */
  stop() {
    this.#reading?.abort();
    this.#reading = undefined;
  }

  view() {
    if (!this.#reading && !document.hidden) this.#read();
    const cut =
      this.#isCut &&
      h(
        'div',
        { 'data-kind': 'note' },
        t('Earlier lines are left out. “rice logs” prints them all.'),
      );
    return [
      fault(this.#error),
      this.#lines.length > 0 &&
        h('div.tail', { tabindex: 0, role: 'log' }, h('pre', null, cut, this.#lines.map(lineView))),
    ];
  }

  /** For a job that has ended, whose log is read only on request. */
  folded() {
    const ontoggle = changing((element) => (this.#isUnfolded = element.hasAttribute('open')));
    return details(t('What it said and ran'), this.#isUnfolded && this.view(), { ontoggle });
  }
}
