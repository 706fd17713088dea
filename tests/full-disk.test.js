// A full disk refuses new work. Stopping work and taking rights away need no room on it.

import assert from 'node:assert/strict';
import { after, afterEach, before, test } from 'node:test';
import { ENDLESS, endlessStarted, endlessStopped } from './support/endless.js';
import { SmallDiskHost } from './support/small-disk.js';
import { until } from './support/wait.js';

const host = new SmallDiskHost();
before(async () => (await host.prepare()).start());
afterEach(() => host.makeRoom());
after(() => host.dispose());
const call = (name, args) => host.mcp.call(name, args);

/** Fills the disk, and sees that rice cannot write. */
async function fillDisk() {
  host.fillDisk();
  await host.mcp.refused('session_create', host.spec(), 'overloaded', /disk is full/);
}

test('a full disk refuses new jobs clearly and acknowledges none; results can still be read', async () => {
  const sessionId = await host.session();
  const earlier = await call('session_prompt', { sessionId, task: 'while there was room' });
  await fillDisk();
  const job = { sessionId, requestId: 'no-room', task: 'when there was none' };
  await host.mcp.refused('session_submit', job, 'overloaded', /disk is full/);
  const reader = await host.client(host.token);
  assert.deepEqual(
    [await reader.statuses('no-room'), await host.model.asked(job.task)],
    [['not-found'], []],
  );
  assert.deepEqual(await reader.call('session_result', { requestId: earlier.requestId }), earlier);

  host.makeRoom();
  assert.equal((await call('session_prompt', job)).status, 'completed');
});

for (const [by, fateOfNext] of [
  ['sessionId', 'parked'],
  ['requestId', 'completed'],
]) {
  test(`a cancel by ${by} stops the command first, and is recorded when there is room`, async () => {
    const cwd = host.folder();
    const requestId = `writing-${by}`;
    const next = `next-${by}`;
    const sessionId = await host.session({ cwd, requestId, task: ENDLESS });
    await call('session_submit', { sessionId, requestId: next, task: next });
    await endlessStarted(cwd);
    await fillDisk();

    const reply = await call('session_cancel', { [by]: { sessionId, requestId }[by] });
    assert.equal(reply.cancelled, true);
    assert.match(reply.note, /disk|record/);
    await endlessStopped(cwd);

    host.makeRoom();
    const fates = async () => (await host.mcp.settle(requestId, next)).map((row) => row.status);
    assert.deepEqual(await fates(), ['cancelled', fateOfNext]);
    await host.killRice();
    assert.deepEqual(await fates(), ['cancelled', fateOfNext]);
    assert.equal((await host.model.asked(next)).length, fateOfNext === 'parked' ? 0 : 1);
  });
}

const revokes = {
  async panel(name) {
    const { status, value } = await host.operator('tokens/revoke', { name });
    assert.equal(status, 200, JSON.stringify(value));
  },
  command: (name) => host.rice('token', 'revoke', name),
};
for (const [name, revoke] of Object.entries(revokes)) {
  test(`a revoke from the ${name} applies, and is recorded when there is room`, async () => {
    const client = await host.client(await host.newToken(name));
    const status = async () => (await client.start('ping').done).status;
    await fillDisk();
    await revoke(name);
    await until('the token to be refused', async () => (await status()) === 401);

    host.makeRoom();
    await until('the record', async () => !(await host.rice('token', 'list')).includes(name));
    await host.killRice();
    assert.equal(await status(), 401);
  });
}

test('retries of a fork that could not be recorded leave one fork', async () => {
  const cwd = host.folder();
  const sessionId = await host.session({ cwd });
  await call('session_prompt', { sessionId, task: 'to be forked' });
  await fillDisk();
  const args = { sessionId, requestId: 'fork' };
  for (let tries = 0; tries < 3; tries++)
    await host.mcp.refused('session_fork', args, 'overloaded', /disk is full/);
  host.makeRoom();
  await call('session_fork', args);
  assert.equal((await call('session_list', { cwd })).total, 2);
});
