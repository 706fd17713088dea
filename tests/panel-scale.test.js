// The panel with 1,000 sessions and 10,000 jobs on record.

import assert from 'node:assert/strict';
import path from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { test } from 'node:test';
import { hasCount, job, press, shows, useBrowser } from './support/browser.js';
import { useHost } from './support/host.js';
import { messages } from './support/mcp.js';
import { followFeed } from './support/observe.js';
import { until } from './support/wait.js';

const [SESSIONS, JOBS, PARKED, PAGE] = [1000, 10_000, 30, 25];
const UPDATE_BYTES = 24_000;
const ELEMENTS = 1500;

const host = useHost();
const browser = useBrowser(host);
const submit = (sessionId, requestId, task) =>
  host.mcp.call('session_submit', { sessionId, requestId, task });
const sessions = [];

async function fill() {
  const cwd = host.folder();
  while (sessions.length < SESSIONS)
    sessions.push(...(await Promise.all(Array.from({ length: 20 }, () => host.session({ cwd })))));

  // The unfinished jobs are the oldest of all.
  await submit(sessions[0], 'stopped', '@gate stopped');
  await host.model.reached('@gate stopped');
  for (let n = 0; n < PARKED; n++) await submit(sessions[0], `parked-${n}`, `parked ${n}`);
  await host.mcp.call('session_cancel', { sessionId: sessions[0] });
  await submit(sessions[1], 'old-runner', '@gate old-runner');
  await host.mcp.call('session_prompt', {
    sessionId: sessions[2],
    requestId: 'pattern',
    task: 'Each copy has a full preview. '.repeat(10),
  });

  const db = new DatabaseSync(path.join(host.state, 'store.db'), { timeout: 60_000 });
  const copy =
    db.prepare(`INSERT INTO jobs SELECT NULL, ?1, ?2, cwd, caller, status, created_at, settled_at,
    json_set(spec, '$.id', ?1, '$.session', ?2), state, work FROM jobs WHERE id = 'pattern' AND status = 'completed'`);
  db.exec('BEGIN IMMEDIATE');
  for (let n = 0; n < JOBS; n++)
    assert.equal(copy.run(`copy-${n}`, sessions[n % SESSIONS]).changes, 1);
  db.exec('COMMIT');
  db.close();
  assert.equal((await host.mcp.call('session_list')).total, SESSIONS);
}
/** Top-level `before` hooks do not wait for each other, so each test asks for the record. */
let filling;
const filled = () => (filling ??= fill());

test('each update stays small while jobs run', async (t) => {
  await filled();
  const feed = followFeed(t, host);
  await until('the first event', () => messages(feed()).length > 0);
  for (let n = 0; n < 5; n++) {
    await submit(sessions[10 + n], `new-${n}`, 'something new');
    await until('the job in the feed', () =>
      messages(feed()).some(
        ({ jobs }) => jobs?.rows[0].requestId === `new-${n}` && jobs.rows[0].status === 'completed',
      ),
    );
  }
  const seen = messages(feed()).length;
  await until('an update without jobs', () =>
    messages(feed())
      .slice(seen)
      .some(({ jobs }) => !jobs),
  );
  const [first, ...sizes] = messages(feed()).map((update) =>
    Buffer.byteLength(JSON.stringify(update)),
  );
  t.diagnostic(
    `first event ${first} bytes; updates ${Math.min(...sizes)} to ${Math.max(...sizes)} bytes`,
  );
  assert.ok(Math.max(...sizes) < UPDATE_BYTES, String(sizes));
});

test('the page stays small, pages through the record, and reaches the oldest unfinished jobs', async (t) => {
  await filled();
  const { panel } = await browser.panel(t);
  const rows = panel.locator('[data-job]');
  const ids = () => rows.evaluateAll((all) => all.map((row) => row.dataset.job));
  await job(panel, `copy-${JOBS - 1}`).waitFor();
  const elements = await panel.locator('*').count();
  assert.ok(elements < ELEMENTS, `${elements} elements`);
  const drawMs = await panel.locator('html').evaluate(async () => {
    const { redraw } = await import(new URL('state.js', location.href));
    const start = performance.now();
    for (let n = 0; n < 50; n++) {
      redraw();
      await null;
      document.body.getBoundingClientRect();
    }
    return (performance.now() - start) / 50;
  });
  t.diagnostic(`${elements} elements; ${drawMs.toFixed(1)} ms to redraw`);

  const last = Number((await ids()).at(-1).replace('copy-', ''));
  await press(panel, 'Older');
  await job(panel, `copy-${last - 1}`).waitFor();
  assert.deepEqual(
    await ids(),
    Array.from({ length: PAGE }, (_, n) => `copy-${last - 1 - n}`),
  );
  await press(panel, 'Newer');
  await job(panel, `copy-${JOBS - 1}`).waitFor();

  await press(panel, `Parked ${PARKED}`);
  await job(panel, `parked-${PARKED - 1}`).waitFor();
  await press(panel, 'Older');
  await hasCount(rows, PARKED - PAGE);
  await press(job(panel, 'parked-0'), 'Resume');
  await job(panel, 'parked-0').waitFor({ state: 'detached' });
  assert.equal((await host.mcp.settle('parked-0'))[0].status, 'completed');

  await press(panel, 'Running 1');
  await press(job(panel, 'old-runner'), 'Cancel');
  await press(panel, 'Cancel job');
  await panel.getByText('No such jobs').waitFor();
  await panel.getByLabel('By outcome').selectOption('cancelled');
  await shows(job(panel, 'old-runner'), 'cancelled');
  assert.deepEqual(await ids(), ['old-runner', 'stopped']);
});
