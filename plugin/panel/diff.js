// A job's changes, file by file. Only the list of files is read at first. A file's patch is read when it comes near
// the screen, and only the lines near the screen are drawn, so the size of a diff costs nothing until it is read.

import { tool } from './api.js';
import { h } from './dom.js';
import { lazy } from './lazy.js';
import { button, empty, fault, textInput } from './parts.js';
import { Patch } from './patch.js';
import { changing, Fetched, redraw } from './state.js';
import { count, plain, t, word } from './words.js';

/** @import { Place } from './lazy.js' */

const LINE_PX = 18;
const HEADING_PX = 38;
const LINES_IN_BLOCK = 60;
/** The hunk's heading, and the unchanged lines around a change. */
const CONTEXT_LINES = 7;
/** A fast scroll passes many files, and the browser has few connections. */
const READS_AT_ONCE = 2;
const SIGNS = { added: '+', removed: '−', same: ' ', note: ' ' };

/** @param {{added?: number | null, removed?: number | null}} change */
export const tally = ({ added, removed }) =>
  h(
    'span.lines',
    null,
    h('ins', null, `+${count(added ?? 0)}`),
    ' ',
    h('del', null, `−${count(removed ?? 0)}`),
  );

/** @param {import('./patch.js').Line} line */
const lineView = ({ kind, text, before, after }) =>
  h(
    `div.${kind}`,
    { 'data-before': before, 'data-after': after },
    h('code', { 'data-sign': SIGNS[kind] }, plain(text.replace(/\r$/, '␍'))),
  );

class File {
  patch = new Patch();
  /** @type {number | undefined} Where the unread rest of the patch starts. */
  offset = 0;
  isReading = false;
  isOpen = true;
  error = '';
  /** @type {Place} */
  place = {};
  /** @type {Place[]} */
  blocks = [];

  /** @param {Page.ChangedFile} change */
  constructor(change) {
    this.change = change;
  }

  /** The height of the lines that are still to be read. */
  get unread() {
    if (this.offset === undefined) return 0;
    const expected = (this.change.added ?? 0) + (this.change.removed ?? 0) + CONTEXT_LINES;
    return LINE_PX * Math.max(1, expected - this.patch.lines.length);
  }

  /** @param {string} requestId */
  async readOn(requestId) {
    this.isReading = true;
    try {
      const page = await tool('job_diff', {
        requestId,
        path: this.change.path,
        offset: this.offset,
      });
      this.patch.add(page.patch ?? '');
      this.offset = this.patch.isBinary ? undefined : page.nextOffset;
    } catch (error) {
      this.error = /** @type {Error} */ (error).message;
    }
    this.isReading = false;
    redraw();
  }

  /** @param {boolean} isOpen */
  fold(isOpen) {
    this.isOpen = isOpen;
    this.place.height = undefined;
  }

  #body() {
    const { lines, isBinary } = this.patch;
    const blocks = Array.from({ length: Math.ceil(lines.length / LINES_IN_BLOCK) }, (_, at) => {
      const start = at * LINES_IN_BLOCK;
      const end = Math.min(lines.length, start + LINES_IN_BLOCK);
      const place = (this.blocks[at] ??= { isNear: at === 0 });
      return lazy('div.block', { key: at, place, estimate: LINE_PX * (end - start) }, () =>
        lines.slice(start, end).map(lineView),
      );
    });
    const rest = this.error
      ? h(
          'div.remark',
          null,
          fault(this.error),
          button(t('Try again'), () => (this.error = '')),
        )
      : this.unread > 0 && h('div.unread', { style: `height: ${this.unread}px` });
    return [blocks, isBinary && h('p.remark.hint', null, t('A binary file')), rest];
  }

  view() {
    const { path, change } = this.change;
    const body = LINE_PX * this.patch.lines.length + this.unread;
    const estimate = HEADING_PX + (this.isOpen ? body : 0);
    const onclick = changing(() => this.fold(!this.isOpen));
    return lazy('div.file', { key: path, place: this.place, estimate }, () => [
      h(
        'div.path-bar',
        null,
        h('button.twist', { type: 'button', 'aria-expanded': this.isOpen, onclick }, plain(path)),
        h('span.hint', null, word(change)),
        tally(this.change),
      ),
      this.isOpen && this.#body(),
    ]);
  }
}

export class Diff {
  #requestId;
  #filter = '';
  /** Counts readings of the list, so that a new one starts with new elements. */
  #reading = 0;
  #files = new Fetched(async () => {
    const { files } = await tool('job_diff', { requestId: this.#requestId });
    this.#reading++;
    return /** @type {Page.ChangedFile[]} */ (files ?? []).map((change) => new File(change));
  });

  /** @param {string} requestId */
  constructor(requestId) {
    this.#requestId = requestId;
  }

  load() {
    return this.#files.load();
  }

  /** @param {File[]} shown */
  #readNear(shown) {
    const room = READS_AT_ONCE - shown.filter((file) => file.isReading).length;
    const due = shown.filter(
      (file) =>
        file.place.isNear && file.isOpen && file.unread > 0 && !file.isReading && !file.error,
    );
    for (const file of due.slice(0, Math.max(0, room))) file.readOn(this.#requestId);
  }

  view() {
    const { value: files, error } = this.#files;
    if (!files) return fault(error) || h('p.hint', null, t('Loading…'));
    if (files.length === 0) return empty(t('No file has changed'));
    const wanted = this.#filter.trim().toLowerCase();
    const shown = files.filter((file) => file.change.path.toLowerCase().includes(wanted));
    this.#readNear(shown);
    const isAnyOpen = shown.some((file) => file.isOpen);
    const label = t('Filter files');
    return [
      fault(error),
      files.length > 3 &&
        h(
          'div.filters',
          null,
          textInput(this.#filter, (text) => (this.#filter = text), {
            placeholder: label,
            'aria-label': label,
          }),
          button(isAnyOpen ? t('Fold all') : t('Unfold all'), () => {
            for (const file of shown) file.fold(!isAnyOpen);
          }),
        ),
      h(
        'div.diff',
        { key: this.#reading },
        shown.map((file) => file.view()),
      ),
      shown.length === 0 && empty(t('Nothing matches')),
    ];
  }
}
