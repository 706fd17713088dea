// Homes with many sessions or long ones, which would take many minutes to make by running turns.
// dsh runs a few real turns, and while it is stopped their log is copied or repeated under new ids.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { frame, logFile, readLog } from './rig.js';

/** @typedef {import('./rig.js').Rig} Rig */

/**
 * Runs a session of two turns and stops dsh. Gives the session's events, and a way to write others like it.
 * @param {Rig} rig
 */
async function template({ host, plainSession, floorTurn }) {
  const id = await plainSession();
  await floorTurn(id);
  await floorTurn(id);
  await host.stop();
  const file = logFile(host.home, id);
  /** @type {Record<string, unknown>[]} */
  const [header, ...events] = readLog(file);

  /** @param {Buffer} frames Gives the new session's id. */
  function write(frames) {
    const copy = `session-${randomUUID()}`;
    const folder = path.resolve(file, '../..', copy);
    fs.mkdirSync(folder);
    fs.writeFileSync(
      path.join(folder, path.basename(file)),
      Buffer.concat([frame([{ ...header, id: copy }]), frames]),
    );
    return copy;
  }
  return { id, events, write };
}

/**
 * Fills the home to `count` sessions, each with the cached state that dsh keeps for its list. Leaves dsh stopped.
 * @param {Rig} rig
 * @param {number} count
 */
export async function manySessions(rig, count) {
  const { id, events, write } = await template(rig);
  const cacheOf = (/** @type {string} */ session) =>
    path.join(rig.host.home, `storages/session_projcache/sessions/${session}.json`);
  const frames = frame(events);
  const copies = Array.from({ length: count - 1 }, () => write(frames));
  for (const copy of copies) fs.copyFileSync(cacheOf(id), cacheOf(copy));
  return [id, ...copies];
}

/**
 * Writes a session of at least each number of events. Its jobs are in dsh's log alone. Leaves dsh stopped.
 * @param {Rig} rig
 * @param {number[]} lengths
 */
export async function longSessions(rig, lengths) {
  const { events, write } = await template(rig);
  const firstEnd = events.findIndex(({ type }) => type === 'turn/end') + 1;
  const turnEvents = events.slice(
    firstEnd,
    events.findLastIndex(({ type }) => type === 'turn/end') + 1,
  );

  return lengths.map((length) => {
    const frames = [frame(events.slice(0, firstEnd))];
    /** @type {string[]} */
    const requestIds = [];
    let seq = firstEnd;
    for (let turn = 2; seq < length; turn++) {
      // The turn's number goes into every id, which keeps equal ids equal.
      const renew = (/** @type {string} */ id) =>
        `${turn.toString(16).padStart(8, '0')}${id.slice(8)}`;
      const requestId = randomUUID();
      /** @type {(key: string, value: any) => unknown} */
      const change = (key, value) =>
        key === 'id' ? renew(value) : key === 'rpcId' ? requestId : key === 'turn' ? turn : value;
      frames.push(
        frame(
          turnEvents.map((event) => JSON.parse(JSON.stringify({ ...event, seq: seq++ }), change)),
        ),
      );
      requestIds.push(requestId);
    }
    return { sessionId: write(Buffer.concat(frames)), requestIds, events: seq };
  });
}

/**
 * Resolves when rice, left alone, has ended a round of reading logs ahead.
 * @param {import('./rig.js').Host} host
 */
export async function readAhead(host) {
  const rounds = () => fs.readFileSync(`${host.state}/rice.log`, 'utf8').split('read ahead').length;
  const deadline = Date.now() + 120_000;
  for (const before = rounds(); rounds() === before; await sleep(200))
    assert.ok(Date.now() < deadline, 'the logs were not read ahead');
}

/**
 * Deletes what a stopped rice has kept of the logs.
 * @param {import('./rig.js').Host} host
 */
export function forgetLogs(host) {
  for (const file of fs.globSync(`${host.state}/{history,folds}.db*`)) fs.rmSync(file);
}
