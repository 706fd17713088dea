// Images to attach.

import { randomBytes, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { encodePng } from './rig.js';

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
  const file = path.join(folder, `${randomUUID()}.png`);
  fs.writeFileSync(file, encodePng(side, pixels, { level: 0 }));
  return { path: file };
}
