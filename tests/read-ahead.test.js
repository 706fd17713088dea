// At rest, rice reads every log ahead. After a restart, what it saved stands in for the logs that have not changed.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { before, test } from 'node:test';
import { useHost } from './support/host.js';
import { logFile, readLog, writeLog } from './support/logs.js';
import { untilTurns } from './support/observe.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
const titles = async () => (await call('session_list')).sessions.map(({ title }) => title).sort();
const sessions = {};
let typed;

/** Restarts rice and dsh, does `meanwhile` between, and waits until the logs have been read. */
async function restartAndRest(meanwhile) {
  const rounds = () => fs.readFileSync(`${host.state}/rice.log`, 'utf8').split('read ahead').length;
  await host.stop();
  meanwhile?.();
  const earlier = rounds();
  await host.start();
  await until('the logs to be read ahead', () => rounds() > earlier);
}

async function replies() {
  const sessionId = sessions.kept;
  return {
    list: await call('session_list'),
    poll: await call('session_poll', { sessionIds: Object.values(sessions) }),
    meta: await call('session_meta', { sessionId }),
    history: await call('session_history', { sessionId }),
    result: await call('session_result', { sessionId, requestId: typed, detail: 'full' }),
    search: await call('session_search', { query: 'said in' }),
  };
}

before(async () => {
  await until('the host', () => host.mcp);
  for (const title of ['kept', 'changed', 'deleted']) {
    sessions[title] = await host.session({ title, permission: 'read-only' });
    await call('session_prompt', { sessionId: sessions[title], task: `said in ${title}` });
  }
  typed = await host.ui.type(sessions.kept, '@bash echo typed');
  await untilTurns(host, sessions.kept, 2);
});

test('after a restart, a dsh that can neither list nor read gives the same replies', async () => {
  await host.restart();
  const fromLogs = await replies();
  assert.equal(fromLogs.search.results.length, 3);
  await restartAndRest(() => {
    for (const file of fs.globSync(`${host.state}/history.db*`)) fs.rmSync(file);
  });

  const remove = [
    ['sessionQuery', 'observeSession'],
    ['sessionQuery', 'listSessions'],
  ];
  const name = `${import.meta.dirname}/support/saboteur.js`;
  host.patch([{ insert: [{ id: 'saboteur', name, config: { remove } }] }]);
  await host.restart();
  host.patches.pop();
  assert.deepEqual(await replies(), fromLogs);
});

test('logs that were changed, added or deleted since are found so', async () => {
  await restartAndRest(() => {
    const file = logFile(host.home, sessions.changed);
    const [header, ...events] = readLog(file);
    const retitled = (title) =>
      events.map((event) =>
        event.type === 'session/title' ? { ...event, data: { ...event.data, title } } : event,
      );
    writeLog(file, [header, ...retitled('changed since')]);
    const id = `session-${crypto.randomUUID()}`;
    const added = path.resolve(file, '../..', id, path.basename(file));
    fs.mkdirSync(path.dirname(added));
    writeLog(added, [{ ...header, id }, ...retitled('added')]);
    fs.rmSync(path.dirname(logFile(host.home, sessions.deleted)), { recursive: true });
  });
  assert.deepEqual(await titles(), ['added', 'changed since', 'kept']);
  await host.mcp.refused('session_meta', { sessionId: sessions.deleted }, 'not_found');
  for (const [file, table] of [
    ['history.db', 'entries'],
    ['folds.db', 'folds'],
  ]) {
    const db = new DatabaseSync(`${host.state}/${file}`, { readOnly: true });
    const rows = db.prepare(`SELECT 1 FROM ${table} WHERE session = ?`);
    assert.deepEqual(
      [rows.all(sessions.deleted).length, rows.all(sessions.kept).length > 0],
      [0, true],
    );
    db.close();
  }
});

test('a session goes on from its saved fold, and one in use is not taken for one at rest', async () => {
  await host.restart();
  const sessionId = sessions.kept;
  const state = async () =>
    (await call('session_poll', { sessionIds: [sessionId] })).sessions[0].state;
  assert.equal(await state(), 'inactive');
  const { assistantTail } = await call('session_prompt', { sessionId, task: '@echo once more' });
  assert.equal(assistantTail, 'once more');
  await host.killRice();
  host.mcp = await host.client(host.token);
  assert.equal(await state(), 'idle');
  assert.equal((await call('session_meta', { sessionId })).turn.completed, 3);
});

test('damaged saved folds cost nothing but time', async () => {
  await host.stop();
  for (const file of fs.globSync(`${host.state}/folds.db*`))
    fs.writeFileSync(file, 'rubbish '.repeat(1000));
  await host.start();
  assert.equal((await titles()).length, 3);
  assert.equal((await call('session_meta', { sessionId: sessions.kept })).turn.completed, 3);
});
