// dsh's session logs on disk: Zstandard frames of JSON lines, the first of which is the header alone.

import fs from 'node:fs';
import path from 'node:path';
import zlib from 'node:zlib';

export function logFile(home, sessionId) {
  return fs.globSync(path.join(home, 'sessions/*', sessionId, '*.jsonl.zstd'))[0];
}

export function logText(file) {
  let text = '';
  for (let bytes = fs.readFileSync(file); bytes.length > 0;) {
    const { buffer, engine } = zlib.zstdDecompressSync(bytes, { info: true });
    text += buffer;
    bytes = bytes.subarray(engine.bytesWritten);
  }
  return text;
}

/** The header, then the events. */
export function readLog(file) {
  const lines = logText(file).trim().split('\n');
  return lines.map((line) => JSON.parse(line));
}

export function frame(records) {
  const lines = records.map((record) => `${JSON.stringify(record)}\n`);
  return zlib.zstdCompressSync(lines.join(''), {
    params: { [zlib.constants.ZSTD_c_checksumFlag]: 1 },
  });
}

export function writeLog(file, [header, ...events]) {
  fs.writeFileSync(file, Buffer.concat([frame([header]), frame(events)]));
}
