// A job's whole life: create, submit, wait, cancel, park, resume, read.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { MODEL, useHost } from './support/host.js';
import { messages, REVISIONS } from './support/mcp.js';
import { untilOpenWaits, untilTurns } from './support/observe.js';
import { subagent, tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
const submit = (sessionId, requestId, task, more) =>
  call('session_submit', { sessionId, requestId, task, ...more });
const timesRun = async (text) => (await host.model.asked(text)).length;

/** Starts a job that holds its session until its gate, named after it, is opened. */
async function hold(sessionId, requestId) {
  await submit(sessionId, requestId, `@gate ${requestId}\n@echo ${requestId} done`);
  await host.model.reached(`@gate ${requestId}`);
}

test("a session keeps its model and permission over two prompts, and the user's default is unchanged", async () => {
  const before = [
    fs.readFileSync(host.settingsFile, 'utf8'),
    (await host.ui.call('session/modelCatalog')).default,
  ];
  const cwd = host.folder();
  const created = await call(
    'session_create',
    host.spec({ cwd, model: 'deepseek-v4-pro', permission: 'read-only', title: 'Two prompts' }),
  );
  assert.deepEqual(
    [created.cwd, created.model.model, created.preset, created.permission],
    [cwd, 'deepseek-v4-pro', 'standard', 'read-only'],
  );
  const { sessionId } = created;

  const first = await call('session_prompt', { sessionId, task: 'first words' });
  assert.deepEqual(
    [first.status, first.turn, first.assistantTail],
    ['completed', 1, 'echo: first words'],
  );
  assert.deepEqual(first.usage, {
    inputTokens: 100,
    outputTokens: 10,
    cacheReadTokens: 20,
    totalTokens: 130,
  });
  const second = await call('session_prompt', { sessionId, task: '@bash touch written' });
  assert.deepEqual(
    [second.turn, second.model.model, second.usage.totalTokens],
    [2, 'deepseek-v4-pro', 260],
  );
  assert.deepEqual(second.model, first.model);
  assert.match(second.assistantTail, /read-only/i);
  assert.deepEqual(fs.readdirSync(cwd), []);

  const models = (await host.model.requests())
    .filter((request) => request.session === sessionId)
    .map((request) => request.model);
  assert.deepEqual(models, Array(3).fill('deepseek-v4-pro'));
  assert.deepEqual(
    [
      fs.readFileSync(host.settingsFile, 'utf8'),
      (await host.ui.call('session/modelCatalog')).default,
    ],
    before,
  );
  assert.deepEqual(await call('session_result', { sessionId }), second);
  assert.deepEqual(await call('session_result', { requestId: first.requestId }), first);
});

test('50 jobs over 10 sessions, queued and steered, each get their own result', async () => {
  const ids = await Promise.all(
    Array.from({ length: 10 }, async (_, n) => {
      const sessionId = await host.session();
      await hold(sessionId, `mix-${n}-0`);
      const modes = ['queue', 'steer', 'queue', 'queue'];
      for (const [at, mode] of modes.entries())
        await submit(sessionId, `mix-${n}-${at + 1}`, `@echo mix-${n}-${at + 1} done`, { mode });
      await host.model.open(`mix-${n}-0`);
      return [0, 1, 2, 3, 4].map((at) => `mix-${n}-${at}`);
    }),
  );
  const rows = await host.mcp.settle(...ids.flat());
  assert.deepEqual(
    rows.map((row) => [row.requestId, row.status, row.assistantTail]),
    ids.flat().map((id) => [id, 'completed', `${id} done`]),
  );
  assert.deepEqual(
    rows.map((row) => row.turn),
    ids.flatMap(() => [1, 2, 1, 3, 4]),
  );
});

test('20 concurrent sends of one requestId run one turn', async () => {
  const sessionId = await host.session();
  const receipts = await Promise.all(
    Array.from({ length: 20 }, () => submit(sessionId, 'once', 'only once')),
  );
  assert.equal(
    new Set(receipts.map((receipt) => `${receipt.requestId} ${receipt.messageId}`)).size,
    1,
  );
  await host.mcp.settle('once');
  assert.equal(
    (await call('session_prompt', { sessionId, requestId: 'once', task: 'only once' })).turn,
    1,
  );
  assert.equal(await timesRun('only once'), 1);
  await host.mcp.refused(
    'session_submit',
    { sessionId, requestId: 'once', task: 'something else' },
    'conflict',
  );
  await host.mcp.refused(
    'session_submit',
    { sessionId: await host.session(), requestId: 'once', task: 'only once' },
    'conflict',
  );
  await host.mcp.refused('session_create', host.spec({ requestId: 'once' }), 'conflict');
});

test('concurrent retries of a create make one session and run its first job once', async () => {
  const spec = host.spec({ requestId: 'born-once', task: 'first job' });
  const made = await Promise.all(Array.from({ length: 5 }, () => call('session_create', spec)));
  assert.equal(new Set(made.map((created) => created.sessionId)).size, 1);
  assert.equal((await host.mcp.settle('born-once'))[0].assistantTail, 'echo: first job');
  assert.equal(await timesRun('first job'), 1);
  assert.equal((await call('session_list', { cwd: spec.cwd })).total, 1);
  await host.mcp.refused('session_create', { ...spec, title: 'other' }, 'conflict');
});

test('with default arguments a long turn returns its ids in time, and a later wait gets the answer', async (t) => {
  assert.equal((await call('dsh_status')).config.defaultWaitMs, 25_000);
  await host.configure(t, { defaultWaitMs: 50 });
  const sessionId = await host.session();
  const early = await call('session_prompt', { sessionId, task: '@gate long\n@echo at last' });
  assert.deepEqual([early.pending, early.sessionId], [true, sessionId]);
  await host.model.open('long');
  assert.equal((await host.mcp.settle(early.requestId))[0].assistantTail, 'at last');
});

for (const revision of REVISIONS) {
  test(`in ${revision} a wait sends headers early; closed, it frees its waiter and leaves one turn running`, async () => {
    const client = await host.client(host.token, revision);
    const args = {
      sessionId: await host.session(),
      requestId: `drop-${revision}`,
      task: `@gate drop-${revision}\n@echo kept`,
      timeoutMs: 600_000,
    };
    let heard = '';
    const wait = client.startTool('session_prompt', args, { onData: (chunk) => (heard += chunk) });
    assert.equal((await wait.head).headers['content-type'], 'text/event-stream');
    await until('a keep-alive', () => heard.startsWith(':'));
    assert.equal((await host.stats()).openWaits, 1);
    wait.close();
    await untilOpenWaits(host, 0);
    assert.deepEqual(await client.statuses(args.requestId), ['running']);

    const retry = client.call('session_prompt', args);
    await host.model.open(`drop-${revision}`);
    assert.deepEqual(
      await retry.then((result) => [result.requestId, result.turn, result.assistantTail]),
      [args.requestId, 1, 'kept'],
    );
    assert.equal(await timesRun(`@gate drop-${revision}`), 1);
  });
}

test('keep-alives and progress go on through a long wait', async () => {
  const sessionId = await host.session();
  await hold(sessionId, 'alive');
  const heard = { quiet: '', progress: '' };
  const params = { name: 'session_poll', arguments: { requestIds: ['alive'], waitMs: 600_000 } };
  const quiet = host.mcp.start('tools/call', params, { onData: (chunk) => (heard.quiet += chunk) });
  const told = host.mcp.start(
    'tools/call',
    { ...params, _meta: { progressToken: 'p' } },
    { onData: (chunk) => (heard.progress += chunk) },
  );
  await until('a second keep-alive', () => heard.quiet.match(/^:/gm)?.length >= 2);
  assert.deepEqual(
    messages(heard.progress)
      .slice(0, 2)
      .map(({ method, params }) => [method, params.progressToken]),
    Array(2).fill(['notifications/progress', 'p']),
  );
  await host.model.open('alive');
  for (const wait of [quiet, told])
    assert.match(messages((await wait.done).text).at(-1).result.content[0].text, /alive done/);
});

test('one wait covers three jobs and returns with the first; no news is under 300 bytes', async () => {
  for (const id of ['trio-a', 'trio-b', 'trio-c']) await hold(await host.session(), id);
  const before = (await host.stats()).hostCalls;
  const quiet = await host.mcp.reply('session_poll', { requestIds: ['trio-a'], waitMs: 1 });
  assert.ok(quiet.value.timedOut && quiet.text.length < 300, quiet.text);
  const wait = call('session_poll', {
    requestIds: ['trio-a', 'trio-b', 'trio-c'],
    waitMs: 600_000,
  });
  await untilOpenWaits(host, 1);
  await host.model.open('trio-b');
  const { requests, remaining, timedOut } = await wait;
  assert.deepEqual(
    [requests.map((row) => row.status), remaining, timedOut],
    [['running', 'completed', 'running'], 2, false],
  );
  await call('session_result', { requestId: 'trio-b' });
  assert.equal((await host.stats()).hostCalls, before, 'waiting and reading call dsh');
  await Promise.all(['trio-a', 'trio-c'].map(host.model.open));
  assert.deepEqual(
    (await host.mcp.settle('trio-a', 'trio-c', 'never-sent')).map((row) => row.status),
    ['completed', 'completed', 'not-found'],
  );
});

test('a poll of sessions reports their state, and waits for a change or for rest', async () => {
  const [busy, idle] = [await host.session(), await host.session()];
  await hold(busy, 'watched');
  const now = await call('session_poll', { sessionIds: [busy, idle, 'session-none'] });
  assert.deepEqual(
    [now.sessions.map((row) => row.state), now.changed, now.timedOut],
    [['running', 'idle', 'not-found'], false, false],
  );
  const waits = ['change', 'all'].map((until) =>
    call('session_poll', { sessionIds: [busy, idle], until, waitMs: 600_000 }),
  );
  await untilOpenWaits(host, 2);
  await host.model.open('watched');
  const [changed, rested] = await Promise.all(waits);
  assert.equal(changed.changed, true);
  assert.deepEqual(
    [rested.sessions[0].state, rested.sessions[0].lastMessage, rested.sessions[0].lastTurn],
    ['idle', 'watched done', { turn: 1, reason: 'completed' }],
  );
  assert.deepEqual(await host.mcp.statuses('watched'), ['completed']);
});

test('cancel stops the turn and wakes every waiter; the queue is parked, stays so, and runs once on resume', async () => {
  const sessionId = await host.session();
  await hold(sessionId, 'halt');
  await submit(sessionId, 'behind-1', 'behind one');
  await submit(sessionId, 'behind-2', 'behind two', { mode: 'steer' });
  const waits = ['halt', 'behind-1', 'behind-2'].map((id) => host.mcp.settle(id));
  await untilOpenWaits(host, 3);
  assert.equal((await call('session_cancel', { sessionId })).parked, 2);
  assert.deepEqual(
    (await Promise.all(waits)).map(([row]) => row.status),
    ['cancelled', 'parked', 'parked'],
  );

  assert.equal(
    (await call('session_prompt', { sessionId, task: 'a new prompt' })).assistantTail,
    'echo: a new prompt',
  );
  const { queued } = await call('session_queue', { sessionId, action: 'list' });
  assert.deepEqual(
    queued.map((item) => [item.requestId, item.status, item.text]),
    [
      ['behind-1', 'parked', 'behind one'],
      ['behind-2', 'parked', 'behind two'],
    ],
  );
  assert.equal((await submit(sessionId, 'behind-1', 'behind one')).status, 'parked');
  assert.equal(await timesRun('behind '), 0);

  await call('session_queue', {
    sessionId,
    action: 'edit',
    itemId: 'behind-1',
    content: 'behind first',
  });
  const resumes = await Promise.all(
    [1, 2].map(() => call('session_queue', { sessionId, action: 'resume' })),
  );
  assert.deepEqual(
    resumes.flatMap((reply) => reply.resumed),
    ['behind-1', 'behind-2'],
  );
  assert.deepEqual(
    (await host.mcp.settle('behind-1', 'behind-2')).map((row) => row.assistantTail),
    ['echo: behind first', 'echo: behind two'],
  );
  assert.deepEqual([await timesRun('behind first'), await timesRun('behind two')], [1, 1]);
});

test('cancel by requestId touches no other job, whether it is queued or running', async () => {
  const sessionId = await host.session();
  await hold(sessionId, 'victim');
  for (const id of ['spared-1', 'dropped', 'spared-2']) await submit(sessionId, id, `job ${id}`);
  assert.equal((await call('session_cancel', { sessionId, requestId: 'dropped' })).cancelled, true);
  assert.deepEqual(await host.mcp.statuses('victim', 'spared-1', 'dropped', 'spared-2'), [
    'running',
    'pending',
    'cancelled',
    'pending',
  ]);

  const spared = host.mcp.settle('spared-1', 'spared-2');
  assert.equal((await call('session_cancel', { requestId: 'victim' })).status, 'cancelled');
  assert.deepEqual(
    (await spared).map((row) => [row.status, row.turn]),
    [
      ['completed', 2],
      ['completed', 3],
    ],
  );
  assert.deepEqual(
    await Promise.all(['spared-1', 'dropped', 'spared-2'].map((id) => timesRun(`job ${id}`))),
    [1, 0, 1],
  );
  assert.deepEqual(await call('session_cancel', { requestId: 'spared-1' }), {
    cancelled: false,
    sessionId,
    requestId: 'spared-1',
    status: 'completed',
  });
});

test('a job that shares its turn with a steered one cannot be cancelled alone', async () => {
  const sessionId = await host.session();
  await submit(sessionId, 'shared-a', '@gate shared-a\n@bash true');
  await host.model.reached('@gate shared-a');
  await submit(sessionId, 'shared-b', '@gate shared-b\n@echo for both', { mode: 'steer' });
  await host.model.open('shared-a');
  await host.model.reached('@gate shared-b');
  await host.mcp.refused('session_cancel', { requestId: 'shared-b' }, 'conflict', /shared-a/);
  await host.model.open('shared-b');
  assert.deepEqual(
    (await host.mcp.settle('shared-a', 'shared-b')).map((row) => row.assistantTail),
    ['for both', 'for both'],
  );
});

test('queued jobs can be edited, steered, removed and cleared', async () => {
  const sessionId = await host.session();
  const queue = (action, more) => call('session_queue', { sessionId, action, ...more });
  await hold(sessionId, 'front');
  const { messageId } = await submit(sessionId, 'q-edit', 'old words');
  for (const id of ['q-steer', 'q-remove']) await submit(sessionId, id, `job ${id}`);
  await queue('edit', { itemId: messageId, content: 'new words' });
  await queue('steer', { itemId: 'q-steer' });
  await queue('remove', { itemId: 'q-remove' });
  const listed = await queue('list');
  assert.deepEqual(
    [listed.queued.map((item) => item.text), listed.stepping],
    [['job q-steer', 'new words'], 1],
  );
  await host.mcp.refused(
    'session_queue',
    { sessionId, action: 'remove', itemId: 'front' },
    'not_found',
  );
  await host.model.open('front');
  const rows = await host.mcp.settle('q-edit', 'q-steer', 'q-remove');
  assert.deepEqual(
    rows.map((row) => [row.status, row.turn, row.assistantTail]),
    [
      ['completed', 2, 'echo: new words'],
      ['completed', 1, 'echo: job q-steer'],
      ['cancelled', undefined, ''],
    ],
  );

  await hold(sessionId, 'front-2');
  await submit(sessionId, 'q-parked', 'job q-parked');
  await call('session_cancel', { sessionId });
  assert.deepEqual((await queue('clear')).cleared, ['q-parked']);
  assert.deepEqual(
    [await host.mcp.statuses('q-parked'), (await queue('list')).total],
    [['cancelled'], 0],
  );
});

const lastMessage = (result) => result.assistantTail.split('\n\n').at(-1);
const gatedSubagent = (gate) => subagent(`@gate ${gate}`, `@echo ${gate} answered`);

test('a job stays running while its subagent works, and its result is the final answer', async () => {
  const sessionId = await host.session();
  await submit(sessionId, 'boss', gatedSubagent('helper'));
  await untilTurns(host, sessionId, 1);
  assert.deepEqual(await host.mcp.statuses('boss'), ['running']);
  assert.equal(
    (await call('session_prompt', { sessionId, task: 'meanwhile' })).assistantTail,
    'echo: meanwhile',
  );
  await host.model.open('helper');
  const [result] = await host.mcp.settle('boss');
  assert.deepEqual(
    [result.status, result.turn, lastMessage(result)],
    ['completed', 1, 'echo: helper answered'],
  );

  const { subagents } = await call('subagent_list', {
    parentSessionId: sessionId,
    recursive: true,
  });
  assert.deepEqual(
    subagents.map((child) => [child.label, child.mode, child.depth]),
    [['helper', 'continuable', 1]],
  );
  assert.equal(
    (await call('session_history', { sessionId: subagents[0].sessionId })).turns.at(-1).text,
    'helper answered',
  );
  await host.mcp.refused(
    'session_submit',
    { sessionId: subagents[0].sessionId, task: 'hello' },
    'conflict',
    /subagent/,
  );

  const again = JSON.stringify({
    agent_id: subagents[0].sessionId,
    message: '\n@gate again\n@echo second answer',
  });
  await submit(sessionId, 'boss-again', `@tool send_message ${again}`);
  await untilTurns(host, sessionId, 4);
  assert.deepEqual(await host.mcp.statuses('boss-again'), ['running']);
  await host.model.open('again');
  assert.equal(lastMessage((await host.mcp.settle('boss-again'))[0]), 'echo: second answer');
});

test("a workflow's subagents, which send no report, do not hold its job", async () => {
  const workflow = {
    script: 'return await agent("@echo inner")',
    meta: { name: 'w', description: 'd' },
  };
  const sessionId = await host.session();
  await submit(
    sessionId,
    'flow',
    `@tool workflow ${JSON.stringify(workflow)}\n${gatedSubagent('beside')}`,
  );
  await untilTurns(host, sessionId, 1);
  assert.deepEqual(await host.mcp.statuses('flow'), ['running']);
  await host.model.open('beside');
  assert.equal(lastMessage((await host.mcp.settle('flow'))[0]), 'echo: beside answered');
});

test('a subagent that is started under ptc holds its job too', async () => {
  const sessionId = await host.session({ preset: 'ptc' });
  const code = `return await tools.subagent(${JSON.stringify({ description: 'helper', prompt: '@gate coded\n@echo coded answer' })})`;
  await submit(sessionId, 'coder', tool('run_code', { description: 'd', code }));
  await untilTurns(host, sessionId, 1);
  assert.deepEqual(await host.mcp.statuses('coder'), ['running']);
  await host.model.open('coded');
  assert.equal(lastMessage((await host.mcp.settle('coder'))[0]), 'echo: coded answer');
});

test('cancelling a job stops its subagent too', async () => {
  const sessionId = await host.session();
  await submit(sessionId, 'boss-2', gatedSubagent('never'));
  await untilTurns(host, sessionId, 1);
  assert.equal((await call('session_cancel', { requestId: 'boss-2' })).status, 'cancelled');
  await call('session_poll', { sessionIds: [sessionId], until: 'all', waitMs: 60_000 });
  assert.deepEqual(
    (await call('subagent_list', { parentSessionId: sessionId })).subagents.map(
      (child) => child.activity,
    ),
    ['inactive'],
  );
  assert.deepEqual(await host.mcp.statuses('boss-2'), ['cancelled']);
});

test('a job with only a background command left completes, lists it, and gains its later turn', async () => {
  const cwd = host.folder();
  const sessionId = await host.session({ cwd });
  const command = 'until [ -e go ]; do sleep 0.05; done; exit 7';
  const result = await call('session_prompt', {
    sessionId,
    task: tool('bash', { description: 'wait', command, run_in_background: true }),
  });
  assert.deepEqual(
    [result.status, result.background.map((job) => job.command)],
    ['completed', [command]],
  );
  fs.writeFileSync(`${cwd}/go`, '');
  const later = await until('the later turn', async () => {
    const now = await call('session_result', { requestId: result.requestId });
    return now.assistantTail.includes('finished') && now;
  });
  assert.deepEqual(
    [later.status, later.background, later.commands],
    ['completed', undefined, [{ command, exitCode: 7 }]],
  );
});

for (const [directive, cause] of [
  ['@fail 500', /scripted failure.*500/],
  ['@cut\n@echo half', /STREAM_CLOSED/],
]) {
  test(`${directive.split('\n')[0]} gives errored with its cause, and parks the queue`, async () => {
    const sessionId = await host.session();
    const gate = `fault-${sessionId}`;
    const prompt = host.mcp.reply('session_prompt', {
      sessionId,
      requestId: gate,
      task: `@gate ${gate}\n${directive}`,
      timeoutMs: 600_000,
    });
    await host.model.reached(gate);
    await submit(sessionId, `after-${gate}`, `after ${sessionId}`);
    await host.model.open(gate);
    for (const { isError, value } of [
      await prompt,
      await host.mcp.reply('session_result', { sessionId, requestId: gate }),
    ]) {
      assert.deepEqual(
        [isError, value.status, value.requestId, value.sessionId],
        [true, 'errored', gate, sessionId],
      );
      assert.match(value.error, cause);
    }
    assert.equal((await host.mcp.settle(`after-${gate}`))[0].status, 'parked');
  });
}

test('a 1 MiB answer comes in marked pages that join to the exact text', async () => {
  const sessionId = await host.session();
  const whole = Array.from(
    { length: 1024 },
    (_, line) => `${String(line).padEnd(1023, 'x')}\n`,
  ).join('');
  const summary = await call('session_prompt', { sessionId, task: '@kb 1024', timeoutMs: 600_000 });
  assert.deepEqual([summary.truncated, summary.assistantTail], [true, whole.slice(-8000)]);
  for (const [name, args, part] of [
    [
      'session_result',
      { requestId: summary.requestId, detail: 'full' },
      (page) => [page.assistantText, page],
    ],
    [
      'session_history',
      { sessionId, limit: 1, detail: 'full' },
      ({ turns: [entry] }) => [entry.text, entry],
    ],
  ]) {
    let joined = '';
    for (let offset = 0; offset !== undefined;) {
      const [text, page] = part(await call(name, { ...args, offset }));
      assert.equal(page.truncated === true, page.nextOffset !== undefined);
      [joined, offset] = [joined + text, page.nextOffset];
    }
    assert.ok(joined === whole, `${name} gave ${joined.length} characters`);
  }
});

test('a poll of 200 jobs with long answers and long ids shows every status', async () => {
  const sessionId = await host.session();
  const ids = [`long-${'x'.repeat(195)}`, 'short'];
  for (const requestId of ids)
    await call('session_prompt', {
      sessionId,
      requestId,
      task: `@echo ${'汉"\\'.repeat(4000)}end`,
    });
  for (const [id, count] of [
    ['short', 200],
    ['short', 7],
    [ids[0], 200],
  ]) {
    const rows = await host.mcp.settle(...Array(count).fill(id));
    assert.deepEqual(
      rows.map((row) => row.status),
      Array(count).fill('completed'),
    );
    if (id === 'short') assert.ok(rows.every((row) => row.assistantTail.endsWith('end')));
  }
  await host.mcp.refused(
    'session_poll',
    { requestIds: Array(201).fill('short') },
    'too_large',
    /200/,
  );
});

test('the model allowlist covers create, switch, fork and continue', async (t) => {
  const sessionId = await host.session({
    model: 'deepseek-v4-pro',
    task: 'before the list',
    requestId: 'unlisted',
  });
  await host.mcp.settle('unlisted');
  await host.configure(t, { allowedModels: ['deepseek-official/deepseek-flash'] });
  const { providers } = await call('model_list');
  assert.deepEqual(
    providers[0].models.map((model) => [model.id, model.allowed]),
    [
      ['deepseek-flash', true],
      ['deepseek-v4-pro', false],
    ],
  );
  const pro = { ...MODEL, model: 'deepseek-v4-pro' };
  for (const [name, args] of [
    ['session_create', host.spec(pro)],
    ['session_select_model', { sessionId, ...pro }],
    ['session_fork', { sessionId }],
    ['session_submit', { sessionId, task: 'more' }],
  ]) {
    await host.mcp.refused(name, args, 'forbidden', /not in allowedModels.*deepseek-flash/);
  }
  await call('session_select_model', { sessionId, ...MODEL });
  assert.equal(
    (await call('session_prompt', { sessionId, task: 'more' })).model.model,
    'deepseek-flash',
  );
  await host.configure(t, { allowedModels: [], allowedModelsEnabled: true });
  await host.mcp.refused('session_submit', { sessionId, task: 'none allowed' }, 'forbidden');
});
