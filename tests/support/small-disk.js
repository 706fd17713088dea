// A host whose rice keeps its state on a small disk that a test can fill. The disk is in a private mount namespace.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { Host, RICE, run } from './host.js';
import { MIB } from './proc.js';

const SIZE = 8 * MIB;
/** The installed plugin is too large for the disk, so it stays where it is. The disk lasts until `cat` ends. */
const MOUNT = `
  mkdir "$1.disk" && mount -t tmpfs -o size=${SIZE},mode=700 none "$1.disk" &&
  cp -a "$1"/store.db* "$1.disk" && mkdir "$1.disk/plugin" && mount --bind "$1/plugin" "$1.disk/plugin" &&
  mount --rbind "$1.disk" "$1" && echo mounted && exec cat`;

export class SmallDiskHost extends Host {
  #holder;
  /** A command that runs another in the namespace. */
  #enter;

  async prepare(config) {
    await super.prepare(config);
    this.#holder = spawn('unshare', ['-Urm', 'sh', '-c', MOUNT, 'sh', this.state], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    await once(this.#holder.stdout, 'readable');
    assert.equal(String(this.#holder.stdout.read()), 'mounted\n');
    this.#enter = ['nsenter', `--target=${this.#holder.pid}`, '-U', '-m', '--preserve-credentials'];
    return this;
  }

  boot() {
    return super.boot(this.#enter);
  }

  cli(args, options) {
    if (!this.#enter) return super.cli(args, options);
    const [program, ...enter] = this.#enter;
    return run(program, [...enter, RICE, ...args], { env: this.env, ...options });
  }

  get #filler() {
    return `/proc/${this.#holder.pid}/root${this.state}/filler`;
  }

  fillDisk() {
    assert.throws(() => fs.writeFileSync(this.#filler, Buffer.alloc(SIZE)), { code: 'ENOSPC' });
  }

  makeRoom() {
    fs.rmSync(this.#filler, { force: true });
  }

  async dispose() {
    this.#holder?.stdin.end();
    await super.dispose();
  }
}
