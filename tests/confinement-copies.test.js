// An isolated job, its check and the jobs that it delegates, within the limits of its copy.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { put, rooted, tool, useConfinedHost } from './support/confined.js';
import { run } from './support/host.js';

const host = useConfinedHost();
const jobRun = (client, args) => client.call('job_run', { waitMs: 300_000, ...args });

async function checkout() {
  const root = host.folder();
  put(path.join(root, 'part/note'), 'ORIGINAL');
  await run('git', ['init', '-q', root]);
  return root;
}

const CALLERS = {
  'a full-access caller': () => host.mcp,
  'a token with roots': (root) => rooted(host, root),
};

for (const [who, connect] of Object.entries(CALLERS)) {
  test(`the job of ${who} sees its copy at the original path, and writes only its cwd there`, async () => {
    const root = await checkout();
    const cwd = path.join(root, 'part');
    const other = put(path.join(host.copies, 'other/note'), 'SECRET');
    const key = put(path.join(host.home, 'key'), 'SECRET');
    const task = [
      `@bash echo COPY > ${cwd}/note; touch ${root}/above ../beside; cat ${other}`,
      tool('write', { file_path: `${cwd}/written`, content: '' }),
      tool('write', { file_path: `${root}/above`, content: '' }),
      '@then',
      tool('read', { file_path: `${cwd}/note` }),
      tool('read', { file_path: other }),
    ].join('\n');
    const verify = `cat ${cwd}/note; ! cat ${key} && ! touch ${root}/checked`;
    const result = await jobRun(await connect(root), {
      cwd,
      task,
      verify,
      apply: false,
      retries: 0,
    });
    assert.equal(result.ok, true, JSON.stringify(result));
    assert.match(result.assistantTail, /COPY[^]*another job's copy/);
    assert.match(result.verify.outputTail, /COPY/);
    assert.doesNotMatch(JSON.stringify(result), /SECRET/);
    assert.equal(result.diff.files, 2);
    assert.deepEqual(fs.readdirSync(root), ['.git', 'part']);
    assert.equal(fs.readFileSync(path.join(cwd, 'note'), 'utf8'), 'ORIGINAL');
  });

  test(`the job of ${who} can delegate work on its copy`, async () => {
    const cwd = await checkout();
    const client = await connect(cwd);
    for (const more of [{}, { permission: 'read-only' }]) {
      const child = tool('rice_job_run', { task: '@bash cat part/note', waitMs: 300_000, ...more });
      const task = `@bash echo COPY > part/note\n@then\n${child}`;
      const { assistantTail } = await jobRun(client, { cwd, task, apply: false });
      assert.match(assistantTail, /tool-result: COPY/);
    }
  });
}

test('writable opens more folders, by every route', async () => {
  const [cwd, cache, other] = [await checkout(), host.folder(), host.folder()];
  const task = [cache, other]
    .map((at) => `@bash touch ${at}/a\n${tool('write', { file_path: `${at}/b`, content: '' })}`)
    .join('\n');
  await jobRun(await rooted(host, cwd, cache, other), { cwd, task, writable: [cache] });
  assert.deepEqual([fs.readdirSync(cache), fs.readdirSync(other)], [['a', 'b'], []]);
});
