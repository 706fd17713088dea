// An MCP client over a child's standard streams, which is also the load generator for them.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { defer } from './cleanup.js';
import { cpuMs } from './proc.js';
import { LEGACY, RICE, toolReply } from './rig.js';
import { now } from './timing.js';

const STOP_DEADLINE_MS = 5000;

export class Stdio {
  #child;
  #lastId = 0;
  /** @type {Map<number, PromiseWithResolvers<any>>} */
  #open = new Map();

  /**
   * @param {string} program
   * @param {string[]} args
   * @param {import('node:child_process').SpawnOptionsWithoutStdio} options
   */
  constructor(program, args, options) {
    const child = (this.#child = spawn(program, args, options));
    let [partial, complaints] = ['', ''];
    child.stderr.on('data', (chunk) => (complaints = (complaints + chunk).slice(-4000)));
    child.stdout.setEncoding('utf8').on('data', (/** @type {string} */ chunk) => {
      const lines = (partial + chunk).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) this.#receive(JSON.parse(line));
    });
    const exited = once(child, 'exit').then(() =>
      this.#open.forEach(({ reject }) => reject(new Error(`${program} ended: ${complaints}`))),
    );
    defer(() => {
      child.stdin.end();
      setTimeout(() => child.kill('SIGKILL'), STOP_DEADLINE_MS).unref();
      return exited;
    });
  }

  /** @param {import('./rig.js').Host} host */
  static ofRice(host) {
    return new Stdio(RICE, ['stdio'], { env: host.env }).connect();
  }

  get pid() {
    return Number(this.#child.pid);
  }

  async connect() {
    await this.#request('initialize', {
      protocolVersion: LEGACY,
      capabilities: {},
      clientInfo: { name: 'bench', version: '1' },
    });
    this.#send({ method: 'notifications/initialized' });
    return this;
  }

  /**
   * @param {string} name
   * @param {object} args
   * @returns {Promise<{isError: boolean, text: string, value: any}>}
   */
  async reply(name, args) {
    return toolReply(await this.#request('tools/call', { name, arguments: args }));
  }

  /**
   * Calls a tool that must succeed, and gives its value.
   * @param {string} name
   * @param {object} args
   */
  async call(name, args) {
    const { isError, text, value } = await this.reply(name, args);
    assert.ok(!isError, `${name}: ${text}`);
    return value;
  }

  /**
   * Keeps a number of copies of one call in flight. Each reply must be `text`.
   * @param {{name: string, args: object, text: string}} call
   * @param {{inFlight: number, seconds: number, others: number[]}} plan The CPU of `others` counts with the child's.
   * @returns {Promise<import('./wrk.js').Load>}
   */
  async load({ name, args, text }, { inFlight, seconds, others }) {
    const pids = [this.pid, ...others];
    const [started, before, ownBefore] = [now(), cpuMs(pids), cpuMs([process.pid])];
    /** @type {number[]} */
    const latencies = [];
    await Promise.all(
      Array.from({ length: inFlight }, async () => {
        for (let sent = now(); sent < started + seconds * 1000; sent = now()) {
          const { isError, content } = await this.#request('tools/call', { name, arguments: args });
          latencies.push(now() - sent);
          if (isError || content[0].text !== text) assert.fail(`a wrong reply: ${content[0].text}`);
        }
      }),
    );
    const [elapsed, used, own] = [
      now() - started,
      cpuMs(pids) - before,
      cpuMs([process.pid]) - ownBefore,
    ];
    const p99 = Float64Array.from(latencies).sort()[Math.ceil(latencies.length * 0.99) - 1];
    return {
      rate: (latencies.length / elapsed) * 1000,
      cpuUs: (used / latencies.length) * 1000,
      p99,
      busy: own / elapsed,
    };
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  #request(method, params) {
    const [id, answer] = [++this.#lastId, Promise.withResolvers()];
    this.#open.set(id, answer);
    this.#send({ id, method, params });
    return /** @type {Promise<any>} */ (answer.promise);
  }

  /**
   * Messages of one tick go out in one write.
   * @param {object} message
   */
  #send(message) {
    const { stdin } = this.#child;
    if (!stdin.writableCorked) {
      stdin.cork();
      process.nextTick(() => stdin.uncork());
    }
    stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  /** @param {{id: number, method?: string, result?: unknown, error?: {message: string}}} message */
  #receive({ id, method, result, error }) {
    if (method) return;
    const answer = this.#open.get(id);
    this.#open.delete(id);
    if (error) answer?.reject(new Error(error.message));
    else answer?.resolve(result);
  }
}
