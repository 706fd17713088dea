// The file tree as one session may use it: its limits, laid over the disk as it is now.
// Commands mount a view and the file tools consult one, so the two cannot disagree.

import { dirname, join, relative } from 'node:path';
import { isWithin, real } from './paths.js';

const RANK = { none: 0, scratch: 0, read: 1, write: 2 };
const OUTSIDE_ROOTS =
  "it is outside this caller's roots. The setting readablePaths names what else may be read";

/** @type {(a: {path: string}, b: {path: string}) => number} */
const outermostFirst = (a, b) => a.path.length - b.path.length;

export class View {
  /** @type {Map<string, Place>} The innermost place around a path decides. */
  #places = new Map();
  /** @type {Map<string, string>} Where each link among the readable paths leads. */
  links = new Map();

  /**
   * @param {Limits} limits
   * @param {object} use
   * @param {boolean} use.writing Whether the sandbox mode allows writes.
   * @param {Place[]} [use.under] Places that the limits may cover.
   * @param {Place[]} [use.over] Places that are granted whatever the limits say.
   */
  constructor(limits, { writing, under = [], over = [] }) {
    const { copy } = limits;
    const access = writing ? 'write' : 'read';
    const isJudged = (/** @type {string} */ path) => real(path) === path;
    /** @type {Place[]} */
    const own = [limits.folder, ...limits.writable.filter(isJudged)].map((path) => ({
      path,
      access,
      pinned: true,
    }));
    /** @type {Place[]} */
    const roots = (limits.roots ?? [])
      .filter(isJudged)
      .map((path) => ({ path, access: 'read', pinned: true }));
    const hidden = limits.hidden.map(({ path, reason }) => ({ path: real(path) ?? path, reason }));

    this.#set({ path: '/', access: limits.roots ? 'none' : 'read', reason: OUTSIDE_ROOTS });
    for (const place of under) this.#set(place);
    // The job could turn one that lies in its own folders into a link to anywhere.
    const isOwn = (/** @type {string} */ path) =>
      [...roots, ...own].some((place) => isWithin(path, place.path));
    const readable = limits.roots ? limits.readable.filter((path) => !isOwn(path)) : [];
    this.#grant([...this.#found(readable), ...roots, ...own]);
    this.#hide(hidden);

    const excepted = [...this.#found(limits.shared), ...over];
    if (writing) excepted.push({ path: limits.temporary, access });
    if (copy)
      excepted.push(
        { path: copy.home, access: 'read' },
        ...own.filter(({ path }) => isWithin(path, copy.home)),
      );
    this.#grant(excepted);
    this.#hide(hidden.filter(({ path }) => excepted.some((open) => isWithin(path, open.path))));
    if (copy) this.#mirror(copy.root, copy.original);
    this.#anchor();
  }

  /** @returns {Place[]} In the order in which to mount them. */
  get places() {
    return [...this.#places.values()].sort(outermostFirst);
  }

  /**
   * @param {string} path A real path.
   * @returns {Place}
   */
  at(path) {
    return this.#places.get(path) ?? this.at(path === dirname(path) ? '/' : dirname(path));
  }

  /** @param {Place} place */
  #set(place) {
    this.#places.set(place.path, place);
  }

  /** @param {string} folder */
  #clear(folder) {
    for (const path of this.#places.keys())
      if (path !== '/' && isWithin(path, folder)) this.#places.delete(path);
  }

  /**
   * @param {string[]} paths
   * @returns {Place[]}
   */
  #found(paths) {
    return paths.flatMap((given) => {
      const path = real(given);
      if (path === undefined) return [];
      if (path !== given) this.links.set(given, path);
      return { path, access: 'read' };
    });
  }

  /** @param {Place[]} places */
  #grant(places) {
    for (const place of places.toSorted(outermostFirst))
      if (RANK[place.access] > RANK[this.at(place.path).access]) this.#set(place);
  }

  /** @param {{path: string, reason: string}[]} hidden */
  #hide(hidden) {
    for (const { path, reason } of hidden.toSorted(outermostFirst).reverse()) {
      this.#clear(path);
      this.#set({ path, access: 'none', reason });
    }
  }

  /**
   * Shows the copy in place of the original.
   * @param {string} root
   * @param {string} original
   */
  #mirror(root, original) {
    const parts = [
      { ...this.at(root), path: root },
      ...this.places.filter(({ path }) => isWithin(path, root)),
    ];
    this.#clear(original);
    for (const part of parts)
      this.#set({ ...part, path: join(original, relative(root, part.path)), source: part.path });
  }

  /**
   * A job could carry a hidden path out from under its cover by renaming a folder above it. A mount point cannot be
   * renamed, so each writable folder on the way to one becomes a place of its own.
   */
  #anchor() {
    for (const { path, access, source } of this.places) {
      if (access !== 'none' && source === undefined) continue;
      for (let above = dirname(path); !this.#places.has(above); above = dirname(above)) {
        const around = this.at(above);
        if (around.access !== 'write' || around.source !== undefined) break;
        if (real(above) === above) this.#set({ path: above, access: 'write', pinned: true });
      }
    }
  }
}

/**
 * The reason why a place cannot be read, if it cannot.
 * @param {Place} place
 */
export const refusal = (place) => (place.access === 'none' ? place.reason : undefined);
