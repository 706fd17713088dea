// Does work inside dsh and times it there, so that no transport is counted: the floor, and native tool calls.

import { randomUUID } from 'node:crypto';
import { now, timed } from '../support/timing.js';
import { inside, listen } from './inside.js';

export const inject = ['connection', 'typertGateway', 'sessions', 'sessionController', 'tools'];

/**
 * @param {Dsh} ctx
 * @param {{token: string}} config
 */
export function apply(ctx, { token }) {
  const { invoke, turn } = inside(ctx);

  /** @type {Map<string, number>} */
  const turnEnds = new Map();
  const noteEnd = (/** @type {Dsh} */ session, /** @type {Dsh} */ event) =>
    void (event.type === 'turn/end' && turnEnds.set(session.id, now()));
  // Ahead of the shim's listener, so that the shim's work counts as rice's.
  ctx.on('session/event', noteEnd, { prepend: true });

  /** @type {Record<string, (params: any) => unknown>} */
  const methods = {
    create: async ({ cwd }) =>
      (await invoke('create', { request: { cwd, agentPreset: 'standard' } })).sessionId,
    turn: ({ sessionId, task }) => timed(() => turn(sessionId, randomUUID(), task)),
    createAndTurn: ({ cwd, task }) =>
      timed(async () => turn(String(await methods.create({ cwd })), randomUUID(), task)),
    turnEnd: ({ sessionId }) => turnEnds.get(sessionId),
    list: () => timed(async () => (await invoke('list', { _request: {} })).items.length),

    // Through dsh's tool pipeline, as a model's call goes.
    async tool({ sessionId, name, args }) {
      const { agent } = await ctx.sessionController.resolveAgent(sessionId);
      const call = {
        callId: randomUUID(),
        name,
        arguments: args,
        agent,
        signal: new AbortController().signal,
      };
      const { ms, value } = await timed(() => ctx.tools.execute(call));
      return { ms, value: { isError: value.isError, content: value.content } };
    },
  };

  listen(ctx, { name: 'probe', token }, async (request, response, params) => {
    response.end(JSON.stringify(await methods[String(request.url).slice(1)](params)));
  });
}
