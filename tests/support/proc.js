// What Linux has counted for a process.

import fs from 'node:fs';

export const MIB = 1024 * 1024;

const figure = (file, name) =>
  Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(fs.readFileSync(file, 'utf8'))[1]);

/** The bytes that a process has read from files, pipes and sockets. */
export const bytesRead = (pid) => figure(`/proc/${pid}/io`, 'rchar');

/** The same, for its first thread alone. */
export const bytesReadByMainThread = (pid) => figure(`/proc/${pid}/task/${pid}/io`, 'rchar');

/** How far the resident memory of a process rose above its start, at the highest, while `work` ran. */
export async function peakGrowth(pid, work) {
  fs.writeFileSync(`/proc/${pid}/clear_refs`, '5');
  const before = figure(`/proc/${pid}/status`, 'VmRSS');
  await work();
  return (figure(`/proc/${pid}/status`, 'VmHWM') - before) * 1024;
}
