// Every way in and out: `rice up`, `rice install`, the tarball and a link to a checkout.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { launch, launchOnTerminal, processesWith } from './clients/process.js';
import { DSH, Host, OVERLAYS, PLUGIN, RICE, ROOT, run, startModel } from './support/host.js';
import { Client } from './support/mcp.js';
import { Ui } from './support/ui.js';
import { until } from './support/wait.js';

const PLATFORM = `${process.platform}-${process.arch}`;
const readJson = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), 'utf8'));

async function succeed(program, args, options) {
  const { code, stdout, stderr } = await run(program, args, options);
  assert.equal(code, 0, stdout + stderr);
  return stdout.trim();
}

/** A host whose home does not exist yet, with pnpm on its PATH. */
async function freshHost(t) {
  const host = new Host();
  t.after(() => host.dispose());
  host.model = await startModel();
  const pnpm = {
    pnpm_config_offline: 'true',
    pnpm_config_store_dir: path.join(host.dir, 'pnpm-store'),
    pnpm_config_update_notifier: 'false',
  };
  host.env = {
    ...process.env,
    ...host.model.env,
    ...pnpm,
    DSH_HOME: host.home,
    PATH: `${ROOT}/node_modules/.bin:${process.env.PATH}`,
  };
  return host;
}

const plugin = (host, ...args) =>
  succeed(DSH, ['plugin', '--profile', 'web', ...args], { cwd: host.dir, env: host.env });
const pack = (host, ...args) =>
  succeed(path.join(ROOT, 'scripts/pack'), ['--out', host.dir, ...args]);
const runningBinary = (host) => fs.readlinkSync(`/proc/${host.pid}/exe`);

async function runJob(host, requestId) {
  await host.session({ requestId, task: `@bash echo ${requestId} ran` });
  const [job] = await host.mcp.settle(requestId);
  assert.deepEqual([job.status, job.commands[0].exitCode], ['completed', 0]);
  assert.match(job.assistantTail, new RegExp(`${requestId} ran`));
  return job;
}

/** The files and links under a folder, with what they hold. */
function snapshot(folder) {
  const entries = fs.readdirSync(folder, { withFileTypes: true }).map((entry) => {
    const at = path.join(folder, entry.name);
    return [
      entry.name,
      entry.isDirectory()
        ? snapshot(at)
        : entry.isSymbolicLink()
          ? fs.readlinkSync(at)
          : fs.readFileSync(at, 'utf8'),
    ];
  });
  return Object.fromEntries(entries);
}

async function up(t, host, ...args) {
  const running = launchOnTerminal(t, RICE, ['up', '--dsh', DSH, ...args], {
    cwd: host.dir,
    env: host.env,
  });
  await running.printed(/Ctrl-C stops/);
  return {
    running,
    shown: (label) => new RegExp(`^  ${label}  +(\\S+)`, 'm').exec(running.stdout)?.[1],
  };
}

test('rice up --demo runs the example to a finished shell command, and leaves nothing behind', async (t) => {
  const host = await freshHost(t);
  const { running, shown } = await up(t, host, '--demo', '--mcp-port', '0');
  assert.match(running.stdout, /SCRIPTED, not an AI/);
  const [workspace, home] = [shown('Demo workspace'), shown('Demo home')];
  const env = { ...process.env, RICE_URL: shown('MCP'), RICE_TOKEN: shown('Token') };
  const job = JSON.parse(
    await succeed(process.execPath, [path.join(ROOT, 'examples/delegate.js'), workspace], { env }),
  );
  assert.deepEqual([job.status, job.commands[0].exitCode], ['completed', 0]);
  assert.equal(fs.readFileSync(path.join(workspace, 'hello.txt'), 'utf8'), 'hello from dsh\n');

  assert.equal(processesWith(home).length, 2, 'dsh and rice');
  assert.equal(await running.stop(), 0);
  assert.deepEqual(
    [processesWith(home), fs.existsSync(path.dirname(home)), fs.existsSync(host.home)],
    [[], false, false],
  );
});

test('rice up on an empty home prints links that work, and a token on the first run on a terminal only', async (t) => {
  const host = await freshHost(t);
  const freePort = path.join(host.dir, 'free-port.yml');
  fs.writeFileSync(freePort, JSON.stringify([{ id: PLUGIN, config: { port: 0 } }]));
  const args = ['--port', '0', '--patch', OVERLAYS[0], '--patch', 'free-port.yml'];
  const logged = launch(t, RICE, ['up', '--dsh', DSH, ...args], { cwd: host.dir, env: host.env });
  await logged.printed(/Ctrl-C stops/);
  const [, file] = /The link is in (.+)/.exec(logged.stdout);
  const link = fs.readFileSync(file, 'utf8').trim();
  await Ui.login(link);
  assert.equal(fs.statSync(file).mode & 0o077, 0);
  assert.ok(!(logged.stdout + logged.stderr).includes(new URL(link).search), logged.stdout);
  assert.equal(await host.rice('token', 'list', '--json'), '[]');
  assert.deepEqual([await logged.stop(), fs.existsSync(file)], [0, false]);

  const first = await up(t, host, ...args);
  assert.doesNotMatch(first.running.stdout, /Problem/);
  assert.equal(
    (await (await Ui.login(first.shown('dsh and the panel'))).fetch(`/_dsh/${PLUGIN}/`)).status,
    200,
  );
  const client = await new Client(first.shown('MCP'), first.shown('Token')).connect();
  assert.equal((await client.call('dsh_status')).caller.name, 'default');
  const twice = await host.cli(['up', '--dsh', DSH, ...args], { cwd: host.dir });
  assert.equal(twice.code, 1);
  assert.match(twice.stderr, /already running/);
  assert.equal(await first.running.stop(), 0);

  await host.rice('token', 'revoke', 'default');
  delete host.env.MOCK_LLM_KEY;
  const { running } = await up(t, host, ...args);
  assert.doesNotMatch(running.stdout, /rice_\w{20}/);
  assert.equal(await host.rice('token', 'list', '--json'), '[]');
  assert.match(running.stdout, /Problem +dsh has no model.*API key/);
  running.child.kill('SIGKILL');
  await until('dsh and rice to follow', () => processesWith(host.home).length === 0);
});

test('install and uninstall are safe to repeat, leave the rest of the profile alone, and keep the data', async (t) => {
  const host = await freshHost(t);
  await host.rice('uninstall');
  await succeed(DSH, ['--profile', 'web', '--dump-config'], { env: host.env });
  const manifest = {
    ...readJson(host.profile, 'package.json'),
    dependencies: { neighbour: '1.0.0' },
    note: 'mine',
  };
  fs.writeFileSync(
    path.join(host.profile, 'package.json'),
    `${JSON.stringify(manifest, null, 2)}\n`,
  );
  fs.mkdirSync(path.join(host.profile, 'node_modules/neighbour'), { recursive: true });
  fs.writeFileSync(path.join(host.profile, 'node_modules/neighbour/index.js'), '// mine\n');
  host.writeSettings({ defaultWaitMs: 1234 });
  const before = snapshot(host.profile);

  await host.rice('install');
  const installed = snapshot(host.profile);
  assert.deepEqual(readJson(host.profile, 'package.json').dsh.profile.bundles, [
    ...manifest.dsh.profile.bundles,
    PLUGIN,
  ]);
  await host.newToken('kept');
  // The copy that dsh runs can install, and uninstall, itself.
  await succeed(path.join(host.state, 'plugin/bin/rice'), ['install'], { env: host.env });
  assert.deepEqual(snapshot(host.profile), installed);
  assert.equal(fs.statSync(host.state).mode & 0o077, 0);

  await succeed(path.join(host.state, 'plugin/bin/rice'), ['uninstall'], { env: host.env });
  await host.rice('uninstall');
  assert.deepEqual(snapshot(host.profile), before);
  assert.ok(!fs.existsSync(path.join(host.state, 'plugin')));
  assert.match(await host.rice('token', 'list'), /^kept /m);

  fs.writeFileSync(path.join(host.profile, 'package.json'), '{ broken');
  const broken = snapshot(host.profile);
  const { code, stderr } = await host.cli(['install']);
  assert.deepEqual([code, snapshot(host.profile)], [1, broken]);
  assert.match(stderr, /package\.json is not the manifest/);
});

test('the tarball runs a job in a fresh home, upgrades keep everything, and remove leaves nothing running', async (t) => {
  const host = await freshHost(t);
  const tarball = await pack(host, '--binary', RICE);
  const packed = JSON.parse(await succeed('tar', ['-xzOf', tarball, 'package/package.json']));
  assert.deepEqual(
    Object.keys(packed).filter((key) => /dependencies|scripts/i.test(key)),
    [],
  );
  assert.equal(`rice ${packed.version}`, await host.rice('--version'));

  await plugin(host, 'add', `./${path.basename(tarball)}`);
  const module = path.join(host.profile, 'node_modules', PLUGIN);
  const binary = path.join(module, 'bin', PLATFORM, 'rice');
  host.writeSettings({ defaultWaitMs: 1234 });
  host.token = await succeed(binary, ['token', 'create', 'main'], { env: host.env });
  await host.start();
  const job = await runJob(host, 'before-upgrade');
  const settings = fs.readFileSync(host.settingsFile, 'utf8');

  const upgrade = async (requestId, install, expectedBinary) => {
    await host.stop();
    await install();
    await host.start();
    assert.equal(readJson(module, 'package.json').version, packed.version);
    assert.equal(runningBinary(host), expectedBinary);
    assert.ok((await host.rice('connect', 'codex')).includes(`${expectedBinary} stdio`));
    assert.deepEqual(
      [
        fs.readFileSync(host.settingsFile, 'utf8'),
        (await host.mcp.call('dsh_status')).config.defaultWaitMs,
      ],
      [settings, 1234],
    );
    assert.deepEqual(await host.mcp.settle('before-upgrade'), [job]);
    await runJob(host, requestId);
  };
  await upgrade(
    'after-install',
    () => host.rice('install'),
    path.join(host.state, 'plugin/bin/rice'),
  );
  await upgrade('after-tarball', () => plugin(host, 'add', `./${path.basename(tarball)}`), binary);
  assert.deepEqual(
    fs
      .readdirSync(host.profile, { recursive: true })
      .filter((file) => file.includes('@deepseek-ai')),
    [],
  );
  assert.match(await host.rice('doctor', '--dsh', DSH), /^ok +plugin/m);

  await plugin(host, 'remove', PLUGIN);
  await until(
    'the running dsh to let rice go',
    () => processesWith(`serve\0--home\0${host.home}`).length === 0,
  );
  await host.stop();
  await host.boot();
  assert.ok((await host.ui.call('session/modelCatalog')).groups.length > 0);
  assert.deepEqual(
    [processesWith(`serve\0--home\0${host.home}`), (await host.cli(['status'])).code],
    [[], 5],
  );
  assert.match(await host.rice('token', 'list'), /^main /m);
});

test('a tarball for another platform says so, and dsh still boots', async (t) => {
  const host = await freshHost(t);
  fs.writeFileSync(path.join(host.dir, 'foreign'), 'a binary for another machine');
  const tarball = await pack(
    host,
    '--binary',
    path.join(host.dir, 'foreign'),
    '--platform',
    'win32-arm64',
  );
  assert.match(
    await plugin(host, 'add', `./${path.basename(tarball)}`),
    /Unsupported platform.*win32/,
  );
  await host.boot();
  await until('the shim to explain', () =>
    host.output.includes(`rice: this package is for win32-arm64, and this machine is ${PLATFORM}.`),
  );
  assert.match(
    (await host.cli(['doctor'])).stdout,
    new RegExp(`^fail +plugin .* no rice binary for ${PLATFORM}`, 'm'),
  );
});

test("a plugin linked from a checkout runs the checkout's build", async (t) => {
  const host = await freshHost(t);
  fs.cpSync(path.join(ROOT, 'plugin'), path.join(host.dir, 'checkout/plugin'), { recursive: true });
  fs.mkdirSync(path.join(host.dir, 'checkout/target/debug'), { recursive: true });
  fs.symlinkSync(RICE, path.join(host.dir, 'checkout/target/debug/rice'));
  await plugin(host, 'add', 'link:./checkout/plugin');
  host.writeSettings({});
  host.token = await host.newToken('main');
  await host.start();
  assert.deepEqual(processesWith(path.join(host.dir, 'checkout/target/debug/rice')), [host.pid]);
  await runJob(host, 'linked');

  await host.stop();
  await host.rice('uninstall');
  assert.ok(fs.existsSync(path.join(host.dir, 'checkout/plugin/index.js')));
});
