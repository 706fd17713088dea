// Keeps one `rice serve` running for as long as the plugin is loaded.

import { spawn } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Link } from './link.js';
import shared from './shared.json' with { type: 'json' };

const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 10_000;
/** A process that lived this long was healthy, so the backoff starts again. */
const HEALTHY_MS = 2000;
const STOP_DEADLINE_MS = 2000;

const PLATFORM = `${process.platform}-${process.arch}`;

/** An installed plugin has its own binary. One that is linked from a checkout uses the checkout's build. */
function findBinary() {
  const file = process.platform === 'win32' ? 'rice.exe' : 'rice';
  return shared.binaryFolders
    .map((folder) => folder.replace('{platform}', PLATFORM))
    .map((folder) => fileURLToPath(new URL(`${folder}/${file}`, import.meta.url)))
    .find((path) => existsSync(path));
}

function explainMissingBinary() {
  const bin = new URL('bin', import.meta.url);
  const others = existsSync(bin)
    ? readdirSync(bin, { withFileTypes: true })
        .filter((entry) => entry.isDirectory())
        .map((entry) => entry.name)
        .join(', ')
    : '';
  if (!others)
    return 'the plugin has no rice binary. Run `cargo build` in its checkout, or `rice install`';
  return `this package is for ${others}, and this machine is ${PLATFORM}. Make one here with scripts/pack, or run \`rice install\``;
}

export class Server {
  /** @type {Record<string, Handler>} */
  handlers = {};
  onConnect = () => {};
  onReady = () => {};
  /** @type {Link | undefined} Set while a process is running. */
  link;
  /** @type {{port: number, secret: string} | undefined} Set while that process is ready. */
  operator;
  /** Why rice is not running, for the panel. */
  problem = 'rice is starting';

  #args;
  #stopping = new AbortController();
  /** @type {import('node:child_process').ChildProcess | undefined} */
  #child;
  /** @type {Promise<void> | undefined} */
  #running;
  #lastSaid = '';

  /**
   * @param {string} home
   * @param {string} profile
   */
  constructor(home, profile) {
    this.#args = ['serve', '--home', home, '--profile', profile];
  }

  start() {
    this.#running ??= this.#keepRunning();
  }

  async stop() {
    this.#stopping.abort();
    this.#child?.stdin?.end();
    const deadline = setTimeout(() => this.#child?.kill('SIGKILL'), STOP_DEADLINE_MS);
    await this.#running;
    clearTimeout(deadline);
  }

  async #keepRunning() {
    const { signal } = this.#stopping;
    for (
      let delay = FIRST_DELAY_MS;
      !signal.aborted;
      delay = Math.min(delay * 2, LONGEST_DELAY_MS)
    ) {
      const started = Date.now();
      const wasReady = await this.#runOnce();
      if (wasReady && Date.now() - started > HEALTHY_MS) delay = FIRST_DELAY_MS;
      await sleep(delay, undefined, { signal }).catch(() => {});
    }
  }

  /**
   * Says a thing once, however often a failing process repeats it.
   * @param {string} line
   */
  #say(line) {
    this.problem = line.replace(/^rice: /, '');
    if (this.problem !== this.#lastSaid) console.error(`rice: ${this.problem}`);
    this.#lastSaid = this.problem;
  }

  /** @returns {Promise<boolean>} Whether the process got as far as being ready. */
  async #runOnce() {
    const binary = findBinary();
    if (!binary) {
      this.#say(explainMissingBinary());
      return false;
    }
    const child = (this.#child = spawn(binary, this.#args, { windowsHide: true }));
    const ready = (/** @type {{port: number, secret: string}} */ operator) => {
      this.operator = operator;
      this.onReady();
    };
    const link = (this.link = new Link(child.stdout, child.stdin, { ...this.handlers, ready }));
    createInterface({ input: child.stderr }).on('line', (line) => this.#say(line));
    child.on('error', (error) => this.#say(`cannot run ${binary}: ${error.message}`));
    this.onConnect();

    /** @type {number | string} */
    const cause = await new Promise((resolve) =>
      child.on('close', (code, signal) => resolve(signal ?? code ?? 0)),
    );
    const wasReady = this.operator !== undefined;
    this.link = this.operator = this.#child = undefined;
    const closed = link.close();
    if (this.#stopping.signal.aborted) return wasReady;
    if (wasReady && cause !== 0) this.#say(`rice stopped (${cause}) and is starting again`);
    else if (wasReady) this.problem = 'rice stopped and is starting again';
    // A prompt that is still on its way into dsh must land before the next process decides what became of it.
    await Promise.race([
      closed,
      sleep(30_000, undefined, { signal: this.#stopping.signal, ref: false }).catch(() => {}),
    ]);
    return wasReady;
  }
}
