// Approvals and questions. rice says whether dsh's UI shows each one and whether rice holds it.
// If rice dies, what it held is denied, and the rest stay with the UI.

/**
 * @typedef {object} Open
 * @property {() => void} announce Tells the running rice of it.
 * @property {(route: {show: boolean, held: boolean}) => void} route
 */

const DENIED = {
  rejected: 'The question was declined. Go on without an answer, or stop and say what you need.',
  unavailable:
    'Nobody answered the question in time. Go on without an answer, or stop and say what you need.',
  cancelled: 'The question was withdrawn.',
};

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 */
export function interactions(ctx, server) {
  /** @type {Map<number, Open>} */
  const open = new Map();
  let lastKey = 0;

  /**
   * @param {Dsh} request
   * @param {() => Promise<unknown>} next Shows it in dsh's UI.
   */
  function relay(request, next) {
    const { agent, toolName, callId, reason, questions, signal: turn } = request;
    const key = ++lastKey;
    const over = new AbortController();
    let [shown, held] = [false, false];

    return new Promise((resolve, reject) => {
      const deny = (/** @type {keyof typeof DENIED} */ outcome) =>
        questions ? reject(new Error(DENIED[outcome])) : resolve(outcome);
      const show = () => {
        if (shown || over.signal.aborted) return;
        shown = true;
        // With a signal of our own on it, the UI withdraws its prompt when someone else answers first.
        request.signal = over.signal;
        const noAnswerer = (/** @type {Dsh} */ error) => held && error?.code === 'NO_PROVIDER';
        Promise.resolve()
          .then(next)
          .then(
            (answer) => (answer === 'unavailable' && held) || resolve(answer),
            (error) => noAnswerer(error) || reject(error),
          );
      };
      const announce = () => {
        server.link
          ?.call(
            'interaction',
            { key, sessionId: agent.id, shown, toolName, callId, reason, questions },
            over.signal,
          )
          .then(
            (answer) => (answer.deny ? deny(answer.deny) : resolve(answer.value)),
            () => (held ? deny('unavailable') : show()),
          );
      };
      open.set(key, {
        announce,
        route(route) {
          held = route.held;
          if (route.show) show();
        },
      });

      // dsh ends an approval by itself when its turn is cancelled, but would wait on a question for ever.
      if (turn?.aborted) return deny('cancelled');
      turn?.addEventListener('abort', () => deny('cancelled'), { signal: over.signal });
      if (server.operator) announce();
      else show();
    }).finally(() => {
      open.delete(key);
      over.abort();
      request.signal = turn;
    });
  }

  // Without `prepend`, the UI's forwarder would get each request first and keep it.
  for (const event of ['approval/request', 'user-questions/request']) {
    ctx.on(
      event,
      (/** @type {Dsh} */ request, /** @type {() => Promise<unknown>} */ next) =>
        request.agent ? relay(request, next) : next(),
      { prepend: true },
    );
  }

  /** @type {Record<string, Handler>} */
  const handlers = { 'interaction.route': ({ key, ...route }) => open.get(key)?.route(route) };
  return { handlers, announceAll: () => open.forEach((waiting) => waiting.announce()) };
}
