// The operator's API. URLs are relative, so the page works behind dsh's route and on rice's own port.

import { explain } from './refusal.js';
import { t } from './words.js';

/** @import { Meanings } from './refusal.js' */

/**
 * @param {string} route
 * @param {RequestInit} [options]
 * @param {Meanings} [meanings]
 */
export async function send(route, options, meanings) {
  const response = await fetch(`api/${route}`, options).catch(() => {
    throw new Error(t('The connection was lost.'));
  });
  if (response.ok) return response;
  const body = await response
    .clone()
    .json()
    .catch(() => ({}));
  // The result of a job that errored is an answer like any other.
  if (body.status === 'errored') return response;
  throw new Error(explain(body, meanings) || `HTTP ${response.status}`);
}

/**
 * The data of each event in a stream.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* events(response) {
  const reader = /** @type {ReadableStream} */ (response.body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const whole = (rest + chunk.value).split('\n\n');
    rest = whole.pop() ?? '';
    for (const event of whole)
      if (event.startsWith('data: ')) yield JSON.parse(event.slice('data: '.length));
  }
}

/** @param {object} body */
const posting = (body) => ({
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(body),
});

/** @param {Record<string, string | number | boolean | undefined>} values Blank ones are left out. */
export const query = (values) =>
  new URLSearchParams(
    Object.entries(values)
      .map(([name, value]) => [name, String(value || '').trim()])
      .filter(([, value]) => value),
  );

/**
 * @param {string} route
 * @param {Meanings} [meanings]
 */
export const get = async (route, meanings) => (await send(route, {}, meanings)).json();

/**
 * @param {string} route
 * @param {object} body
 * @param {Meanings} [meanings]
 */
export const post = async (route, body, meanings) =>
  (await send(route, posting(body), meanings)).json();

/**
 * Runs a tool as the caller `operator`.
 * @param {string} name
 * @param {object} [args]
 * @param {Meanings} [meanings]
 */
export const tool = (name, args = {}, meanings) => post('call', { tool: name, args }, meanings);
