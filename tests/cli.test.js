// The commands that talk to a running server: call, wait, status, doctor, connect, token and panel.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { launch, launchOnTerminal } from './clients/process.js';
import { DSH, RICE, run, useHost } from './support/host.js';
import { toolReply } from './support/mcp.js';
import { until } from './support/wait.js';

const host = useHost();
const call = async (tool, args) => JSON.parse(await host.rice('call', tool, JSON.stringify(args)));
const create = async (requestId, task, more) =>
  (await call('session_create', host.spec({ requestId, task, ...more }))).sessionId;
const exitOf = async (...args) => (await host.cli(args)).code;
const isWaiting = () => until('a wait', async () => (await host.stats()).openWaits > 0);

async function doctor(options, ...args) {
  const { code, stdout } = await host.cli(['doctor', '--json', ...args], options);
  const { ok, checks } = JSON.parse(stdout);
  assert.equal(code, ok ? 0 : 1);
  assert.equal(
    ok,
    checks.every((check) => check.status !== 'fail'),
  );
  for (const check of checks)
    assert.equal(
      Boolean(check.fix),
      ['warn', 'fail'].includes(check.status),
      JSON.stringify(check),
    );
  return Object.fromEntries(checks.map((check) => [check.name, check]));
}

function assertFound({ status, detail, fix }, expected, pattern) {
  assert.equal(status, expected, detail);
  assert.match(`${detail} | ${fix}`, pattern);
}

test('call prints the reply, and its exit status tells a failure from wrong usage', async () => {
  assert.match(await host.rice('call', 'echo', '{"text": "hi"}'), /^echo: hi @ \d+$/);
  const piped = await host.cli(['call', 'echo', '-', '--json'], { input: '{"text": "米饭"}\r\n' });
  assert.match(JSON.parse(piped.stdout).text, /^echo: 米饭/);
  const listed = (await host.rice('call')).split('\n').map((line) => line.split(' ')[0]);
  assert.deepEqual(
    listed,
    (await host.mcp.request('tools/list')).tools.map((tool) => tool.name),
  );

  const failed = await host.cli(['call', 'session_result', '{"requestId": "nobody"}']);
  assert.deepEqual([failed.code, JSON.parse(failed.stdout).code], [1, 'not_found']);
  for (const [args, said] of [
    [['ech'], /unknown tool.*echo/],
    [['echo', '{text: hi}'], /not one JSON object.*Quote/],
    [['echo', '[]'], /not one JSON object/],
  ]) {
    const { code, stdout, stderr } = await host.cli(['call', ...args]);
    assert.deepEqual([code, stdout], [2, '']);
    assert.match(stderr, said);
  }
});

test('wait blocks until the jobs settle, and has an exit status for each outcome', async (t) => {
  const sessionId = await create('slow', '@gate slow\n@echo slow done');
  await create('quick', 'quick');
  const waiting = launch(t, RICE, ['wait', 'slow', 'quick'], { env: host.env });
  assert.equal(await exitOf('wait', 'slow', 'quick', '--any'), 0);
  assert.equal(await exitOf('wait', 'slow', '--timeout', '1'), 4);
  await host.model.open('slow');
  assert.deepEqual(
    [await waiting.ended, waiting.stdout, waiting.stderr],
    [0, 'slow: completed\nslow done\nquick: completed\necho: quick\n', ''],
  );
  assert.deepEqual(
    JSON.parse(await host.rice('wait', 'slow', '--json')).requests,
    await host.mcp.settle('slow'),
  );

  await create('broken', '@fail 400');
  const broken = await host.cli(['wait', 'quick', 'broken']);
  assert.equal(broken.code, 1);
  assert.match(broken.stdout, /broken: errored\nerror: /);
  assert.equal(await exitOf('wait', 'nobody'), 1);
  assert.equal(await exitOf('wait'), 2);

  await call('session_submit', { sessionId, requestId: 'stopped', task: '@gate never' });
  await host.model.reached('@gate never');
  await call('session_submit', { sessionId, requestId: 'behind', task: 'behind' });
  await call('session_cancel', { sessionId });
  assert.deepEqual([await exitOf('wait', 'stopped'), await exitOf('wait', 'behind')], [1, 6]);
});

test('wait stops for an approval of a job that was sent over MCP, unless told whose it waits for', async (t) => {
  const sessionId = await host.session({
    permission: 'workspace-write',
    requestId: 'asks',
    task: '@gate asks\n@approve echo wider',
  });
  const waiting = launch(t, RICE, ['wait', 'asks'], { env: host.env });
  await isWaiting();
  await host.model.open('asks');
  assert.equal(await waiting.ended, 3);
  const [, session, shown] = /^needs approval_answer in (\S+): (.+)$/m.exec(waiting.stdout);
  const { approvalId, arguments: asked } = JSON.parse(shown);
  assert.deepEqual([session, asked.command], [sessionId, 'echo wider']);
  assert.equal(await exitOf('wait', 'asks', '--name', 'bystander', '--timeout', '1'), 4);
  await host.mcp.call('approval_answer', { sessionId, approvalId, decision: 'reject' });
  assert.match(await host.rice('wait', 'asks'), /asks: completed\ndenied: .*bash/);
});

test('on a terminal, wait shows a progress line, and no control character of a result', async (t) => {
  await create('seen', '@gate seen\n@echo plain \u001b[31mred');
  const waiting = launchOnTerminal(t, RICE, ['wait', 'seen'], { env: host.env });
  await waiting.printed(/ 1 running \(.+\), \d+s/);
  await host.model.open('seen');
  assert.equal(await waiting.ended, 0);
  assert.ok(
    waiting.stdout.endsWith('\u001b[2Kseen: completed\nplain \ufffd[31mred\n'),
    waiting.stdout,
  );
});

test('no command passes on what a terminal acts on, and JSON keeps its value', async () => {
  const text = 'a\u202eb\u009b31mc\u2066d';
  const acted = /[\u0080-\u009f\u202a-\u202e\u2066-\u2069]/;
  await create('marks', `@echo ${text}`);
  assert.equal(await host.rice('wait', 'marks'), 'marks: completed\na\ufffdb\ufffd31mc\ufffdd');
  for (const args of [
    ['wait', 'marks', '--json'],
    ['call', 'session_result', '{"requestId": "marks"}'],
    ['call', 'echo', JSON.stringify({ text }), '--json'],
  ]) {
    const printed = await host.rice(...args);
    assert.doesNotMatch(printed, acted);
    assert.ok(JSON.stringify(JSON.parse(printed)).includes(text), printed);
  }
  assert.doesNotMatch(await host.rice('call', 'echo', JSON.stringify({ text })), acted);
});

test('tokens apply to the running server, and are not kept', async () => {
  const root = host.folder();
  const { stdout, stderr } = await host.cli(['token', 'create', 'limited', '--root', root]);
  assert.match(stdout, /^rice_\S+\n$/, stderr);
  const client = await host.client(stdout.trim());
  assert.deepEqual((await client.call('dsh_status')).caller, {
    name: 'limited',
    rights: { permission: 'workspace-write', roots: [root] },
  });
  assert.match(
    await host.rice('token', 'list'),
    new RegExp(`^limited +workspace-write +\\S+ +${root}$`, 'm'),
  );
  assert.deepEqual(
    JSON.parse(await host.rice('token', 'list', '--json')).map((token) => token.name),
    ['limited', 'main'],
  );
  assert.equal((await run('grep', ['-rqF', stdout.trim(), host.home])).code, 1);

  assert.deepEqual(
    [
      await exitOf('token', 'create', 'limited'),
      await exitOf('token', 'create', 'a b'),
      await exitOf('token', 'revoke', 'nobody'),
    ],
    [1, 2, 1],
  );
  await host.rice('token', 'revoke', 'limited');
  await until('the token to end', async () => (await client.start('ping').done).status === 401);
});

for (const permission of ['read-only', 'workspace-write']) {
  test(`a ${permission} session that runs rice call or rice token create is refused`, async () => {
    // A session is not shown the installed binary, so it brings its own.
    const cwd = host.folder();
    fs.copyFileSync(RICE, `${cwd}/rice`);
    const sessionId = await host.session({ cwd, permission });
    const bash = (command) =>
      host.mcp.call('session_prompt', {
        sessionId,
        task: `@bash ./rice ${command}`,
        timeoutMs: 60_000,
      });
    assert.equal((await bash('--version')).commands[0].exitCode, 0);
    const called = await bash('call dsh_status');
    assert.equal(called.commands[0].exitCode, 5);
    assert.match(called.assistantTail, /"host_unavailable"/);
    const minted = await bash('token create escape');
    assert.equal(minted.commands[0].exitCode, 1);
    assert.doesNotMatch(minted.assistantTail, /rice_\w{20}/);
    assert.match(minted.assistantTail, /cannot (write to|create)/);
    assert.doesNotMatch(await host.rice('token', 'list'), /escape/);
  });
}

test('each set-up that connect prints starts a relay that reaches this server, and holds no secret', async () => {
  const words = async (line) =>
    (await run('sh', ['-c', `printf '%s\\n' ${line}`])).stdout.trim().split('\n');
  const afterName = async (line) =>
    (await words(line))
      .slice((await words(line)).indexOf('rice') + 1)
      .filter((word) => word !== '--');
  const commandOf = {
    'claude-code': afterName,
    codex: afterName,
    gemini: afterName,
    cursor: (text) => Object.values(JSON.parse(text).mcpServers.rice).flat(),
    opencode: (text) => JSON.parse(text).mcp.rice.command,
  };
  for (const [name, read] of Object.entries(commandOf)) {
    const { stdio, http } = JSON.parse(await host.rice('connect', name, '--json'));
    const [command, ...args] = await read(stdio.text);
    const client = new Client({ name, version: '1' });
    await client.connect(new StdioClientTransport({ command, args }));
    const { value } = toolReply(
      await client.callTool({ name: 'dsh_status' }).finally(() => client.close()),
    );
    assert.deepEqual([value.pid, value.caller.name], [host.pid, name]);
    if (name === 'gemini') {
      assert.equal(http, null, 'Gemini CLI would write the token into its settings');
      continue;
    }
    assert.ok(http.text.includes(host.url) && http.text.includes('RICE_TOKEN'), http.text);
    const printed = await host.rice('connect', name);
    assert.ok(
      printed.includes(stdio.text) && printed.includes(http.text) && !printed.includes(host.token),
    );
  }
});

test('status and panel describe the running server', async () => {
  const summary = await host.rice('status');
  assert.ok(summary.includes(`(pid ${host.pid})`) && summary.includes(host.url), summary);
  assert.match(summary, /Jobs +\d+ running, \d+ pending, \d+ parked/);
  assert.equal(JSON.parse(await host.rice('status', '--json')).pid, host.pid);
  const link = await host.rice('panel');
  const enter = async () => (await fetch(link, { redirect: 'manual' })).status;
  assert.deepEqual([await enter(), await enter()], [303, 401]);
});

test('doctor passes a sound installation, and names each fault with its fix', async (t) => {
  const sound = Object.values(await doctor()).map(({ name, status }) => `${status} ${name}`);
  assert.deepEqual(
    sound,
    [
      'dsh',
      'plugin',
      'store',
      'server',
      'settings',
      'port',
      'sandbox',
      'git',
      'confinement',
      'model',
    ].map((name) => `ok ${name}`),
  );

  const old = path.join(host.folder(), 'dsh');
  fs.writeFileSync(old, '#!/bin/sh\necho 0.1.5-rc.2\n', { mode: 0o755 });
  await host.configure(t, { authEnabled: false, allowedModels: ['no/such'] });
  const found = await doctor({ env: { ...host.env, PATH: path.dirname(old) } }, '--dsh', old);
  assertFound(found.dsh, 'fail', /0\.1\.5-rc\.2; rice needs .*rice up/);
  assertFound(found.port, 'warn', /authEnabled.*rice token create/);
  assertFound(found.model, 'fail', /allowedModels.*deepseek-official\//);
  assert.match(
    `${found.sandbox.detail} ${found.sandbox.fix}`,
    /cannot run bwrap.*Install bubblewrap/,
  );

  const empty = host.folder();
  const nothing = await host.cli(['doctor', '--home', empty, '--dsh', DSH]);
  assert.equal(nothing.code, 1);
  assert.match(nothing.stdout, /^fail +plugin +it is not installed.*\n +Fix: Run `rice install`/m);
  assert.match(nothing.stdout, /^skip +model/m);
  fs.mkdirSync(path.join(empty, 'rice/web'), { recursive: true });
  fs.writeFileSync(path.join(empty, 'rice/web/store.db'), 'not a database '.repeat(100));
  assertFound((await doctor({}, '--home', empty)).store, 'fail', /damaged/);
});

test('while dsh is down the commands say so, and a wait that had begun outlasts it', async (t) => {
  await create('cut-off', '@gate cut-off');
  await host.model.reached('@gate cut-off');
  const waiting = launch(t, RICE, ['wait', 'cut-off'], { env: host.env });
  await isWaiting();
  await host.stop();
  for (const args of [['status'], ['call', 'dsh_status'], ['wait', 'cut-off'], ['panel']]) {
    const { code, stdout, stderr } = await host.cli(args);
    assert.equal(code, 5, args[0]);
    assert.match(stdout + stderr, /not running.*rice up/);
  }
  assertFound((await doctor()).server, 'fail', /not running.*rice up/);
  assert.match(await host.rice('connect', 'codex'), /codex mcp add rice -- /);

  // It comes back with a port that is taken, a misspelt setting and no API key.
  const squatter = net.createServer().listen(0, '127.0.0.1');
  t.after(() => squatter.close());
  await once(squatter, 'listening');
  host.writeSettings({ port: squatter.address().port, alowedModels: [] });
  delete host.env.MOCK_LLM_KEY;
  await host.start();
  assert.deepEqual(
    [await waiting.ended, waiting.stderr, waiting.stdout.split('\n')[0]],
    [1, '', 'cut-off: interrupted'],
  );
  const found = await doctor();
  assertFound(found.port, 'fail', /the port is in use \| Free the port/);
  assertFound(found.settings, 'fail', /alowedModels.*allowedModels.*cordis\.patch\.yml/);
  assertFound(found.model, 'fail', /no model.*DEEPSEEK_API_KEY/);
});
