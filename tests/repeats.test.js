// The repeat of an accepted call gives its first receipt, whatever has changed since.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { png } from './support/png.js';
import { killAtNextSession, useSabotagedHost } from './support/sabotaged.js';

const host = useSabotagedHost();
const call = (name, args) => host.mcp.call(name, args);

const changes = {
  'the folder has moved': (_, cwd) => fs.renameSync(cwd, `${cwd}-moved`),
  'the model is no longer allowed': (t) =>
    host.configure(t, { allowedModels: ['deepseek-official/deepseek-v4-pro'] }),
};
for (const [name, change] of Object.entries(changes)) {
  test(`a create, a submit and a fork are recognised after ${name}`, async (t) => {
    const cwd = host.folder();
    fs.writeFileSync(`${cwd}/a.png`, png());
    const job = (id) => ({
      requestId: `${id}: ${name}`,
      task: `${id}: ${name}`,
      attachments: [{ path: 'a.png' }],
    });
    const create = host.spec({ cwd, ...job('first') });
    const { sessionId } = await call('session_create', create);
    await call('session_prompt', { sessionId, ...job('second') });
    const calls = [
      ['session_create', create],
      ['session_create', host.spec({ cwd, requestId: `bare: ${name}` })],
      ['session_submit', { sessionId, ...job('second') }],
      ['session_fork', { sessionId, requestId: `fork: ${name}` }],
    ];
    const receipts = async () => {
      const replies = [];
      for (const [tool, args] of calls) replies.push(await call(tool, args));
      return replies;
    };
    const first = await receipts();
    const { total } = await call('session_list');
    const asked = (await host.model.requests()).length;

    await change(t, cwd);
    assert.deepEqual(await receipts(), first);
    await host.killRice();
    assert.deepEqual(await receipts(), first);
    const other = await host.mcp.reply('session_create', { ...create, task: 'another' });
    assert.equal(other.isError, true);
    assert.equal((await call('session_list')).total, total);
    assert.equal((await host.model.requests()).length, asked);
  });
}

test('a fork during which rice dies is finished by its retry, and there is one', async () => {
  const cwd = host.folder();
  const sessionId = await host.session({ cwd });
  await call('session_prompt', { sessionId, task: 'to be forked' });
  const args = { sessionId, requestId: 'cut-fork' };
  killAtNextSession(host, host.pid);
  await assert.rejects(call('session_fork', args));
  await host.ready(host.pid);

  const fork = await call('session_fork', args);
  const { sessions } = await call('session_list', { cwd });
  assert.deepEqual(sessions.map((row) => row.sessionId).sort(), [sessionId, fork.sessionId].sort());
  const result = await call('session_prompt', { sessionId: fork.sessionId, task: 'in the fork' });
  assert.equal(result.status, 'completed');
});
