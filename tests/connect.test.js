// `rice connect --apply` with the clients' own commands, and `--ssh` with OpenSSH.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { DSH, RICE, ROOT, run, useHost } from './support/host.js';
import { toolReply } from './support/mcp.js';
import { untilOpenWaits } from './support/observe.js';
import { startSshd } from './support/sshd.js';

/** `scripts/test` installs Claude Code and Codex there. */
const CLIENTS = path.resolve(DSH, '../../../clients/node_modules/.bin');
const CLAUDE_PLUGIN = path.join(ROOT, 'clients/claude-code');
const host = useHost();

/** The environment of a user who has never run a client. */
function newUser(bin = CLIENTS) {
  return {
    HOME: host.folder(),
    PATH: `${bin}:${process.env.PATH}`,
    DSH_HOME: host.home,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
  };
}
const readJson = (env, file) => JSON.parse(fs.readFileSync(path.join(env.HOME, file), 'utf8'));

async function apply(env, ...args) {
  const { code, stderr } = await host.cli(['connect', '--apply', ...args], { env });
  assert.equal(code, 0, stderr);
}

async function start(t, { command, args }, env) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StdioClientTransport({ command, args, env, stderr: 'ignore' }));
  t.after(() => client.close());
  return async (name, args) => toolReply(await client.callTool({ name, arguments: args })).value;
}

const entryOf = {
  'claude-code': (env) => readJson(env, '.claude.json').mcpServers.rice,
  codex: async (env) =>
    JSON.parse((await run('codex', ['mcp', 'get', 'rice', '--json'], { env })).stdout).transport,
  cursor: (env) => readJson(env, '.cursor/mcp.json').mcpServers.rice,
  opencode(env) {
    const [command, ...args] = readJson(env, '.config/opencode/opencode.json').mcp.rice.command;
    return { command, args };
  },
};
for (const [name, read] of Object.entries(entryOf))
  test(`--apply gives ${name} a server that works, and can be repeated`, async (t) => {
    const env = newUser();
    await apply(env, name);
    await apply(env, name);
    const call = await start(t, await read(env));
    const { pid, caller } = await call('dsh_status');
    assert.deepEqual([pid, caller.name], [host.pid, name]);
  });

test("--apply keeps the rest of a client's file, and leaves one that it cannot read", async () => {
  const env = newUser();
  const file = path.join(env.HOME, '.cursor/mcp.json');
  fs.mkdirSync(path.dirname(file));
  const mine = { theme: 1, mcpServers: { other: { url: 'x' } } };
  fs.writeFileSync(file, JSON.stringify(mine));
  await apply(env, 'cursor');
  assert.partialDeepStrictEqual(readJson(env, '.cursor/mcp.json'), mine);

  fs.writeFileSync(file, '// mine\n{}');
  const { code, stderr } = await host.cli(['connect', 'cursor', '--apply'], { env });
  assert.deepEqual([code, fs.readFileSync(file, 'utf8')], [1, '// mine\n{}']);
  assert.match(stderr, /left as it is. Add this to it: \{"mcpServers"/);
});

test('the Claude Code plugin is valid, installs, and its server connects', async () => {
  const env = newUser(`${path.dirname(RICE)}:${CLIENTS}`);
  const claude = async (...args) => {
    const { code, stdout, stderr } = await run('claude', args, { env, cwd: env.HOME });
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  };
  for (const folder of [ROOT, CLAUDE_PLUGIN])
    assert.match(await claude('plugin', 'validate', folder), /Validation passed\n/);
  await claude('plugin', 'marketplace', 'add', ROOT);
  await claude('plugin', 'install', 'rice@rice');
  assert.match(await claude('mcp', 'list'), /rice stdio .*Connected/);
});

test('Codex takes the skill, which names only what its toolset has', async () => {
  const env = newUser();
  const skills = path.join(CLAUDE_PLUGIN, 'skills');
  fs.cpSync(skills, path.join(env.HOME, '.agents/skills'), { recursive: true });
  const { stdout, stderr } = await run('codex', ['debug', 'prompt-input'], { env, cwd: env.HOME });
  assert.match(stdout, /- rice-delegate: .*SKILL.md/, stderr);

  const client = await host.client(host.token, undefined, '?toolset=jobs');
  const offered = (await client.request('tools/list')).tools.map((tool) => tool.name);
  const skill = fs.readFileSync(path.join(skills, 'rice-delegate/SKILL.md'), 'utf8');
  for (const name of skill.match(/\b(job|session|approval|question)_\w+/g))
    assert.ok(offered.includes(name), name);
});

test('--ssh gives a server named for the host, whose job outlives a dropped connection', async (t) => {
  const bin = host.folder();
  const { cut } = await startSshd(t, bin, 'build.test');
  const env = { ...newUser(bin), DSH_HOME: host.folder() };
  const ssh = ['cursor', '--ssh', 'build.test', '--remote-home', host.home, '--remote-rice'];
  const missing = await host.cli(['connect', '--apply', ...ssh, path.join(bin, 'no')], { env });
  assert.match(missing.stderr, /cannot run rice on build.test.*--remote-rice/);
  const awkward = path.join(bin, "it's $rice");
  fs.symlinkSync(RICE, awkward);
  await apply(env, ...ssh, awkward);
  const entry = readJson(env, '.cursor/mcp.json').mcpServers['rice-build-test'];

  const first = await start(t, entry, env);
  const { sessionId } = await first('session_create', host.spec());
  const task = '@gate cable\n@echo came through';
  const job = { sessionId, task, requestId: 'far', timeoutMs: 600_000 };
  const lost = assert.rejects(first('session_prompt', job), /Connection closed/);
  await host.model.reached('@gate cable');
  cut();
  await lost;
  await untilOpenWaits(host, 0);

  const second = await start(t, entry, env);
  const retried = second('session_prompt', job);
  await host.model.open('cable');
  assert.partialDeepStrictEqual(await retried, { ok: true, assistantTail: 'came through' });
  assert.equal((await host.model.asked('@gate cable')).length, 1);
});

test('--ssh takes nothing but a host', async () => {
  for (const wrong of ['-v', 'a b', ''])
    assert.equal((await host.cli(['connect', 'codex', `--ssh=${wrong}`])).code, 2, wrong);
});
