// An unusual dsh: it lacks one of the members that confinement wraps, and has a sandbox runner of the user's.

import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';
import { put, rooted, say } from './support/confined.js';
import { useHost } from './support/host.js';

// Its file service has lost a method, which no tool of these tests needs.
const OLDER = `import { LocalFileSystem } from '@deepseek-ai/dsh-fs-local';
delete LocalFileSystem.prototype.readByteRange;
export function apply() {}`;

const host = useHost({}, () => {
  const name = put(path.join(host.profile, 'older.js'), OLDER);
  const runnerCommand = ['env', 'RUNNER=of the user', 'bwrap'];
  host.patch([
    { insert: [{ id: 'older', name }] },
    { id: 'sandbox', config: { runnerCommand, runnerFailureSignatures: ['bwrap: '] } },
  ]);
});

test("a limited token's job is refused by name, and other jobs run", async (t) => {
  const cwd = host.folder();
  const client = await rooted(host, cwd);
  const sessionId = await host.session({ cwd });
  const named = /fs\.readByteRange is unavailable.*requireConfinement/;
  await client.refused('session_create', host.spec({ cwd }), 'forbidden', named);
  await client.refused('session_prompt', { sessionId, task: 'hello' }, 'forbidden', named);
  assert.match(await say(host.mcp, sessionId, '@bash echo ran'), /^tool-result: ran/);

  await t.test('unless requireConfinement is off', async (t) => {
    await host.configure(t, { requireConfinement: false });
    assert.match(await say(client, sessionId, '@bash echo ran'), /^tool-result: ran/);
  });
  assert.match(
    await say(host.mcp, sessionId, '@bash echo ran'),
    new RegExp(`^tool-error.*${named.source}`),
  );
});

test("the user's own sandbox runner is kept", async () => {
  const said = await say(host.mcp, await host.session(), `@bash echo $RUNNER; ls ${host.profile}`);
  assert.match(said, /of the user[^]*No such file/);
});

test('rice doctor names what is missing', async () => {
  assert.match((await host.cli(['doctor'])).stdout, /confinement.*fs\.readByteRange/);
});
