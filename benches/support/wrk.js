// Flat-out load over HTTP, from wrk with `wrk.lua`.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { defer } from './cleanup.js';
import { cpuMs } from './proc.js';
import { ID_SLOT, rawCall } from './wire.js';

export const CONNECTIONS = 64;

/** @typedef {{client: import('./rig.js').Client, name: string, args: object, text: string}} Call A call, and the text of its reply. */
/** @typedef {{rate: number, cpuUs: number, p99: number, busy: number}} Load `busy` is the share of a core that the generator used. */

export class Wrk {
  #url;
  #plan;
  #pids;

  /**
   * @param {import('./rig.js').Host} host The CPU of its dsh and its rice is counted.
   * @param {Call[]} calls
   */
  constructor(host, calls) {
    this.#url = calls[0].client.url;
    this.#plan = path.join(host.dir, `plan-${randomUUID()}`);
    this.#pids = [host.dsh.pid, host.pid];
    const fields = calls.flatMap(({ client, name, args, text }) => [
      ...rawCall(client, name, args).split(ID_SLOT),
      JSON.stringify(text),
    ]);
    fs.writeFileSync(this.#plan, `${fields.join('\0')}\0`);
  }

  /**
   * Sends the calls round and round, for `seconds` or until `signal` aborts.
   * @param {number} seconds
   * @param {AbortSignal} [signal]
   * @returns {Promise<Load>}
   */
  async run(seconds, signal) {
    const script = path.join(import.meta.dirname, 'wrk.lua');
    const args = [
      '-t1',
      `-c${CONNECTIONS}`,
      `-d${seconds}s`,
      '-s',
      script,
      this.#url,
      '--',
      this.#plan,
    ];
    const before = cpuMs(this.#pids);
    /** @type {string} */
    const output = await new Promise((resolve, reject) => {
      const child = execFile('wrk', args, (error, stdout) =>
        error ? reject(error) : resolve(stdout),
      );
      signal?.addEventListener('abort', () => child.kill('SIGINT'));
      defer(() => child.kill('SIGKILL'));
    });
    const used = cpuMs(this.#pids) - before;
    const { replies, wrong, timed, windowMs, p99, busy } = JSON.parse(
      /^result: (.+)$/m.exec(output)?.[1] ?? '{}',
    );
    assert.ok(wrong === 0 && timed > 0, `wrong replies, or none:\n${output}`);
    return { rate: (timed / windowMs) * 1000, cpuUs: (used / replies) * 1000, p99, busy };
  }
}
