// Listing a home of many sessions.

import assert from 'node:assert/strict';
import { manySessions } from '../support/homes.js';
import { sized } from '../support/options.js';
import { startRig } from '../support/rig.js';
import { better, figure } from '../support/table.js';
import { alternate, median, timed } from '../support/timing.js';

const SESSIONS = sized(2000, 200);
const LONGEST_PAGE = 100;

export const title = `\`session_list\` with ${figure(SESSIONS)} sessions`;

export async function measure() {
  const rig = await startRig();
  const { host, probe } = rig;
  await manySessions(rig, SESSIONS);
  await host.start();

  async function firstPage() {
    const { total, sessions } = await host.mcp.call('session_list');
    assert.ok(total === SESSIONS && sessions.length > 0);
  }

  async function everyPage() {
    const seen = new Set();
    for (let pages = 0, cursor; pages < SESSIONS && (pages === 0 || cursor); pages++) {
      /** @type {{sessions: {sessionId: string}[], nextCursor?: string}} */
      const page = await host.mcp.call('session_list', { limit: LONGEST_PAGE, cursor });
      for (const { sessionId } of page.sessions) seen.add(sessionId);
      cursor = page.nextCursor;
    }
    assert.equal(seen.size, SESSIONS);
  }

  async function inDsh() {
    const { ms, value } = await probe('list');
    assert.equal(value, SESSIONS);
    return ms;
  }

  /** @type {(work: () => Promise<void>, rounds: number) => () => Promise<number>} */
  const repeated = (work, rounds) => async () =>
    median((await alternate({ warmUp: 1, rounds }, [async () => (await timed(work)).ms]))[0]);
  const [page, all, own] = (
    await alternate({ warmUp: 1, rounds: sized(5, 1) }, [
      repeated(firstPage, 20),
      repeated(everyPage, 1),
      inDsh,
    ])
  ).map(median);
  return {
    rows: [
      better('default arguments: p50', 'ms', page, ["dsh's `session/list`", own], 100),
      better('every page: p50', 'ms', all, ["dsh's `session/list`", own]),
    ],
    notes: [
      "dsh's list has no pages, and is timed inside dsh. rice's first list is in `wide-home`.",
    ],
  };
}
