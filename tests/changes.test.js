// A job's diff, its copy, landing and undo, on real checkouts.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { dirtyCheckout, fingerprint, sh } from './support/checkout.js';
import { MODEL, useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost({ defaultModel: `${MODEL.provider}/${MODEL.model}` });
const WAIT = { waitMs: 120_000 };

const runJob = (cwd, command, more) =>
  host.mcp.call('job_run', { cwd, task: `@bash ${command}`, ...WAIT, ...more });

async function inPlace(cwd, task) {
  const sessionId = await host.session({ cwd });
  return host.mcp.call('session_prompt', { sessionId, task, timeoutMs: WAIT.waitMs });
}

describe('a job in place', () => {
  test('has a true diff, whatever wrote the files', async () => {
    const cwd = await dirtyCheckout(host);
    const write = JSON.stringify({ file_path: path.join(cwd, 'written.txt'), content: 'tool\n' });
    const { requestId, filesChanged, diff } = await inPlace(
      cwd,
      `@bash echo 31 >> lines.txt; rm notes.txt; echo MORE=1 >> .env\n@then\n@tool write ${write}`,
    );
    const names = ['lines.txt', 'notes.txt', 'written.txt'];
    assert.deepEqual(
      filesChanged,
      names.map((name) => path.join(cwd, name)),
    );
    assert.deepEqual(diff, { files: 3, added: 2, removed: 1, state: 'applied' });
    const { files, patch } = await host.mcp.call('job_diff', { requestId });
    assert.deepEqual(files[1], { path: 'notes.txt', change: 'deleted', added: 0, removed: 1 });
    assert.match(patch, /^\+31$/m);
    assert.doesNotMatch(patch, /marker|MORE|uncommitted/);
  });

  test('can be undone after it has cleaned the checkout, also across a restart', async () => {
    const cwd = await dirtyCheckout(host);
    const before = await fingerprint(cwd);
    const { requestId } = await inPlace(cwd, '@bash git checkout -- . && git clean -fdx');
    const after = await fingerprint(cwd);
    assert.ok(!fs.existsSync(path.join(cwd, '.env')));
    await host.killRice();
    assert.equal(await host.rice('undo', requestId), 'Undid the changes to 2 files.');
    assert.equal(await fingerprint(cwd), before);
    assert.equal((await host.mcp.call('session_result', { requestId })).diff.state, 'undone');
    await host.rice('apply', requestId);
    assert.equal(await fingerprint(cwd), after);
  });

  test('shows its changes so far, and is not mixed with the job queued behind it', async () => {
    const cwd = await dirtyCheckout(host);
    const sessionId = await host.session({ cwd });
    const submit = (requestId, task) =>
      host.mcp.call('session_submit', { sessionId, requestId, task });
    await submit('so-far', '@bash echo 1 > first\n@then\n@gate so-far');
    await submit('behind', '@bash echo 2 > second');
    const changed = async (requestId) =>
      (await host.mcp.call('job_diff', { requestId })).files.map((file) => file.path);
    await until('the first file', async () => (await changed('so-far')).includes('first'));
    await host.mcp.refused('job_undo', { requestId: 'so-far' }, 'conflict', /not ended/);
    await host.model.open('so-far');
    await host.mcp.settle('so-far', 'behind');
    assert.deepEqual([await changed('so-far'), await changed('behind')], [['first'], ['second']]);
  });

  test('that calls no tool has an empty diff', async () => {
    const { requestId, diff } = await inPlace(await dirtyCheckout(host), '@echo hello');
    assert.equal(diff, undefined);
    assert.deepEqual(await host.mcp.call('job_diff', { requestId }), { files: [], patch: '' });
  });

  test('past the limits still runs, and says why it has no diff', async () => {
    const cwd = host.folder();
    await sh(cwd, 'truncate -s 5G sparse');
    const { requestId, status, diff } = await inPlace(cwd, '@bash echo ran > ran');
    assert.equal(status, 'completed');
    assert.match(diff.unavailable, /4 GiB/);
    await host.mcp.refused('job_undo', { requestId }, 'not_found', /4 GiB/);
  });

  test('with a large patch is paged, and `rice diff` prints what `git apply` takes', async () => {
    const cwd = await dirtyCheckout(host);
    const { requestId } = await inPlace(
      cwd,
      String.raw`@bash mkdir many; for n in $(seq 900); do echo $n > many/$n; done; yes 中文 | head -n 30000 > wide; printf 'caf\351\r\n\033[2J' > latin; head -c 50000 /dev/urandom > binary`,
    );
    const after = await fingerprint(cwd);
    const first = await host.mcp.call('job_diff', { requestId });
    assert.ok(first.files.length < 903 && first.nextOffset);
    assert.equal((await host.rice('diff', requestId, '--stat')).split('\n').length, 903);
    assert.match(
      await host.rice('diff', requestId, 'many/7', '--stat'),
      /^added +\+1 -0 +many\/7$/,
    );
    await host.mcp.refused('job_diff', { requestId, path: '../x' }, 'invalid_argument');
    const { stdout } = await host.cli(['diff', requestId], { encoding: 'buffer' });
    fs.writeFileSync(`${cwd}.patch`, stdout);
    await host.rice('undo', requestId);
    await sh(cwd, `git apply ${cwd}.patch`);
    assert.equal(await fingerprint(cwd), after);
  });

  test("is read and undone only within a token's roots and rights", async () => {
    const cwd = await dirtyCheckout(host);
    const { requestId } = await inPlace(cwd, '@bash echo x > x');
    const limited = async (name, ...limits) => host.client(await host.newToken(name, ...limits));
    const outsider = await limited('outsider', '--root', host.folder());
    const reader = await limited('reader', '--root', cwd, '--permission', 'read-only');
    for (const tool of ['job_diff', 'job_apply', 'job_undo'])
      assert.ok((await outsider.reply(tool, { requestId })).isError, tool);
    assert.equal((await reader.call('job_diff', { requestId })).files.length, 1);
    await reader.refused('job_undo', { requestId }, 'forbidden');
    await reader.refused('job_apply', { requestId, branch: 'b' }, 'forbidden');
    assert.equal(await sh(cwd, 'cat x'), 'x');
  });
});

describe('an isolated job', () => {
  test('ten at once on one dirty checkout all land, two of them in one file', async () => {
    const cwd = await dirtyCheckout(host);
    const repository = 'git rev-parse HEAD; git for-each-ref; sha1sum .git/index .git/config';
    const before = await sh(cwd, repository);
    const commands = ['sed -i s/^2$/top/ lines.txt', 'sed -i s/^29$/bottom/ lines.txt'];
    for (let n = 0; n < 8; n++) commands.push(`cat edited.txt notes.txt > new-${n}.txt`);
    const results = await Promise.all(commands.map((command) => runJob(cwd, command)));
    for (const { ok, diff } of results)
      assert.deepEqual([ok, diff.state, diff.files], [true, 'applied', 1]);
    assert.deepEqual(results[0].filesChanged, [path.join(cwd, 'lines.txt')]);
    assert.equal(
      await sh(cwd, 'grep [a-z] lines.txt; cat new-* | grep -c uncommitted'),
      'top\nbottom\n8',
    );
    assert.equal(await sh(cwd, repository), before);
  });

  test('of five that are held, three are applied and two dropped, in one call each', async () => {
    const cwd = await dirtyCheckout(host);
    const before = await fingerprint(cwd);
    const held = await Promise.all(
      [0, 1, 2, 3, 4].map((n) => runJob(cwd, `echo ${n} > held-${n}`, { apply: false })),
    );
    assert.equal(await fingerprint(cwd), before);
    for (const [n, { requestId, diff }] of held.entries()) {
      assert.equal(diff.state, 'held');
      const reply = await host.mcp.call(n < 3 ? 'job_apply' : 'job_undo', { requestId });
      assert.equal(reply.diff.state, n < 3 ? 'applied' : 'undone');
    }
    assert.equal(await sh(cwd, 'echo held-*'), 'held-0 held-1 held-2');
  });

  test("cannot write to the folder, can commit, and is held by a conflict with the user's edit", async () => {
    const cwd = await dirtyCheckout(host);
    const commit =
      'git -c user.name=a -c user.email=a@example.com commit -qam job && echo commit-made';
    const task = `@bash sed -i s/^2$/job/ lines.txt; echo x > ${cwd}/direct; ${commit}\n@then\n@gate edit`;
    const { requestId } = await host.mcp.call('job_run', { cwd, task, waitMs: 0 });
    await until('the commit', async () =>
      (await host.model.requests()).some(({ results }) =>
        results.some((text) => /commit-made/.test(text)),
      ),
    );
    await sh(cwd, 'test ! -e direct; sed -i s/^2$/user/ lines.txt');
    const before = await fingerprint(cwd);
    await host.model.open('edit');
    await host.mcp.settle(requestId);
    const { ok, problems, diff } = await host.mcp.call('session_result', { requestId });
    assert.deepEqual(
      [ok, problems, diff.state, diff.conflicts],
      [false, ['conflict'], 'held', ['lines.txt']],
    );
    await host.mcp.refused('job_apply', { requestId }, 'conflict', /lines\.txt/);
    await host.rice('apply', requestId, '--branch', 'from-job');
    assert.equal(await fingerprint(cwd), before);
    assert.equal(
      await sh(cwd, 'git show from-job:lines.txt | grep [a-z]; git rev-list --count from-job'),
      'job\n2',
    );
  });

  test('is refused when no copy can be made, and never runs in the folder', async (t) => {
    await host.configure(t, { copiesMaxBytes: 1 });
    const cwd = await dirtyCheckout(host);
    const { text } = await host.mcp.reply('job_run', {
      cwd,
      task: '@bash touch never-copied',
      ...WAIT,
    });
    assert.match(text, /copiesMaxBytes/);
    assert.deepEqual(await host.model.asked('never-copied'), []);
  });
});

describe("a project's tests run against the copy's code", () => {
  async function check(cwd, file, verify) {
    const before = await fingerprint(cwd);
    const broken = await runJob(cwd, `sed -i 's/+/-/' ${file}`, { verify, retries: 0 });
    assert.deepEqual(broken.problems, ['verify']);
    assert.match(broken.verify.outputTail, /AssertionError/);
    assert.equal(await fingerprint(cwd), before);
    const sound = await runJob(cwd, `sed -i 's/a + b/b + a/' ${file}`, { verify });
    assert.deepEqual([sound.ok, sound.diff.files], [true, 1], JSON.stringify(sound));
  }

  test('in Python, with an editable install', async () => {
    const cwd = await dirtyCheckout(host, {
      'src/adder/__init__.py': 'def add(a, b):\n    return a + b\n',
      'test_add.py': 'from adder import add\nassert add(2, 1) == 3\n',
      // A build backend of its own, so that pip needs no network.
      'pyproject.toml':
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
      'backend.py': `import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    name = "adder-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(folder, name), "w") as wheel:
        wheel.writestr("adder.pth", os.path.abspath("src"))
        wheel.writestr("adder-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: adder\\nVersion: 1\\n")
        wheel.writestr("adder-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("adder-1.dist-info/RECORD", "")
    return name
`,
    });
    await sh(
      cwd,
      'python3 -m venv .venv; .venv/bin/pip install -q --no-index --disable-pip-version-check -e .',
    );
    await check(cwd, 'src/adder/__init__.py', '.venv/bin/python test_add.py');
  });

  test('in an npm workspace', async () => {
    const cwd = await dirtyCheckout(host, {
      'package.json': JSON.stringify({
        workspaces: ['packages/*'],
        scripts: { test: 'node test.js' },
      }),
      'packages/adder/package.json': JSON.stringify({ name: 'adder', version: '1.0.0' }),
      'packages/adder/index.js': 'module.exports = (a, b) => a + b;\n',
      'test.js': "require('node:assert').equal(require('adder')(2, 1), 3);\n",
    });
    await sh(cwd, 'npm install --offline --no-audit --no-fund');
    await check(cwd, 'packages/adder/index.js', 'npm test --no-update-notifier');
  });
});
