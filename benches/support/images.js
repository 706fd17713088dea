// Images to attach.

import { randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import zlib from 'node:zlib';

const SIGNATURE = Buffer.from('89504e470d0a1a0a', 'hex');
const EIGHT_BIT_RGB = Buffer.from([8, 2, 0, 0, 0]);

/** @param {number} value */
const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');

/**
 * @param {string} type
 * @param {...Buffer} data
 */
function chunk(type, ...data) {
  const body = Buffer.concat([Buffer.from(type), ...data]);
  return Buffer.concat([uint32(body.length - type.length), body, uint32(zlib.crc32(body))]);
}

/**
 * Writes a square PNG of noise, which no compression shrinks and no cache has seen. Gives it as an attachment.
 * @param {string} folder
 * @param {number} side
 */
export function noiseImage(folder, side) {
  const rowBytes = 1 + side * 3;
  const pixels = randomBytes(rowBytes * side);
  // Each row starts with the number of its filter.
  for (let at = 0; at < pixels.length; at += rowBytes) pixels[at] = 0;
  const chunks = [chunk('IHDR', uint32(side), uint32(side), EIGHT_BIT_RGB), chunk('IDAT', zlib.deflateSync(pixels, { level: 0 })), chunk('IEND')];
  const file = path.join(folder, `${randomUUID()}.png`);
  fs.writeFileSync(file, Buffer.concat([SIGNATURE, ...chunks]));
  return { path: file };
}
