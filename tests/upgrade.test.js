// A home that an earlier release made and used opens whole. `fixtures/make-home.js` says how it was made.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { DatabaseSync } from 'node:sqlite';
import { after, before, describe, test } from 'node:test';
import { DSH } from './support/host.js';
import { Client } from './support/mcp.js';
import { PROJECT, PortableHost } from './support/portable.js';

const FIXTURES = `${import.meta.dirname}/fixtures`;

/** Jobs expire after 30 days, so a store of format 1 is dated today. Its newest writes stay in its WAL file. */
function makeRecent(store, madeAt) {
  const db = new DatabaseSync(store);
  const age = Date.now() - madeAt;
  db.exec(`UPDATE requests SET created_at = created_at + ${age}, settled_at = settled_at + ${age}`);
  const files = [store, `${store}-wal`].map((file) => [file, fs.readFileSync(file)]);
  db.close();
  for (const [file, bytes] of files) fs.writeFileSync(file, bytes);
}

const homes = fs.globSync('home-*', { cwd: FIXTURES });
assert.ok(homes.length > 0, `${FIXTURES} has no home`);

for (const name of homes) {
  describe(name, () => {
    const fixture = `${FIXTURES}/${name}`;
    const { madeAt, tokens, calls, results } = JSON.parse(
      fs.readFileSync(`${fixture}/expected.json`, 'utf8'),
    );
    const host = new PortableHost();
    const call = (tool, args) => host.mcp.call(tool, args);
    const sessionOf = (id) => calls.find(({ args }) => args.requestId === id).sessionId;

    before(async () => {
      await host.prepare();
      for (const file of fs.globSync(`${host.state}/store.db*`)) fs.rmSync(file);
      fs.cpSync(`${fixture}/home`, host.home, { recursive: true });
      makeRecent(`${host.state}/store.db`, madeAt);
      fs.cpSync(`${fixture}/project`, host.project, { recursive: true });
      await host.rice('install', '--dsh', DSH);
      host.token = tokens.main;
      await host.start();
    });
    after(() => host.dispose());

    test('every settled job has all of its result', async () => {
      for (const result of results) {
        // The first release gave such a job the time of its last event, which is not how long it ran.
        if (result.status === 'interrupted') delete result.durationMs;
        const args = { requestId: result.requestId, detail: 'full' };
        assert.partialDeepStrictEqual((await host.mcp.reply('session_result', args)).value, result);
      }
    });

    test('jobs that were running or queued at the stop are interrupted or parked', async () => {
      const rows = await host.mcp.settle('running', 'queued', 'parked', 'parked-steer');
      assert.deepEqual(
        rows.map((row) => row.status),
        ['interrupted', 'parked', 'parked', 'parked'],
      );
      assert.equal((await call('request_list')).requests.length, results.length + rows.length);
    });

    test('tokens keep their rights, and settings their values', async () => {
      const limited = await host.client(tokens.limited);
      const wider = [{ cwd: '/usr' }, { cwd: PROJECT, permission: 'workspace-write' }];
      for (const more of wider)
        await limited.refused('session_create', host.spec(more), 'forbidden');
      assert.equal((await new Client(host.url, tokens.revoked).start('ping').done).status, 401);
      assert.partialDeepStrictEqual((await call('dsh_status')).config, {
        defaultWaitMs: 1234,
        approvalTimeoutMs: 90_000,
        maxDelegationDepth: 1,
      });
      assert.equal(
        fs.readFileSync(host.settingsFile, 'utf8'),
        fs.readFileSync(`${fixture}/home/profiles/web/cordis.patch.yml`, 'utf8'),
      );
    });

    test('a retry of each call is recognised, and its id is still refused for anything else', async () => {
      for (const { caller, tool, args, sessionId } of calls) {
        const client = await host.client(tokens[caller]);
        const { text, value } = await client.reply(tool, args);
        assert.equal(value.sessionId, sessionId, `${args.requestId}: ${text}`);
        const other = tool === 'session_fork' ? { atSeq: 3 } : { task: 'something else' };
        await client.refused(tool, { ...args, ...other }, 'conflict');
      }
      const sessions = new Set(calls.map((sent) => sent.sessionId));
      assert.equal((await call('session_list')).total, sessions.size);
      assert.deepEqual(await host.model.requests(), []);
    });

    test('parked jobs run when resumed, with their text and images', async () => {
      const answers = {
        queued: 'echo: queued at the stop',
        parked: 'images: 1',
        'parked-steer': 'echo: steered',
      };
      for (const [itemId, answer] of Object.entries(answers)) {
        await call('session_queue', { sessionId: sessionOf(itemId), action: 'resume', itemId });
        assert.equal((await host.mcp.settle(itemId))[0].assistantTail, answer);
      }
    });

    test('old sessions take new jobs', async () => {
      for (const id of ['completed', 'fork', 'limited']) {
        const args = { sessionId: sessionOf(id), task: 'go on', timeoutMs: 120_000 };
        assert.equal((await call('session_prompt', args)).assistantTail, 'echo: go on');
      }
    });
  });
}
