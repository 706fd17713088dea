// What an isolated job does not cost dsh: snapshots of its own, and a search of every earlier job's folder.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { run, useHost } from './support/host.js';

const file = () => `${host.dir}/tally`;
const host = useHost({}, () => {
  const name = `${import.meta.dirname}/support/tally.js`;
  host.patch([{ insert: [{ id: 'tally', name, config: { file: file() } }] }]);
});

/** Runs a job in a new checkout, and gives its result with what dsh did meanwhile. */
async function tallied(args) {
  const cwd = host.folder();
  await run('git', ['init', '-q', cwd]);
  fs.writeFileSync(file(), '');
  const result = await host.mcp.call('job_run', { cwd, task: '@bash echo 1 > made', ...args });
  assert.deepEqual([result.ok, result.diff.files], [true, 1]);
  return { result, lines: fs.readFileSync(file(), 'utf8').split('\n') };
}

test('dsh takes its own snapshots of a folder, and none of a copy', async () => {
  const snapshots = ({ lines }) => lines.filter((line) => / write-tree$/.test(line)).length;
  assert.equal(snapshots(await tallied({ isolate: false })), 2);
  assert.equal(snapshots(await tallied()), 0);
});

test("a new job's session is not looked for among earlier copies, and theirs are still found", async () => {
  const { result: earlier } = await tallied();
  const tried = (await tallied()).lines.filter((line) => line.startsWith('tried'));
  assert.ok(tried.length > 0);
  const folderOf = (id) => fs.globSync(`${host.home}/sessions/*/${id}`)[0].replace(`/${id}`, '');
  assert.ok(!tried.includes(`tried ${folderOf(earlier.sessionId)}`));

  await host.restart();
  const followUp = { sessionId: earlier.sessionId, task: '@bash cat made' };
  assert.match((await host.mcp.call('job_run', followUp)).assistantTail, /1/);
});
