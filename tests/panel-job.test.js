// A job's own view, the search for jobs, and usage.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import {
  card,
  hasCount,
  job,
  openJob,
  openTab,
  press,
  region,
  shows,
  useBrowser,
} from './support/browser.js';
import { useHost } from './support/host.js';
import { script, tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const browser = useBrowser(host);
const call = (name, args) => host.mcp.call(name, args);
const submit = async (requestId, task, more, client = host.mcp) =>
  client.call('session_submit', { sessionId: await host.session(more, client), requestId, task });
const finish = async (requestId, ...rest) => {
  await submit(requestId, ...rest);
  return (await host.mcp.settle(requestId))[0];
};
const says = (text) =>
  text
    .split('\n')
    .map((line) => `@echo ${line}`)
    .join('\n');

test('the view follows a job that has left the list, with its output, and its link survives a reload', async (t) => {
  const requestId = 'followed #1/ü&';
  const cwd = host.folder();
  const command =
    'echo first-$((1+1)); until [ -e go ]; do sleep 0.1; done; echo second-$((2+2)); until [ -e end ]; do sleep 0.1; done';
  await submit(requestId, `Follow me\n@bash ${command}\n@then\n@echo All done`, { cwd });
  const page = await browser.alone(t);
  await press(page, 'Running 1');
  await openJob(page, 'Follow me');
  await shows(region(page, 'Now'), /working.*running echo first/);
  await shows(page.getByRole('log'), 'first-2');

  await page.reload();
  fs.writeFileSync(path.join(cwd, 'go'), '');
  await shows(page.getByRole('log'), /first-2.*second-4/s);
  fs.writeFileSync(path.join(cwd, 'end'), '');
  await shows(page.locator('.job > .facts'), /completedok/);
  await shows(region(page, 'Answer'), 'All done');
  assert.equal(await region(page, 'Now').count(), 0);

  const took = await page.getByRole('group', { name: 'Duration' }).locator('b').textContent();
  await openTab(page, 'Live');
  await press(page, 'All');
  assert.equal(await job(page, requestId).locator('[data-label=Duration]').textContent(), took);
});

test('all of a long task, of 40 long commands and of 120 files is there', async (t) => {
  const commands = Array.from(
    { length: 40 },
    (_, n) => `@bash : ${'x'.repeat(300)}; exit ${n === 39 ? 7 : 0}`,
  );
  const files =
    '@bash for n in $(seq 120); do echo $n > a-file-with-a-rather-long-name-$n.txt; done';
  await finish('large', `Large one\n${[files, ...commands].join('\n')}\nThe last words`);
  const page = await browser.alone(t, 'job=large');
  await page.getByText('Commands: 41, of which 1 failed').click();
  await hasCount(page.locator('.commands li'), 41);
  await shows(page.locator('.commands li').last(), /x{300}; exit 7exit 7/);
  await page.getByText('The whole task').click();
  await shows(page.locator('details pre'), /^Large one.*The last words$/s);
  await hasCount(page.locator('.file'), 120);
});

test('a very long answer says that it is cut, and can be downloaded whole', async (t) => {
  await finish('endless', '@kb 300\n@echo the very end');
  const page = await browser.alone(t, 'job=endless');
  await shows(region(page, 'Answer'), /only the end.*the very end/s);
  const download = page.waitForEvent('download');
  await press(page, 'Download all of it');
  assert.match(
    fs.readFileSync(await (await download).path(), 'utf8'),
    /^0x+\n(\d+x+\n){299}\s*the very end$/,
  );
});

test('an answer is drawn as Markdown, and its HTML, scripts and images do nothing', async (t) => {
  const text = [
    '# Findings',
    '- **bold** and `code`',
    '- [docs](https://docs.test/a) [bad](javascript:alert(1)) ![pixel](https://pixel.test/p.png)',
    '## Table',
    '| a | b |',
    '|---|---|',
    '| 1 | <img src=x onerror=alert(1)> |',
    '```',
    '<script>alert(1)</script>',
    '```',
  ];
  await finish('marked', says(text.join('\n')));
  const answer = region(await browser.alone(t, 'job=marked'), 'Answer');
  await answer.getByRole('heading', { name: 'Findings' }).waitFor();
  assert.equal(await answer.locator('li strong').textContent(), 'bold');
  assert.deepEqual(await answer.getByRole('cell').allTextContents(), [
    '1',
    '<img src=x onerror=alert(1)>',
  ]);
  assert.equal(await answer.locator('pre').textContent(), '<script>alert(1)</script>\n');
  assert.deepEqual(await answer.locator('a').evaluateAll((all) => all.map((link) => link.href)), [
    'https://docs.test/a',
    'https://pixel.test/p.png',
  ]);
  assert.equal(await answer.locator('img, script').count(), 0);
});

test('a job that waits says so, and one that nobody answered is not ok, in either language', async (t) => {
  const page = await browser.alone(t);
  await submit('asking', '@approve true');
  await job(page, 'asking').getByRole('link', { name: 'Waits for a person' }).click();
  await card(page, 'true').getByRole('link', { name: 'asking' }).click();
  await press(page, 'Cancel');
  await press(page, 'Cancel job');
  await shows(page.locator('.job > .facts'), 'cancelled');

  await host.configure(t, { approvalTimeoutMs: 1000 });
  await submit('ignored', 'Ignored one\n@approve true');
  await openTab(page, 'Live');
  await shows(job(page, 'ignored'), /Not ok.*completed/);
  await openJob(page, 'Ignored one');
  await shows(page.getByRole('alert'), 'not answered in time');
  const chinese = await browser.alone(t, 'job=ignored', { locale: 'zh-CN' });
  await shows(chinese.getByRole('alert'), '未被及时应答');
  await shows(region(chinese, '被拒绝的操作'), 'bash无人应答');
  await chinese.goto(chinese.url().replace('ignored', 'unknown'));
  await shows(chinese.getByRole('alert'), '没有这个任务');
});

test('jobs are found by text, id, caller, session, folder and not ok', async (t) => {
  const other = await host.client(await host.newToken('other-team'));
  const cwd = host.folder();
  await finish('by-text', `${'padding '.repeat(50)} Überweisung`);
  await finish('by-caller', 'plain', {}, other);
  await finish('by-session', 'plain', { title: 'Quarterly report' });
  await finish('by-folder', 'plain', { cwd });
  await finish('by-failure', '@fail 400');
  const page = await browser.alone(t);
  const finds = (...ids) =>
    until(`only ${ids}`, async () => {
      const rows = await page
        .locator('[data-job]')
        .evaluateAll((all) => all.map((row) => row.dataset.job));
      return rows.join() === ids.join();
    });
  const searches = [
    ['Text, id or session', ' üBERWEISUNG ', 'by-text'],
    ['Text, id or session', 'by-fold', 'by-folder'],
    ['Caller', 'other', 'by-caller'],
    ['Text, id or session', 'quarterly', 'by-session'],
    ['Folder', cwd, 'by-folder'],
  ];
  for (const [label, text, id] of searches) {
    await page.getByLabel(label).fill(text);
    await finds(id);
    await page.getByLabel(label).fill('');
  }
  await page.getByLabel('Text, id or session').fill('by-');
  await press(page, 'Not ok');
  await finds('by-failure');
});

test('usage adds up by caller, model and day', async (t) => {
  const spender = await host.client(await host.newToken('spender'));
  const results = [
    await finish('spent-1', '@tokens 70000\n@echo a', { model: 'deepseek-v4-pro' }, spender),
    await finish('spent-2', '@tokens 5000\n@echo b', {}, spender),
  ];
  const [large, small] = results.map(({ usage }) => usage.totalTokens);
  const page = await browser.alone(t, 'usage');
  const cell = (name, label) => page.getByRole('row', { name }).locator(`[data-label="${label}"]`);
  const tokens = async (name) =>
    Number((await cell(name, 'All tokens').textContent()).replaceAll(',', ''));
  assert.equal(await tokens('spender'), large + small);
  assert.equal(await cell('spender', 'Jobs').textContent(), '2');
  await shows(page.getByRole('figure'), /75\.?\d?Kspender/);
  await press(page, 'Model');
  assert.equal(await tokens('deepseek-v4-pro'), large);
  await press(page, 'Day');
  const { sessions } = await call('session_list', { limit: 1 });
  assert.ok((await tokens(new Date(sessions[0].createdAt).toLocaleDateString('sv'))) >= small);
  await hasCount(page.locator('.bars > div'), 7);
});

test('a plan reads as a plan, and is sent back or approved', async (t) => {
  const sessionId = await host.session();
  await call('session_command', { sessionId, action: 'run', name: '/plan' });
  const page = await browser.alone(t, 'waiting');
  const propose = (requestId) =>
    call('session_submit', {
      sessionId,
      requestId,
      task: '@tool exit_plan_mode {"plan": "# Steps\\n1. Read\\n2. Write"}',
    });
  const told = (requestId) =>
    until('the answer', async () => {
      const { status, assistantTail } = await call('session_result', { requestId });
      return status === 'completed' && assistantTail;
    });
  const plan = page.getByRole('article', { name: 'Plan' });
  await propose('plan-1');
  await plan.getByRole('heading', { name: 'Steps' }).waitFor();
  assert.deepEqual(await plan.getByRole('listitem').allTextContents(), ['Read', 'Write']);
  assert.doesNotMatch(await plan.textContent(), /intent|callId/);
  await plan.getByLabel('What should change?').fill('Test first');
  await press(plan, 'Keep planning');
  assert.match(await told('plan-1'), /keep planning.*Test first/);
  await plan.waitFor({ state: 'detached' });

  await propose('plan-2');
  await press(plan, 'Approve the plan');
  assert.match(await told('plan-2'), /approved/i);
});

test('characters that hide or reorder text are spelled out, wherever a caller or a model puts them', async (t) => {
  const requestId = 'id\u202eone';
  const options = [{ label: 'Keep\u202eit', description: 'Really\u2066so' }, { label: 'B' }];
  const questions = [{ id: 'q1', question: 'Which?', options }];
  await submit(requestId, tool('ask_user_question', { questions }));
  t.after(() => call('session_cancel', { requestId }));
  const page = await browser.alone(t, 'waiting');
  const assertSpelled = async (scope) => {
    await scope.waitFor();
    assert.doesNotMatch(await scope.textContent(), /\p{Bidi_Control}/u);
    assert.match(await scope.textContent(), /\\u202e/);
  };
  await assertSpelled(card(page, 'Which?'));
  await openTab(page, 'Live');
  await assertSpelled(region(page, 'Actors'));
  assert.equal(await job(page, requestId).locator('.task').getAttribute('title'), 'id\\u202eone');
  await press(job(page, requestId), 'Cancel');
  await assertSpelled(page.getByRole('dialog'));
});

test("in Chinese, the notes in a job's log, the outcomes and the states of actors are translated", async (t) => {
  const requestId = 'chinese';
  const task = script('@approve true', '@then', '@background exit 3', '@then', '@gate chinese');
  await call('job_run', { requestId, cwd: host.folder(), task, allow: ['true'], waitMs: 0 });
  t.after(() => call('session_cancel', { requestId }));
  await host.model.reached('@gate chinese');
  const page = await browser.alone(t, `job=${requestId}`, { locale: 'zh-CN' });
  const assertChinese = async (cells) => {
    await cells.first().waitFor();
    for (const text of await cells.allTextContents())
      assert.doesNotMatch(text.replace(/bash|exit 3/, ''), /[a-z]/);
  };
  const notes = page.getByRole('log').locator('[data-kind=note]');
  await shows(notes, 'exit 3');
  await assertChinese(notes);
  await openTab(page, '实时');
  await assertChinese(page.locator('td.state'));
  await openTab(page, '审计');
  await assertChinese(page.locator('td.state'));
  await page.getByLabel('结果').selectOption('allowed-in-advance');
  await hasCount(page.locator('td.state'), 1);

  await page.context().clearCookies();
  await press(page, '刷新');
  await shows(page.locator('main').getByRole('alert'), /^需要先登录 dsh。$/);
});
