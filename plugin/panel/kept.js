// What outlives the page. dsh drops the frame whenever it shows something else, so drafts, filters and the place in
// a list are kept for as long as the browser's tab. Never keep a secret here.

const KEY = `rice ${window.frameElement?.getAttribute('data-place') ?? location.pathname}`;

/** @type {Record<string, object>} */
const all = JSON.parse(sessionStorage.getItem(KEY) ?? '{}');

window.addEventListener('pagehide', () => sessionStorage.setItem(KEY, JSON.stringify(all)));

/**
 * @template {object} T
 * @param {string} name
 * @param {T} initial
 * @returns {T} An object to change in place.
 */
export function kept(name, initial) {
  all[name] = Object.assign(initial, all[name]);
  return initial;
}
