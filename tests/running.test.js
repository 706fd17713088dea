// Starting and staying up: beside an older dsh, with an old Python, and as a systemd unit.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { launch, processesWith } from './clients/process.js';
import { DSH, Host, OVERLAYS, RICE, run } from './support/host.js';
import { standIn } from './support/stand-in.js';

/** `scripts/test` installs it. */
const OLD_DSH = path.resolve(DSH, '../../../dsh-0.1.5-rc.1/bin/dsh');

async function preparedHost(t) {
  const host = new Host();
  t.after(() => host.dispose());
  return host.prepare();
}

test('an older dsh on the same home boots, and says why rice is off', async (t) => {
  const host = await preparedHost(t);
  const args = ['web', '--patch', OVERLAYS[0], '--no-open', '--port', '0'];
  const old = launch(t, OLD_DSH, args, { cwd: host.dir, env: host.env });
  await old.printed(/dsh web: /);
  assert.match(old.stderr, /rice: off in this dsh. It needs dsh 0.2.1-rc.2 or later/);
  await old.stop();

  host.env.PATH = `${path.dirname(OLD_DSH)}:${host.env.PATH}`;
  const doctor = await host.cli(['doctor']);
  assert.match(doctor.stdout, /^warn +dsh .* is dsh 0.1.5-rc.1; .*stays off/m);
  assert.match(await host.rice('install'), /stays off in the dsh on PATH/);
});

test('dsh is fetched with a Python that is new enough, or the old one is named', async (t) => {
  const host = new Host();
  t.after(() => host.dispose());
  const bin = host.folder();
  host.env = { PATH: bin, DSH_HOME: host.home, XDG_CACHE_HOME: host.folder() };
  const python = (name, version) => standIn(bin, name, `[ "$1" = -c ] && echo "${version} (main)"`);
  const old = python('python3', '3.9.18');
  assert.match((await host.cli(['install'])).stderr, /needs Python 3.10 .*python3 is 3.9\b/);

  const newer = python('python3.12', '3.12.1');
  await host.cli(['install']);
  const makesEnvironment = (program) => program.calls().some((args) => args.includes('venv'));
  assert.deepEqual([old, newer].map(makesEnvironment), [false, true]);
});

test('the unit is valid, runs a job, logs no secret, and fails when its dsh dies', async (t) => {
  const host = await preparedHost(t);
  const bin = host.folder();
  const systemctl = standIn(bin, 'systemctl');
  const awkward = path.join(host.dir, '100% $off line.yml');
  fs.copyFileSync(OVERLAYS[0], awkward);
  Object.assign(host.env, {
    PATH: `${bin}:${host.env.PATH}`,
    XDG_CONFIG_HOME: host.folder(),
    DEEPSEEK_API_KEY: 'sk-s3cret',
  });
  const said = await host.rice(
    'service',
    'install',
    '--dsh',
    DSH,
    '--patch',
    awkward,
    '--port',
    '0',
  );
  const [, file] = /^Wrote (.*)\.$/m.exec(said);
  const name = path.basename(file);
  assert.deepEqual(systemctl.calls(), [
    ['--user', 'daemon-reload'],
    ['--user', 'enable', '--now', name],
  ]);
  const env = { ...host.env, XDG_RUNTIME_DIR: host.folder() };
  const verified = await run('systemd-analyze', ['--user', '--man=no', 'verify', file], { env });
  assert.deepEqual([verified.code, verified.stderr], [0, '']);
  const unit = fs.readFileSync(file, 'utf8');
  assert.match(unit, /^Restart=always$/m);
  assert.doesNotMatch(unit, /s3cret/);

  const unquote = (word) => JSON.parse(word).replace(/([%$])\1/g, '$1');
  const [program, ...args] = /^ExecStart=(.*)/m.exec(unit)[1].match(/".*?"/g).map(unquote);
  const variables = [...unit.matchAll(/^Environment=(.*)/gm)].map(([, word]) =>
    unquote(word).split('='),
  );
  assert.notEqual(program, RICE);
  const service = launch(t, program, args, {
    cwd: host.dir,
    env: { ...Object.fromEntries(variables), HOME: process.env.HOME, ...host.model.env },
  });
  await service.printed(/rice is up[^]*Ctrl-C stops/);
  const job = JSON.stringify(host.spec({ task: 'in a unit', requestId: 'unit' }));
  await host.rice('call', 'session_create', job);
  assert.match(await host.rice('wait', 'unit'), /echo: in a unit/);
  const login = new URL(fs.readFileSync(path.join(host.state, 'login'), 'utf8'));
  for (const secret of [login.searchParams.get('token'), host.token])
    assert.ok(!(service.stdout + service.stderr).includes(secret));

  const [dsh] = processesWith(path.join(host.state, 'pypi-web-fix'));
  process.kill(dsh, 'SIGKILL');
  assert.equal(await service.ended, 1);
  assert.match(service.stderr, /dsh ended \(signal: 9/);

  await host.rice('service', 'uninstall');
  assert.deepEqual(systemctl.calls()[2], ['--user', 'disable', '--now', name]);
  assert.equal(fs.existsSync(file), false);
});
