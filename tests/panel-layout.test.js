// What the panel shows can be read and reached, at any width and from anywhere in dsh.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  badge,
  frameOf,
  job,
  openInSettings,
  openSettings,
  openTab,
  press,
  shows,
  useBrowser,
} from './support/browser.js';
import { useHost } from './support/host.js';
import { until } from './support/wait.js';

const host = useHost();
const browser = useBrowser(host);
const NAME = 'claude-code-frontend-team-a';

/** The texts that are cut short, or lie beyond the page's edge. */
const unreadable = (panel) =>
  panel
    .locator('body')
    .evaluate((body) =>
      [...body.querySelectorAll('[role=tab], td, td *, main button, .legend, .legend *, .facts dd')]
        .filter(
          (element) =>
            element.getBoundingClientRect().right > body.clientWidth + 1 ||
            (element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1),
        )
        .map((element) => element.textContent),
    );

async function checkTabs(panel) {
  const loaded = {
    Live: NAME,
    Waiting: NAME,
    Usage: NAME,
    Settings: 'workspace',
    Access: NAME,
    Audit: NAME,
  };
  for (const [tab, text] of Object.entries(loaded)) {
    await openTab(panel, tab);
    await panel.locator('main').getByText(text, { exact: true }).first().waitFor();
    assert.deepEqual(await unreadable(panel), [], tab);
  }
}

test('names, figures and buttons are whole at every width', async (t) => {
  const client = await host.client(await host.newToken(NAME));
  const sessionId = await host.session({}, client);
  const submit = (requestId, task) => client.call('session_submit', { sessionId, requestId, task });
  await submit('stopped', '@gate never');
  await host.model.reached('@gate never');
  await submit('parked', 'A parked job');
  await client.call('session_cancel', { sessionId });
  await submit('asks', `@approve echo ${'long'.repeat(50)}`);
  t.after(() => client.call('session_cancel', { sessionId }));

  const page = await browser.alone(t);
  for (const width of [1280, 930, 390]) {
    await page.setViewportSize({ width, height: 800 });
    await checkTabs(page);
  }
  const dsh = await browser.dsh(t);
  const panel = await openInSettings(dsh);
  await dsh.setViewportSize({ width: 700, height: 800 });
  await checkTabs(panel);
  await openTab(panel, 'Live');
  await press(job(panel, 'parked'), 'Cancel');
  await press(panel, 'Cancel job');
  await shows(job(panel, 'parked'), 'cancelled');
});

test("the badge lies over dsh's Settings, and the tab's title counts what waits, also while hidden", async (t) => {
  const sessionId = await host.session();
  const park = () =>
    host.mcp.startTool('bridge_call', {
      endpoint: 'session/rename',
      args: { request: { sessionId, title: 'New' } },
    });
  const page = await browser.dsh(t);
  const titled = (pattern) => until(`${pattern}`, async () => pattern.test(await page.title()));
  await openSettings(page);
  await page.getByRole('dialog').waitFor();
  const first = park();
  await titled(/^\(1\) /);
  await badge(page).click();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await frameOf(page).getByRole('article').waitFor();

  await page.evaluate(() => {
    Object.defineProperty(document, 'hidden', { value: true });
    document.dispatchEvent(new Event('visibilitychange'));
  });
  const second = park();
  await titled(/^\(2\) [^(]/);
  first.close();
  second.close();
  await titled(/^[^(]/);
});

test('latency has no figure once calls have stopped', async (t) => {
  const page = await browser.alone(t);
  const latency = page.getByRole('figure', { name: 'Latency, ms' });
  await host.mcp.call('echo', { text: 'once' });
  await shows(latency, /\dp99/);
  await shows(latency, '–p50–p95–p99');
});
