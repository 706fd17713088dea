// rice and dsh are killed while a copy is made and while changes land. The folder is never left half changed.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { dirtyCheckout, sh } from './support/checkout.js';
import { MODEL, useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost({ defaultModel: `${MODEL.provider}/${MODEL.model}` }, () => {
  host.env.XDG_CACHE_HOME = path.join(host.dir, 'cache');
});

const FILES = 1500;
const names = Array.from({ length: FILES }, (_, n) => `many/${String(n).padStart(4, '0')}`);
const checkout = () =>
  dirtyCheckout(host, Object.fromEntries(names.map((name) => [name, 'old\n'])));
const EDIT = '@bash for file in many/*; do echo new >> $file; done';

/** How many of the files have the job's line. */
const changed = (cwd) =>
  names.filter((name) => fs.readFileSync(path.join(cwd, name), 'utf8') === 'old\nnew\n').length;

/** Stops rice dead at the moment when `isDue`. A timer would miss it, so this spins. */
async function freezeWhen(isDue) {
  for (const deadline = Date.now() + 120_000; !isDue(); await new Promise(setImmediate))
    assert.ok(Date.now() < deadline, 'the moment never came');
  process.kill(host.pid, 'SIGSTOP');
}

const faults = {
  rice: () => host.killRice(),
  'rice and dsh': () => {
    host.dsh.kill('SIGKILL');
    process.kill(host.pid, 'SIGKILL');
    return host.restart('SIGKILL');
  },
};

const hasStarted = (cwd) => () => fs.readFileSync(path.join(cwd, names[0]), 'utf8') !== 'old\n';

async function assertLandedOnce(cwd, requestId) {
  await host.mcp.settle(requestId);
  const result = await host.mcp.call('session_result', { requestId });
  assert.deepEqual([result.ok, result.diff.state, result.diff.files], [true, 'applied', FILES]);
  assert.equal(changed(cwd), FILES);
  assert.equal(await sh(cwd, 'ls -A | grep -c rice || true'), '0');
}

for (const [victim, kill] of Object.entries(faults)) {
  test(`a job goes on after ${victim} died while its copy was made`, async () => {
    const cwd = await checkout();
    const copied = path.join(host.dir, 'cache/rice/copies/*/*/work', path.basename(cwd), 'many');
    const requestId = `copying ${victim}`;
    host.mcp.startTool('job_run', { cwd, task: EDIT, requestId });
    await freezeWhen(() => fs.globSync(copied).length > 0);
    await kill();
    await assertLandedOnce(cwd, requestId);
  });

  test(`a job lands whole after ${victim} died in the middle of its landing`, async () => {
    const cwd = await checkout();
    const requestId = `landing ${victim}`;
    await host.mcp.call('job_run', { cwd, task: EDIT, requestId, waitMs: 0 });
    await freezeWhen(hasStarted(cwd));
    await kill();
    await assertLandedOnce(cwd, requestId);
  });
}

test('an apply that a kill cuts short is rolled back or finished, with no call', async (t) => {
  const cwd = await checkout();
  const sessionId = await host.session({ cwd });
  const { requestId } = await host.mcp.call('session_prompt', {
    sessionId,
    task: EDIT,
    timeoutMs: 120_000,
  });
  await host.mcp.call('job_undo', { requestId });
  host.mcp.startTool('job_apply', { requestId });
  await freezeWhen(hasStarted(cwd));
  t.diagnostic(`killed with ${changed(cwd)} of ${FILES} files written`);
  await host.killRice();
  await until('the recovery', () => fs.globSync('.rice-landing-*', { cwd }).length === 0);
  assert.ok([0, FILES].includes(changed(cwd)));
  await host.mcp.call('job_apply', { requestId });
  assert.equal(changed(cwd), FILES);
});
