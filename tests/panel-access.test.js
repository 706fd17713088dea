// Who comes in, and what the panel says of them.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { DatabaseSync } from 'node:sqlite';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { hasCount, press, region, shows, useBrowser } from './support/browser.js';
import { RICE, useHost } from './support/host.js';

const host = useHost();
const browser = useBrowser(host);

test('a link opens from a page on another site, and a second use gets a readable page', async (t) => {
  const link = await host.rice('panel');
  const site = http.createServer((_, response) =>
    response.setHeader('content-type', 'text/html').end(`<a href="${link}">Open</a>`),
  );
  await once(site.listen(0, '127.0.0.1'), 'listening');
  t.after(() => site.close());
  const page = await browser.blank(t);
  const click = async () => {
    await page.goto(`http://localhost:${site.address().port}/`);
    await page.getByRole('link').click();
  };
  await click();
  await shows(page.locator('header'), host.url);
  await click();
  await shows(page.locator('body'), /no longer opens the panel.*rice panel/s);
});

test('an idle stdio client shows its subscriptions, and when it last called', async (t) => {
  const client = new Client({ name: 'idle', version: '1' });
  const args = ['stdio', '--name', 'idler'];
  await client.connect(new StdioClientTransport({ command: RICE, args, env: host.env }));
  t.after(() => client.close());
  for (const uri of ['dsh://sessions', 'dsh://status']) await client.subscribeResource({ uri });
  const page = await browser.alone(t);
  const cell = (label) =>
    region(page, 'Clients').getByRole('row', { name: 'idler' }).locator(`[data-label="${label}"]`);
  await shows(cell('Subscriptions'), /^2$/);
  // rice notes its open clients every 30 seconds, which is no call.
  await shows(cell('Last call'), /^(3[2-9]s|[45]\ds|\dm.*) ago$/);
  await client.unsubscribeResource({ uri: 'dsh://status' });
  await shows(cell('Subscriptions'), /^1$/);
});

test('a reserved name is refused in any case, and a token can be for metrics alone', async (t) => {
  const page = await browser.alone(t, 'access');
  await press(page, 'New token');
  await page.getByLabel('Name').fill('Operator');
  await press(page, 'Create');
  await shows(page.getByRole('dialog').getByRole('alert'), 'taken');
  await page.getByLabel('Name').fill('scraper');
  await page.getByLabel('Permission').selectOption('Metrics only');
  await press(page, 'Create');
  const token = await page.locator('dialog code').textContent();
  await press(page, 'Done');
  await shows(page.getByRole('row', { name: 'scraper' }), 'Metrics only');
  const metrics = await fetch(new URL('/metrics', host.url), {
    headers: { authorization: `Bearer ${token}` },
  });
  assert.equal(metrics.status, 200);
  await assert.rejects(host.client(token));
});

test('a host list takes only host names, and a path list one path to a line', async (t) => {
  await host.configure(t, { hiddenPaths: null });
  const page = await browser.alone(t, 'settings');
  for (const key of ['allowedHosts', 'attachmentAllowedHosts']) {
    const refusal = page.locator(`[data-setting=${key}]`).getByRole('alert');
    for (const name of ['a.test b.test', '*.c.test', 'http://']) {
      await page.locator(`#${key}`).fill(name);
      await page.keyboard.press('Enter');
      await shows(refusal, 'host names');
      await page.keyboard.press('Escape');
      await hasCount(refusal, 0);
    }
  }
  await page.locator('#hiddenPaths').fill('~/one\n/two words\n');
  await page.locator('#hiddenPaths').blur();
  await shows(page.getByRole('status'), /^Saved$/);
  assert.deepEqual((await host.mcp.call('dsh_status')).config.hiddenPaths, ['~/one', '/two words']);
});

test('one Audit filter finds every refusal, and filters are trimmed and blind to case', async (t) => {
  const client = await host.client(await host.newToken('Élodie', '--permission', 'read-only'));
  const sessionId = await host.session({ permission: 'read-only' }, client);
  await client.refused(
    'session_create',
    host.spec({ permission: 'danger-full-access' }),
    'forbidden',
  );
  await client.refused(
    'session_rename',
    { sessionId: `${sessionId}-not`, title: 'x' },
    'not_found',
  );
  const page = await browser.alone(t, 'audit');
  const outcomes = page.locator('td.state');
  await page.getByLabel('Caller').fill('  éLODIE ');
  await hasCount(outcomes, 3);
  await page.getByLabel('Outcome').selectOption('Any refusal');
  await hasCount(outcomes, 2);
  assert.deepEqual(await outcomes.allTextContents(), ['not_found', 'forbidden']);
});

for (const [table, tab, title] of [
  ['tokens', 'access', 'Tokens'],
  ['jobs', 'live', 'Jobs'],
]) {
  test(`while the store's ${table} cannot be read the page says so, and shows them afterwards`, async (t) => {
    const store = new DatabaseSync(`${host.state}/store.db`, { timeout: 10_000 });
    t.after(() => store.close());
    await host.session({ task: 'on record' });
    store.exec(`ALTER TABLE ${table} RENAME TO hidden`);
    const page = await browser.alone(t, tab);
    try {
      await shows(region(page, title).getByRole('alert'), 'cannot read');
    } finally {
      store.exec(`ALTER TABLE hidden RENAME TO ${table}`);
    }
    await shows(region(page, title).getByRole('row'), 'main');
  });
}
