// Real dsh with rice in it, from the harness of the tests, and the two plugins of the benchmarks beside it.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { defer } from './cleanup.js';
import { timed } from './timing.js';

/** @typedef {any} Host A `Host` of `tests/support/host.js`. */
/** @typedef {any} Client A `Client` of `tests/support/mcp.js`. */

/** The harness has no types, and a computed path keeps it out of the type check. */
const harness = (/** @type {string} */ name) => import(`../../tests/support/${name}.js`);
export const { DSH, Host, MODEL, PLUGIN, RICE, ROOT, run } = await harness('host');
export const { Client, LEGACY, MODERN, MODERN_META, messages, send, toolReply } =
  await harness('mcp');
export const { frame, logFile, readLog } = await harness('logs');
export const { encodePng } = await harness('png');
export const { until } = await harness('wait');

/** What the model says in every measured turn. */
export const ANSWER =
  'I added the missing check to the parser, covered it with two tests and ran the whole suite, which passes. ' +
  'The change touches one function and alters no public interface, so no caller needs to change.';
export const TASK = `@echo ${ANSWER}`;

/**
 * A home with rice installed, with default settings but for a free port. dsh is not started.
 * @returns {Promise<Host>}
 */
export function newHost() {
  const host = new Host();
  defer(() => host.dispose());
  return host.prepare();
}

/**
 * A running dsh with rice, the baseline and the probe.
 * @param {Host} [given] One that has not been started.
 */
export async function startRig(given) {
  const [host, token] = [given ?? (await newHost()), randomUUID()];
  const entry = (/** @type {string} */ name) => ({
    id: `bench-${name}`,
    name: path.join(ROOT, `benches/plugins/${name}.js`),
    config: { token },
  });
  host.patch([{ insert: [entry('baseline'), entry('probe')] }]);
  await host.start();

  /** @type {(name: string) => Promise<string>} */
  const urlOf = async (name) =>
    (
      await until(`the ${name} plugin`, () =>
        new RegExp(`^${name}: (http\\S+)\n`, 'm').exec(host.output),
      )
    )[1];

  /** @type {(method: string, params?: object) => Promise<any>} Calls a method of `plugins/probe.js`. */
  const probe = async (method, params = {}) => {
    const request = { headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(params) };
    const { status, text } = await send(`${await urlOf('probe')}/${method}`, request).done;
    assert.equal(status, 200, text);
    return JSON.parse(text);
  };

  return {
    host,
    probe,
    /** @returns {Promise<Client>} A client of the baseline that has not connected. */
    baseline: async () => new Client(await urlOf('baseline'), token),
    /** @returns {Promise<string>} A session that is made without rice. */
    plainSession: () => probe('create', { cwd: host.folder() }),
    /** @type {(sessionId: string) => Promise<number>} How long the standard turn takes when called inside dsh. */
    async floorTurn(sessionId) {
      const { ms, value } = await probe('turn', { sessionId, task: TASK });
      checkResult(value);
      return ms;
    },
  };
}

/** @typedef {Awaited<ReturnType<typeof startRig>>} Rig */

/** @param {{status: string, assistantTail: string}} result */
export function checkResult({ status, assistantTail }) {
  assert.deepEqual([status, assistantTail], ['completed', ANSWER]);
}

/**
 * How long the standard turn takes through the `session_prompt` of rice or the baseline.
 * @param {Client} client
 * @param {string} sessionId
 */
export async function timeTurn(client, sessionId) {
  const { ms, value } = await timed(() => client.call('session_prompt', { sessionId, task: TASK }));
  checkResult(value);
  return ms;
}
