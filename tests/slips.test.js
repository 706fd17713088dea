// Input that is nearly right: it works, or the error says what would.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { crc32 } from 'node:zlib';
import { useHost } from './support/host.js';
import { png } from './support/png.js';

const host = useHost({ allowedHosts: ['notes.example'] });

test("an app's Origin passes once its name is listed, and a refusal has no id", async () => {
  const ping = (origin) => host.mcp.start('ping', {}, { headers: { origin } }).done;
  assert.equal((await ping('app://notes.example')).status, 200);
  for (const origin of ['app://other.example', 'app://localhost', 'null']) {
    const { status, text } = await ping(origin);
    assert.deepEqual([status, 'id' in JSON.parse(text)], [403, false], origin);
  }
});

test("an image's near name is offered within the caller's rights, and a limit has its number", async () => {
  const cwd = host.folder();
  const elsewhere = host.folder();
  for (const folder of [cwd, elsewhere]) fs.writeFileSync(`${folder}/Shot 9.41\u202fAM.png`, png());
  // dsh judges the size by the header.
  const tall = Buffer.from(png(0, 16));
  tall.writeUInt32BE(12_000, 20);
  tall.writeUInt32BE(crc32(tall.subarray(12, 29)), 29);
  fs.writeFileSync(`${cwd}/tall.png`, tall);
  const client = await host.client(await host.newToken('limited', '--root', cwd));
  const sessionId = await host.session({ cwd }, client);
  const refusal = async (path) => {
    const { value } = await client.reply('session_submit', {
      sessionId,
      task: 'Look',
      attachments: [{ path }],
    });
    return `${value.error} ${value.hint}`;
  };
  assert.match(await refusal('Shot 9.41 AM.png'), /has "Shot 9.41\\u\{202f\}AM.png"/);
  assert.doesNotMatch(await refusal(`${elsewhere}/Shot 9.41 AM.png`), /202f/);
  assert.match(await refusal('tall.png'), /8192/);
});

test('a task with what dsh would misread as a reference is refused with the cause', async () => {
  const sessionId = await host.session();
  const task = 'Parse dsh-session:abc';
  await host.mcp.refused(
    'session_prompt',
    { sessionId, task },
    'invalid_argument',
    /dsh-session:abc.*space/,
  );
  const spaced = { sessionId, task: task.replace(':', ': '), timeoutMs: 120_000 };
  assert.equal((await host.mcp.call('session_prompt', spaced)).ok, true);
});

test('a list of too many values is refused by that limit on every other way in', async () => {
  const args = { requestIds: Array(20_001).fill('x') };
  const text = JSON.stringify(args);
  const limit = /over the limit of 20000 values/;
  await host.mcp.refused(
    'session_poll',
    { requestIds: JSON.stringify(args.requestIds) },
    'too_large',
    limit,
  );
  await host.mcp.refused(
    'bridge_call',
    { endpoint: 'session/list', args: text },
    'too_large',
    limit,
  );
  assert.match((await host.operator('call', { tool: 'session_poll', args })).value.error, limit);
  assert.match((await host.cli(['call', 'session_poll', '-'], { input: text })).stdout, limit);
  await host.session({ requestId: 'native', task: `@tool rice_session_poll ${text}` });
  assert.match((await host.mcp.settle('native'))[0].toolErrors.last.error, limit);
});
