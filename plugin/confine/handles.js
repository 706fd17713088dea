// Files and folders that are held open while they are judged and used. A path can be swapped for a link at any moment,
// but what is open stays what it is, and Linux gives it a path of its own.

import { randomUUID } from 'node:crypto';
import { closeSync, constants, fstatSync, mkdirSync, openSync, readlinkSync } from 'node:fs';
import { open, readFile, rename, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';

/** Opens a name without reading what it names, so a pipe does not block and a device does not stir. */
const O_PATH = 0o10000000;

export class Handle {
  #descriptor;

  /**
   * @param {string} path
   * @param {number} [flags]
   */
  constructor(path, flags = 0) {
    this.#descriptor = openSync(path, O_PATH | flags);
  }

  /**
   * Nothing if there is no such file.
   * @param {string} path
   * @param {number} [flags]
   */
  static find(path, flags) {
    try {
      return new Handle(path, flags);
    } catch (/** @type {any} */ error) {
      if (error.code === 'ENOENT' || error.code === 'ENOTDIR') return undefined;
      throw error;
    }
  }

  /**
   * Opens a folder, and makes what is missing of it, one checked step at a time.
   * @param {string} path
   * @param {(path: string) => boolean} mayMake Is given real paths.
   * @returns {Handle | undefined} Nothing if a step was not allowed.
   */
  static folder(path, mayMake) {
    const found = Handle.find(path, constants.O_DIRECTORY);
    if (found) return found;
    const parent = Handle.folder(dirname(path), mayMake);
    try {
      if (!parent || !mayMake(join(parent.location, basename(path)))) return undefined;
      const made = join(parent.path, basename(path));
      mkdirSync(made, { recursive: true });
      return new Handle(made, constants.O_DIRECTORY | constants.O_NOFOLLOW);
    } finally {
      parent?.close();
    }
  }

  /** Leads to this very file, whatever becomes of its name. */
  get path() {
    return `/proc/self/fd/${this.#descriptor}`;
  }

  /** Its real path. */
  get location() {
    return readlinkSync(this.path).replace(/ \(deleted\)$/, '');
  }

  stat() {
    return fstatSync(this.#descriptor);
  }

  /**
   * Replaces a file of this folder, in one step, by a copy of `source`. Follows no link.
   * @param {string} name
   * @param {string} source
   * @param {number} mode
   */
  async publish(name, source, mode) {
    const staged = join(this.path, `.${randomUUID()}.tmp`);
    const file = await open(staged, 'wx', 0o600);
    try {
      await file.writeFile(await readFile(source));
      await file.chmod(mode);
      await file.sync();
      await rename(staged, join(this.path, name));
    } catch (error) {
      await rm(staged, { force: true });
      throw error;
    } finally {
      await file.close();
    }
  }

  close() {
    closeSync(this.#descriptor);
  }
}
