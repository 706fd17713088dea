// The panel's settings do what they seem to, and a refusal is seen.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openInSettings, openTab, press, shows, useBrowser } from './support/browser.js';
import { MODEL, useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost();
const browser = useBrowser(host);
const config = async () => (await host.mcp.call('dsh_status')).config;
const row = (page, key) => page.locator(`[data-setting=${key}]`);

test('the first ticked model restricts', async (t) => {
  await host.configure(t, { allowedModels: null, allowedModelsEnabled: null });
  const page = await browser.alone(t, 'settings');
  await page.getByRole('checkbox', { name: `${MODEL.provider}/${MODEL.model}` }).check();
  await shows(page.getByRole('status'), 'Saved');
  await host.mcp.refused('session_create', host.spec({ model: 'deepseek-v4-pro' }), 'forbidden');
  await page.getByRole('switch', { name: 'Restrict models' }).uncheck();
  await shows(row(page, 'allowedModels'), 'these ticks do not count');
});

test('a bad value is seen to be refused from another tab', async (t) => {
  await host.configure(t, { defaultWaitMs: null });
  const page = await browser.alone(t, 'settings');
  await page.locator('#defaultWaitMs').fill('5');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('status'), 'Saved');
  await page.locator('#port').fill('eighty');
  assert.equal(await page.getByRole('status').textContent(), '');
  await openTab(page, 'Audit');
  await shows(page.getByRole('status'), /port was not saved.*integer/);
});

test("a value that is left by closing dsh's dialog is saved, or seen to be refused", async (t) => {
  await host.configure(t, { defaultWaitMs: null });
  await host.session();
  const page = await browser.dsh(t);
  const leave = async (key, value) => {
    await (await openInSettings(page)).locator(`#${key}`).fill(value);
    await press(page.getByRole('dialog'), 'Close');
  };
  await leave('defaultWaitMs', '77');
  await until('the value', async () => (await config()).defaultWaitMs === 77);
  await leave('port', 'eighty');
  await page.getByRole('button', { name: /port was not saved.*integer/ }).click();
  await page.getByText('was not saved').waitFor({ state: 'detached' });

  await page.route('**/api/settings', (request) => request.abort());
  await leave('defaultWaitMs', '78');
  assert.equal(
    await page.getByRole('button', { name: /was not saved/ }).textContent(),
    'defaultWaitMs was not saved: The connection was lost. ×',
  );
});

test('selects and switches say what they mean, and show and restore their default', async (t) => {
  await host.configure(t, { approvalControl: 'off', selfToolsEnabled: false });
  const page = await browser.alone(t, 'settings');
  await shows(row(page, 'approvalControl'), 'Default: The caller or this panel');
  await shows(row(page, 'selfToolsEnabled'), 'Default: On');
  assert.equal(
    await page.locator('#approvalControl :checked').textContent(),
    'Only dsh’s own prompt',
  );
  await press(page, 'Reset: Who answers');
  await press(page, 'Reset: Native tools');
  await until('the defaults', async () => {
    const { approvalControl, selfToolsEnabled } = await config();
    return approvalControl === 'exclusive' && selfToolsEnabled;
  });
});

test('Access says when tokens are off', async (t) => {
  const page = await browser.alone(t, 'access');
  await page.getByRole('button', { name: 'New token' }).waitFor();
  assert.equal(await page.getByRole('alert').count(), 0);
  await host.configure(t, { authEnabled: false });
  await shows(page.getByRole('alert'), 'Tokens are switched off');
});

test('ticking every endpoint has a label, and asks first', async (t) => {
  await host.configure(t, { bridgeWriteAllowlist: null });
  const page = await browser.alone(t, 'settings');
  const all = row(page, 'bridgeWriteAllowlist').getByText('All that are shown');
  await all.click();
  await shows(page.getByRole('dialog'), /without asking.*workspace\/delete/);
  await press(page, 'Not now');
  assert.equal(await all.isChecked(), false);
  assert.deepEqual((await config()).bridgeWriteAllowlist, []);
  await all.click();
  await page.getByRole('button', { name: /^Allow \d+$/ }).click();
  await until('the list', async () => (await config()).bridgeWriteAllowlist.length > 20);
});

test('in Chinese, refusals, settings, endpoints and outcomes are translated', async (t) => {
  const page = await browser.alone(t, 'settings', { locale: 'zh-CN' });
  const refused = { port: '65535', host: 'localhost', approvalTimeoutMs: '1000' };
  for (const [key, names] of Object.entries(refused)) {
    await page.locator(`#${key}`).fill('x');
    await page.keyboard.press('Enter');
    await shows(row(page, key).getByRole('alert'), new RegExp(`^未保存：请填写.*${names}`));
  }
  await page.getByLabel('筛选端点').fill('/');
  const hints = row(page, 'bridgeWriteAllowlist').locator('.items .hint');
  await hints.first().waitFor();
  const others = page.locator('.about label, .about p, option');
  for (const text of [...(await hints.allTextContents()), ...(await others.allTextContents())]) {
    assert.match(text, /\p{Script=Han}/u);
    assert.doesNotMatch(text, /[a-z]+ [a-z]+ [a-z]+ [a-z]+/);
  }

  await openTab(page, '接入');
  await press(page, '新建令牌');
  await page.getByLabel('名称').fill('main');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('dialog').getByRole('alert'), /^该名称已被占用。$/);
  await press(page, '关闭');
  await openTab(page, '审计');
  await shows(page.locator('td.state'), '冲突');
  await shows(page.locator('td.state'), '参数无效');
});
