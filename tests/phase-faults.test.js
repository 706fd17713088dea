// rice and dsh are killed in each phase of a job_run. The job lands whole or not at all, and its turn never runs twice.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { Checkout } from './support/checkout-jobs.js';
import { useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
const row = async (id) => (await call('session_poll', { requestIds: [id], waitMs: 0 })).requests[0];
const inPhase = (id, phase) => until(phase, async () => (await row(id)).phase === phase);

/** Stops rice at the first change in `folder`. */
function freezeAtChange(folder) {
  return new Promise((resolve) => {
    const watcher = fs.watch(folder, () => {
      process.kill(host.pid, 'SIGSTOP');
      watcher.close();
      resolve();
    });
  });
}

const kills = {
  rice: () => host.killRice(),
  async dsh() {
    host.dsh.kill('SIGKILL');
    process.kill(host.pid, 'SIGKILL');
    await host.start();
  },
};

/** Each sends the job, returns when it is in that phase, and gives what lets it go on. */
const phases = {
  async waiting({ id, send }) {
    const sessionId = await host.session({ task: '@gate never' });
    const first = `before-${id}`;
    await call('session_submit', { sessionId, requestId: first, task: 'first' });
    await call('session_cancel', { sessionId });
    await send({ after: [first] });
    await inPhase(id, 'waiting');
    return () => call('session_queue', { sessionId, action: 'resume' });
  },
  async preparing({ id, send }) {
    send().catch(() => {});
    await inPhase(id, 'preparing');
  },
  async working({ id, send }) {
    await send({ task: `[${id}]\n@gate ${id}\n@bash ${Checkout.change(id)}` });
    await host.model.reached(`@gate ${id}`);
    return () => host.model.open(id);
  },
  async checking({ id, send }) {
    const gate = `${host.folder()}/open`;
    await send({ verify: `until [ -e ${gate} ]; do sleep 0.05; done; ${Checkout.check(id)}` });
    await inPhase(id, 'checking');
    return () => fs.writeFileSync(gate, '');
  },
  async landing({ checkout, send }) {
    const frozen = freezeAtChange(`${checkout.cwd}/added`);
    send().catch(() => {});
    await frozen;
  },
};

for (const [phase, reach] of Object.entries(phases)) {
  for (const [victim, kill] of Object.entries(kills)) {
    test(`${victim} is killed while a job is ${phase}`, async () => {
      const id = `${phase}-${victim}`;
      const checkout = new Checkout(host.folder(), [id]);
      const args = {
        cwd: checkout.cwd,
        requestId: id,
        task: `[${id}]\n@bash ${Checkout.change(id)}`,
        verify: Checkout.check(id),
        waitMs: 0,
      };
      const send = (more) => call('job_run', Object.assign(args, more));
      const release = await reach({ id, checkout, send });
      await kill();
      await release?.();

      await send();
      const [result] = await host.mcp.settle(id);
      const isCut = phase === 'working' && victim === 'dsh';
      assert.deepEqual(
        [result.status, result.ok, checkout.has(id)],
        isCut ? ['interrupted', false, 'none'] : ['completed', true, 'all'],
        JSON.stringify(result),
      );
      assert.ok(checkout.isOtherwiseUnchanged());
      assert.equal((await host.model.asked(`[${id}]`)).length, 1);
      assert.equal((await call('session_list', { cwd: checkout.cwd })).total, 1);
    });
  }
}

test('an undo and an apply during which rice is killed leave all of the changes or none', async () => {
  const requestId = 'back-and-forth';
  const checkout = new Checkout(host.folder(), [requestId]);
  const task = `@bash ${Checkout.change(requestId)}`;
  await call('job_run', { cwd: checkout.cwd, requestId, task, waitMs: 120_000 });
  for (const [tool, outcome] of [
    ['job_undo', 'none'],
    ['job_apply', 'all'],
  ]) {
    const frozen = freezeAtChange(`${checkout.cwd}/added`);
    call(tool, { requestId }).catch(() => {});
    await frozen;
    await host.killRice();
    await until('the folder and the result to agree', async () => {
      const { diff } = await call('session_result', { requestId });
      return checkout.has(requestId) === (diff.state === 'applied' ? 'all' : 'none');
    });
    await call(tool, { requestId });
    assert.deepEqual([checkout.has(requestId), checkout.isOtherwiseUnchanged()], [outcome, true]);
  }
});
