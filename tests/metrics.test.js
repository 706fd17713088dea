// What an operator's own tools read: /metrics and the log file.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { useHost } from './support/host.js';
import { until } from './support/wait.js';

const FIXED = 'a-fixed-token-for-the-log-test';
const host = useHost({ authToken: FIXED });
const fetchMetrics = (token) =>
  fetch(new URL('/metrics', host.url), { headers: token && { authorization: `Bearer ${token}` } });
const logFile = () => path.join(host.state, 'rice.log');

/** Each series with its value. */
async function scrape() {
  const lines = (await (await fetchMetrics(host.token)).text()).trimEnd().split('\n');
  assert.equal(lines.at(-1), '# EOF');
  return Object.fromEntries(
    lines
      .filter((line) => !line.startsWith('#'))
      .map((line) => {
        const [, series, value] = /^(rice_\w+(?:\{.*\})?) (\S+)$/.exec(line) ?? assert.fail(line);
        return [series, Number(value)];
      }),
  );
}

test('/metrics needs a token, and is OpenMetrics', async () => {
  assert.deepEqual(
    [(await fetchMetrics()).status, (await fetchMetrics('wrong')).status],
    [401, 401],
  );
  assert.match(
    (await fetchMetrics(host.token)).headers.get('content-type'),
    /^application\/openmetrics-text/,
  );
});

test('its figures follow the work, and agree with the snapshots that the panel shows', async () => {
  const sessionId = await host.session();
  for (const requestId of ['first', 'second'])
    await host.mcp.call('session_submit', { sessionId, requestId, task: '@gate counted' });
  await host.model.reached('@gate counted');
  await until('a running job', async () => (await host.stats()).jobs.running === 1);
  const [busy, { actors }] = [await scrape(), await host.stats()];
  assert.partialDeepStrictEqual(busy, {
    'rice_jobs{status="running"}': 1,
    'rice_jobs{status="pending"}': 1,
    'rice_calls_total{tool="session_submit",outcome="ok"}': 2,
    'rice_call_duration_seconds_count{tool="session_submit"}': 2,
    ...Object.fromEntries(actors.map(({ kind, count }) => [`rice_actors{kind="${kind}"}`, count])),
  });

  await host.model.open('counted');
  const results = await host.mcp.settle('first', 'second');
  assert.partialDeepStrictEqual(await scrape(), {
    'rice_jobs{status="running"}': 0,
    'rice_jobs_settled_total{status="completed"}': 2,
    'rice_model_tokens_total{kind="output"}':
      results[0].usage.outputTokens + results[1].usage.outputTokens,
  });
});

test('nothing that a caller chooses becomes a label', async () => {
  const stray = async (n) => {
    const client = await host.client(await host.newToken(`caller-${n}`));
    await assert.rejects(client.reply(`no_such_tool_${n}`), { code: -32602 });
    await client.refused('session_result', { requestId: `no-such-job-${n}` }, 'not_found');
  };
  await stray(0);
  const series = Object.keys(await scrape()).sort();
  for (let n = 1; n < 6; n++) await stray(n);
  assert.deepEqual(Object.keys(await scrape()).sort(), series);
});

test('the log is JSON lines with request ids, and holds no secret and no prompt', async () => {
  const {
    value: { token },
  } = await host.operator('tokens/create', { name: 'logged' });
  const link = await host.rice('panel');
  const entered = await fetch(link, { redirect: 'manual' });
  await fetchMetrics('a-mistyped-token');
  const [client, sessionId] = [
    await host.client(token),
    await host.session({}, await host.client(FIXED)),
  ];
  await client.call('session_prompt', { sessionId, requestId: 'find-me', task: 'private words' });

  const entries = () =>
    fs
      .readFileSync(logFile(), 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  await until('the job in the log', () =>
    entries().some(
      (entry) =>
        entry.request === 'find-me' && entry.session === sessionId && entry.status === 'completed',
    ),
  );
  assert.ok(
    entries().some(
      (entry) =>
        entry.caller === 'logged' &&
        entry.action === 'session_prompt' &&
        entry.target.includes('find-me'),
    ),
  );
  const cookies = [host.ui.cookie, entered.headers.get('set-cookie')].map(
    (cookie) => /=([^;]+)/.exec(cookie)[1],
  );
  const log = fs.readFileSync(logFile(), 'utf8');
  for (const secret of [
    token,
    host.token,
    FIXED,
    'a-mistyped-token',
    link.split('/').at(-1),
    ...cookies,
    'private words',
  ])
    assert.ok(!log.includes(secret), secret);
});

test('a full log is rotated, and one older file is kept', async () => {
  for (const round of ['older', 'newer']) {
    fs.appendFileSync(logFile(), `{"filler":"${round}"}\n`.repeat(250_000));
    await host.killRice();
    await until('a fresh log', () => fs.statSync(logFile()).size < 10_000);
  }
  assert.deepEqual(
    fs
      .readdirSync(host.state)
      .filter((name) => name.startsWith('rice.log'))
      .sort(),
    ['rice.log', 'rice.log.1'],
  );
  assert.ok(!fs.readFileSync(`${logFile()}.1`, 'utf8').includes('older'));
});
