// rice's tools, registered in dsh for its own sessions.

import { agentOf, member } from './methods.js';

/** @typedef {{name: string, tool: string, jobs: boolean, description: string, parameters: object}} Definition */

const DOWN = JSON.stringify({
  error: 'rice is not running',
  code: 'host_unavailable',
  hint: 'Retry shortly, with the same requestId.',
});

/**
 * @param {unknown} _
 * @param {any} value
 */
function render(_, value) {
  if (typeof value === 'string') return [{ type: 'text', text: value }];
  const { inlineImage, ...rest } = value?.inlineImage ? value : { inlineImage: undefined };
  const text = { type: 'text', text: JSON.stringify(inlineImage ? rest : value) };
  return inlineImage ? [{ type: 'image', attachment: inlineImage }, text] : [text];
}

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 * @returns {Record<string, Handler>}
 */
export function nativeTools(ctx, server) {
  /** @type {(() => void)[]} */
  const registered = [];
  let current = '[]';
  /** @type {string[]} The registered tools that the `jobs` toolset lacks. */
  const beyondJobs = [];

  const clear = () => registered.splice(0).forEach((dispose) => dispose());
  ctx.effect(() => clear);

  /**
   * @param {string} name
   * @param {unknown} args
   * @param {Dsh} exec
   */
  async function execute(name, args, exec) {
    if (!exec.agent) throw new Error('only a session can call rice');
    const link = server.operator && server.link;
    const reply = await link
      ?.call('tool.call', { name, args: args ?? {}, sessionId: exec.agent.id }, exec.signal)
      .catch(() => exec.signal.throwIfAborted());
    if (!reply || reply.isError) throw new Error(reply?.text ?? DOWN);
    if (reply.plain) return reply.text;
    // Code under the `ptc` preset gets a value that it can use, not text to parse.
    const value = JSON.parse(reply.text);
    return reply.image ? { ...value, inlineImage: reply.image.attachment } : value;
  }

  return {
    // rice reads the calls of this tool from the log, so they count even while it is down.
    async 'agent.equip'({ sessionId, tool, narrow }) {
      const agent = await agentOf(ctx, sessionId);

      const { tools } = agent.ctx;

      if (tools.get(tool.name, agent)) return;
      tools.register({ ...tool, output: { schema: {}, render }, execute: () => 'Received.' });
      if (narrow && beyondJobs.length > 0) tools.restrict({ deny: beyondJobs });
    },

    'tools.set'(/** @type {Definition[]} */ definitions) {
      // A change of tools costs every session its prompt cache, so a restart of rice must not make one.
      if (JSON.stringify(definitions) === current) return;
      current = JSON.stringify(definitions);
      clear();
      beyondJobs.length = 0;
      for (const { tool, jobs, ...definition } of definitions) {
        const run = (/** @type {unknown} */ args, /** @type {Dsh} */ exec) =>
          execute(tool, args, exec);
        try {
          registered.push(
            member(
              ctx,
              'tools',
              'register',
            )({
              ...definition,
              output: { schema: {}, render },
              isConcurrencySafe: () => true,
              execute: run,
            }),
          );
          if (!jobs) beyondJobs.push(definition.name);
        } catch (error) {
          console.error(`rice: ${definition.name} is not registered: ${error}`);
        }
      }
    },
  };
}
