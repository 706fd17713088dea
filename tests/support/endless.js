// A command that writes until it is stopped. Its lock shows from outside the sandbox whether it still lives.

import fs from 'node:fs';
import { run } from './host.js';
import { until } from './wait.js';

export const ENDLESS =
  "@bash flock endless.lock sh -c 'while :; do echo x >> endless; sleep 0.1; done'";

export const endlessStarted = (cwd) =>
  until('the command to start', () => fs.existsSync(`${cwd}/endless`));

export const endlessStopped = (cwd) =>
  until('the command to stop', async () => {
    const { code } = await run('flock', ['--nonblock', `${cwd}/endless.lock`, 'true']);
    return code === 0;
  });
