// Runs a job's check in its session's sandbox, as a command of the agent's would run.

import { agentOf, member } from './methods.js';

/** Of the end of each stream. rice shows less. */
const KEPT_CHARS = 4000;

/**
 * @param {Dsh} ctx
 * @returns {Record<string, Handler>}
 */
export function checks(ctx) {
  /** @type {Map<string, AbortController>} By job. */
  const running = new Map();

  /**
   * @param {{sessionId: string, command: string, timeoutMs: number}} check
   * @param {AbortSignal} signal
   */
  async function run({ sessionId, command, timeoutMs }, signal) {
    const { session } = await agentOf(ctx, sessionId);
    const sandboxPolicy = member(ctx, 'sandboxPolicy', 'resolve')({ session });
    const request = { command, workdir: session.header.cwd, signal, sandboxPolicy };
    // dsh holds the timeout of a request to ten minutes.
    const spec = { ...member(ctx, 'shell', 'resolve')(request), timeoutMs };
    const ended = await (await member(ctx, 'shell', 'execute')(spec)).result();
    return {
      exitCode: signal.aborted ? null : ended.exitCode,
      timedOut: ended.timedOut,
      denied: ended.sandbox?.denied === true,
      stdout: ended.stdout.text.slice(-KEPT_CHARS),
      stderr: ended.stderr.text.slice(-KEPT_CHARS),
    };
  }

  return {
    async 'check.run'({ requestId, ...check }, riceStopped) {
      const stop = new AbortController();
      running.set(requestId, stop);
      try {
        return await run(check, AbortSignal.any([riceStopped, stop.signal]));
      } catch (/** @type {any} */ error) {
        return { stderr: `The check could not start: ${error?.message ?? error}` };
      } finally {
        running.delete(requestId);
      }
    },
    'check.stop': ({ requestId }) => running.get(requestId)?.abort(),
  };
}
