// OpenSSH's server on loopback, with keys and settings of its own, behind a cable that can be cut.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { run } from './host.js';
import { standIn } from './stand-in.js';

/** Gives `cut`, and in `folder` an `ssh` that knows this server as `name` and reads nothing of the user's. */
export async function startSshd(test, folder, name) {
  const at = (file) => path.join(folder, file);
  for (const key of ['host', 'user']) {
    const made = await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', at(key)]);
    assert.equal(made.code, 0, made.stderr);
  }
  const write = (file, lines) => fs.writeFileSync(at(file), `${lines.join('\n')}\n`);
  write('sshd_config', [
    `HostKey ${at('host')}`,
    `AuthorizedKeysFile ${at('user.pub')}`,
    'AuthenticationMethods publickey',
    'StrictModes no',
    'PermitUserRC no',
    'DisableForwarding yes',
  ]);
  // As root, sshd insists on this folder, which its service would have made.
  if (process.getuid() === 0) fs.mkdirSync('/run/sshd', { recursive: true });

  const sockets = new Set();
  const cable = net.createServer((socket) => {
    const args = ['-i', '-f', at('sshd_config'), '-E', at('sshd.log')];
    const sshd = spawn('/usr/sbin/sshd', args, { stdio: ['pipe', 'pipe', 'ignore'] });
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sshd.stdin.end());
    socket.pipe(sshd.stdin.on('error', () => {}));
    sshd.stdout.pipe(socket);
  });
  await once(cable.listen(0, '127.0.0.1'), 'listening');
  const cut = () => sockets.forEach((socket) => socket.destroy());
  test.after(() => (cut(), cable.close()));

  write('known_hosts', [`test ${fs.readFileSync(at('host.pub'), 'utf8')}`]);
  write('ssh_config', [
    `Host ${name}`,
    'HostName 127.0.0.1',
    `Port ${cable.address().port}`,
    'HostKeyAlias test',
    `UserKnownHostsFile ${at('known_hosts')}`,
    `IdentityFile ${at('user')}`,
    'IdentitiesOnly yes',
    'IdentityAgent none',
  ]);
  standIn(folder, 'ssh', `exec /usr/bin/ssh -F '${at('ssh_config')}' "$@"`);
  return { cut };
}
