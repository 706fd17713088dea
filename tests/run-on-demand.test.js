// `rice run` on a machine where nothing is running, and the line that the demo prints.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { launch, processesWith } from './clients/process.js';
import { checkout, git } from './support/checkout.js';
import { DSH, Host, OVERLAYS, PLUGIN, RICE, run, startModel } from './support/host.js';
import { isAlive, until } from './support/wait.js';

/** A home that has never been used. */
async function machine(t) {
  const host = new Host();
  host.model = await startModel();
  host.env = { ...process.env, DSH_HOME: host.home, ...host.model.env };
  host.patch([{ id: PLUGIN, config: { port: 0 } }]);
  const patches = [OVERLAYS[0], ...host.patches].flatMap((file) => ['--patch', file]);
  const keepers = () => processesWith(`--home\0${host.home}\0--dsh`);
  t.after(async () => {
    for (const pid of keepers()) process.kill(pid, 'SIGTERM');
    await until('the server to stop', () => !keepers().length);
    await host.dispose();
  });
  return Object.assign(host, {
    keepers,
    line: (...args) => ['run', '--dsh', DSH, ...patches, ...args],
    serverPid: async () => JSON.parse(await host.rice('status', '--json')).pid,
  });
}

test('two at once share one server, which outlives a detached job and stops when idle', async (t) => {
  const host = await machine(t);
  const folders = [checkout(host), checkout(host)];
  const [quick, slow] = ['quick', 'slow'].map((name, at) => {
    const job = ['--verify', `test -e ${name}`, `@gate ${name}\n@bash touch ${name}`];
    return launch(t, RICE, host.line('--idle', '1s', ...job), { cwd: folders[at], env: host.env });
  });
  await host.model.reached('@gate quick');
  await host.model.reached('@gate slow');
  assert.equal(host.keepers().length, 1);
  assert.equal((quick.stderr + slow.stderr).match(/starting dsh/g).length, 1);
  const pid = await host.serverPid();
  const login = fs.readFileSync(path.join(host.state, 'login'), 'utf8');
  const secret = new URL(login).searchParams.get('token');

  await host.model.open('quick');
  assert.equal(await quick.ended, 0, quick.stderr);
  const last = ['--detach', '-C', folders[0], '@gate last\n@sleep 3000\n@bash touch last'];
  const id = await host.rice(...host.line(...last));
  await host.model.open('slow');
  assert.equal(await slow.ended, 0, slow.stderr);
  await host.model.open('last');
  await until('the server to stop', () => !host.keepers().length && !isAlive(pid));

  assert.match(await host.rice('wait', id), /completed/);
  for (const file of [`${folders[0]}/quick`, `${folders[1]}/slow`, `${folders[0]}/last`])
    assert.ok(fs.existsSync(file), file);
  const log = fs.readFileSync(path.join(host.state, 'on-demand.log'), 'utf8');
  assert.match(log, /rice is up/);
  assert.ok(secret && !(log + quick.stderr + slow.stderr).includes(secret));
});

test('an idle server is used again, but gives way to a new environment and to rice up', async (t) => {
  const host = await machine(t);
  const greet = async (GREETING) => {
    const args = host.line('--verify', `test "$GREETING" = ${GREETING}`, 'Hello.');
    // The extra descriptor is a pipe, which `run` would wait for if the server kept it open.
    const { code, stderr } = await run('sh', ['-c', 'exec "$@" 7>&1', 'sh', RICE, ...args], {
      cwd: host.folder(),
      env: { ...host.env, GREETING },
    });
    assert.equal(code, 0, stderr);
    return host.serverPid();
  };
  const first = await greet('hello');
  assert.equal(await greet('hello'), first);
  assert.notEqual(await greet('servus'), first);

  const up = launch(t, RICE, ['up', ...host.line().slice(1), '--port', '0'], { env: host.env });
  await up.printed(/rice is up/);
  assert.deepEqual(host.keepers(), []);
  await up.stop();
});

test('if the server that it started dies, it starts another and tells the fate of the job', async (t) => {
  const host = await machine(t);
  const running = launch(t, RICE, host.line('@gate never'), { cwd: host.folder(), env: host.env });
  await host.model.reached('@gate never');
  process.kill(host.keepers()[0], 'SIGKILL');
  assert.equal(await running.ended, 1, running.stderr);
  assert.match(running.stderr, /waiting for rice[^]*starting dsh[^]*not ok \(interrupted/);
});

test('a server that cannot start is reported with its own words', async (t) => {
  const host = await machine(t);
  const { code, stderr } = await host.cli(host.line('--patch', 'missing.yml', 'x'), {
    cwd: host.folder(),
  });
  assert.equal(code, 5);
  assert.match(stderr, /dsh could not start:\n.*cannot read --patch .*missing.yml/);
});

test('the line that the demo prints repairs its checkout', async (t) => {
  const demo = launch(t, RICE, ['up', '--demo', '--mcp-port', '0', '--dsh', DSH]);
  const [, line, folder] = await demo.printed(/^ +(\S+ run .* -C (\S+) .*)\n/m);
  assert.equal(git(folder, 'status', '--short'), '');
  assert.equal((await run('sh', ['test.sh'], { cwd: folder })).code, 1);

  const { code, stdout, stderr } = await run('sh', ['-c', line]);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /rounds half away from zero[^]*1 file changed \(\+1 -1\), applied/);
  assert.match(stderr, /on attempt 1\n.*FAIL: the VAT on -250[^]*passed on attempt 2/);
  assert.equal((await run('sh', ['test.sh'], { cwd: folder })).stdout, '3 passed\n');
  assert.equal(git(folder, 'status', '--short'), ' M invoice.sh\n');

  const [, undo] = /to take it out again: (.*)/.exec(stderr);
  assert.equal((await run('sh', ['-c', undo])).code, 0);
  assert.equal(git(folder, 'status', '--short'), '');
});
