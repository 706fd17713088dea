// Parts of a long page that have content only while they are near the screen. Far away, each is an empty box of the
// height that it last had.

import { h } from './dom.js';
import { redraw } from './state.js';

/** @typedef {{isNear?: boolean, height?: number}} Place Where a part stands. Its owner keeps this between drawings. */

const NEAR = '1200px 0px';

/** @type {WeakMap<Element, Place>} */
const places = new WeakMap();
/** @type {IntersectionObserver | undefined} */
let observer;

/** @param {IntersectionObserverEntry[]} entries */
function moved(entries) {
  for (const { target, isIntersecting, boundingClientRect } of entries) {
    const place = /** @type {Place} */ (places.get(target));
    if (place.isNear && boundingClientRect.height > 0) place.height = boundingClientRect.height;
    place.isNear = isIntersecting;
  }
  redraw();
}

/**
 * @param {string} selector
 * @param {{key: string | number, place: Place, estimate: number}} part `estimate` is its height until it has had one.
 * @param {() => import('./dom.js').Content} content
 */
export function lazy(selector, { key, place, estimate }, content) {
  const created = (/** @type {Element} */ element) => {
    const root = document.querySelector('main');
    observer ??= new IntersectionObserver(moved, { root, rootMargin: NEAR });
    places.set(element, place);
    observer.observe(element);
  };
  const style = place.isNear ? undefined : `height: ${place.height ?? estimate}px`;
  return h(selector, { key, created, style }, place.isNear && content());
}
