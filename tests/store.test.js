// The store: backing it up, restoring it, and what callers see when it is large or failing.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { DatabaseSync } from 'node:sqlite';
import { test } from 'node:test';
import { Host, ROOT, useHost } from './support/host.js';
import { MIB, bytesReadByMainThread } from './support/proc.js';
import { until } from './support/wait.js';

const host = useHost();
const store = `${host.state}/store.db`;
const call = (name, args) => host.mcp.call(name, args);

function sql(file, statements) {
  const db = new DatabaseSync(file, { timeout: 10_000 });
  db.exec(statements);
  db.close();
}

/** Makes a job and a token, and gives a check that both are there. */
async function valuables(name) {
  const token = await host.newToken(name);
  const sessionId = await host.session();
  const result = await call('session_prompt', { sessionId, requestId: name, task: name });
  return async () => {
    const client = await host.client(token);
    assert.deepEqual(await client.call('session_result', { requestId: name }), result);
  };
}

test('a copy of store.db alone, after an orderly stop, holds every job and token', async () => {
  const areThere = await valuables('copied');
  await host.stop();
  fs.copyFileSync(store, `${host.dir}/copy.db`);
  for (const file of fs.globSync(`${store}*`)) fs.rmSync(file);
  fs.copyFileSync(`${host.dir}/copy.db`, store);
  await host.start();
  await areThere();
});

test('a backup of a running rice is restored by copying it over store.db', async () => {
  const areThere = await valuables('backed-up');
  const backup = `${host.dir}/backup.db`;
  await host.rice('backup', backup);
  assert.equal(fs.statSync(backup).mode & 0o077, 0, 'others can read the backup');
  await valuables('later');
  await host.stop();
  fs.copyFileSync(backup, store);
  await host.start();
  await areThere();
  assert.deepEqual(await host.mcp.statuses('later'), ['not-found']);
  assert.doesNotMatch(await host.rice('token', 'list'), /later/);
});

for (const [table, what] of [
  ['tokens', 'token'],
  ['clients', 'MCP session'],
]) {
  test(`a known ${what} gets 503 while the store cannot be read, and works afterwards`, async () => {
    const client = await host.client(host.token);
    const status = async () => (await client.start('ping').done).status;
    // A new process has nothing in memory.
    await host.killRice();
    sql(store, `ALTER TABLE ${table} RENAME TO hidden`);
    try {
      const refusal = await until('a refusal', async () => {
        const seen = await status();
        return seen !== 200 && seen;
      });
      assert.equal(refusal, 503);
    } finally {
      sql(store, `ALTER TABLE hidden RENAME TO ${table}`);
    }
    await until('the store to be read again', async () => (await status()) === 200);
  });
}

test('a write that fails takes no other write with it', async (t) => {
  const cwd = host.folder();
  const sessions = await Promise.all(Array.from({ length: 12 }, () => host.session({ cwd })));
  sql(
    store,
    `CREATE TRIGGER refuse BEFORE INSERT ON jobs WHEN new.id LIKE 'refused-%'
     BEGIN SELECT RAISE(ABORT, 'refused by the test'); END`,
  );
  t.after(() => sql(store, 'DROP TRIGGER refuse'));
  const ids = sessions.map((_, n) => (n % 3 === 1 ? `refused-${n}` : `taken-${n}`));

  // While another connection holds the write lock, rice's writes gather into one batch.
  const blocker = new DatabaseSync(store, { timeout: 10_000 });
  blocker.exec('BEGIN IMMEDIATE');
  const replies = sessions.map((sessionId, n) =>
    host.mcp.reply('session_submit', { sessionId, requestId: ids[n], task: ids[n] }),
  );
  await until('the calls', async () => (await host.stats()).openCalls > ids.length).finally(() =>
    blocker.close(),
  );
  assert.deepEqual(
    (await Promise.all(replies)).map((reply) => reply.isError),
    ids.map((id) => id.startsWith('refused')),
  );
  assert.deepEqual(
    (await host.mcp.settle(...ids)).map((row) => row.status),
    ids.map((id) => (id.startsWith('refused') ? 'not-found' : 'completed')),
  );
});

test("listing 100,000 jobs for a token with roots reads nothing on the actors' thread", async (t) => {
  const large = await new Host().prepare({ authToken: 'on-a-large-store' });
  t.after(() => large.dispose());
  large.token = 'on-a-large-store';
  const root = large.folder();
  const file = `${large.state}/store.db`;
  for (const stale of fs.globSync(`${file}*`)) fs.rmSync(stale);
  // Format 1 never changes, and every release reads it. Only the oldest job is within the root.
  sql(
    file,
    `${fs.readFileSync(`${ROOT}/src/store/migrations/1.sql`)}
     PRAGMA user_version = 1;
     WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
     INSERT INTO requests SELECT 'job-' || n, 'session-' || n, iif(n = 1, '${root}', '/elsewhere/' || n), 'main', 0,
       '', 0, ${Date.now()}, ${Date.now()}, 'cancelled', NULL, 'a task', '[]', '', NULL FROM numbers`,
  );
  const token = await large.newToken('rooted', '--root', root);
  await large.start();
  const client = await large.client(token);

  const before = bytesReadByMainThread(large.pid);
  const { requests } = await client.call('request_list');
  const read = bytesReadByMainThread(large.pid) - before;
  assert.deepEqual(
    requests.map((row) => row.requestId),
    ['job-1'],
  );
  assert.ok(read < MIB / 4, `${read} bytes`);
});
