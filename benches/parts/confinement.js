// What confinement adds to a command, beside a session that only dsh's own sandbox binds.

import assert from 'node:assert/strict';
import { sized } from '../support/options.js';
import { run, startRig } from '../support/rig.js';
import { within } from '../support/table.js';
import { alternate, median } from '../support/timing.js';

export const title = 'A confined command';

/** Each batch has new sessions, since a turn costs more as its session grows. */
const TURNS_TO_A_SESSION = 15;

export async function measure() {
  const { host, probe } = await startRig();

  /** @param {boolean} inGit */
  async function sessions(inGit) {
    const [plain, open, root] = [host.folder(), host.folder(), host.folder()];
    for (const cwd of inGit ? [plain, open, root] : []) await run('git', ['init', '-q', cwd]);
    const rooted = await host.client(await host.newToken(crypto.randomUUID(), '--root', root));
    return [
      await probe('create', { cwd: plain }),
      await host.session({ cwd: open }),
      await host.session({ cwd: root }, rooted),
    ];
  }

  /** @param {string} sessionId */
  async function command(sessionId) {
    const args = { description: 'Nothing', command: 'true' };
    const { ms, value } = await probe('tool', { sessionId, name: 'bash', args });
    assert.ok(!value.isError, JSON.stringify(value));
    return ms;
  }

  /** @param {string} sessionId */
  async function turn(sessionId) {
    const { ms, value } = await probe('turn', { sessionId, task: '@bash echo ran' });
    assert.match(value.assistantTail, /^tool-result: ran/);
    return ms;
  }

  /** @type {[string, boolean, (sessionId: string) => Promise<number>][]} */
  const cases = [
    ['`true`, as a tool call', false, command],
    ['a turn with one command', false, turn],
    ['the same in a git checkout', true, turn],
  ];
  const rows = [];
  for (const [what, inGit, time] of cases) {
    const plan = { warmUp: 2, rounds: sized(TURNS_TO_A_SESSION, 6) };
    const batch = async () =>
      alternate(
        plan,
        (await sessions(inGit)).map((id) => () => time(id)),
      );
    const [batches] = await alternate({ warmUp: 0, rounds: sized(4, 1) }, [batch]);
    const [floor, open, rooted] = [0, 1, 2].map((at) =>
      median(batches.flatMap((samples) => samples[at])),
    );
    rows.push(
      within(`${what}: p50`, 'ms', open, ['floor', floor], 1.1),
      within(`${what}, with roots: p50`, 'ms', rooted, ['floor', floor], 1.1),
    );
  }
  return { rows };
}
