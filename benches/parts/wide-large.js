// Large inputs through every route: a long answer, many images, many ids and a long session.

import assert from 'node:assert/strict';
import { longSessions } from '../support/homes.js';
import { noiseImage } from '../support/images.js';
import { sized } from '../support/options.js';
import { ANSWER, TASK, startRig } from '../support/rig.js';
import { openRoutes, timeCases } from '../support/routes.js';
import { POLLED, settleTogether } from '../support/settled.js';
import { figure } from '../support/table.js';
import { timed } from '../support/timing.js';

export const title = 'Large inputs through every route';

const ANSWER_KIB = sized(5120, 512);
const IMAGES = 20;
const IMAGE_SIDE = sized(256, 32);
const EVENTS = sized(20_000, 2000);

/** @typedef {import('../support/routes.js').Case} Case */
/** @typedef {import('../support/rig.js').Host} Host */
/** @typedef {{cases: Case[], notes?: string[]}} Scene */

/**
 * @param {import('../support/rig.js').Rig} rig
 * @returns {Promise<Scene>}
 */
async function longAnswer({ host, probe, plainSession }) {
  const [task, bytes, label] = [
    `@kb ${ANSWER_KIB}`,
    ANSWER_KIB * 1024,
    `an answer of ${figure(ANSWER_KIB / 1024)} MiB`,
  ];
  const isTail = (/** @type {any} */ { status, assistantTail }) =>
    status === 'completed' && assistantTail.includes(`${ANSWER_KIB - 1}x`);
  const { sessionId, requestId } = await host.mcp.call('session_prompt', {
    sessionId: await host.session(),
    task,
  });
  const floor = await probe('turn', { sessionId: await plainSession(), task });
  assert.ok(isTail(floor.value));

  const whole = await timed(async () => {
    let [read, offset] = [0, 0];
    for (let pages = 0; offset !== undefined && pages < ANSWER_KIB; pages++) {
      const page = await host.mcp.call('session_result', { requestId, detail: 'full', offset });
      [read, offset] = [read + page.assistantText.length, page.nextOffset];
    }
    assert.equal(read, bytes);
  });
  return {
    cases: [
      { tool: 'session_result', label: `${label}, summary`, args: { requestId }, check: isTail },
      {
        tool: 'session_result',
        label: `${label}, one page`,
        args: { requestId, detail: 'full', offset: bytes / 2 },
        check: ({ totalBytes }) => totalBytes === bytes,
      },
      {
        tool: 'session_history',
        label,
        args: { sessionId },
        check: ({ turns }) => turns.at(-1).truncated,
      },
      {
        tool: 'session_prompt',
        label,
        slow: true,
        args: async () => ({ sessionId: await host.session(), task }),
        check: isTail,
      },
    ],
    notes: [
      `The turn with ${label} takes ${figure(floor.ms)} ms inside dsh. Reading all its pages over HTTP takes ${figure(whole.ms)} ms.`,
    ],
  };
}

/**
 * @param {import('../support/rig.js').Rig} rig
 * @returns {Promise<Scene>}
 */
async function manyImages({ host }) {
  const args = async () => ({
    sessionId: await host.session(),
    task: '@images',
    attachments: Array.from({ length: IMAGES }, () => noiseImage(host.dir, IMAGE_SIDE)),
  });
  const {
    sessionId,
    requestId,
    attachments: [attachmentId],
  } = await host.mcp.call('session_submit', await args());
  await host.mcp.settle(requestId);
  const size = `${figure((IMAGE_SIDE ** 2 * 3) / 1024)} KiB`;
  return {
    cases: [
      {
        tool: 'session_prompt',
        label: `${IMAGES} images of ${size}`,
        slow: true,
        args,
        check: ({ assistantTail }) => assistantTail === `images: ${IMAGES}`,
      },
      {
        tool: 'attachment_read',
        label: `${size} inline`,
        args: { sessionId, attachmentId, inline: true },
        check: ({ width }) => width === IMAGE_SIDE,
      },
    ],
  };
}

/**
 * @param {import('../support/rig.js').Rig} rig
 * @returns {Promise<Scene>}
 */
async function manyIds({ host }) {
  const requestIds = await settleTogether(host, TASK);
  const allDone = (/** @type {{requests: {status: string}[]}} */ { requests }) =>
    requests.filter(({ status }) => status === 'completed').length === POLLED;
  return {
    cases: [
      { tool: 'session_poll', label: `${POLLED} requestIds`, args: { requestIds }, check: allDone },
    ],
  };
}

/**
 * @param {Host} host
 * @param {Awaited<ReturnType<typeof longSessions>>[number]} log
 * @returns {Promise<Scene>}
 */
async function longSession(host, { sessionId, requestIds }) {
  const label = `a session of ${figure(EVENTS)} events`;
  // No job is read twice, so that no cache of results can answer.
  const unread = requestIds.slice(requestIds.length / 2);
  const firstOf = async (/** @type {string} */ tool) =>
    `${figure((await timed(() => host.mcp.call(tool, { sessionId }))).ms)} ms for \`${tool}\``;
  const isAnswer = (/** @type {{assistantTail: string}} */ { assistantTail }) =>
    assistantTail === ANSWER;
  return {
    notes: [
      `The first reads of ${label} take ${await firstOf('session_meta')}, then ${await firstOf('session_history')}.`,
    ],
    cases: [
      {
        tool: 'session_meta',
        label,
        args: { sessionId },
        check: ({ turn }) => turn.completed > requestIds.length,
      },
      {
        tool: 'session_history',
        label,
        args: { sessionId },
        check: ({ turns }) => turns.at(-1).text === ANSWER,
      },
      {
        tool: 'session_search',
        label,
        args: { query: 'missing check' },
        check: ({ results }) => results.length > 0,
      },
      {
        tool: 'session_result',
        label: `${label}, an old job`,
        slow: true,
        args: async () => ({ sessionId, requestId: unread.shift() }),
        check: isAnswer,
      },
      {
        tool: 'session_prompt',
        label,
        slow: true,
        args: { sessionId, task: TASK },
        check: isAnswer,
      },
    ],
  };
}

export async function measure() {
  const rig = await startRig();
  const [log] = await longSessions(rig, [EVENTS]);
  await rig.host.start();
  const routes = await openRoutes(rig);
  const tables = [];
  // The long answers come last, since dsh is slower with them in its memory.
  for (const setScene of [manyIds, () => longSession(rig.host, log), manyImages, longAnswer]) {
    const { cases, notes = [] } = await setScene(rig);
    tables.push({
      ...(await timeCases(routes, cases, { fast: sized(11, 1), slow: sized(3, 1) })),
      notes,
    });
  }
  return {
    head: tables[0].head,
    rows: tables.flatMap(({ rows }) => rows),
    notes: tables.flatMap(({ notes }) => notes),
  };
}
