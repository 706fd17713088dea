// Confines what a turn may call on: its model, other sessions' conversations, and its tools.

import { resolve } from 'node:path';
import { isWithin, real } from './paths.js';
import { commandView } from './programs.js';
import { refusal } from './view.js';

/** How programs report a path that the sandbox hides. */
const UNREADABLE = /^.*(?:No such file or directory|Permission denied|ENOENT|EACCES).*$/gm;
const PATH = /(?<![\w.~])(?:\.\.)?\/[^\s'"`:,()]+/g;
/** dsh's sandbox modes, weakest first. */
const MODES = ['read-only', 'workspace-write', 'danger-full-access'];
const MOST_PATHS = 50;

/** @param {import('./index.js').Confiner} confiner */
export function confineTurns(confiner) {
  const { ctx, records, seams } = confiner;

  // Outermost, so it sees the model that the call will really use, whoever chose it.
  ctx.on(
    'agent/request',
    async (/** @type {Dsh} */ { agent }, /** @type {Dsh} */ next) => {
      const request = await next();
      const allowed = records.limits(agent.session.id)?.models;
      const model = `${request.provider}/${request.model}`;
      if (allowed && !allowed.includes(model))
        throw new Error(
          `${model} is not in allowedModels. Allowed: ${allowed.join(', ') || 'none'}.`,
        );
      return request;
    },
    { prepend: true },
  );

  // rice parks a queued job when its session is raised above its sender. This is for one that starts first.
  ctx.on('agent/pre-step', (/** @type {Dsh} */ { agent, messages }, /** @type {Dsh} */ next) => {
    const { session } = agent;
    const ceilings = (messages.length > 0 && records.limits(session.id)?.ceilings) || {};
    for (const { source } of messages) {
      if (!Object.hasOwn(ceilings, source?.rpcId)) continue;
      const { mode } = ctx.get('sandboxPolicy').resolve({ session });
      if (!MODES.slice(0, MODES.indexOf(ceilings[source.rpcId]) + 1).includes(mode))
        throw new Error(`The session's permission is now ${mode}, above that of the job's sender.`);
    }
    return next();
  });

  // A prompt can mention any session, and dsh then quotes that conversation to the model.
  seams.wrap(
    'sessionReferenceResolver',
    {
      async prepare(prepare, agent, content, references, signal) {
        const roots = confiner.sandboxed(agent)?.roots;
        for (const { sessionId } of roots ? references : []) {
          const { cwd } = (await ctx.get('sessionQuery').readSurface(sessionId)).session;
          if (!roots?.some((root) => isWithin(real(cwd) ?? cwd, root)))
            throw new Error(`The session ${sessionId} is outside this caller's roots.`);
        }
        return prepare(agent, content, references, signal);
      },
    },
    { optional: true },
  );

  seams.need('tools', ['guard'], (tools) =>
    tools.guard((/** @type {Dsh} */ { agent }) => {
      const limits = confiner.sandboxed(agent);
      if (!limits) return undefined;
      const { cwd, origin } = agent.session.header;
      if (origin !== 'subagent' && (real(cwd) ?? limits.folder) !== limits.folder)
        return `The session's folder ${cwd} now leads somewhere else, so no tool may run.`;
      const hidden = limits.hidden.find(({ path }) => isWithin(limits.folder, path));
      if (hidden && !limits.copy) return `No tool may run in ${cwd}: ${hidden.reason}.`;
      return confiner.unmet(limits);
    }),
  );

  // The other wrappers learn whom they serve from the initiator. Only dsh's own loop is sure to have set it.
  ctx.on('tools/execute', (/** @type {Dsh} */ { agent }, /** @type {Dsh} */ next) =>
    agent && agent !== confiner.actor() && records.limits(agent.session.id)
      ? ctx.get('agents').withInitiator(agent, next)
      : next(),
  );

  // To a program, a hidden file is merely absent. The agent should learn that looking further is no use.
  ctx.on(
    'tools/post-execute',
    async (/** @type {Dsh} */ { agent }, /** @type {Dsh} */ result, /** @type {Dsh} */ next) => {
      const decision = await next();
      if (decision.kind !== 'accept' || 'value' in decision) return decision;
      const content = decision.content ?? result.content;
      const said = content.map((/** @type {Dsh} */ block) => block.text ?? '').join('\n');
      const paths = said.match(UNREADABLE)?.join('\n').match(PATH);
      const limits = paths && confiner.sandboxed(agent);
      if (!limits) return decision;
      const view = commandView(limits, true, []);
      for (const path of paths.slice(0, MOST_PATHS)) {
        const named = resolve(limits.folder, path);
        const reason = !/^\/(dev|proc)\//.test(named) && refusal(view.at(real(named) ?? named));
        const note = { type: 'text', text: `[rice: cannot read ${path}: ${reason}.]` };
        if (reason) return { ...decision, content: [note, ...content] };
      }
      return decision;
    },
  );
}
