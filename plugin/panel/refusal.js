// Refusals in the page's language. rice's own sentence is English, so Chinese goes by the error's code.

import { isChinese, sentence, t } from './words.js';

/** @typedef {Record<string, string>} Meanings What each code means where a request was made. */

/** @returns {Meanings} */
export const general = () => ({
  invalid_argument: t('A value is not valid.'),
  not_found: t('It is no longer there.'),
  forbidden: t('That is not allowed.'),
  conflict: t('That does not fit the present state.'),
  denied: t('It was denied.'),
  too_large: t('It is over a limit.'),
  overloaded: t('rice is too busy. Try again.'),
  host_unavailable: t('rice or dsh is not running.'),
  host_error: t('dsh reported an error.'),
});

/**
 * @param {{error?: any, code?: string, hint?: string}} body A refusal from rice, from its guard or from the shim.
 * @param {Meanings} [meanings] Without one for its code, the English follows, since only that has the particulars.
 */
export function explain({ error, code = '', hint }, meanings = {}) {
  const english = [error?.message ?? error, hint].filter(Boolean).join('. ');
  if (!isChinese()) return english;
  const known = sentence(english);
  if (known !== english) return known;
  return meanings[code] ?? [general()[code], english].filter(Boolean).join(' ');
}
