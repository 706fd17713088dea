// How many jobs one dsh holds at once: node benches/jobs-at-once.js [COUNT...]
// Each job has a session of its own. All wait on the model together, and then each runs a sandboxed command.

import { residentKib } from './support/proc.js';
import { Host, until } from './support/rig.js';

/** @param {number} pid */
const mebibytes = (pid) => Math.round(residentKib(pid) / 1024);

/** @param {number} count */
async function measure(count) {
  const host = new Host();
  try {
    await host.prepare();
    await host.start();
    const ids = Array.from({ length: count }, (_, index) => `job-${index}`);
    for (const requestId of ids) await host.session({ requestId, task: '@gate all\n@bash true' });
    await until('every job', async () => (await host.model.asked('@gate all')).length >= count);
    const memory = { 'dsh, MiB': mebibytes(host.dsh.pid), 'rice, MiB': mebibytes(host.pid) };
    await host.model.open('all');
    let ok = 0;
    for (const id of ids) {
      const [job] = await host.mcp.settle(id);
      if (job.ok && job.commands[0].exitCode === 0) ok++;
    }
    return { jobs: count, ok, ...memory };
  } finally {
    await host.dispose();
  }
}

const counts = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1, 50, 200];
const rows = [];
for (const count of counts) rows.push(await measure(count));
console.table(rows);
