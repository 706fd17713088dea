// Commands that a test watches while they run.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { LEGACY, MODERN, MODERN_META, ToolCaller } from '../support/mcp.js';
import { isAlive, until } from '../support/wait.js';
import { RICE } from '../support/host.js';

/** Starts a program, which is stopped at the end of `test` if it still runs. */
export function launch(test, program, args, options) {
  const child = spawn(program, args, options);
  const running = {
    child,
    stdout: '',
    stderr: '',
    ended: once(child, 'close').then(([code, signal]) => signal ?? code),
  };
  for (const name of ['stdout', 'stderr'])
    child[name].setEncoding('utf8').on('data', (chunk) => (running[name] += chunk));
  running.printed = (pattern) =>
    until(`${pattern}`, () => {
      const found = pattern.exec(running.stdout);
      assert.ok(found || child.exitCode === null, running.stdout + running.stderr);
      return found;
    });
  running.stop = () => (child.kill('SIGTERM'), running.ended);
  test.after(running.stop);
  return running;
}

/** The same, with the program's output on a terminal. */
export const launchOnTerminal = (test, program, args, options) =>
  launch(test, 'python3', [`${import.meta.dirname}/terminal.py`, program, ...args], options);

/** The live processes that have `text` in their command line. */
export function processesWith(text) {
  const has = (pid) => {
    try {
      return fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(text);
    } catch {
      return false;
    }
  };
  return fs
    .readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .filter(has)
    .filter(isAlive);
}

/** A client of `rice stdio` that keeps every message. A line that is not JSON fails the test. */
export class Stdio extends ToolCaller {
  #lastId = 0;

  static async open(test, host, args = [], revision = LEGACY) {
    const client = Object.assign(new Stdio(), {
      revision,
      process: launch(test, RICE, ['stdio', ...args], { env: host.env }),
    });
    if (revision === MODERN) return client;
    await client.request('initialize', {
      protocolVersion: revision,
      capabilities: {},
      clientInfo: { name: 'test', version: '1' },
    });
    client.send({ method: 'notifications/initialized' });
    return client;
  }

  get messages() {
    return this.process.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  send(message) {
    this.process.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  }

  /** Sends a request, and gives its id. */
  start(method, params = {}) {
    const meta = this.revision === MODERN && MODERN_META;
    this.send({
      id: ++this.#lastId,
      method,
      params: { ...params, _meta: { ...meta, ...params._meta } },
    });
    return this.#lastId;
  }

  async answer(id) {
    const { result, error } = await until(`answer ${id}`, () =>
      this.messages.find((message) => message.id === id),
    );
    if (error) throw Object.assign(new Error(error.message), error);
    return result;
  }

  request(method, params) {
    return this.answer(this.start(method, params));
  }

  told(method, matches = () => true) {
    return until(method, () =>
      this.messages.find((message) => message.method === method && matches(message.params)),
    );
  }
}
