// A cordis.patch.yml that was written for the original plugin has the same effect here.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ROOT, useHost } from './support/host.js';
import { Client } from './support/mcp.js';
import { riceStatus, untilWaiting } from './support/observe.js';
import { until } from './support/wait.js';

const TOKEN = 'kP3v-original_token-9xQ';
const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8');
const ORIGINAL = read('tests/clients/original.patch.yml').replace('port: 5642', 'port: 0');

const host = useHost({}, () => {
  fs.writeFileSync(host.settingsFile, ORIGINAL);
  host.token = TOKEN;
});
const httpStatus = async (token, headers) =>
  (await new Client(host.url, token).start('ping', {}, { headers }).done).status;

/** Saves the file by hand with a `sessionTtlMs` of its own, and gives the status once that is in force. */
let saves = 0;
function save(text) {
  const mark = ++saves;
  fs.writeFileSync(host.settingsFile, text.replace(/(?<=sessionTtlMs: "?)\d+/, 3_600_000 + mark));
  return until('the settings to apply', async () =>
    [await riceStatus(host)].find(({ config }) => config.sessionTtlMs === 3_600_000 + mark),
  );
}

test('authToken opens the port, and is shown nowhere', async () => {
  assert.deepEqual(
    [await httpStatus(TOKEN), await httpStatus(), await httpStatus(`${TOKEN}x`)],
    [200, 401, 401],
  );
  const { text, value } = await host.mcp.reply('dsh_status');
  assert.deepEqual([value.problems, value.caller.name, value.stats.selfTools], [[], 'config', 0]);
  assert.ok(!text.includes(TOKEN) && !host.output.includes(TOKEN));
  assert.deepEqual(
    [
      await httpStatus(TOKEN, { host: 'dsh.example' }),
      await httpStatus(TOKEN, { host: 'other.example' }),
    ],
    [200, 403],
  );
});

test('allowedModels is switched on by having entries', async () => {
  const sessionId = await host.session();
  const result = await host.mcp.call('session_prompt', {
    sessionId,
    task: 'allowed',
    timeoutMs: 60_000,
  });
  assert.deepEqual([result.assistantTail, result.detail], ['echo: allowed', 'normal']);
  const other = { provider: 'deepseek-official', model: 'deepseek-v4-pro' };
  await host.mcp.refused(
    'session_create',
    host.spec(other),
    'forbidden',
    /is not in allowedModels/,
  );
  await host.mcp.refused(
    'session_select_model',
    { sessionId, ...other },
    'forbidden',
    /is not in allowedModels/,
  );
});

test('a write in bridgeWriteAllowlist runs, and any other waits for a person', async () => {
  const folder = host.folder();
  await host.mcp.call('bridge_call', {
    endpoint: 'workspace/create',
    args: { request: { path: folder } },
  });
  const find = async () =>
    (await host.mcp.call('workspace_list')).workspaces.find(
      (workspace) => workspace.path === folder,
    );
  const args = { request: { workspaceId: (await until('the workspace', find)).id } };
  const refused = host.mcp.refused('bridge_call', { endpoint: 'workspace/delete', args }, 'denied');
  const { id } = await untilWaiting(host);
  await host.operator('decide', { id, decision: 'reject' });
  await refused;
  assert.ok(await find());
});

test('the file means the same as Windows saves it, and with every value quoted', async () => {
  const { config } = await riceStatus(host);
  for (const text of [
    `\ufeff${ORIGINAL.replaceAll('\n', '\r\n')}`,
    ORIGINAL.replace(/^( {4}\w+: )(.+)$/gm, '$1"$2"'),
  ]) {
    const saved = await save(text);
    assert.deepEqual(
      [saved.problems, { ...saved.config, sessionTtlMs: config.sessionTtlMs }],
      [[], config],
    );
    assert.equal(await httpStatus(TOKEN), 200);
  }
});

test('resourceFirst is reported with what took its place, and the rest still applies', async () => {
  const { problems, config } = await save(`${ORIGINAL}    resourceFirst: true\n`);
  assert.match(problems.join(), /resourceFirst.*toolset/);
  assert.deepEqual(config.bridgeWriteAllowlist, ['workspace/create']);
});

test('the commented example names every setting, and is accepted', async () => {
  const example = read('config/example.patch.yml');
  const { problems, config } = await save(
    example.replace('port: 5642', 'port: 0').replace(/^( +)# (\w+: )/gm, '$1$2'),
  );
  assert.deepEqual(problems, []);
  const named = [...example.matchAll(/^ {4}(?:# )?(\w+): /gm)].map(([, key]) => key);
  assert.deepEqual(
    named.sort(),
    Object.keys(config)
      .map((key) => key.replace('authTokenSet', 'authToken'))
      .sort(),
  );
});
