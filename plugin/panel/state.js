// What the views share: the feed's sections, rice's clock, and the way to ask for a new drawing.

export const state = {
  /** @type {Panel.Live | undefined} Absent until the feed's first event. */
  live: undefined,
  /** Why the feed is down, if it is. */
  problem: '',
  /** How far rice's clock is ahead of this browser's. */
  skew: 0,
};

export const now = () => Date.now() + state.skew;

let view = () => {};
let isDue = false;

/** @param {() => void} drawPage */
export function onRedraw(drawPage) {
  view = drawPage;
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    view();
  });
}

/**
 * Makes an event handler that changes some state and then redraws.
 * @param {(target: HTMLInputElement) => unknown} change
 */
export const changing = (change) => (/** @type {Event} */ event) => {
  change(/** @type {HTMLInputElement} */ (event.target));
  redraw();
};

/**
 * Something that a view fetches when it is shown. The last value stays while a newer one loads.
 * @template T
 */
export class Fetched {
  /** @type {T | undefined} */
  value;
  error = '';
  isLoading = false;
  #fetch;
  #latest = 0;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.#fetch = fetch;
  }

  async load() {
    const turn = ++this.#latest;
    this.isLoading = true;
    const outcome = await this.#fetch().then(
      (value) => ({ value, error: '' }),
      (error) => ({ error: error.message }),
    );
    if (turn === this.#latest) Object.assign(this, outcome, { isLoading: false });
    redraw();
  }
}
