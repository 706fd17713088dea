// Reads what rice has decided. It is on disk, and read at each use, so it binds while rice is down and after a restart.
// `src/host/confinement.rs` writes it.

import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { real } from './paths.js';

const TEMPORARY_LIFE_MS = 7 * 24 * 3600 * 1000;

/** @param {string} sessionId */
const nameOf = (sessionId) => createHash('sha256').update(sessionId).digest('hex');

export class Records {
  #ctx;
  #folder;
  #boundariesFile;
  /** Holds the temporary folder of each session. */
  temporaries;

  /** @param {Dsh} ctx */
  constructor(ctx) {
    const { home, name: profile } = ctx.get('profileContext');
    const state = join(real(home) ?? home, 'rice');
    this.#ctx = ctx;
    this.#folder = join(state, '.confined');
    this.#boundariesFile = join(state, profile, 'boundaries.json');
    this.temporaries = join(state, profile, 'tmp');
  }

  /** @param {string} sessionId */
  #file(sessionId) {
    return join(this.#folder, `${nameOf(sessionId)}.json`);
  }

  /** @param {string} sessionId */
  #temporary(sessionId) {
    // Short, because programs make sockets in it, and a socket's path holds only 107 bytes.
    return join(this.temporaries, nameOf(sessionId).slice(0, 12));
  }

  /**
   * The session whose record binds this one: itself, or one that it is a subagent of.
   * @param {string | undefined} sessionId
   */
  #holder(sessionId) {
    for (let id = sessionId; id !== undefined;) {
      if (existsSync(this.#file(id))) return id;
      const header = this.#ctx.sessions.get(id)?.header;
      id = header?.origin === 'subagent' ? header.parentSession : undefined;
    }
    return undefined;
  }

  /** @returns {Boundaries} */
  boundaries() {
    return JSON.parse(readFileSync(this.#boundariesFile, 'utf8'));
  }

  /**
   * Nothing for a session that no caller has driven. A record that cannot be read throws, which refuses the access.
   * @param {string | undefined} sessionId
   * @returns {Limits | undefined}
   */
  limits(sessionId) {
    const holder = this.#holder(sessionId);
    if (holder === undefined) return undefined;
    const confinement = JSON.parse(readFileSync(this.#file(holder), 'utf8'));
    const copy = confinement.copy ?? confinement.lent ?? null;
    return { ...this.boundaries(), ...confinement, copy, temporary: this.#temporary(holder) };
  }

  /** @returns {string[]} Every folder that a caller's job could have written. */
  exposedFolders() {
    const file = join(this.#folder, 'folders');
    return existsSync(file) ? readFileSync(file, 'utf8').split('\0').filter(Boolean) : [];
  }

  /**
   * A fork takes over its parent's history, and any instructions in it, so it starts with the same record.
   * @param {{id: string, parentSession?: string, origin?: string}} header
   */
  inherit({ id, parentSession, origin }) {
    if (origin === 'subagent' || existsSync(this.#file(id))) return;
    const holder = this.#holder(parentSession);
    if (holder !== undefined) copyFileSync(this.#file(holder), this.#file(id));
  }

  /** @param {string} sessionId */
  async removeTemporary(sessionId) {
    await rm(this.#temporary(sessionId), { recursive: true, force: true });
  }

  /** Removes what a dsh that was killed left behind. */
  async sweepTemporaries() {
    for (const name of existsSync(this.temporaries) ? readdirSync(this.temporaries) : []) {
      const folder = join(this.temporaries, name);
      if (Date.now() - statSync(folder).mtimeMs > TEMPORARY_LIFE_MS)
        await rm(folder, { recursive: true, force: true });
    }
  }
}
