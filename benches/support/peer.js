// The peer: rutherford-mcp-server over stdio. It starts `dsh --profile acp` for each job, offline and in a home of its own.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { ANSWER, DSH, ROOT, TASK } from './rig.js';
import { Stdio } from './stdio.js';

/** `scripts/bench` installs it beside dsh. */
const PROGRAM = path.resolve(DSH, '../../../rutherford-3.2.0/bin/rutherford-mcp-server');

/** @param {import('./rig.js').Host} host Its scripted model serves the peer's dsh too. */
export async function startPeer(host) {
  const folder = host.folder();
  const config = path.join(folder, 'config.toml');
  const command = [DSH, '--profile', 'acp', '--patch', path.join(ROOT, 'config/offline.patch.yml')];
  fs.writeFileSync(
    config,
    `auto_detect_local_models = false\nenabled_agents = ["dsh"]\n[agents.dsh]\ncommand = ${JSON.stringify(command)}\n`,
  );
  const env = {
    ...host.env,
    DSH_HOME: path.join(folder, 'home'),
    RUTHERFORD_CONFIG: config,
    FASTMCP_CHECK_FOR_UPDATES: 'off',
  };
  return new Stdio(PROGRAM, [], { cwd: folder, env }).connect();
}

/**
 * The arguments of `delegate` for the standard turn. The peer puts text of its own around a prompt.
 * @param {string} folder
 */
export const delegation = (folder) => ({
  cli: 'dsh',
  prompt: `Do this:\n${TASK}`,
  working_dir: folder,
});

/** @param {string} envelope A result of the peer, which is not JSON. */
export function checkEnvelope(envelope) {
  assert.ok(/^ok: true$/m.test(envelope) && envelope.includes(ANSWER), envelope);
}
