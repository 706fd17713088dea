// Homes with many sessions or long ones, which would take many minutes to make by running turns.
// dsh runs a few real turns, and while it is stopped their log is copied or repeated under new ids.

import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import zlib from 'node:zlib';

/** @typedef {import('./rig.js').Rig} Rig */

/** @param {Buffer} bytes Zstandard frames, one after another. */
function decompress(bytes) {
  let text = '';
  while (bytes.length > 0) {
    const { buffer, engine } = /** @type {any} */ (zlib.zstdDecompressSync(bytes, { info: true }));
    text += buffer;
    bytes = bytes.subarray(engine.bytesWritten);
  }
  return text;
}

/** @param {string[]} lines */
const frame = (lines) =>
  zlib.zstdCompressSync(`${lines.join('\n')}\n`, {
    params: { [zlib.constants.ZSTD_c_checksumFlag]: 1 },
  });

/**
 * Runs a session of two turns and stops dsh. Gives the session's events, and a way to write others like it.
 * @param {Rig} rig
 */
async function template({ host, plainSession, floorTurn }) {
  const id = await plainSession();
  await floorTurn(id);
  await floorTurn(id);
  await host.stop();
  const [file] = fs.globSync(path.join(host.home, 'sessions/*', id, '*.jsonl.zstd'));
  const [header, ...events] = decompress(fs.readFileSync(file))
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

  /** @param {Buffer} frames Gives the new session's id. */
  function write(frames) {
    const copy = `session-${randomUUID()}`;
    const folder = path.resolve(file, '../..', copy);
    fs.mkdirSync(folder);
    fs.writeFileSync(
      path.join(folder, path.basename(file)),
      Buffer.concat([frame([JSON.stringify({ ...header, id: copy })]), frames]),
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
  const frames = frame(events.map((event) => JSON.stringify(event)));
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
    const frames = [frame(events.slice(0, firstEnd).map((event) => JSON.stringify(event)))];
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
        frame(turnEvents.map((event) => JSON.stringify({ ...event, seq: seq++ }, change))),
      );
      requestIds.push(requestId);
    }
    return { sessionId: write(Buffer.concat(frames)), requestIds, events: seq };
  });
}
