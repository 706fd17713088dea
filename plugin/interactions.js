// Approvals and questions. rice says whether dsh's UI shows each one and whether rice holds it.
// If rice dies, what it held is denied, and the rest stay with the UI.

import { record } from './records.js';

/**
 * @typedef {object} Open
 * @property {() => void} announce Tells the running rice of it.
 * @property {(route: {show: boolean, held: boolean}) => void} route
 */

/** @typedef {'rejected' | 'unavailable' | 'cancelled'} Denial dsh's word for an outcome. */

/** What the model is told. */
const QUESTION_DENIED = {
  rejected: 'The question was declined. Go on without an answer, or stop and say what you need.',
  unavailable:
    'Nobody answered the question in time. Go on without an answer, or stop and say what you need.',
  cancelled: 'The question was withdrawn.',
};
const APPROVAL_DENIED = {
  rejected: 'The request for approval was rejected, so the call did not run.',
  unavailable:
    'Nobody answered the request for approval in time, so the call did not run. Go on without it, or stop and say what you need.',
  cancelled: 'The request for approval was withdrawn, so the call did not run.',
};

/** What a job's result says. */
const CAUSES = { rejected: 'rejected', unavailable: 'unanswered', cancelled: 'cancelled' };

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 */
export function interactions(ctx, server) {
  /** @type {Map<number, Open>} */
  const open = new Map();
  let lastKey = 0;
  /** @type {Map<string, string>} What to tell the model in place of dsh's words, by session and call. */
  const explanations = new Map();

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
      let isDenied = false;
      // dsh logs the outcome of an approval, but nothing about a question.
      const failQuestion = (/** @type {Denial} */ outcome, /** @type {unknown} */ error) => {
        if (isDenied || over.signal.aborted) return;
        isDenied = true;
        reject(error);
        const asker = request.wait?.callId ?? questions[0].intent?.callId;
        record(agent.session, 'denied', { callId: asker, cause: CAUSES[outcome] });
      };
      const deny = (/** @type {Denial} */ outcome, /** @type {string?} */ why = null) => {
        const text = (questions ? QUESTION_DENIED : APPROVAL_DENIED)[outcome];
        const words = why ? `${text} The reason given: ${why}` : text;
        if (questions) return failQuestion(outcome, new Error(words));
        if (why || outcome === 'unavailable') explanations.set(`${agent.id} ${callId}`, words);
        resolve(outcome);
      };
      const failInUi = (/** @type {Dsh} */ error) => {
        if (held && error?.code === 'NO_PROVIDER') return;
        if (!questions) return reject(error);
        failQuestion(error?.code === 'ASK_CANCELLED' ? 'rejected' : 'unavailable', error);
      };
      const show = () => {
        if (shown || over.signal.aborted) return;
        shown = true;
        // With a signal of our own on it, the UI withdraws its prompt when someone else answers first.
        request.signal = over.signal;
        Promise.resolve()
          .then(next)
          .then((answer) => (answer === 'unavailable' && held) || resolve(answer), failInUi);
      };
      const announce = () => {
        server.link
          ?.call(
            'interaction',
            { key, sessionId: agent.id, shown, toolName, callId, reason, questions },
            over.signal,
          )
          .then(
            (answer) => (answer.deny ? deny(answer.deny, answer.reason) : resolve(answer.value)),
            () => over.signal.aborted || (held ? deny('unavailable') : show()),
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
      // A timed question's own deadline comes the same way.
      const abort = () => deny(turn.reason?.code === 'ASK_TIMED_OUT' ? 'unavailable' : 'cancelled');
      if (turn?.aborted) return abort();
      turn?.addEventListener('abort', abort, { signal: over.signal });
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

  // Of an approval that timed out, dsh would say that there is no approval channel.
  ctx.on(
    'tools/post-execute',
    (/** @type {Dsh} */ exec, /** @type {Dsh} */ result, /** @type {() => unknown} */ next) => {
      const call = `${exec.agent?.id} ${exec.callId}`;
      const text = explanations.get(call);
      explanations.delete(call);
      return text && result.isError
        ? { kind: 'block', feedback: [{ type: 'text', text }] }
        : next();
    },
  );

  /** @type {Record<string, Handler>} */
  const handlers = { 'interaction.route': ({ key, ...route }) => open.get(key)?.route(route) };
  return { handlers, announceAll: () => open.forEach((waiting) => waiting.announce()) };
}
