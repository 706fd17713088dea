// Ordinary work goes on under a token with roots, with this machine's own toolchains and the default settings.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { put, rooted, say, tool } from './support/confined.js';
import { run, useHost } from './support/host.js';
import { png } from './support/png.js';
import { until } from './support/wait.js';

const host = useHost();

/** A session of a token whose root holds `files`. */
async function project(files = {}, spec = {}) {
  const cwd = host.folder();
  for (const [name, content] of Object.entries(files)) put(path.join(cwd, name), content);
  const client = await rooted(host, cwd);
  const sessionId = await host.session({ cwd, ...spec }, client);
  return { cwd, client, sessionId, ask: (task) => say(client, sessionId, task) };
}

test('cargo test', async () => {
  const { ask } = await project({
    'Cargo.toml': '[package]\nname = "sum"\nedition = "2021"\n[lib]\ndoctest = false\n',
    'src/lib.rs': '#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n',
  });
  assert.match(await ask('@bash cargo test --target-dir target'), /test result: ok\. 1 passed/);
});

test('npm test', async () => {
  const { ask } = await project({
    'package.json': JSON.stringify({ scripts: { test: 'node --test' } }),
    'sum.test.js': "require('node:test')('adds', () => {});\n",
  });
  assert.match(await ask('@bash env -u NODE_TEST_CONTEXT npm test'), /pass 1/);
});

test('pytest in a virtual environment', async () => {
  const { cwd, ask } = await project({
    'test_sum.py': 'def test_adds(tmp_path): assert tmp_path\n',
  });
  for (const [program, ...args] of [
    ['python3', '-m', 'venv', '.venv'],
    ['.venv/bin/pip', 'install', '--quiet', 'pytest'],
  ]) {
    const { code, stderr } = await run(program, args, { cwd });
    assert.equal(code, 0, stderr);
  }
  assert.match(await ask('@bash . .venv/bin/activate && pytest'), /1 passed/);
});

test("git commit, and dsh's card of changed files", async () => {
  const { cwd, sessionId, ask } = await project({ 'a.txt': 'one\n' });
  await run('git', ['init', '-q', cwd]);
  const commit = 'git add -A && git -c user.name=t -c user.email=t@t commit -qm first';
  await ask(`@bash echo two >> a.txt && ${commit}`);
  assert.equal((await run('git', ['-C', cwd, 'log', '--format=%s'])).stdout, 'first\n');
  const uri = `dsh://sessions/${sessionId}/events`;
  await until('the card', async () =>
    JSON.stringify(await host.mcp.request('resources/read', { uri })).includes('workspace/changes'),
  );
});

test("skills and instructions, the user's and the project's", async () => {
  const skill = (name) => `---\nname: ${name}\ndescription: A skill.\n---\nThe body of ${name}.\n`;
  put(path.join(host.home, 'skills/of-user/SKILL.md'), skill('of-user'));
  const script = put(path.join(host.home, 'skills/of-user/run.sh'), 'echo the script ran\n');
  const { ask } = await project({ '.dsh/skills/of-project/SKILL.md': skill('of-project') });
  for (const name of ['of-user', 'of-project'])
    assert.match(await ask(tool('skill', { name })), new RegExp(`The body of ${name}`));
  assert.match(await ask(`@bash sh ${script}`), /the script ran/);
});

test('images, attached and read, also from where dsh keeps them', async () => {
  const { client, sessionId, ask } = await project({
    'picture.png': png(1, 9),
    'attached.png': png(2, 11),
  });
  const attachments = [{ path: 'attached.png' }];
  const args = { sessionId, task: '@images', attachments };
  assert.equal((await client.call('session_prompt', args)).assistantTail, 'images: 1');
  assert.match(await ask(tool('read_image', { file_path: 'picture.png' })), /9x9/);

  const objects = path.join(host.home, 'attachments/v1/objects');
  const [kept] = fs.globSync(path.join(objects, '*/*'));
  assert.match(await ask(tool('read_image', { file_path: kept })), /^tool-result/);
  assert.match(await ask(`@bash head -c 4 ${kept} | tail -c 3`), /PNG/);
  assert.match(await ask(`@bash ls ${objects}`), /No such file/);
});

test('long output, which dsh moves to a file', async () => {
  const { client, sessionId, ask } = await project();
  const task = '@bash seq 100000';
  const { assistantTail } = await client.call('session_prompt', { sessionId, task });
  const named = assistantTail.match(/\/\S*dsh-(spill|subprocess)-[\w/.-]*\w/g);
  assert.ok(named, assistantTail);
  for (const file of named) {
    assert.match(await ask(tool('read', { file_path: file, limit: 2 })), /^tool-result/);
    assert.match(await ask(tool('grep', { pattern: '^99999$', path: file })), /99999/);
    assert.match(await ask(`@bash grep -x 99999 ${file}`), /^tool-result: 99999/);
  }
});

test('a temporary folder of its own, the same by every route and in every turn', async () => {
  const { ask } = await project();
  const refused = await ask(tool('write', { file_path: '/tmp/rice-never-written', content: '' }));
  const [, temporary] = /temporary folder is (\S+)/.exec(refused);
  await ask(tool('write', { file_path: `${temporary}/a/b`, content: 'kept' }));
  assert.match(await ask('@bash cat $TMPDIR/a/b'), /kept/);
  const other = await project();
  assert.match(await other.ask(`@bash cat ${temporary}/a/b`), /No such file/);
});

test('the file tools keep their own rules', async () => {
  const { cwd, ask } = await project({ 'run.sh': 'one\r\ntwo\r\n' });
  const file_path = path.join(cwd, 'run.sh');
  fs.chmodSync(file_path, 0o751);
  const edit = (from, to) => tool('edit', { file_path, old_string: from, new_string: to });
  assert.match(await ask(tool('write', { file_path, content: '' })), /^tool-error.*read/);
  await ask(
    `${tool('read', { file_path })}\n@then\n${edit('one', '1')}\n@then\n${edit('two', '2')}`,
  );
  assert.equal(fs.readFileSync(file_path, 'utf8'), '1\r\n2\r\n');
  assert.equal(fs.statSync(file_path).mode & 0o777, 0o751);
  fs.appendFileSync(file_path, 'by a person');
  assert.match(await ask(edit('1', 'one')), /^tool-error.*changed since/);
  assert.match(
    await ask(tool('write', { file_path: '../x', content: '' })),
    /escalation available/,
  );
  assert.deepEqual(fs.readdirSync(cwd), ['run.sh']);

  put(path.join(cwd, 'large'), 'a line\n'.repeat(2_000_000));
  assert.match(await ask(tool('read', { file_path: 'large', limit: 1 })), /a line/);
});
