// Each limit, just past its value, with rice's memory capped. Every refusal is followed by a call that works.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import fs from 'node:fs';
import { createInterface } from 'node:readline';
import { beforeEach, afterEach, test } from 'node:test';
import { RICE, run, useHost } from './support/host.js';
import { Client, LEGACY, send, toolReply } from './support/mcp.js';
import { untilOpenWaits } from './support/observe.js';
import { png } from './support/png.js';
import { MIB } from './support/proc.js';
import { until } from './support/wait.js';

// The cap counts address space, of which the allocator would otherwise reserve a gigabyte that it never touches.
const host = useHost({}, () => (host.env.MIMALLOC_ARENA_RESERVE = '32MiB'));
const call = (name, args) => host.mcp.call(name, args);
const residentBytes = () =>
  Number(/VmRSS:\s*(\d+)/.exec(fs.readFileSync(`/proc/${host.pid}/status`, 'utf8'))[1]) * 1024;

/** Runs `work(0)` to `work(count - 1)`, `width` at a time. */
async function each(count, width, work) {
  let next = 0;
  await Promise.all(
    Array.from({ length: width }, async () => {
      while (next < count) await work(next++);
    }),
  );
}

beforeEach(async () =>
  assert.equal((await run('prlimit', ['--pid', String(host.pid), `--data=${512 * MIB}`])).code, 0),
);
afterEach(async () => assert.equal((await call('dsh_status')).pid, host.pid));

test('10,000 abandoned MCP sessions add under 32 MiB, and each still works', async () => {
  const [before, clients] = [residentBytes(), []];
  await each(10_000, 16, async () =>
    clients.push(await new Client(host.url, host.token).connect()),
  );
  const added = residentBytes() - before;
  assert.ok(added < 32 * MIB, `${added / MIB} MiB`);
  assert.ok((await host.stats()).connections <= 2000);
  await each(10_000, 16, (n) => clients[n].request('ping'));
});

test('bodies, nesting, ids, waits and images', async () => {
  const post = async (body) =>
    (await send(host.url, { headers: host.mcp.headers(), body }).done).status;
  const oversized = Buffer.alloc(10 * MIB + 1, ' ');
  const statuses = await Promise.all(Array.from({ length: 60 }, () => post(oversized)));
  assert.deepEqual(new Set(statuses), new Set([413]));
  const nested = (depth) =>
    `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":${'['.repeat(depth - 2)}${']'.repeat(depth - 2)}}}`;
  assert.deepEqual(
    [await post(nested(127)), await post(nested(129)), await post(nested(1_000_000))],
    [200, 400, 413],
  );

  const cwd = host.folder();
  fs.writeFileSync(`${cwd}/big.png`, Buffer.concat([png()], 20 * MIB + 1));
  const sessionId = await host.session({ cwd });
  await host.mcp.refused(
    'session_poll',
    { sessionIds: Array(201).fill(sessionId) },
    'too_large',
    /200/,
  );
  assert.equal(
    (await call('session_poll', { sessionIds: Array(200).fill(sessionId) })).sessions.length,
    200,
  );
  await host.mcp.refused(
    'session_poll',
    { sessionIds: [sessionId], waitMs: 3_600_001 },
    'too_large',
    /3600000/,
  );
  await host.mcp.refused(
    'session_submit',
    { sessionId, task: 't', attachments: Array(21).fill({ path: 'big.png' }) },
    'too_large',
    /20 items/,
  );
  await each(40, 40, () =>
    host.mcp.refused(
      'session_submit',
      { sessionId, task: 't', attachments: [{ path: 'big.png' }] },
      'too_large',
      /20 MiB/,
    ),
  );
});

test('128 MiB of large bodies in open calls', async () => {
  await host.session({ task: '@gate bodies', requestId: 'heavy' });
  const message = {
    jsonrpc: '2.0',
    id: 1,
    method: 'tools/call',
    params: { name: 'session_poll', arguments: { requestIds: ['heavy'], waitMs: 600_000 } },
  };
  const post = () =>
    send(host.url, { headers: host.mcp.headers(), body: JSON.stringify(message).padEnd(10 * MIB) });
  const held = Array.from({ length: 12 }, post);
  await untilOpenWaits(host, 12);
  assert.equal((await post().done).status, 503);
  assert.deepEqual(await host.mcp.statuses('heavy'), ['running']);
  await host.model.open('bodies');
  await Promise.all(held.map((request) => request.done));
  assert.equal((await post().done).status, 200);
});

test('100 held bridge calls', async () => {
  const args = { endpoint: 'session/cancel', args: { request: { sessionId: 'session-none' } } };
  const parked = Array.from({ length: 100 }, () => host.mcp.startTool('bridge_call', args));
  await until('them to park', async () => (await host.stats()).waitingForAnswer === 100);
  await host.mcp.refused('bridge_call', args, 'overloaded', /100 held/);
  parked.forEach((request) => request.close());
  await until('them to be denied', async () => (await host.stats()).waitingForAnswer === 0);
});

test('20,000 open waits', async () => {
  const sessionId = await host.session({ task: '@gate waits', requestId: 'awaited' });
  const relay = spawn(RICE, ['stdio'], { env: host.env, stdio: ['pipe', 'pipe', 'inherit'] });
  const replies = [];
  createInterface({ input: relay.stdout }).on('line', (line) => replies.push(JSON.parse(line)));
  const write = (message) =>
    relay.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  write({
    id: 0,
    method: 'initialize',
    params: {
      protocolVersion: LEGACY,
      capabilities: {},
      clientInfo: { name: 'test', version: '1' },
    },
  });
  write({ method: 'notifications/initialized' });
  const wait = { requestIds: ['awaited'], waitMs: 600_000 };
  for (let id = 1; id <= 20_000; id++)
    write({ id, method: 'tools/call', params: { name: 'session_poll', arguments: wait } });
  await untilOpenWaits(host, 20_000);
  await host.mcp.refused('session_poll', wait, 'overloaded', /20000 open waits/);
  await host.mcp.refused('session_prompt', { sessionId, task: 'not sent' }, 'overloaded');
  assert.deepEqual(await host.mcp.statuses('awaited'), ['running']);
  await host.model.open('waits');
  const answers = () => replies.filter((reply) => reply.id > 0);
  await until('the answers', () => answers().length === 20_000);
  assert.ok(
    answers().every((reply) => toolReply(reply.result).value.requests[0].status === 'completed'),
  );
  relay.stdin.end();
});

test('1,000 unfinished requests to a session, and 10,000 in all', async () => {
  const cwd = host.folder();
  const [spare, ...sessions] = await Promise.all(
    Array.from({ length: 11 }, () => host.session({ cwd })),
  );
  const fill = (sessionId) =>
    each(1000, 1, (n) =>
      call('session_submit', { sessionId, task: '@gate never', requestId: `${sessionId}/${n}` }),
    );
  await fill(sessions[0]);
  await host.mcp.refused(
    'session_submit',
    { sessionId: sessions[0], task: 'one more' },
    'overloaded',
    /1000 unfinished/,
  );
  await Promise.all(sessions.slice(1).map(fill));
  await host.mcp.refused(
    'session_submit',
    { sessionId: spare, task: 'one more' },
    'overloaded',
    /10000 unfinished/,
  );
  await host.mcp.refused(
    'session_create',
    host.spec({ task: 'one more' }),
    'overloaded',
    /10000 unfinished/,
  );
  assert.equal(
    (
      await call('session_submit', {
        sessionId: sessions[0],
        task: '@gate never',
        requestId: `${sessions[0]}/5`,
      })
    ).status,
    'pending',
  );
  assert.equal(
    (await call('session_queue', { sessionId: sessions[0], action: 'clear' })).total,
    999,
  );
  assert.equal(
    (await call('session_prompt', { sessionId: spare, task: 'room again', timeoutMs: 600_000 }))
      .status,
    'completed',
  );
});
