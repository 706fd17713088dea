// What rice adds to a session's log: facts about a job that dsh does not log there. dsh keeps such records, and
// shows them to no model. `src/domain/record.rs` reads them.

import { appendPluginRecord } from '@deepseek-ai/dsh-session';

/** Of each text in a subagent's event. Its own log has the whole. */
const KEPT_CHARS = 2000;

/** The sessions that rice has sent a job to. */
export const driven = new WeakSet();

/**
 * @param {Dsh} session
 * @param {string} type
 * @param {object} data
 */
export function record(session, type, data) {
  // dsh refuses `undefined`.
  appendPluginRecord(session, `plugin:rice/${type}`, JSON.parse(JSON.stringify(data)));
}

/**
 * The session that a subagent works for in the end, and which of that session's own subagents it descends from.
 * @param {Dsh} ctx
 * @param {Dsh} session
 * @returns {{root: Dsh, child?: string}}
 */
export function lineage(ctx, session) {
  let root = session;
  let child;
  while (root?.header.origin === 'subagent') {
    child = root.id;
    root = ctx.sessions.get(root.header.parentSession);
  }
  return { root, child };
}

/** @param {string} text */
function shorten(text) {
  if (text.length <= KEPT_CHARS) return text;
  return `${text.slice(0, KEPT_CHARS / 2)}…${text.slice(-KEPT_CHARS / 2)}`.toWellFormed();
}

/** @param {{type: string, text?: string}[]} [content] */
function shortText(content = []) {
  const texts = content.filter(({ type }) => type === 'text').map(({ text }) => text);
  return [{ type: 'text', text: shorten(texts.join('\n')) }];
}

/** @param {unknown} value A call's arguments, as JSON text or not. */
function shortArguments(value) {
  try {
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    return JSON.parse(text, (_, inner) => (typeof inner === 'string' ? shorten(inner) : inner));
  } catch {
    return shorten(String(value));
  }
}

/**
 * What a job needs of its subagent's event, if anything.
 * @param {{type: string, data: Dsh}} event
 * @returns {{type: string, data: object} | undefined}
 */
function evidence({ type, data }) {
  switch (type) {
    case 'assistant/message': {
      const message = { content: shortText(data.message?.content) };
      return { type, data: { usage: data.usage, message } };
    }
    case 'compaction/summary':
      return { type, data: { usage: data.usage } };
    case 'tool/call':
    case 'tool/ptc-dispatch-start': {
      const callId = data.subCallId ?? data.callId;
      const call = { callId, name: data.name, arguments: shortArguments(data.arguments) };
      return { type: 'tool/call', data: call };
    }
    case 'tool/result':
    case 'tool/ptc-dispatch': {
      const { toolCallId = data.subCallId, isError, content } = data.message ?? data;
      const message = { toolCallId, isError, content: shortText(content) };
      return {
        type: 'tool/result',
        data: { message, error: data.error, meta: { path: data.meta?.path } },
      };
    }
    case 'job/registered':
    case 'job/settled':
      return { type, data: { ...data, label: shorten(data.label) } };
    case 'approval/asked':
      return { type, data };
  }
}

/**
 * Copies the evidence of each subagent into the log of the session that it works for.
 * @param {Dsh} ctx
 */
export function relaySubagents(ctx) {
  ctx.on('session/event', (/** @type {Dsh} */ session, /** @type {Dsh} */ event) => {
    const { root, child } = lineage(ctx, session);
    const relayed = child && driven.has(root) && evidence(event);
    if (relayed) record(root, 'subagent', { from: { child, session: session.id }, ...relayed });
  });
}
