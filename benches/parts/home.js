// A home of many sessions: listing it, the first search, and the first calls after a restart.

import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { forgetLogs, manySessions, readAhead } from '../support/homes.js';
import { sized } from '../support/options.js';
import { startRig, timeTurn } from '../support/rig.js';
import { POLLED } from '../support/settled.js';
import { better, figure, within } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

const SESSIONS = sized(2000, 200);
const LONGEST_PAGE = 100;
/** A little longer than rice waits before it reads logs ahead. */
const PAUSE_MS = 5300;

export const title = `A home with ${figure(SESSIONS)} sessions`;

/** @typedef {import('../support/rig.js').Host} Host */

/** @param {Host} host */
async function firstPage(host) {
  const { total, sessions } = await host.mcp.call('session_list');
  assert.ok(total === SESSIONS && sessions.length > 0);
}

/** @param {Host} host */
async function everyPage(host) {
  const seen = new Set();
  for (let pages = 0, cursor; pages < SESSIONS && (pages === 0 || cursor); pages++) {
    /** @type {{sessions: {sessionId: string}[], nextCursor?: string}} */
    const page = await host.mcp.call('session_list', { limit: LONGEST_PAGE, cursor });
    for (const { sessionId } of page.sessions) seen.add(sessionId);
    cursor = page.nextCursor;
  }
  assert.equal(seen.size, SESSIONS);
}

/** @param {Host} host */
async function search(host) {
  const found = await host.mcp.call('session_search', { query: 'missing check' });
  assert.ok(found.hasMore && !found.unreadableSessions);
}

/** @type {(host: Host, sessionIds: string[]) => Promise<void>} */
async function poll(host, sessionIds) {
  const { sessions } = await host.mcp.call('session_poll', { sessionIds });
  assert.ok(sessions.every((/** @type {{state: string}} */ { state }) => state === 'inactive'));
}

/**
 * The median of turns that each come after a pause, in which rice reads any log that it has not.
 * @param {Host} host
 * @param {string} sessionId
 */
async function turnsAfterPauses(host, sessionId) {
  const turn = () => sleep(PAUSE_MS).then(() => timeTurn(host.mcp, sessionId));
  return median((await alternate({ warmUp: 0, rounds: sized(11, 1) }, [turn]))[0]);
}

export async function measure() {
  const rig = await startRig();
  const { host, probe } = rig;
  const [talker, ...others] = await manySessions(rig, SESSIONS);
  const ms = async (/** @type {() => Promise<unknown>} */ work) => (await timed(work)).ms;

  await host.start();
  const unrested = await ms(() => search(host));
  await host.stop();
  forgetLogs(host);
  await host.start();
  const filling = await ms(() => readAhead(host));
  const rested = await ms(() => search(host));

  /** @type {(work: (host: Host) => Promise<void>, rounds: number) => () => Promise<number>} */
  const repeated = (work, rounds) => async () =>
    median((await alternate({ warmUp: 1, rounds }, [() => ms(() => work(host))]))[0]);
  async function inDsh() {
    const { ms, value } = await probe('list');
    assert.equal(value, SESSIONS);
    return ms;
  }
  const [page, all, own] = (
    await alternate({ warmUp: 1, rounds: sized(5, 1) }, [
      repeated(firstPage, 20),
      repeated(everyPage, 1),
      inDsh,
    ])
  ).map(median);

  const afterRestart = (/** @type {() => Promise<unknown>} */ work) => () =>
    host.restart().then(work);
  const [firstList, firstPoll, firstOwn] = (
    await alternate({ warmUp: 0, rounds: sized(3, 1) }, [
      afterRestart(() => ms(() => firstPage(host))),
      afterRestart(() => ms(() => poll(host, others.slice(0, POLLED)))),
      afterRestart(inDsh),
    ])
  ).map((samples) => median(/** @type {number[]} */ (samples)));

  /** @param {() => void} [meanwhile] */
  async function turnsAfterRestart(meanwhile) {
    await host.stop();
    meanwhile?.();
    await host.start();
    await firstPage(host);
    for (let turn = 0; turn < 20; turn++) await timeTurn(host.mcp, talker);
    return turnsAfterPauses(host, talker);
  }
  const quietTurn = await turnsAfterRestart();
  const fillingTurn = await turnsAfterRestart(() => forgetLogs(host));

  /** @type {import('../support/table.js').Rival} */
  const firstOfDsh = ["dsh's first `session/list`", firstOwn];
  return {
    rows: [
      better('`session_list`: p50', 'ms', page, ["dsh's `session/list`", own], 100),
      better('`session_list`, every page: p50', 'ms', all, ["dsh's `session/list`", own]),
      better('the first search, after a rest', 'ms', rested, ['with no rest', unrested], 20),
      within(
        'a turn that begins while logs are read ahead: p50',
        'ms',
        fillingTurn,
        ['with none to read', quietTurn],
        1.1,
      ),
      better('the first list after a restart: p50', 'ms', firstList, firstOfDsh, 20),
      better(
        `the first poll of ${POLLED} sessions after a restart: p50`,
        'ms',
        firstPoll,
        firstOfDsh,
        20,
      ),
    ],
    notes: [
      `rice had read every log ahead ${figure(filling / 1000)} s after its start. dsh's list has no pages, and is timed inside dsh.`,
    ],
  };
}
