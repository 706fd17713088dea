// What replies say of a job while it runs and when it has ended, and the commands that list and follow jobs.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { launch } from './clients/process.js';
import { RICE, useHost } from './support/host.js';
import { messages } from './support/mcp.js';
import { untilOpenWaits } from './support/observe.js';
import { until } from './support/wait.js';

const host = useHost();
const start = (requestId, task, more) => host.session({ requestId, task, ...more });

test('a poll that cannot hold every answer loses prose, and keeps the evidence', async () => {
  const ids = [1, 2, 3, 4, 5, 6, 7].map((n) => `wordy-${n}`);
  const task = `@bash exit 3\n@then\n@echo ${'word '.repeat(1400)}end`;
  const sessions = await Promise.all(ids.map((id) => start(id, task)));
  const rows = await host.mcp.settle(...ids);
  assert.ok(rows.some((row) => row.truncated));
  for (const [at, row] of rows.entries()) {
    assert.deepEqual(
      [row.requestId, row.sessionId, row.ok, row.commands],
      [ids[at], sessions[at], true, [{ command: 'exit 3', exitCode: 3 }]],
    );
    assert.ok(row.usage.totalTokens > 0 && row.assistantTail.endsWith('word end'));
  }
  // Where each row has 190 bytes, what went wrong still outlasts everything else.
  const crowd = await host.mcp.settle(...Array(200).fill(ids[0]));
  for (const row of crowd) assert.deepEqual([row.ok, row.commands[0].exitCode], [true, 3]);
});

test('a job whose approval timed out is not ok, and rice wait says so', async (t) => {
  await host.configure(t, { approvalTimeoutMs: 1000 });
  await start('unheard', '@approve echo wider');
  const { code, stdout } = await host.cli(['wait', 'unheard', '--name', 'bystander']);
  assert.equal(code, 1);
  assert.match(stdout, /^unheard: completed\nnot ok: unanswered\n[^]*hint: .*follow-up/);
  const result = await host.mcp.call('session_result', { requestId: 'unheard' });
  assert.deepEqual([result.ok, result.problems], [false, ['unanswered']]);
});

test('a repeat of an interrupted job gets its result, and a parked row names its session', async () => {
  const sessionId = await host.session();
  const cut = { sessionId, requestId: 'cut-short', task: '@gate never' };
  await host.mcp.call('session_submit', cut);
  await host.mcp.call('session_submit', { sessionId, requestId: 'behind', task: 'next' });
  await host.model.reached('@gate never');
  await host.restart();
  assert.deepEqual((await host.mcp.settle('cut-short', 'behind'))[1], {
    sessionId,
    requestId: 'behind',
    status: 'parked',
  });
  const again = await host.mcp.call('session_submit', cut);
  assert.deepEqual(
    [again.status, again.ok, again.note, again.durationMs, again.sessionId],
    ['interrupted', false, undefined, undefined, sessionId],
  );
  assert.match(again.hint, /new requestId/);
});

test('a caller with the core toolset can read whole what it is asked to allow', async () => {
  const core = await host.client(host.token, undefined, '?toolset=core');
  const command = `echo ${'x'.repeat(60_000)}`;
  const sessionId = await start('long-ask', `@approve ${command}`);
  const [{ pendingApprovals }] = await core.settle('long-ask');
  const [{ approvalId, truncated, note }] = pendingApprovals;
  assert.ok(truncated && note.includes('session_result'), note);
  let page = await core.call('session_result', { sessionId, pendingId: approvalId });
  let whole = page.text;
  while (page.nextOffset) {
    assert.match(page.note, /session_result/);
    page = await core.call('session_result', { resultId: page.resultId, offset: page.nextOffset });
    whole += page.text;
  }
  assert.equal(JSON.parse(whole).arguments.command, command);
  await core.call('approval_answer', { sessionId, approvalId, decision: 'reject' });
  assert.equal((await core.settle('long-ask'))[0].ok, true, 'a chosen rejection is no problem');
});

test('a hint names no tool that the toolset lacks', async () => {
  const core = await host.client(host.token, undefined, '?toolset=core');
  const args = { requestId: 'nobody', sessionId: await host.session() };
  await host.ui.type(args.sessionId, 'typed by a person');
  const { requestId } = await until('the typed job', async () => {
    const { isError, value } = await host.mcp.reply('session_result', {
      sessionId: args.sessionId,
    });
    return !isError && value;
  });
  const read = { ...args, requestId, readTask: true };
  await host.mcp.refused('session_result', read, 'not_found', /session_history/);
  assert.equal((await core.refused('session_result', read, 'not_found')).hint, undefined);
});

test('a running job says what it does, in its row and in progress messages', async () => {
  const cwd = host.folder();
  const requestId = crypto.randomUUID();
  const task = '@bash until test -e go; do sleep 0.1; done # and a long tail of words';
  const sessionId = await start(requestId, task, { cwd });
  await host.mcp.call('session_submit', { sessionId, requestId: 'next', task: 'next' });
  const poll = (...requestIds) => host.mcp.reply('session_poll', { requestIds, waitMs: 0 });
  const { text, value } = await until('the command', async () => {
    const reply = await poll(requestId);
    return reply.value.requests[0].activity?.doing.startsWith('running until') && reply;
  });
  const [{ phase, activity }] = value.requests;
  assert.ok(phase === 'working' && text.length < 300, text);
  assert.deepEqual((await poll('next')).value.requests, [
    { requestId: 'next', status: 'pending', phase: 'queued' },
  ]);

  const heard = async (name, args) => {
    let body = '';
    const params = { name, arguments: args, _meta: { progressToken: 1 } };
    const request = host.mcp.start('tools/call', params, { onData: (chunk) => (body += chunk) });
    const first = await until('progress', () => messages(body)[0]);
    request.close();
    return first.params.message;
  };
  assert.deepEqual(
    await Promise.all([
      heard('session_poll', { requestIds: [requestId] }),
      heard('session_prompt', { sessionId, task: 'with no id of its own' }),
    ]),
    [activity.doing, 'queued'],
  );
  assert.equal(
    await host.rice('cancel', 'next', requestId),
    `next: cancelled\n${requestId}: cancelled`,
  );
  const again = await host.cli(['cancel', 'nobody', 'wordy-1']);
  assert.deepEqual([again.code, again.stdout], [1, 'wordy-1: already completed\n']);
});

test('approval_list with no arguments has all that waits for this caller, and no more', async () => {
  const other = await host.client(await host.newToken('other'));
  const mine = [await start('mine-1', '@approve echo 1'), await start('mine-2', '@ask Which?')];
  const theirs = await host.session({ requestId: 'theirs', task: '@approve echo 2' }, other);
  await Promise.all([host.mcp.settle('mine-1'), host.mcp.settle('mine-2'), other.settle('theirs')]);
  const waiting = async (client) =>
    (await client.call('approval_list')).sessions.map((row) => row.sessionId).sort();
  assert.deepEqual([await waiting(host.mcp), await waiting(other)], [mine.sort(), [theirs]]);
  await host.rice('cancel', '--session', ...mine, theirs);
});

test("rice logs -f shows a command's output while it runs, and ends with the job", async (t) => {
  const cwd = host.folder();
  const wait = (file) => `until test -e ${file}; do sleep 0.1; done`;
  const command = `${wait('one')}; printf 'ear''ly\\033[1m\\n'; ${wait('two')}; printf late; exit 4`;
  await start('followed', `@bash ${command}\n@then\n@echo All done`, { cwd });
  const follow = () => launch(t, RICE, ['logs', 'followed', '-f'], { env: host.env });
  const [stays, leaves] = [follow(), follow()];
  await Promise.all([stays.printed(/^\$ until/m), leaves.printed(/^\$ until/m)]);
  await leaves.stop();
  await untilOpenWaits(host, 1);
  fs.writeFileSync(`${cwd}/one`, '');
  await stays.printed(/^early/m);
  assert.deepEqual(await host.mcp.statuses('followed'), ['running']);
  fs.writeFileSync(`${cwd}/two`, '');
  assert.equal(await stays.ended, 0, stays.stderr);
  assert.match(stays.stdout, /\nearly\ufffd\[1m\nlate\n-- .*4\nAll done\n$/);

  const lines = (await host.rice('logs', 'followed', '--json'))
    .split('\n')
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    [lines[0], lines.at(-1)],
    [
      { kind: 'command', text: command },
      { kind: 'said', text: 'All done' },
    ],
  );
  const unknown = await host.cli(['logs', 'nobody']);
  assert.deepEqual([unknown.code, unknown.stdout], [1, '']);
  assert.match(unknown.stderr, /unknown requestId/);
});
