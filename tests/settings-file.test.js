// Slips in the settings file close things and are reported with their line. `rice config` mends them.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { DSH, PLUGIN, useHost } from './support/host.js';
import { riceStatus } from './support/observe.js';
import { until } from './support/wait.js';

const HEAD = `- id: ${PLUGIN}\n  config:\n    port: 0\n`;
const FLASH = 'deepseek-official/deepseek-flash';
const MODELS = `allowedModels: [${FLASH}]\n`;

// With `hmr` off dsh reads no edit, so whatever happens here is rice's doing.
const host = useHost({}, () => {
  host.patch([{ id: 'hmr', disabled: true }]);
  host.env.DEPTH = '7';
  fs.writeFileSync(host.settingsFile, `${HEAD}    maxDelegationDepth: !!js process.env.DEPTH\n`);
});
const otherModel = () => host.spec({ model: 'deepseek-v4-pro' });

function save(text, isSeen) {
  fs.writeFileSync(host.settingsFile, text);
  return until('the edit to be seen', async () => [await riceStatus(host)].find(isSeen));
}
const saveSound = (text = HEAD) =>
  save(`${text}    defaultWaitMs: ${++saves}\n`, ({ config }) => config.defaultWaitMs === saves);
let saves = 0;
const reported = (text, pattern) => save(text, ({ problems }) => pattern.test(problems.join('\n')));

test('an expression is worked out by dsh', async () => {
  const { config, problems } = await riceStatus(host);
  assert.deepEqual([config.maxDelegationDepth, problems], [7, []]);
});

test('an edit applies although dsh does not read it, and yes, no, on and off are read', async () => {
  const words =
    '    selfToolsEnabled: no\n    allowedModelsEnabled: On\n    approvalControl: off\n';
  const { config, problems } = await saveSound(`${HEAD}    ${MODELS}${words}`);
  assert.deepEqual([problems, config.selfToolsEnabled, config.approvalControl], [[], false, 'off']);
  await host.mcp.refused('session_create', otherModel(), 'forbidden', /not in allowedModels/);
});

for (const [slip, text, problem] of [
  ['a second entry', `${HEAD}    ${MODELS}${HEAD}`, /line 4: allowedModels .*line 5 .*replaces/],
  ['a key level with config', `${HEAD}  ${MODELS}`, /line 4: allowedModels .*under `config:`/],
  ['a misspelt key', `${HEAD}    allowedModel: ${FLASH}\n`, /line 4: unknown setting/],
  ['a YAML error', `${HEAD}    allowedModels: [${FLASH}\n`, /line 4: allowedModels is not/],
])
  test(`${slip} stops jobs until it is mended, and shows everywhere`, async () => {
    await saveSound();
    const sessionId = await host.session();
    await reported(text, problem);
    await host.mcp.refused('session_create', otherModel(), 'forbidden', /not in force/);
    await host.mcp.refused(
      'session_submit',
      { sessionId, task: 'no' },
      'forbidden',
      /not in force/,
    );
    const doctor = await host.cli(['doctor', '--dsh', DSH]);
    assert.equal(doctor.code, 1);
    for (const shown of [doctor.stdout, await host.rice('status'), host.output])
      assert.match(shown, problem);

    if (slip === 'a YAML error') await saveSound(`${HEAD}    ${MODELS}`);
    else await host.rice('config', 'set', 'allowedModels', FLASH);
    assert.deepEqual((await riceStatus(host)).problems, []);
    await host.mcp.call('session_submit', { sessionId, task: 'yes' });
    await host.mcp.refused('session_create', otherModel(), 'forbidden', /not in allowedModels/);
  });

test('a depth that cannot be read forbids delegation, and other jobs run', async () => {
  const { config } = await reported(`${HEAD}    maxDelegationDepth: none\n`, /line 4: maxDel/);
  assert.equal(config.maxDelegationDepth, 0);
  await host.session({ task: 'runs' });
});

test('rice config sets, gets, lists and unsets, through a link and around comments', async () => {
  const real = path.join(host.dir, 'dotfile.yml');
  const before = `# Mine.\n${HEAD}    toolset: full # for now\n`;
  fs.writeFileSync(real, before);
  fs.rmSync(host.settingsFile);
  fs.symlinkSync(real, host.settingsFile);
  const values = { toolset: 'core', selfToolsEnabled: 'off', authToken: 's3cret' };
  await Promise.all(Object.entries(values).map((pair) => host.rice('config', 'set', ...pair)));
  await host.rice('config', 'set', 'allowedHosts', 'a.test', 'b.test');
  assert.equal(await host.rice('config', 'get', 'allowedHosts'), 'a.test\nb.test');
  assert.partialDeepStrictEqual((await riceStatus(host)).config, {
    toolset: 'core',
    selfToolsEnabled: false,
    authTokenSet: true,
  });
  const listed = await host.rice('config', 'list');
  assert.match(listed, /^toolset +core$/m);
  assert.doesNotMatch(listed, /s3cret/);
  for (const wrong of [
    ['set', 'port', '-1'],
    ['set', 'prot', '1'],
    ['get', 'x'],
    ['unset', 'x'],
  ])
    assert.equal((await host.cli(['config', ...wrong])).code, 2, wrong.join(' '));
  for (const key of ['selfToolsEnabled', 'authToken', 'allowedHosts'])
    await host.rice('config', 'unset', key);
  assert.equal(fs.readFileSync(real, 'utf8'), before.replace('full', 'core'));
});

test('what keeps dsh from starting is named, with a fix that works', async () => {
  await host.stop();
  const check = async (name) =>
    JSON.parse((await host.cli(['doctor', '--json', '--dsh', DSH])).stdout).checks.find(
      (found) => found.name === name,
    );
  fs.writeFileSync(host.settingsFile, `# Mine.\n[]\n${HEAD}`);
  const problem = /line 2: `\[\]` ends the list. Remove that line/;
  assert.match((await check('settings')).detail, problem);
  assert.doesNotMatch((await check('server')).fix, /rice up/);
  assert.match((await host.cli(['up', '--dsh', DSH])).stderr, problem);
  fs.writeFileSync(host.settingsFile, '# Mine.\n[]\n');
  await host.rice('config', 'set', 'port', '0');
  await host.rice('config', 'set', 'allowedModels', FLASH);

  const manifest = path.join(host.profile, 'package.json');
  const linked = path.join(host.dir, 'manifest.json');
  fs.writeFileSync(linked, `\ufeff${fs.readFileSync(manifest, 'utf8')}`);
  fs.rmSync(manifest);
  fs.symlinkSync(linked, manifest);
  assert.match(JSON.stringify(await check('plugin')), /byte order mark.*rice install/);
  await host.rice('install');
  assert.equal(fs.readlinkSync(manifest), linked);
  await host.start();
  assert.deepEqual((await riceStatus(host)).config.allowedModels, [FLASH]);
});

test('an overlay that drops a restriction of the file stops jobs', async () => {
  host.patch([{ id: PLUGIN, config: { port: 0 } }]);
  await host.restart();
  assert.match((await riceStatus(host)).problems.join(), /allowedModels .*--patch overlay/);
  await host.mcp.refused('session_create', otherModel(), 'forbidden', /not in force/);
});
