// Stops work that rice names: a turn, a goal, subagents, commands and schedules.

import { failure } from './link.js';
import { agentOf, member } from './methods.js';
import { record } from './records.js';

/** dsh kills a command that ignores the first signal well within this. */
const COMMAND_DEADLINE_MS = 20_000;
/** After this dsh kills a shell that has not exited. */
const SHELL_DEADLINE_MS = 2000;
/** dsh kills a shell's processes by a list, and misses any that started since. A job's group ends as a whole. */
const END_BASH = 'for job in $(jobs -p); do kill -KILL -- -$job; done; exit';

/**
 * @typedef {object} Work
 * @property {number | null} turn Cancelled only if it is still the open one.
 * @property {boolean} goal
 * @property {string | null} shell The tool of a persistent shell.
 * @property {string[]} subagents
 * @property {string[]} commands
 * @property {string[]} schedules
 * @property {string[]} notices
 */

/**
 * Withholds the messages of subagents, which would wake their parent with word of their end.
 * @param {Dsh} agent
 * @param {string[]} subagents
 * @returns {() => void} Lets them through again.
 */
function mute(agent, subagents) {
  const { send } = agent;
  agent.send = (/** @type {Dsh} */ message, /** @type {unknown[]} */ ...rest) => {
    if (!subagents.includes(message.source.senderSessionId)) send.call(agent, message, ...rest);
  };
  return () => delete agent.send;
}

/**
 * @param {Dsh} ctx
 * @returns {Record<string, Handler>}
 */
export function stopping(ctx) {
  const liveCommands = (/** @type {Dsh} */ agent) =>
    (ctx.get('jobs')?.list(agent.id) ?? []).filter(
      (/** @type {Dsh} */ job) => job.owner === agent.id && job.finishedAt === undefined,
    );
  /** @type {WeakMap<object, number>} For each session, the last event by which a turn took in a message. */
  const lastClaims = new WeakMap();
  ctx.on('session/event', (/** @type {Dsh} */ session, /** @type {Dsh} */ { seq, type, data }) => {
    if (type === 'agent/inbox/spliced' && data.removedCount > 0 && !data.outcome)
      lastClaims.set(session, seq);
  });
  const goalOf = (/** @type {Dsh} */ agent) => ctx.get('goals')?.get(agent);

  /** dsh sends no notice of a command that somebody is waiting for. */
  const endCommand = async (/** @type {Dsh} */ agent, /** @type {Dsh} */ { id, label }) => {
    const ended = member(ctx, 'jobs', 'wait')(id, COMMAND_DEADLINE_MS, agent.id);
    member(ctx, 'jobs', 'kill')(id, agent.id, 'its job was stopped');
    if ((await ended).finishedAt === undefined)
      throw failure('shim/unstoppable', `a command does not end: ${label}`);
  };

  /**
   * Ends a persistent shell with all that it has started. Closing its terminal would leave its tool
   * with a dead one, so the tool is asked.
   */
  const endShell = (/** @type {Dsh} */ agent, /** @type {string} */ name) =>
    member(
      ctx,
      'tools',
      'execute',
    )({
      agent,
      name,
      callId: crypto.randomUUID(),
      arguments: { command: name === 'bash' ? END_BASH : 'exit' },
      signal: AbortSignal.timeout(SHELL_DEADLINE_MS),
    });

  /**
   * Everything is told to stop in one tick, so that no part can start another in between.
   * @param {Dsh} agent
   * @param {Work} work
   * @param {Dsh[]} commands
   */
  async function stop(agent, { turn, goal, shell, subagents, schedules, notices }, commands) {
    if (goal && goalOf(agent)) member(ctx, 'goals', 'disarm')(agent);
    for (const notice of notices) agent.inbox.remove(notice);
    /** @type {Promise<unknown>[]} */
    const ending = commands.map((job) => endCommand(agent, job));
    if (turn !== null) {
      agent.cancel({ kind: 'user' }, { keepInbox: true });
      ending.push(turnEnd(agent));
    }
    if (subagents.length > 0)
      ending.push(member(ctx, 'subagents', 'drainChildren')(agent, subagents));
    for (const id of schedules)
      ending.push(member(ctx, 'schedule', 'delete')({ sessionId: agent.id, id }));
    const failed = (await Promise.allSettled(ending)).find(({ status }) => status === 'rejected');
    if (failed?.status === 'rejected') throw failed.reason;
    if (shell) await endShell(agent, shell);
    record(agent.session, 'stopped', { subagents, schedules, goal, shell: Boolean(shell) });
  }

  /** Resolves once dsh has left the turn behind. It may be in the next by then. */
  const turnEnd = (/** @type {Dsh} */ agent) =>
    new Promise((resolve) => {
      const off = ctx.on('agent/status', (/** @type {Dsh} */ change) => {
        if (change.agent.id === agent.id) resolve(off());
      });
    });

  return {
    // Without a `requestId` it is all the session's work, whether or not a job started it.
    // It answers with the commands that it has ended.
    async 'work.stop'({ sessionId, requestId, work, seen }) {
      const agent = await agentOf(ctx, sessionId);
      // That message may be another job's. rice looks again.
      if (requestId && (lastClaims.get(agent.session) ?? -1) >= seen) return [];
      const openTurn = agent.status === 'running' ? agent.phase.turn : null;
      const turn = requestId && work.turn !== openTurn ? null : openTurn;
      const commands = liveCommands(agent).filter(
        (/** @type {Dsh} */ job) => !requestId || work.commands.includes(job.id),
      );
      // After a cancel, dsh drops the goal and leaves the inbox alone. Other jobs need both.
      const othersGoOn = requestId && turn !== null;
      const keepsGoal = othersGoOn && !work.goal && goalOf(agent)?.activation === 'armed';

      record(agent.session, 'stopping', { requestId, turn: othersGoOn ? turn : null });
      // dsh would pause an armed goal whose round came before the cancelled turn.
      if (keepsGoal) member(ctx, 'goals', 'disarm')(agent);
      const unmute = mute(agent, work.subagents);
      try {
        await stop(agent, { ...work, turn }, commands);
      } finally {
        unmute();
        if (othersGoOn && agent.inbox.hasPending) agent.wakeDriver();
        const goal = keepsGoal && goalOf(agent);
        if (goal?.phase === 'active' && goal.activation !== 'armed')
          member(ctx, 'goals', 'resume')(agent, { id: goal.id, revision: goal.revision });
      }
      return commands.map((/** @type {Dsh} */ { id, kind, label }) => ({ jobId: id, kind, label }));
    },

    'command.overdue'({ sessionId, jobId }) {
      const session = ctx.sessions.get(sessionId);
      if (session) record(session, 'overdue', { jobId });
    },
  };
}
