// A host with the plugin of `saboteur.js`.

import fs from 'node:fs';
import { useHost } from './host.js';

const tripwire = (host) => `${host.dir}/tripwire`;

export const useSabotagedHost = () =>
  useHost({}, (host) => {
    const name = `${import.meta.dirname}/saboteur.js`;
    host.patch([{ insert: [{ id: 'saboteur', name, config: { tripwire: tripwire(host) } }] }]);
  });

export const killAtNextSession = (host, pid) => fs.writeFileSync(tripwire(host), String(pid));
