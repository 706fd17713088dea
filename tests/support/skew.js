// A dsh plugin that sets dsh's clock back by the milliseconds in a file, for as long as the file exists.

import fs from 'node:fs';

export function apply(ctx, { file }) {
  const now = Date.now;
  Date.now = () => now() - (fs.existsSync(file) ? Number(fs.readFileSync(file, 'utf8')) : 0);
}
