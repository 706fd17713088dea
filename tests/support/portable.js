// A host whose dsh and rice see its folders under /mnt, so that what they store is the same on every machine.

import fs from 'node:fs';
import { Host } from './host.js';

export const PROJECT = '/mnt/project';

export class PortableHost extends Host {
  /** Where the test finds PROJECT. */
  project = `${this.dir}/mnt/project`;

  constructor() {
    super();
    fs.mkdirSync(this.project, { recursive: true });
  }

  boot() {
    const script = 'mount --bind "$0" /mnt && exec "$@"';
    return super.boot(['unshare', '-Urm', 'sh', '-c', script, `${this.dir}/mnt`]);
  }
}
