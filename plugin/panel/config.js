// The settings as the operator last chose them, and saving them. Saves go one at a time, in order.

import { post } from './api.js';
import { notify } from './parts.js';
import { redraw, state } from './state.js';
import { t } from './words.js';

/** @type {Record<string, unknown>[]} Saves on their way. The form shows them already, so a quick second change builds on the first. */
const unsaved = [];
/** @type {Map<string, string>} Why the last change to a key was refused. */
export const refusals = new Map();
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/**
 * @param {string} key
 * @returns {any}
 */
export const setting = (key) =>
  unsaved.findLast((values) => key in values)?.[key] ?? state.live?.config[key];

/**
 * @param {string} key
 * @param {unknown} value Null restores the default.
 * @returns {Promise<boolean>} Whether it was saved.
 */
export function save(key, value) {
  // Unset, the switch follows the list, and taking out the last model would allow them all.
  const values = {
    [key]: value,
    ...(key === 'allowedModels' && { allowedModelsEnabled: setting('allowedModelsEnabled') }),
  };
  unsaved.push(values);
  refusals.delete(key);
  const saved = queue.then(async () => {
    try {
      const { config } = await post('settings', values);
      if (state.live) state.live.config = config;
      notify(t('Saved'));
      return true;
    } catch (error) {
      refusals.set(key, t('Not saved: {0}', /** @type {Error} */ (error).message));
      return false;
    } finally {
      unsaved.shift();
      redraw();
    }
  });
  return (queue = saved);
}

/**
 * Puts entries into a list, or takes them out.
 * @param {string} key
 * @param {string[]} entries
 * @param {boolean} isListed
 */
export function saveEntries(key, entries, isListed) {
  const others = /** @type {string[]} */ (setting(key)).filter((entry) => !entries.includes(entry));
  return save(key, isListed ? [...others, ...entries] : others);
}
