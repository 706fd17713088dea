// What rice mirrors: session events, live and from the log, and word of changes to dsh's lists.

import { Encoded, encodeEvent } from './link.js';
import { eventsElsewhere } from './elsewhere.js';
import { member } from './methods.js';
import { promptsTaken } from './prompts.js';
import { relaySubagents } from './records.js';
import { watching } from './watch.js';

/** @typedef {{seq: number, time: number, type: string, data?: any}} SessionEvent */

/**
 * An event without its bulk: tool schemas, the system prompt, injected context, and text that it holds twice.
 * @param {SessionEvent} event
 * @returns {SessionEvent}
 */
function slim({ seq, time, type, data }) {
  switch (type) {
    case 'system/message':
    case 'developer/message':
      return { seq, time, type };
    case 'request/header':
      return { seq, time, type, data: { config: data.header?.config } };
    case 'user/message':
      return {
        seq,
        time,
        type,
        data: data.source?.kind === 'user' ? data : { source: { kind: data.source?.kind } },
      };
    case 'assistant/attempt':
      return { seq, time, type, data: { ...data, stream: undefined } };
    case 'assistant/message': {
      const { provider, model } = data.message?.source ?? {};
      const content = data.message?.content?.map((/** @type {Dsh} */ block) =>
        block.type === 'text' ? block : { type: block.type },
      );
      const message = { content, source: { provider, model } };
      const last = data.stream?.findLast(
        (/** @type {Dsh} */ { chunk }) => chunk?.type === 'finish',
      );
      const finish = last?.chunk.reason.kind;
      return { seq, time, type, data: { ...data, stream: undefined, message, finish } };
    }
    case 'compaction/summary':
      return { seq, time, type, data: { usage: data.usage } };
    case 'tool/result':
    case 'tool/ptc-dispatch':
      return {
        seq,
        time,
        type,
        data: {
          ...data,
          meta: typeof data.meta?.path === 'string' ? { path: data.meta.path } : undefined,
        },
      };
    default:
      return { seq, time, type, data };
  }
}

/**
 * A row of rice's index, from a row of dsh's session list.
 * @param {Dsh} summary
 * @param {Dsh} header
 */
function row(summary, header) {
  const { values = {}, asOfSeq = -1 } = summary.projections ?? {};
  const traits = {
    title: values.title,
    preset: values.agentPreset,
    permission: values.permissions?.currentValue,
    selectedModel: values.modelSelection?.next,
    usedModel: values.modelSelection?.lastUsed,
  };
  // A session with no cached state may hold anything, so its cursor must not say that it is empty.
  return {
    header,
    traits,
    live: summary.agentAvailable,
    cursor: Math.max(asOfSeq + 1, 1),
    updatedAt: summary.updatedAt,
  };
}

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 */
export function feed(ctx, server) {
  /** @type {unknown} */
  let archived;
  const sendArchived = () => {
    const ids = ctx.get('workspaceRegistry')?.archivedSessionIds ?? [];
    if (ids !== archived) server.link?.notify('archived', ids);
    archived = ids;
  };
  const stale = (/** @type {string} */ topic) => () => server.link?.notify('stale', topic);

  ctx.on(
    'session/event',
    (/** @type {Dsh} */ session, /** @type {SessionEvent} */ event) =>
      server.link?.event(session.id, slim(event)),
    { prepend: true },
  );
  relaySubagents(ctx);
  ctx.on('api-session/added', (/** @type {Dsh} */ summary) => {
    const session = ctx.sessions.get(summary.sessionId);
    if (session)
      server.link?.notify('session.opened', {
        ...row(summary, session.header),
        live: true,
        cursor: session.seq,
      });
  });
  ctx.on('session/disposed', (/** @type {Dsh} */ session) =>
    server.link?.notify('session.closed', session.id),
  );
  ctx.on('domain/changed', (/** @type {Dsh} */ change) => {
    if (!String(change?.domain).includes('workspace')) return;
    // The registry takes the change up only after it has been announced.
    setImmediate(() => {
      stale('workspaces')();
      sendArchived();
    });
  });
  ctx.on('tools/change', stale('tools'));
  for (const event of [
    'settings/document-updated',
    'app-boot/config-reload',
    'plugin-manager/changed',
  ])
    ctx.on(event, stale('settings'));

  /** @type {Record<string, Handler>} */
  const handlers = {
    ...watching(ctx, server),

    // Reading never wakes a session.
    async 'session.read'({ sessionId, from, limit, bytes }, signal) {
      await promptsTaken(sessionId);
      const seen = await member(
        ctx,
        'sessionQuery',
        'observeSession',
      )(sessionId, { projectionMode: 'none', signal });
      try {
        const { header, inheritedEventCount, source } = seen;
        const elsewhere = source === 'live' ? undefined : await eventsElsewhere(ctx, seen);
        const events = elsewhere ?? seen.events;
        const page = [];
        for (
          let at = from, size = 0;
          at < Math.min(from + limit, events.length) && size < bytes;
          at++
        ) {
          page.push(encodeEvent(slim(events[at])));
          size += page[page.length - 1].length;
        }
        const about = {
          header,
          inherited: inheritedEventCount ?? 0,
          live: source === 'live',
          elsewhere: elsewhere !== undefined,
          total: events.length,
          file: ctx.get('sessionPersistence')?.locate?.(header)?.path,
        };
        return new Encoded(`${JSON.stringify(about).slice(0, -1)},"events":[${page.join()}]}`);
      } finally {
        seen[Symbol.dispose]();
      }
    },

    async 'sessions.live'({ only }) {
      if (only) await promptsTaken(only);
      const sessions = only ? [ctx.sessions.get(only) ?? []].flat() : ctx.sessions.list();
      return {
        ids: sessions.map((/** @type {Dsh} */ { id }) => id),
        root: ctx.get('sessionPersistence')?.root,
      };
    },

    async 'sessions.list'(_, signal) {
      const [records, { items }] = await Promise.all([
        member(ctx, 'sessionQuery', 'listSessions')(signal),
        member(ctx, 'sessionController', 'list')({}, signal),
      ]);
      const headers = new Map(records.map((/** @type {Dsh} */ { header }) => [header.id, header]));
      return items.flatMap((/** @type {Dsh} */ item) =>
        headers.has(item.sessionId) ? [row(item, headers.get(item.sessionId))] : [],
      );
    },

    async 'workspace.archive'({ sessionId, archived: wanted, stopActivity }) {
      if (wanted)
        await member(ctx, 'workspaceRegistry', 'archiveSession')(sessionId, { stopActivity });
      else await member(ctx, 'workspaceRegistry', 'unarchiveSession')(sessionId);
      sendArchived();
    },
  };

  const greet = () => {
    archived = undefined;
    sendArchived();
  };
  return { handlers, greet };
}
