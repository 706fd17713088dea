// Text, numbers and times in the page's language. English is written in the views, and is the key to the Chinese.

import { SENTENCES_ZH } from './zh-reference.js';
import { ZH } from './zh.js';

export const isChinese = () => document.documentElement.lang.startsWith('zh');
const locale = () => (isChinese() ? 'zh-CN' : 'en');

/**
 * A word that rice sent, such as a status. One that has no translation stays as it is.
 * @param {string} english
 */
export const word = (english) =>
  isChinese() && Object.hasOwn(ZH, english)
    ? ZH[/** @type {keyof typeof ZH} */ (english)]
    : english;

/**
 * @param {keyof typeof ZH} english The type check fails for a text that has no translation.
 * @param {(string | number)[]} values What `{0}`, `{1}`… stand for.
 */
export const t = (english, ...values) =>
  word(english).replace(/\{(\d)\}/g, (_, at) => String(values[at]));

const PLACEHOLDER = /\{\w+\}/g;
const SENTENCES = Object.entries(SENTENCES_ZH).map(([english, chinese]) => ({
  pattern: new RegExp(`^${english.replace(PLACEHOLDER, '(.*?)')}$`, 's'),
  names: [...(english.match(PLACEHOLDER) ?? [])],
  chinese,
}));

/**
 * A sentence that rice sent, which may quote a name or a command. One that has no translation stays as it is.
 * @param {string} english
 */
export function sentence(english) {
  if (!isChinese()) return english;
  for (const { pattern, names, chinese } of SENTENCES) {
    const quoted = pattern.exec(english)?.slice(1);
    if (!quoted) continue;
    return chinese.replace(PLACEHOLDER, (name) => {
      const part = quoted[names.indexOf(name)];
      return name === '{word}' ? word(part) : part;
    });
  }
  return english;
}

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat('en');

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);
/** @param {number} value */
export const count = (value) => WHOLE.format(value);

/** @param {number} ms */
export const wholeSeconds = (ms) => ms - (ms % 1000);

/**
 * A length of time, in its two largest units.
 * @param {number} ms
 */
export function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const parts = [
    Math.floor(seconds / 86_400),
    Math.floor(seconds / 3600) % 24,
    Math.floor(seconds / 60) % 60,
    seconds % 60,
  ];
  const units = /** @type {const} */ (['{0}d', '{0}h', '{0}m', '{0}s']);
  const first = parts.findIndex(Boolean);
  if (first < 0) return ms > 0 ? t('{0}ms', Math.round(ms)) : t('{0}s', 0);
  return [first, first + 1]
    .filter((at) => parts[at])
    .map((at) => t(units[at], parts[at]))
    .join(' ');
}

/** @type {Record<string, Intl.DateTimeFormat>} */
const clocks = {};

/**
 * A time of day, with its date unless that is today.
 * @param {number} time
 * @param {boolean} [isExact] Keeps the seconds beside a date.
 */
export function clock(time, isExact = false) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  const format = (clocks[`${locale()} ${isToday} ${isExact}`] ??= new Intl.DateTimeFormat(
    locale(),
    {
      ...(!isToday && { month: 'short', day: 'numeric' }),
      ...((isToday || isExact) && { second: '2-digit' }),
      hour: '2-digit',
      minute: '2-digit',
      hourCycle: 'h23',
    },
  ));
  return format.format(time);
}
