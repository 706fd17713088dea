// The panel as an operator uses it: headless Chromium on real dsh.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import {
  badge,
  card,
  frameOf,
  hasCount,
  isFocused,
  job,
  NAME,
  openInSettings,
  openJob,
  openPanel,
  openTab,
  press,
  region,
  shows,
  useBrowser,
} from './support/browser.js';
import { MODEL, PLUGIN, useHost } from './support/host.js';
import { send } from './support/mcp.js';
import { followFeed, waitingOn } from './support/observe.js';
import { until } from './support/wait.js';

const host = useHost();
const browser = useBrowser(host);
const call = (name, args) => host.mcp.call(name, args);
const submit = (sessionId, requestId, task) =>
  call('session_submit', { sessionId, requestId, task });
const rename = (sessionId, title) =>
  host.mcp.reply('bridge_call', {
    endpoint: 'session/rename',
    args: { request: { sessionId, title } },
  });
const titleOf = async (sessionId) =>
  (await call('session_list', { limit: 100 })).sessions.find((row) => row.sessionId === sessionId)
    .title;
const config = async () => (await call('dsh_status')).config;
const configured = (key, value) =>
  until(`${key} to be ${value}`, async () => String((await config())[key]) === String(value));
const settingsFile = () => fs.readFileSync(host.settingsFile, 'utf8');
const restore = (t, ...keys) =>
  t.after(() => host.operator('settings', Object.fromEntries(keys.map((key) => [key, null]))));

test('a job appears and changes state with no reload, and its result can be read', async (t) => {
  const { page, panel } = await browser.panel(t);
  await panel.getByText('No jobs yet').waitFor();
  let loads = 0;
  page.on('framenavigated', () => loads++);

  const sessionId = await host.session({ title: 'Live session' });
  await submit(sessionId, 'live', 'Watch me\n@gate live\n@echo the answer');
  await shows(job(panel, 'live'), /Watch me.*main.*Live session.*running/);
  await shows(region(panel, 'Actors').getByRole('row'), new RegExp(`${sessionId}running`));
  await shows(panel.getByRole('figure', { name: 'Jobs' }), '1running');
  await shows(region(panel, 'Clients'), 'main');

  assert.equal(loads, 0);

  await openJob(panel, 'Watch me');
  await shows(panel.locator('.job'), 'running');
  await host.model.open('live');
  await shows(panel.locator('.job'), /completed.*Answerthe answer/s);
  await openTab(panel, 'Live');
  await shows(job(panel, 'live'), 'completed');

  await press(job(panel, 'live'), 'Live session');
  await page.locator('iframe[data-place]').waitFor({ state: 'detached' });
  await page.getByText('Watch me').first().waitFor();
});

test('the operator cancels a job, resumes a parked one, and reads a long and a failed result', async (t) => {
  const { panel } = await browser.panel(t);
  const sessionId = await host.session();
  await submit(sessionId, 'doomed', '@gate never');
  await host.model.reached('@gate never');
  await submit(sessionId, 'dropped', 'dropped');
  await submit(sessionId, 'revived', 'Long one\n@kb 50\n@echo the very end');
  await press(job(panel, 'dropped'), 'Cancel');
  await press(panel, 'Cancel job');
  await shows(job(panel, 'dropped'), 'cancelled');

  await call('session_cancel', { sessionId });
  await press(job(panel, 'revived'), 'Resume');
  await shows(job(panel, 'revived'), 'completed');
  assert.deepEqual(await host.mcp.statuses('doomed', 'dropped', 'revived'), [
    'cancelled',
    'cancelled',
    'completed',
  ]);
  await openJob(panel, 'Long one');
  await shows(region(panel, 'Answer').locator('.prose'), /^0x+.*49x+\s*the very end$/s);
  await openTab(panel, 'Live');

  await submit(sessionId, 'failed', 'Bad one\n@fail 400');
  await openJob(panel, 'Bad one');
  await host.mcp.settle('failed');
  const { value } = await host.mcp.reply('session_result', { requestId: 'failed' });
  await shows(panel.getByRole('alert'), value.error);
  await shows(panel.locator('.job'), 'errored');
});

test('a parked call raises the badge, is allowed and runs; another is rejected and does not', async (t) => {
  const sessionId = await host.session({ title: 'Before' });
  const page = await browser.dsh(t);
  assert.equal(await badge(page).count(), 0);
  const allowed = rename(sessionId, 'Allowed');
  await shows(badge(page), '1');
  const rejected = rename(sessionId, 'Rejected');
  await shows(badge(page), '2');
  await badge(page).press('Enter');

  const panel = frameOf(page);
  const renaming = (title) => card(panel, `"title": "${title}"`);
  await shows(
    renaming('Allowed'),
    new RegExp(`session/rename.*Denied in \\d.*main.*${sessionId}`, 's'),
  );
  await shows(panel.getByRole('tab', { name: 'Waiting' }), '2');
  assert.equal(await titleOf(sessionId), 'Before');
  await renaming('Allowed').getByRole('button', { name: 'Allow once' }).press('Enter');
  assert.equal((await allowed).isError, false);
  await renaming('Allowed').waitFor({ state: 'detached' });
  assert.ok(
    await isFocused(panel.getByRole('tabpanel')),
    'a second Enter must not allow the next call',
  );

  await press(renaming('Rejected'), 'Reject');
  assert.equal((await rejected).value.code, 'denied');
  await panel.getByText('Nothing is waiting').waitFor();
  await until('the new title', async () => (await titleOf(sessionId)) === 'Allowed');

  await openTab(panel, 'Audit');
  await panel.getByLabel('Action').fill('bridge_approval');
  await panel.getByLabel('Caller').fill('operator');
  await hasCount(panel.locator('tbody tr'), 2);
  await panel.getByLabel('Outcome').selectOption('rejected');
  await hasCount(panel.locator('tbody tr'), 1);
  await shows(panel.locator('tbody tr'), /session\/rename.*rejected/);
  await panel.getByLabel('Target').fill('no such target');
  await panel.getByText('Nothing matches').waitFor();
});

test('approvals and a question are answered, and updates leave the answer being typed alone', async (t) => {
  const { page, panel } = await browser.panel(t, 'Waiting');
  const [cwd, asking] = [host.folder(), await host.session()];
  const sessionId = await host.session({ cwd, permission: 'read-only' });
  await submit(sessionId, 'yes', '@approve touch yes');
  await submit(sessionId, 'no', '@approve touch no');
  await card(panel, 'touch yes').waitFor();

  await submit(asking, 'asks', '@ask Which one?');
  await press(card(panel, 'Which one?'), 'Send answer');
  await shows(panel.getByRole('status'), 'needs a selected option');
  const own = panel.getByLabel('Your own answer');
  await own.pressSequentially('neither ');
  const [first] = await waitingOn(host);
  await host.operator('decide', { id: first.id, decision: 'allow' });
  await card(panel, 'touch no').waitFor();
  await page.keyboard.type('of them');
  await page.keyboard.press('Enter');
  assert.match((await host.mcp.settle('asks'))[0].assistantTail, /neither of them/);

  await press(card(panel, 'touch no'), 'Reject');
  await until('both to complete', async () =>
    (await host.mcp.statuses('yes', 'no')).every((status) => status === 'completed'),
  );
  assert.deepEqual(fs.readdirSync(cwd), ['yes']);

  await submit(asking, 'picks', '@ask Pick');
  await panel.getByRole('radio', { name: 'B' }).check();
  await press(panel, 'Send answer');
  await until('the answer', async () => (await host.mcp.statuses('picks'))[0] === 'completed');
  assert.match(
    (await call('session_result', { requestId: 'picks' })).assistantTail,
    /"selected":\["B"\]/,
  );
});

test('markup in a title, a command, an argument or an answer shows as text', async (t) => {
  const markup = '<img src=x><b>bold</b>';
  const { panel } = await browser.panel(t);
  const isText = async (scope) => {
    await shows(scope, markup);
    assert.equal(await panel.locator('img, b:text("bold")').count(), 0);
  };
  const sessionId = await host.session({ title: markup });
  await submit(sessionId, markup, `${markup}\n@approve echo '${markup}' # \u202e`);
  await isText(panel.locator('td.session'));
  await isText(panel.locator('.task'));
  const parked = rename(sessionId, markup);
  await openTab(panel, 'Waiting');
  for (const name of ['Approval bash', 'Bridge call'])
    await isText(panel.getByRole('article', { name }).locator('pre'));
  await shows(panel.getByRole('article', { name: 'Approval bash' }), '# \\u202e');
  await press(panel.getByRole('article', { name: 'Approval bash' }), 'Allow once');
  await hasCount(panel.getByRole('article'), 1);
  await press(panel, 'Reject');
  await parked;
  await openTab(panel, 'Audit');
  await isText(panel.locator('td.target'));
  await openTab(panel, 'Live');
  await panel.locator('.task', { hasText: markup }).click();
  await isText(region(panel, 'Answer'));
});

test('every key has a row, and a change is in the file, takes effect and drops no open call', async (t) => {
  const { panel } = await browser.panel(t, 'Settings');
  restore(t, 'toolset', 'selfToolsEnabled', 'defaultWaitMs', 'allowedHosts');
  await panel.getByLabel('Port', { exact: true }).waitFor();
  const keys = Object.keys(await config()).map((key) => key.replace('authTokenSet', 'authToken'));
  assert.deepEqual((await panel.locator('.key').allTextContents()).sort(), keys.sort());
  const open = host.mcp.call('session_prompt', {
    sessionId: await host.session(),
    task: '@gate saving\n@echo still here',
    timeoutMs: 600_000,
  });
  await host.model.reached('@gate saving');

  await panel.getByLabel('Tools for MCP clients').selectOption('core');
  await panel.getByRole('switch', { name: 'Native tools' }).press('Space');
  await panel.getByLabel('Default wait').fill('1234');
  await panel.getByLabel('Extra host names').fill('a.test, b.test');
  await panel.getByLabel('Extra host names').press('Enter');
  await configured('allowedHosts', ['a.test', 'b.test']);
  for (const line of [
    /toolset"?: "?core/,
    /selfToolsEnabled"?: false/,
    /defaultWaitMs"?: 1234/,
    /b\.test/,
  ])
    assert.match(settingsFile(), line);
  assert.ok(
    !(await host.mcp.request('tools/list')).tools.some((tool) => tool.name === 'bridge_call'),
  );
  await host.model.open('saving');
  assert.equal((await open).assistantTail, 'still here');

  await press(panel, 'Reset: Default wait');
  await configured('defaultWaitMs', 25_000);
  assert.doesNotMatch(settingsFile(), /defaultWaitMs/);
});

test('a port that cannot be bound is refused beside its field, and the old listener stays', async (t) => {
  const taken = net.createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  t.after(() => taken.close());
  const { panel } = await browser.panel(t, 'Settings');
  const [port, before] = [panel.getByLabel('Port', { exact: true }), settingsFile()];
  await port.fill(String(taken.address().port));
  await port.press('Enter');
  await shows(panel.locator('[data-setting=port]').getByRole('alert'), /Not saved.*in use/);
  assert.equal(settingsFile(), before);
  assert.equal((await (await host.client(host.token)).call('dsh_status')).endpoint, host.url);
  await port.press('Escape');
  assert.equal(await port.inputValue(), '0');
});

test('a hand edit shows in the panel, with its mistakes, and wipes nothing that is being typed', async (t) => {
  const { panel } = await browser.panel(t, 'Settings');
  const typed = panel.getByLabel('Default wait');
  await typed.fill('77');
  host.writeSettings({
    maxDelegationDepth: 7,
    defaultWaitMs: 5000,
    toolsett: 'core',
    bridgeWriteAllowlist: ['gone/away'],
  });
  await shows(panel.getByRole('alert'), /toolsett.*toolset/);
  assert.equal(await panel.getByLabel('Delegation depth', { exact: true }).inputValue(), '7');
  await shows(panel.locator('.group'), /Listed, but not in dsh.*gone\/away/);
  assert.deepEqual(
    [
      await panel.locator('#defaultWaitMs').inputValue(),
      await isFocused(panel.locator('#defaultWaitMs')),
    ],
    ['77', true],
  );
  await panel.locator('#defaultWaitMs').press('Escape');
  assert.equal(await panel.locator('#defaultWaitMs').inputValue(), '5000');
  host.writeSettings({});
  await hasCount(panel.getByRole('alert'), 0);
});

test('the model picker and the bridge checklist set what callers may do', async (t) => {
  const { panel } = await browser.panel(t, 'Settings');
  restore(t, 'allowedModels', 'allowedModelsEnabled', 'bridgeWriteAllowlist');
  const box = (name) => panel.getByRole('checkbox', { name, exact: true });
  const flash = `${MODEL.provider}/${MODEL.model}`;
  await panel.getByRole('switch', { name: 'Restrict models' }).check();
  await box(flash).check();
  await configured('allowedModels', [flash]);
  await host.mcp.refused('session_create', host.spec({ model: 'deepseek-v4-pro' }), 'forbidden');
  const sessionId = await host.session();
  await box(flash).uncheck();
  await configured('allowedModels', []);
  await host.mcp.refused('session_create', host.spec(), 'forbidden');

  await panel.getByLabel('Filter endpoints').fill('session/');
  const locked = {
    'session/list': 'Only reads',
    'session/follow': 'A stream',
    'session/prompt': 'session_prompt',
    'session/openWorkspacePath': 'desktop programs',
  };
  for (const [name, why] of Object.entries(locked)) {
    assert.ok(await box(name).isDisabled(), name);
    assert.match(await box(name).locator('..').textContent(), new RegExp(why));
  }
  await box('All of session').click();
  await press(panel, 'Allow 2');
  await configured('bridgeWriteAllowlist', ['session/cancel', 'session/rename']);
  await box('session/cancel').uncheck();
  await configured('bridgeWriteAllowlist', ['session/rename']);
  assert.equal((await rename(sessionId, 'Unasked')).isError, false);
});

test('a token is shown once, then limited and revoked, and no later reply holds it', async (t) => {
  const { page, panel } = await browser.panel(t, 'Access', {
    permissions: ['clipboard-read', 'clipboard-write'],
  });
  const clipboard = (expected) =>
    until('the clipboard', async () =>
      (await page.evaluate(() => navigator.clipboard.readText())).includes(expected),
    );
  await press(panel, 'Codex');
  await press(panel, 'Copy: HTTP');
  await clipboard(`codex mcp add rice --url ${host.url}`);

  await press(panel, 'New token');
  await panel.getByLabel('Name').fill('main');
  await page.keyboard.press('Enter');
  await shows(panel.getByRole('dialog').getByRole('alert'), 'taken');
  await panel.getByLabel('Name').fill('guest');
  await page.keyboard.press('Enter');
  const token = await panel.locator('dialog code').textContent();
  await press(panel, 'Copy: Token guest');
  await clipboard(token);
  await press(panel, 'Done');
  const guest = await host.client(token);
  await host.session({}, guest);

  const [row, root] = [panel.getByRole('row', { name: 'guest' }), host.folder()];
  await press(row, 'Limit');
  await panel.getByLabel('Permission').selectOption('read-only');
  await panel.getByLabel('Folders').fill(root);
  await press(panel, 'Save');
  await shows(row, `Read only${root}`);
  await guest.refused('session_create', host.spec({ permission: 'read-only' }), 'forbidden');

  const fixed = 'a-fixed-token-that-must-stay-hidden';
  await openTab(panel, 'Settings');
  restore(t, 'authToken');
  await panel.locator('#authToken').fill(fixed);
  await page.keyboard.press('Enter');
  await panel.getByPlaceholder('Set, and hidden').waitFor();
  await until(
    'the field to empty',
    async () => (await panel.locator('#authToken').inputValue()) === '',
  );
  await host.client(fixed);
  const routes = [
    ['audit'],
    ['setup'],
    ['waiting'],
    ['endpoints'],
    ['settings', {}],
    ['call', { tool: 'dsh_status' }],
  ];
  const replies = JSON.stringify([
    await Promise.all(routes.map((route) => host.operator(...route))),
    await panel.locator('html').innerHTML(),
  ]);
  const feed = followFeed(t, host);
  await until('the whole first event', () => /"tokens":.*"guest".*\n\n/.test(feed()));
  for (const secret of [token, fixed, host.token]) assert.ok(!(replies + feed()).includes(secret));

  await openTab(panel, 'Access');
  await press(row, 'Revoke');
  await press(panel.getByRole('dialog'), 'Revoke');
  await row.waitFor({ state: 'detached' });
  await assert.rejects(guest.call('dsh_status'), { status: 401 });
});

test("without dsh's login, or with an MCP token, the page and its API refuse", async () => {
  const before = settingsFile();
  const own = new URL(await host.rice('panel')).origin;
  const requests = [
    ['/'],
    ['/main.js'],
    ['/api/events'],
    ['/api/audit'],
    ['/api/settings', '{"authEnabled":false}'],
    ['/api/tokens/create', '{"name":"x"}'],
  ];
  const status = async (base, [route, body], headers) =>
    (
      await send(base + route, {
        method: body ? 'POST' : 'GET',
        body,
        headers: { 'content-type': 'application/json', ...headers },
      }).done
    ).status;
  const [relayed, bearer] = [
    `${host.ui.origin}/_dsh/${PLUGIN}`,
    { authorization: `Bearer ${host.token}` },
  ];
  for (const request of requests) {
    for (const base of [relayed, own])
      assert.deepEqual(
        [await status(base, request), await status(base, request, bearer)],
        [401, 401],
        base + request[0],
      );
    assert.equal(await status(new URL(host.url).origin, request, bearer), 404);
    assert.equal(
      await status(relayed, request, { cookie: host.ui.cookie, origin: 'http://other.test' }),
      403,
    );
  }
  assert.equal(settingsFile(), before);
});

test('the link of `rice panel` opens the page alone, once, and the keyboard moves through it', async (t) => {
  const link = await host.rice('panel');
  const page = await browser.blank(t);
  await page.goto(link);
  await shows(page.locator('header'), host.url);
  await page.keyboard.press('Tab');
  for (const [key, name] of [
    ['ArrowRight', 'Waiting'],
    ['End', 'Audit'],
    ['ArrowRight', 'Live'],
    ['ArrowLeft', 'Audit'],
  ]) {
    await page.keyboard.press(key);
    assert.ok(await isFocused(page.getByRole('tab', { name, selected: true })), name);
  }
  await page.keyboard.press('Tab');
  assert.ok(await isFocused(page.getByLabel('Caller')));

  const stranger = await browser.blank(t);
  for (const url of [link, page.url()]) assert.equal((await stranger.goto(url)).status(), 401);
});

test("in dsh's settings it follows the theme and the language, fits the width, and lets Escape close the dialog", async (t) => {
  await host.session();
  const page = await browser.dsh(t);
  const panel = await openInSettings(page);
  await panel.getByRole('switch', { name: 'Serve MCP' }).waitFor();
  const colour = (locator) => locator.evaluate((element) => getComputedStyle(element).color);
  const light = await colour(panel.locator('h1'));
  await page.emulateMedia({ colorScheme: 'dark' });
  await until('the dark theme', async () => (await colour(panel.locator('h1'))) !== light);
  assert.equal(
    await colour(panel.locator('h1')),
    await colour(page.getByRole('dialog').getByRole('button', { name: NAME })),
  );
  const tabbedIn = () => panel.locator('html').evaluate(() => document.hasFocus());
  for (let presses = 0; presses < 10 && !(await tabbedIn()); presses++)
    await page.keyboard.press('Tab');
  assert.ok(await tabbedIn(), "Tab leads from dsh's dialog into the frame");
  for (const [name, loaded] of Object.entries({
    Live: '.actors',
    Waiting: '.empty',
    Settings: '.checklist',
    Access: '.copyable',
    Audit: '.audit',
  })) {
    await openTab(panel, name);
    await panel.locator(loaded).first().waitFor();
    assert.ok(
      await panel.locator('main').evaluate((main) => main.scrollWidth <= main.clientWidth),
      name,
    );
  }
  await page.keyboard.press('Escape');
  await page.getByRole('dialog').waitFor({ state: 'detached' });

  const framed = await openPanel(page, 'Settings');
  await press(page, 'Settings');
  await press(page, 'General');
  await press(page, 'English');
  await page.getByText('中文', { exact: true }).click();
  await framed.getByRole('switch', { name: '提供 MCP 服务' }).waitFor();
  for (const text of await framed.locator('.about label, .about p').allTextContents())
    assert.match(text, /\p{Script=Han}/u);
  await press(page, '中文');
  await page.getByText('English', { exact: true }).click();
  await framed.getByRole('switch', { name: 'Serve MCP' }).waitFor();
});

test("with rice killed, dsh's UI loads, the panel says what is wrong, and both recover by themselves", async (t) => {
  const sessionId = await host.session();
  const { panel: early } = await browser.panel(t);
  await shows(early.locator('header'), host.url);
  // Without its binary, rice stays down for as long as the test needs.
  const [binary, away] = [path.join(host.state, 'plugin/bin/rice'), path.join(host.dir, 'rice')];
  fs.renameSync(binary, away);
  process.kill(host.pid, 'SIGKILL');
  const [{ panel: late }, elsewhere] = [await browser.panel(t), await browser.dsh(t)];
  for (const panel of [early, late])
    await shows(panel.getByRole('alert'), /rice is not available.*no rice binary/);
  assert.equal((await fetch(`${host.ui.origin}/_dsh/${PLUGIN}/`)).status, 401);
  assert.equal((await host.ui.fetch(`/_dsh/${PLUGIN}/..%2findex.js`)).status, 503);

  fs.renameSync(away, binary);
  await host.ready(host.pid);
  host.mcp = await host.client(host.token);
  await submit(sessionId, 'after', 'back again');
  for (const panel of [early, late]) {
    await shows(job(panel, 'after'), 'completed');
    assert.equal(await panel.getByRole('alert').count(), 0);
  }
  const parked = host.mcp.startTool('bridge_call', {
    endpoint: 'session/rename',
    args: { request: { sessionId, title: 'Late' } },
  });
  await badge(elsewhere).waitFor();
  parked.close();
  await badge(elsewhere).waitFor({ state: 'detached' });
});
