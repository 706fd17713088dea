// The settings as the operator last chose them, and saving them. Saves go one at a time, in order.

import { post } from './api.js';
import { leaveWithDsh } from './frame.js';
import { notify } from './overlays.js';
import { general } from './refusal.js';
import { redraw, state } from './state.js';
import { isChinese, t } from './words.js';

/** @type {{key: string, values: Record<string, unknown>}[]} Saves on their way. The form shows them already, so a quick second change builds on the first. */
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
  unsaved.findLast(({ values }) => key in values)?.values[key] ??
  /** @type {Record<string, unknown> | undefined} */ (state.live?.config)?.[key];

/**
 * What a setting takes, to explain a refusal by.
 * @param {string} key
 */
function expected(key) {
  const { type, minimum = 0, maximum } = /** @type {Page.Field} */ (state.live?.fields[key] ?? {});
  if (key === 'host')
    return t('Give an IP address or localhost. Beyond loopback, tokens must be on.');
  if (key === 'authEnabled') return t('Tokens can be off only on a loopback address.');
  if (key === 'approvalTimeoutMs') return t('Give 0, or a whole number from 1000 to 600000.');
  if (key.endsWith('Hosts')) return t('Give host names, with commas, and without wildcards.');
  if (key.endsWith('Paths')) return t('Give paths that start with /, ~/ or $NAME, one to a line.');
  if (type !== 'integer') return t('A value is not valid.');
  return maximum === undefined
    ? t('Give a whole number of at least {0}.', minimum)
    : t('Give a whole number from {0} to {1}.', minimum, maximum);
}

/**
 * @param {string} key
 * @param {string} cause
 */
export const notSaved = (key, cause) => t('{0} was not saved: {1}', key, cause);

/** @param {string} key */
const meanings = (key) => ({
  invalid_argument: expected(key),
  too_large: expected(key),
  conflict: t('rice cannot listen there. The port may be in use.'),
});

/**
 * @param {string} key
 * @param {unknown} value Null restores the default.
 * @param {Record<string, unknown>} [more] Settings that change with it.
 * @returns {Promise<boolean>} Whether it was saved.
 */
export function save(key, value, more) {
  const values = { [key]: value, ...more };
  unsaved.push({ key, values });
  refusals.delete(key);
  const saved = queue.then(async () => {
    try {
      const { config } = await post('settings', values, meanings(key));
      if (state.live) state.live.config = config;
      notify(t('Saved'));
      return true;
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      refusals.set(key, message);
      // Its field may be out of sight by now.
      notify(notSaved(key, message), true);
      return false;
    } finally {
      unsaved.shift();
      redraw();
    }
  });
  return (queue = saved);
}

// Closing dsh's dialog both leaves a field, which saves it, and drops this page before the answer can be read.
window.addEventListener('pagehide', () => {
  leaveWithDsh([
    ...[...refusals].map(([key, cause]) => ({ lead: notSaved(key, ''), cause })),
    ...unsaved.map(({ key, values }) => ({
      lead: notSaved(key, ''),
      values,
      meanings: isChinese() ? { ...general(), ...meanings(key) } : {},
      lost: t('The connection was lost.'),
    })),
  ]);
});

/**
 * Puts entries into a list, or takes them out.
 * @param {string} key
 * @param {string[]} entries
 * @param {boolean} isListed
 */
export function saveEntries(key, entries, isListed) {
  const others = /** @type {string[]} */ (setting(key)).filter((entry) => !entries.includes(entry));
  // The first tick restricts models. The switch is written too: unset, it would allow all once the last tick goes.
  const isFirst = isListed && setting(key).length === 0;
  const more = { allowedModelsEnabled: isFirst || setting('allowedModelsEnabled') };
  return save(
    key,
    isListed ? [...others, ...entries] : others,
    key === 'allowedModels' ? more : {},
  );
}
