// Large jobs, answers and requests cost what they hold and no more. Costs are counted in bytes.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { test } from 'node:test';
import { run, useHost } from './support/host.js';
import { logFile, readLog, writeLog } from './support/logs.js';
import { send } from './support/mcp.js';
import { MIB, bytesRead, peakGrowth } from './support/proc.js';

// A memory cap counts address space, of which the allocator would otherwise reserve a gigabyte.
const host = useHost({}, () => (host.env.MIMALLOC_ARENA_RESERVE = '32MiB'));
const call = (name, args) => host.mcp.call(name, args);
const inMib = (bytes) => `${(bytes / MIB).toFixed(1)} MiB`;

/** Rewrites the log of a turn with one tool call, so that it has `count` such steps before its answer. */
function lengthen(file, count) {
  const [header, ...events] = readLog(file);
  const starts = events.flatMap((event, at) => (event.type === 'step/start' ? [at] : []));
  const first = events.slice(0, starts[1]);
  const work = first.filter((event) => /^(step|assistant|tool)\//.test(event.type));
  const { callId } = work.find((event) => event.type === 'tool/call').data;
  const log = [...first];
  const append = (template, step) => {
    const renew = (key, value) => {
      if (key === 'step') return step;
      if (key === 'sourceEventSeqs') return [log.length - 1];
      if (value === callId) return `${callId}-${step}`;
      return key === 'id' ? `${step.toString(16).padStart(8, '0')}${value.slice(8)}` : value;
    };
    log.push({ ...JSON.parse(JSON.stringify(template, renew)), seq: log.length });
  };
  for (let step = 2; step <= count; step++) for (const event of work) append(event, step);
  for (const event of events.slice(starts[1])) append(event, count + 1);
  writeLog(file, [header, ...log]);
}

test('the memory to load a job grows in step with its length', async (t) => {
  const jobs = [];
  for (const steps of [2000, 8000]) {
    const sessionId = await host.session();
    // Typed in dsh's UI, so that only the log has it.
    const task = `@echo ${'thinking aloud '.repeat(20)}\n@bash echo done`;
    const requestId = await host.ui.type(sessionId, task);
    await call('session_poll', { sessionIds: [sessionId], until: 'all', waitMs: 120_000 });
    jobs.push({ steps, sessionId, requestId });
  }
  await host.stop();
  for (const { sessionId, steps } of jobs) lengthen(logFile(host.home, sessionId), steps);
  await host.start();

  const peaks = [];
  for (const { steps, ...job } of jobs) {
    await host.killRice();
    const load = async () => assert.equal((await call('session_result', job)).toolCallCount, steps);
    peaks.push(await peakGrowth(host.pid, load));
  }
  t.diagnostic(peaks.map(inMib).join(', '));
  assert.ok(peaks[1] < 5 * peaks[0] && peaks[1] < 100 * MIB, peaks.map(inMib).join(', '));
});

test('paging through an answer of 50 MB, or its history entry, does not read the whole for each page', async (t) => {
  const lines = 50_000;
  const size = lines * 1024;
  const expected = createHash('sha256');
  for (let line = 0; line < lines; line++) expected.update(`${String(line).padEnd(1023, 'x')}\n`);
  const digest = expected.digest('hex');
  const sessionId = await host.session({ requestId: 'long', task: `@kb ${lines}` });
  await host.session({ requestId: 'short', task: 'short' });
  await host.mcp.settle('long', 'short');

  const readers = {
    async answer(offset) {
      // Another job is read between pages, as on any busy server.
      await call('session_result', { requestId: 'short' });
      const page = await call('session_result', { requestId: 'long', detail: 'full', offset });
      return { text: page.assistantText, nextOffset: page.nextOffset };
    },
    async history(offset) {
      const args = { sessionId, roles: ['assistant'], limit: 1, detail: 'full', offset };
      return (await call('session_history', args)).turns[0];
    },
  };
  for (const [name, read] of Object.entries(readers)) {
    await t.test(name, async () => {
      const seen = createHash('sha256');
      const before = bytesRead(host.pid);
      for (let offset = 0; offset !== undefined;) {
        const page = await read(offset);
        seen.update(page.text);
        const cost = bytesRead(host.pid) - before;
        // There are about 1,400 pages.
        assert.ok(cost < 20 * size, `${inMib(cost)} read by offset ${offset}`);
        offset = page.nextOffset;
      }
      assert.equal(seen.digest('hex'), digest);
    });
  }
});

const many = (item) => `[${`${item},`.repeat((10 * MIB - 1000) / (item.length + 1))}${item}]`;
const poll = (members) => `{"name":"session_poll",${members}}`;
const crowded = {
  'a list of ids': () => poll(`"arguments":{"requestIds":${many('"a"')}}`),
  'a list inside a string': () => poll(`"arguments":{"requestIds":"${many('1')}"}`),
  'an unknown argument': () => poll(`"arguments":{"other":${many('{"a":1}')}}`),
  'metadata beside the arguments': () => poll(`"arguments":{},"_meta":{"other":${many('[]')}}`),
};
for (const [name, params] of Object.entries(crowded)) {
  test(`10 MB of ${name} is refused within 8 times its size, alone and twelve at once`, async (t) => {
    const body = Buffer.from(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params()}}`);
    const refuse = async () => {
      const { status, text } = await send(host.url, { headers: host.mcp.headers(), body }).done;
      assert.ok(status === 413 || /too_large|invalid_argument/.test(text), text.slice(0, 300));
    };
    await host.ready();
    for (const count of [1, 12]) {
      await host.killRice();
      const bound = 8 * count * body.length;
      const cap = await run('prlimit', [`--pid=${host.pid}`, `--data=${bound + 256 * MIB}`]);
      assert.equal(cap.code, 0, cap.stderr);
      const peak = await peakGrowth(host.pid, () =>
        Promise.all(Array.from({ length: count }, refuse)),
      );
      t.diagnostic(`${count}: ${inMib(peak)}`);
      assert.ok(peak <= bound, inMib(peak));
    }
    assert.equal((await call('dsh_status')).pid, host.pid);
  });
}
