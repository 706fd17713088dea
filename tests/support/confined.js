// For tests of confinement: a host whose user's home holds only markers, and the routes by which a job reaches a file.

import fs from 'node:fs';
import path from 'node:path';
import { useHost } from './host.js';

export { tool } from './script.js';

/** Writes a file, and the folders that it needs. Gives its path. */
export function put(file, content = '') {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
  return file;
}

/** Like `useHost`, but the default `hiddenPaths` and `readablePaths` lead into `host.user`, not to anything real. */
export function useConfinedHost(config, setUp) {
  return useHost(config, async (host) => {
    host.user = path.join(host.dir, 'user');
    host.copies = path.join(host.user, '.cache/rice/copies');
    fs.mkdirSync(host.user);
    Object.assign(host.env, {
      HOME: host.user,
      XDG_CACHE_HOME: path.join(host.user, '.cache'),
      SSH_AUTH_SOCK: path.join(host.dir, 'agent.sock'),
    });
    await setUp?.(host);
  });
}

/** A client whose token has these roots. */
export async function rooted(host, ...roots) {
  const name = `rooted-${crypto.randomUUID().slice(0, 8)}`;
  return host.client(await host.newToken(name, ...roots.flatMap((root) => ['--root', root])));
}

/** Runs a job to its end, and gives what the model said last: by default, its tools' results. */
export async function say(client, sessionId, task) {
  const args = { sessionId, task, timeoutMs: 300_000, detail: 'full' };
  const result = await client.call('session_prompt', args);
  return result.assistantText || JSON.stringify(result);
}
