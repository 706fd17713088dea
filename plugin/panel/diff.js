// A job's changes, file by file. The patch is read only as far as the operator has scrolled, and only the lines near
// the screen are drawn, so the size of a diff costs nothing until it is read.

import { tool } from './api.js';
import { button, foldButton, labelledInput } from './controls.js';
import { h } from './dom.js';
import { lazy } from './lazy.js';
import { empty, fault } from './parts.js';
import { Patch } from './patch.js';
import { redraw } from './state.js';
import { count, t, word } from './words.js';

/** @import { Place } from './lazy.js' */

const LINE_PX = 18;
const HEADING_PX = 38;
const LINES_IN_BLOCK = 60;
/** The hunk's heading, and the unchanged lines around a change. */
const CONTEXT_LINES = 7;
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
    h('code', { 'data-sign': SIGNS[kind] }, text.replace(/\r$/, '␍')),
  );

class File {
  isOpen = true;
  /** @type {Place} */
  place = {};
  /** @type {Place[]} */
  #blocks = [];

  /** @param {Page.ChangedFile} change */
  constructor(change) {
    this.change = change;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.isOpen = isOpen;
    this.place.height = undefined;
  }

  /** @param {import('./patch.js').Line[]} lines */
  #body(lines) {
    return Array.from({ length: Math.ceil(lines.length / LINES_IN_BLOCK) }, (_, at) => {
      const start = at * LINES_IN_BLOCK;
      const end = Math.min(lines.length, start + LINES_IN_BLOCK);
      const place = (this.#blocks[at] ??= { isNear: at === 0 });
      return lazy('div.block', { key: at, place, estimate: LINE_PX * (end - start) }, () =>
        lines.slice(start, end).map(lineView),
      );
    });
  }

  /**
   * @param {number} key
   * @param {import('./patch.js').Section | undefined} section As much as has been read.
   * @param {boolean} isWhole
   */
  view(key, section, isWhole) {
    const { path, from, change, added = 0, removed = 0 } = this.change;
    const lines = section?.lines ?? [];
    const unread = isWhole
      ? 0
      : LINE_PX * Math.max(1, added + removed + CONTEXT_LINES - lines.length);
    const estimate = HEADING_PX + (this.isOpen ? LINE_PX * lines.length + unread : 0);
    const name = from === undefined ? path : `${from} → ${path}`;
    return lazy('div.file', { key, place: this.place, estimate }, () => [
      h(
        'div.path-bar',
        null,
        foldButton(name, this.isOpen, (isOpen) => this.setOpen(isOpen)),
        h('span.hint', null, word(change)),
        tally(this.change),
      ),
      this.isOpen && [
        this.#body(lines),
        section?.isBinary && h('p.remark.hint', null, t('A binary file')),
        h('div', { key: 'unread', style: `height: ${unread}px` }),
      ],
    ]);
  }
}

/** One reading of `job_diff`, whose pages run through the list of files and then through the patch. */
export class Diff {
  #requestId;
  /** A new reading starts with new elements. */
  #key = performance.now();
  /** @type {File[]} */
  #files = [];
  #patch = new Patch();
  /** @type {number | undefined} Of the next page, if there is one. */
  #offset = 0;
  #isReading = false;
  #error = '';
  #filter = '';

  /** @param {string} requestId */
  constructor(requestId) {
    this.#requestId = requestId;
  }

  async #readOn() {
    this.#isReading = true;
    try {
      /** @type {Page.DiffPage} */
      const page = await tool('job_diff', { requestId: this.#requestId, offset: this.#offset });
      for (const change of page.files ?? []) this.#files.push(new File(change));
      this.#patch.add(page.patch ?? '');
      this.#offset = page.nextOffset;
    } catch (error) {
      this.#error = /** @type {Error} */ (error).message;
    }
    this.#isReading = false;
    redraw();
  }

  /** @param {number} at */
  #isWhole(at) {
    return this.#offset === undefined || at + 1 < this.#patch.sections.length;
  }

  /** @param {File[]} shown */
  #tools(shown) {
    const isAnyOpen = shown.some((file) => file.isOpen);
    return h(
      'div.filters',
      null,
      labelledInput(t('Filter files'), this.#filter, (text) => (this.#filter = text)),
      button(isAnyOpen ? t('Fold all') : t('Unfold all'), () => {
        for (const file of shown) file.setOpen(!isAnyOpen);
      }),
    );
  }

  view() {
    const { sections } = this.#patch;
    const wanted = this.#filter.trim().toLowerCase();
    const shown = [...this.#files.entries()].filter(([, file]) =>
      file.change.path.toLowerCase().includes(wanted),
    );
    const isListed = this.#isWhole(-1);
    const isDue =
      !isListed ||
      shown.some(([at, file]) => file.place.isNear && file.isOpen && !this.#isWhole(at));
    if (isDue && !this.#isReading && !this.#error) this.#readOn();
    return [
      this.#error &&
        h(
          'div',
          null,
          fault(this.#error),
          button(t('Try again'), () => (this.#error = '')),
        ),
      this.#files.length > 3 && this.#tools(shown.map(([, file]) => file)),
      h(
        'div.diff',
        { key: this.#key },
        shown.map(([at, file]) => file.view(at, sections[at], this.#isWhole(at))),
      ),
      isListed
        ? shown.length === 0 && empty(wanted ? t('Nothing matches') : t('No file has changed'))
        : this.#isReading && h('p.hint', null, t('Loading…')),
    ];
  }
}
