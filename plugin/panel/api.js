// The operator's API. URLs are relative, so the page works behind dsh's route and on rice's own port.

import { t } from './words.js';

/** @param {any} body A refusal from rice, from its guard or from the shim. */
const explain = (body) =>
  [body?.error?.message ?? body?.error, body?.hint].filter(Boolean).join('. ');

/**
 * @param {string} route
 * @param {RequestInit} [options]
 * @param {(body: any) => boolean} [isAnswer] Accepts a body although its status is an error's.
 */
export async function send(route, options, isAnswer) {
  const response = await fetch(`api/${route}`, options).catch(() => {
    throw new Error(t('The connection was lost.'));
  });
  if (response.ok) return response;
  const body = await response
    .clone()
    .json()
    .catch(() => undefined);
  if (body && isAnswer?.(body)) return response;
  throw new Error(explain(body) || `HTTP ${response.status}`);
}

/** @param {object} body */
const posting = (body) => ({
  method: 'POST',
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(body),
});

/** @param {Record<string, string | number | undefined>} values */
export const query = (values) =>
  new URLSearchParams(
    Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])),
  );

/** @param {string} route */
export const get = async (route) => (await send(route)).json();

/**
 * @param {string} route
 * @param {object} body
 */
export const post = async (route, body) => (await send(route, posting(body))).json();

/**
 * Runs a tool as the caller `operator`. The result of a job that errored is an answer like any other.
 * @param {string} name
 * @param {object} [args]
 */
export const tool = async (name, args = {}) =>
  (await send('call', posting({ tool: name, args }), (body) => body.status === 'errored')).json();
