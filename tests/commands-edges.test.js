// Commands and settings where a reply is large, a stream is broken, or a session is not as idle as it looks.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { test } from 'node:test';
import { checkout } from './support/checkout.js';
import { PLUGIN, RICE, useHost } from './support/host.js';

const host = useHost();

/** A home that dsh has never run in, and the arguments that name it. */
function spareHome() {
  const home = host.folder();
  const profile = `${home}/profiles/web`;
  fs.mkdirSync(profile, { recursive: true });
  fs.writeFileSync(`${profile}/package.json`, '{"dsh": {"profile": {"bundles": []}}}');
  return { profile, args: ['--home', home] };
}

test('commands read a reply that is over the limit for one', async (t) => {
  const names = Array.from({ length: 800 }, (_, n) => `${'a'.repeat(50)}.${n}.test`);
  await host.configure(t, { allowedHosts: names });
  assert.match(await host.rice('status'), /Jobs +0 running/);
  assert.deepEqual(JSON.parse(await host.rice('status', '--json')).config.allowedHosts, names);
  const { checks } = JSON.parse((await host.cli(['doctor', '--json'])).stdout);
  assert.equal(checks.find((check) => check.name === 'server').status, 'ok');
  assert.ok(JSON.parse(await host.rice('call', 'dsh_status')).resultId, 'rice call still pages');
});

test('a standard error that cannot be written changes no exit status', () => {
  const full = fs.openSync('/dev/full', 'w');
  const exitOf = (...args) =>
    spawnSync(RICE, args, { env: host.env, stdio: ['ignore', 'ignore', full] }).status;
  const { args } = spareHome();
  assert.deepEqual(
    [
      exitOf(...args, 'status'),
      exitOf(...args, 'config', 'set', 'port', '0'),
      exitOf('backup', `${host.folder()}/copy.db`),
    ],
    [5, 0, 0],
  );
  fs.closeSync(full);
});

test('rice up goes on after dsh has printed what is not UTF-8', async () => {
  const dsh = `${host.folder()}/dsh`;
  const script = `[ "$1" = --version ] && exec echo 9.0.0\nprintf 'caf\\351\\r\\nlater\\n'`;
  fs.writeFileSync(dsh, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const { stdout, stderr } = await host.cli([...spareHome().args, 'up', '--dsh', dsh]);
  assert.equal(stdout, 'caf\ufffd\nlater\n', stderr);
});

test('a selfToolset that is not applied gives sessions the fewest tools', async () => {
  const { profile, args } = spareHome();
  const misplaced = `- id: ${PLUGIN}\n  config:\n  selfToolset: jobs\n`;
  fs.writeFileSync(`${profile}/cordis.patch.yml`, misplaced);
  assert.equal((await host.cli([...args, 'config', 'get', 'selfToolset'])).stdout, 'jobs\n');
});

test('attachmentAllowedHosts takes an origin, as its check does', async (t) => {
  const server = http.createServer((_, response) => response.writeHead(404).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const origin = `http://127.0.0.1:${server.address().port}`;
  await host.configure(t, { attachmentAllowedHosts: [`${origin}/`] });
  const job = { sessionId: await host.session(), task: 'x', attachments: [{ url: origin }] };
  assert.match((await host.mcp.reply('session_submit', job)).text, /the server answered 404/);
});

test("prune leaves the copy of a job's session that a person has taken up", async () => {
  const job = { cwd: checkout(host), task: '@bash touch new', apply: false, waitMs: 120_000 };
  const { sessionId } = await host.mcp.call('job_run', job);
  const { items } = await host.ui.call('session/list', { _request: {} });
  const copy = items.find((item) => item.sessionId === sessionId).cwd;
  await host.ui.type(sessionId, '@gate person');
  await host.model.reached('@gate person');
  const pruned = (...args) => host.rice('prune', '--older-than', '0s', '--json', ...args);
  const lists = (await pruned('--dry-run')) + (await pruned());
  assert.deepEqual([fs.existsSync(`${copy}/new`), lists.includes(sessionId)], [true, false]);
});
