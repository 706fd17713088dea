// Crashes and restarts of rice and of dsh.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { RICE } from './support/host.js';
import { png } from './support/png.js';
import { killAtNextSession, useSabotagedHost } from './support/sabotaged.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useSabotagedHost();
const call = (name, args) => host.mcp.call(name, args);
const submit = (sessionId, requestId, task, more) =>
  call('session_submit', { sessionId, requestId, task, ...more });
const timesRun = async (part) =>
  (await host.model.requests()).filter((request) => request.texts.at(-1)?.includes(part)).length;

test('a turn that ended while rice was down has its result, and the queue behind it ran', async () => {
  const sessionId = await host.session();
  await submit(sessionId, 'unseen', '@gate unseen\n@echo ended unseen');
  await submit(sessionId, 'unseen-2', 'behind the unseen');
  await host.model.reached('@gate unseen');
  process.kill(host.pid, 'SIGSTOP');
  await host.model.open('unseen');
  await until(
    'both turns',
    async () =>
      (await host.ui.call('session/projections', { request: { sessionId } })).values.turnOutline[1]
        ?.response,
  );
  await host.killRice();
  assert.equal(
    (await call('session_result', { requestId: 'unseen' })).assistantTail,
    'ended unseen',
  );
  assert.equal((await host.mcp.settle('unseen-2'))[0].assistantTail, 'echo: behind the unseen');
  assert.equal((await submit(sessionId, 'unseen-2', 'behind the unseen')).status, 'completed');
  assert.equal(await timesRun('behind the unseen'), 1);
});

test('events that the shim drops while the pipe is full are read from the log afterwards', async () => {
  const cwd = host.folder();
  const ids = Array.from({ length: 9 }, (_, n) => `flood-${n}`);
  const sessions = await Promise.all(
    ids.map((requestId) => host.session({ cwd, requestId, task: '@gate flood\n@kb 9000' })),
  );
  await until(
    'the turns',
    async () => (await host.model.asked('@gate flood')).length === ids.length,
  );
  const before = (await host.stats()).hostCalls;
  process.kill(host.pid, 'SIGSTOP');
  await host.model.open('flood');
  await until('their ends', async () =>
    (await host.ui.call('session/list', { _request: {} })).items.every(
      (item) => !sessions.includes(item.sessionId) || !item.running,
    ),
  );
  process.kill(host.pid, 'SIGCONT');
  assert.deepEqual(
    (await host.mcp.settle(...ids)).map((row) => row.status),
    ids.map(() => 'completed'),
  );
  assert.ok((await host.stats()).hostCalls > before, 'no log was read, so nothing was dropped');
  for (const requestId of ids)
    assert.equal(
      (await call('session_result', { requestId, detail: 'full' })).totalBytes,
      9000 * 1024,
    );
});

test('a running job, and whose approvals it raises, survive the death of rice', async () => {
  const [sessionId, file] = [await host.session(), `${host.folder()}/ran`];
  await submit(sessionId, 'survivor', `@gate survivor\n@approve touch ${file}`);
  await host.model.reached('@gate survivor');
  await host.killRice();
  assert.deepEqual(await host.mcp.statuses('survivor'), ['running']);
  await host.model.open('survivor');
  const [
    {
      pendingApprovals: [{ approvalId }],
    },
  ] = await host.mcp.settle('survivor');
  await (
    await host.client(await host.newToken('other'))
  ).refused('approval_answer', { sessionId, approvalId, decision: 'allow' }, 'forbidden');
  await call('approval_answer', { sessionId, approvalId, decision: 'allow' });
  assert.deepEqual(
    [(await host.mcp.settle('survivor'))[0].status, fs.existsSync(file)],
    ['completed', true],
  );
});

for (const signal of ['SIGKILL', 'SIGTERM']) {
  test(`by ${signal}, the open turn is interrupted, a finished job keeps its answer, the queue is parked, and the session goes on`, async () => {
    const cwd = host.folder();
    fs.writeFileSync(`${cwd}/a.png`, png());
    const [sessionId, boss] = [await host.session({ cwd }), await host.session()];
    const [done, cut, queued, delegated] = ['done', 'cut', 'queued', 'delegated'].map(
      (name) => `${name}-${signal}`,
    );
    const finished = await call('session_prompt', {
      sessionId,
      requestId: done,
      task: 'finished before',
    });
    await submit(sessionId, cut, `@bash echo ${cut} >> ran; sleep 600`);
    await submit(sessionId, queued, `@images\n${queued}`, { attachments: [{ path: 'a.png' }] });
    await submit(boss, delegated, tool('subagent', { description: 'd', prompt: '@gate never' }));
    await until(
      'the command and the subagent',
      async () =>
        fs.existsSync(`${cwd}/ran`) &&
        (await call('session_meta', { sessionId: boss })).turn.completed === 1,
    );
    fs.rmSync(`${cwd}/a.png`);
    await host.restart(signal);

    assert.equal((await host.mcp.settle(cut))[0].status, 'interrupted');
    assert.deepEqual(
      (await host.mcp.settle(queued, delegated)).map((row) => row.status),
      ['parked', 'interrupted'],
    );
    assert.deepEqual(await call('session_result', { requestId: done }), finished);
    assert.equal(
      (await submit(sessionId, cut, `@bash echo ${cut} >> ran; sleep 600`)).status,
      'interrupted',
    );
    await host.ui.type(sessionId, `typed after ${signal}`);
    assert.equal(
      (await call('session_prompt', { sessionId, task: 'going on' })).assistantTail,
      'echo: going on',
    );
    assert.equal(await timesRun(queued), 0);
    await call('session_queue', { sessionId, action: 'resume' });
    assert.equal((await host.mcp.settle(queued))[0].assistantTail, 'images: 1');
    assert.deepEqual(
      [await timesRun(queued), fs.readFileSync(`${cwd}/ran`, 'utf8')],
      [1, `${cut}\n`],
    );
    assert.equal(
      (await call('session_prompt', { sessionId: boss, task: 'boss again' })).status,
      'completed',
    );
  });
}

test('SIGKILL of dsh straight after a reply takes back neither a result nor a lowered permission', async () => {
  const sessionId = await host.session({ permission: 'danger-full-access' });
  const result = await call('session_prompt', { sessionId, task: 'read, then killed' });
  await host.restart('SIGKILL');
  await call('session_meta', { sessionId });
  assert.deepEqual(await call('session_result', { requestId: result.requestId }), result);
  await call('session_set_permission', { sessionId, permission: 'read-only' });
  await host.restart('SIGKILL');
  assert.equal((await call('session_meta', { sessionId })).sandbox, 'read-only');
  assert.deepEqual(await call('session_result', { requestId: result.requestId }), result);
});

for (const victim of ['rice', 'dsh']) {
  test(`a create that is cut short by the death of ${victim} takes no job, and is finished by its retry`, async () => {
    const spec = host.spec({
      model: 'deepseek-v4-pro',
      permission: 'read-only',
      requestId: `half-${victim}`,
      task: `first after ${victim}`,
    });
    killAtNextSession(host, victim === 'rice' ? host.pid : host.dsh.pid);
    await assert.rejects(call('session_create', spec));
    if (victim === 'dsh') {
      await host.start();
    } else {
      await host.ready(host.pid);
      const [half] = (await call('session_list', { cwd: spec.cwd })).sessions;
      await host.mcp.refused(
        'session_submit',
        { sessionId: half.sessionId, task: 'too early' },
        'conflict',
        /half-rice/,
      );
    }
    const created = await call('session_create', spec);
    assert.deepEqual(
      [created.permission, (await host.mcp.settle(spec.requestId))[0].model.model],
      ['read-only', 'deepseek-v4-pro'],
    );
    assert.deepEqual(
      [(await call('session_list', { cwd: spec.cwd })).total, await timesRun(spec.task)],
      [1, 1],
    );
  });
}

test('an SDK client that connected before a restart calls after it, in the same MCP session', async () => {
  const transport = new StreamableHTTPClientTransport(new URL(host.url), {
    requestInit: { headers: { authorization: `Bearer ${host.token}` } },
  });
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(transport);
  const { sessionId } = transport;
  await host.restart('SIGKILL');
  assert.match(
    (await client.callTool({ name: 'echo', arguments: { text: 'again' } })).content[0].text,
    /^echo: again/,
  );
  assert.equal(transport.sessionId, sessionId);
  await client.close();
});

test('a second rice on the same profile is refused', async () => {
  const second = spawn(RICE, ['serve'], { env: host.env });
  const [said, [code]] = await Promise.all([text(second.stderr), once(second, 'exit')]);
  assert.match(said, /another rice already serves profile web/);
  assert.deepEqual([code, JSON.parse(await host.rice('status', '--json')).pid], [1, host.pid]);
});

test('a missing host member fails its own feature by name, and nothing else', async () => {
  const remove = [
    ['attachments', 'saveImage'],
    ['workspaceRegistry', 'archiveSession'],
    ['approval', 'setPolicy'],
  ];
  host.patch([{ id: 'saboteur', config: { remove } }]);
  await host.restart();
  const cwd = host.folder();
  fs.writeFileSync(`${cwd}/a.png`, png());
  const sessionId = await host.session({ cwd });
  await host.mcp.refused(
    'session_submit',
    { sessionId, task: 'look', attachments: [{ path: 'a.png' }] },
    'host_error',
    /attachments\.saveImage is unavailable/,
  );
  await host.mcp.refused(
    'session_archive',
    { sessionId },
    'host_error',
    /workspaceRegistry\.archiveSession is unavailable/,
  );
  await host.mcp.refused(
    'approval_policy',
    { sessionId, action: 'set', policy: 'never' },
    'host_error',
    /approval\.setPolicy is unavailable/,
  );
  assert.equal(
    (await call('session_prompt', { sessionId, task: 'the rest works' })).status,
    'completed',
  );
});

test('a damaged store is reported in dsh, which still boots, and is not touched', async () => {
  await host.stop();
  const rubbish = 'not a database '.repeat(500);
  for (const suffix of ['-wal', '-shm'])
    fs.rmSync(`${host.state}/store.db${suffix}`, { force: true });
  fs.writeFileSync(`${host.state}/store.db`, rubbish);
  await host.boot();
  await until('the report', () =>
    /rice: cannot use the store .*store\.db: it is damaged/.test(host.output),
  );
  assert.equal(fs.readFileSync(`${host.state}/store.db`, 'utf8'), rubbish);
});
