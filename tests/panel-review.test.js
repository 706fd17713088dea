// Reviewing a job's work in the panel: its check, its limits, its diff, and moving its changes.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import {
  card,
  hasCount,
  job,
  openJob,
  press,
  region,
  shows,
  useBrowser,
} from './support/browser.js';
import { checkout, read } from './support/checkout.js';
import { MODEL, useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost();
const browser = useBrowser(host);
const start = (requestId, more) =>
  host.mcp.reply('job_run', { requestId, model: MODEL.model, waitMs: 0, ...more });
const run = async (requestId, more) => {
  await start(requestId, more);
  return (await host.mcp.settle(requestId))[0];
};
const file = (page, name) =>
  page.locator('.file').filter({ has: page.getByRole('button', { name }) });
const lines = (scope) =>
  scope
    .locator('.block > :not(.note)')
    .evaluateAll((all) =>
      all.map(({ className, dataset, textContent }) =>
        [className, dataset.before, dataset.after, textContent].join(),
      ),
    );

test('held changes are read file by file, applied and undone, and a conflict writes nothing', async (t) => {
  const cwd = checkout(host, {
    'a.txt': 'one\ntwo\nthree\n',
    'gone.txt': 'bye\n',
    link: 'plain\n',
    'old.txt': 'same\n'.repeat(20),
  });
  const edits = [
    "sed -i 's/two/<b>2<\\/b>/' a.txt",
    'rm gone.txt',
    'ln -sf a.txt link',
    'mv old.txt new.txt',
    "printf '\\0\\1' > blob.bin",
    "echo '++ diff --git a b' > 'z 名.txt'",
  ];
  await run('held', { cwd, apply: false, task: `Review me\n@bash ${edits.join('; ')}` });
  const page = await browser.alone(t);
  await shows(job(page, 'held'), 'Holds changes');
  await openJob(page, 'Review me');
  await shows(file(page, 'z 名.txt'), '++ diff --git a b');
  assert.deepEqual(await lines(file(page, 'a.txt')), [
    'same,1,1,one',
    'removed,2,,two',
    'added,,2,<b>2</b>',
    'same,3,3,three',
  ]);
  assert.deepEqual(await lines(file(page, 'link')), ['removed,1,,plain', 'added,,1,a.txt']);
  assert.deepEqual(await lines(file(page, 'old.txt → new.txt')), []);
  await shows(file(page, 'blob.bin'), 'A binary file');
  await shows(file(page, 'gone.txt'), /deleted.*bye/);

  await press(page, 'Apply');
  await shows(region(page, 'Changes'), /In the folder/);
  assert.equal(read(cwd, 'a.txt'), 'one\n<b>2</b>\nthree\n');
  await press(page, 'Undo');
  await shows(region(page, 'Changes'), 'Undone');
  assert.equal(read(cwd, 'a.txt'), 'one\ntwo\nthree\n');

  fs.writeFileSync(path.join(cwd, 'a.txt'), 'one\nmine\nthree\n');
  await press(page, 'Apply');
  await shows(page.getByRole('status'), /nothing was written.*a\.txt/);
  assert.equal(read(cwd, 'gone.txt'), 'bye\n');
});

test('the view has the phase, the changes so far, the check and the limits, and /metrics counts them', async (t) => {
  const metrics = async () =>
    (
      await fetch(new URL('/metrics', host.url), {
        headers: { authorization: `Bearer ${host.token}` },
      })
    ).text();
  const task = '@bash echo bad > a.txt\n@then\n@gate checked\n@later\n@echo No idea';
  const verify = 'echo wanted-$((1+1)); grep good a.txt';
  await start('checked', {
    cwd: checkout(host),
    task,
    verify,
    retries: 1,
    maxSteps: 50,
    maxSeconds: 600,
  });
  await until(
    'the command',
    async () => (await host.mcp.call('session_result', { requestId: 'checked' })).commands?.length,
  );
  const page = await browser.alone(t, 'job=checked');
  await shows(region(page, 'Now'), 'working');
  await press(page, 'Show the changes so far');
  await shows(file(page, 'a.txt'), 'bad');
  assert.match(await metrics(), /rice_job_phases\{phase="working"\} 1\n[^]*rice_copies 1\n/);

  await host.model.open('checked');
  await shows(page.getByRole('alert'), 'The check failed.');
  await shows(region(page, 'Check'), /Attempts: 2.*exit 1.*wanted-2/s);
  await shows(page.getByRole('group', { name: 'Steps' }), '3 / 50');
  await shows(page.getByRole('group', { name: 'Time at work' }), '/ 10m');
  await shows(region(page, 'Changes'), 'Held, not in the folder');
  const counted = await metrics();
  for (const line of [
    'job_problems_total{problem="verify"} 1',
    'checks_total{outcome="failed"} 1',
    'check_runs_total 2',
    'copies 0',
  ])
    assert.ok(counted.includes(`\nrice_${line}\n`), line);
});

test('a rejection has a reason, and a command can be allowed for the rest of its job', async (t) => {
  const cwd = host.folder();
  const again = '@approve echo x >> again';
  const task = `@approve touch never\n@then\n${again}\n@then\n${again}\n@then\n@approve touch other`;
  const page = await browser.alone(t, 'waiting');
  await host.mcp.call('session_submit', {
    sessionId: await host.session({ cwd }),
    requestId: 'asks',
    task,
  });
  await card(page, 'touch never').getByLabel('A reason').fill('Use the staging bucket');
  await press(card(page, 'touch never'), 'Reject');
  await press(card(page, 'again'), 'Allow for this job');
  await card(page, 'touch other').waitFor();
  assert.equal(read(cwd, 'again'), 'x\nx\n');
  assert.match(JSON.stringify(await host.model.requests()), /Use the staging bucket/);
  await host.mcp.call('session_cancel', { requestId: 'asks' });
});

test('of a diff of 500 files and 50,000 lines, only what is near the screen is read and drawn', async (t) => {
  const write =
    'for n in $(seq 100 599); do seq -f "export const value%g = compute($n, options.threshold);" 100 > file-$n.js; done';
  const { diff } = await run('large', {
    cwd: checkout(host),
    apply: false,
    task: `@bash ${write}`,
  });
  assert.deepEqual([diff.files, diff.added], [500, 50_000]);
  const page = await browser.alone(t);
  await job(page, 'large').waitFor();
  let pages = 0;
  page.on('request', (request) => (pages += Number(/job_diff/.test(request.postData()))));
  const since = async (action) => {
    const started = performance.now();
    await action();
    return Math.round(performance.now() - started);
  };
  const opening = await since(async () => {
    await page.evaluate(() => (location.hash = 'job=large'));
    await shows(file(page, 'file-100.js'), 'value1 = compute(100');
  });
  await hasCount(page.locator('.file'), 500);
  assert.ok(pages < 5, `${pages} pages`);

  const main = page.locator('main');
  const frames = await main.evaluate(async (element) => {
    const times = [];
    for (let last = performance.now(); times.length < 300;) {
      element.scrollBy(0, 100);
      await new Promise(requestAnimationFrame);
      times.push(performance.now() - last);
      last = performance.now();
    }
    return times.sort((a, b) => a - b);
  });
  const jump = await since(() =>
    until('the last line', async () => {
      await main.evaluate((element) => element.scrollTo(0, element.scrollHeight));
      return page.getByText('value100 = compute(599').count();
    }),
  );
  const elements = await page.locator('*').count();
  t.diagnostic(
    `opens in ${opening} ms; frames ${frames[150].toFixed(1)} ms, p95 ${frames[285].toFixed(1)} ms; to the end in ${jump} ms; ${elements} elements`,
  );
  assert.ok(elements < 2000, `${elements} elements`);

  await page.getByLabel('Filter files').fill('file-350');
  await hasCount(page.locator('.file'), 1);
  await shows(file(page, 'file-350.js'), 'compute(350');
});
