// Holds a job's first tool call until rice has its snapshot of the folder, so that all the job writes is in its diff.
// A turn with no tool call never asks.

/** rice gives up a little sooner, and then says that the job has no diff. */
const WAIT_MS = 10_000;

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 */
export function awaitSnapshots(ctx, server) {
  /** @type {WeakMap<object, Promise<unknown>>} By session. Calls in parallel share one wait. */
  const asked = new WeakMap();

  // A job that is steered into an open turn begins with its message.
  ctx.on('session/event', (/** @type {Dsh} */ session, /** @type {{type: string}} */ event) => {
    if (event.type === 'turn/start' || event.type === 'user/message') asked.delete(session);
  });

  /**
   * @param {Dsh} exec
   * @param {() => Promise<unknown>} next
   */
  async function hold(exec, next) {
    const session = exec.agent?.session;
    if (session && server.link && !asked.has(session)) {
      const signal = AbortSignal.any([exec.signal, AbortSignal.timeout(WAIT_MS)]);
      const taken = server.link.call('snapshot', { sessionId: session.id }, signal);
      asked.set(
        session,
        taken.catch(() => {}),
      );
    }
    await asked.get(session);
    return next();
  }

  // Ahead of dsh's own wait for its changed-files card, so that the two overlap.
  ctx.on('tools/pre-execute', hold, { prepend: true });
}
