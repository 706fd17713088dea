// A click in the panel does what the operator saw, once, and says what came of it.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import {
  card,
  holdRequests,
  job,
  openPanel,
  openTab,
  press,
  shows,
  useBrowser,
} from './support/browser.js';
import { useHost } from './support/host.js';
import { waitingOn } from './support/observe.js';
import { until } from './support/wait.js';

const host = useHost();
const browser = useBrowser(host);
const call = (name, args) => host.mcp.call(name, args);
const submit = (sessionId, requestId, task) =>
  call('session_submit', { sessionId, requestId, task });
const allowButton = (page, text) => card(page, text).getByRole('button', { name: 'Allow once' });

async function centre(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

/** Raises an approval for each name, in order. Allowing one makes a file of that name in the folder that it gives. */
async function approvals(page, ...names) {
  const cwd = host.folder();
  for (const name of names) {
    await submit(await host.session({ cwd }), name, `@approve touch ${name}`);
    await card(page, `touch ${name}`).waitFor();
  }
  return cwd;
}

async function rejectFirst(page, name) {
  await host.operator('decide', { id: (await waitingOn(host))[0].id, decision: 'reject' });
  await card(page, `touch ${name}`).waitFor({ state: 'detached' });
}

/** Parks a job in a new session. */
async function park(requestId, more) {
  const sessionId = await host.session(more);
  await submit(sessionId, `before-${requestId}`, `@gate before-${requestId}`);
  await host.model.reached(`@gate before-${requestId}`);
  await submit(sessionId, requestId, requestId);
  await call('session_cancel', { sessionId });
  return sessionId;
}

test('a card that slides under a resting pointer takes no click, however late', async (t) => {
  const page = await browser.alone(t, 'waiting');
  const cwd = await approvals(page, 'read-1', 'read-2');
  await allowButton(page, 'read-1').hover();
  await rejectFirst(page, 'read-1');
  await until('the rest to end', () => allowButton(page, 'read-2').isEnabled());
  await page.mouse.down();
  await page.mouse.up();
  await shows(page.getByRole('status'), 'That had just moved');
  assert.equal((await waitingOn(host)).length, 1);

  await allowButton(page, 'read-2').click();
  await until('the command', () => fs.readdirSync(cwd).join() === 'read-2');
});

test('a card that has just moved takes no tap', async (t) => {
  const page = await browser.alone(t, 'waiting', { hasTouch: true });
  await page.clock.install();
  const cwd = await approvals(page, 'tap-1', 'tap-2');
  const aimedAt = await centre(allowButton(page, 'tap-1'));
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 5000);
  await rejectFirst(page, 'tap-1');
  await page.clock.runFor(300);
  await page.touchscreen.tap(...aimedAt);
  await shows(page.getByRole('status'), 'That had just moved');
  assert.equal((await waitingOn(host)).length, 1);

  await page.clock.runFor(1000);
  await allowButton(page, 'tap-2').click();
  await until('the command', () => fs.readdirSync(cwd).join() === 'tap-2');
});

test('Resume does not start the job whose row has taken the place of another', async (t) => {
  await park('older');
  const sessionId = await park('newer');
  const page = await browser.alone(t);
  await press(page, 'Parked 2');
  await job(page, 'before-newer').waitFor({ state: 'detached' });
  await job(page, 'newer').getByRole('button', { name: 'Resume' }).hover();
  await call('session_queue', { sessionId, action: 'clear' });
  await job(page, 'newer').waitFor({ state: 'detached' });
  await page.mouse.down();
  await page.mouse.up();
  await shows(page.getByRole('status'), 'That had just moved');
  assert.deepEqual(await host.mcp.statuses('older'), ['parked']);
});

test('a cancel that comes after the end says so', async (t) => {
  const page = await browser.alone(t);
  await submit(await host.session(), 'late', '@gate late');
  await press(job(page, 'late'), 'Cancel');
  await host.model.open('late');
  await host.mcp.settle('late');
  await press(page, 'Cancel job');
  await shows(page.getByRole('dialog').getByRole('alert'), /Too late.*completed/);
});

test('Allow shows that it is under way while rice does not answer, and is sent once', async (t) => {
  const page = await browser.alone(t, 'waiting');
  await approvals(page, 'slow');
  const held = await holdRequests(page, 'decide');
  await allowButton(page, 'slow').click();
  await shows(page.getByRole('status'), 'rice has not answered yet');
  await page.keyboard.press('Enter');
  held.release();
  await page.getByText('Nothing is waiting').waitFor();
  await page.getByText('rice has not answered yet').waitFor({ state: 'detached' });
  assert.equal(held.count, 1);
});

test('a token is asked for once, and stays in sight, after two Enters or a double click', async (t) => {
  const page = await browser.alone(t, 'access', { permissions: ['clipboard-write'] });
  const held = await holdRequests(page, 'tokens/create');
  await press(page, 'New token');
  await page.getByLabel('Name').fill('twice');
  await page.getByRole('button', { name: 'Create' }).dblclick();
  await page.getByLabel('Name').press('Enter');
  held.release();
  await shows(page.getByRole('dialog'), 'Copy it now');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('dialog'), /rice_.*Copied/);
  assert.equal(held.count, 1);
});

test('an archived session is offered back, for Resume and for its link', async (t) => {
  const sessionId = await park('shelved', { title: 'On the shelf' });
  const isArchived = async () => (await call('session_meta', { sessionId })).archived;
  await call('session_archive', { sessionId });
  const { page, panel } = await browser.panel(t);
  await press(job(panel, 'shelved'), 'Resume');
  await shows(panel.getByRole('dialog'), /archived.*On the shelf/);
  assert.equal(await isArchived(), true);
  await press(panel, 'Bring it back');
  await shows(job(panel, 'shelved'), 'completed');

  await call('session_archive', { sessionId });
  await press(job(panel, 'shelved'), 'On the shelf');
  await press(panel, 'Bring it back');
  await page.getByText('echo: shelved').first().waitFor();
  assert.equal(await isArchived(), false);
});

test('a draft, a filter and the tab are kept while dsh shows a session', async (t) => {
  await submit(await host.session({ title: 'Asking' }), 'asks', '@ask Which one?');
  const { page, panel } = await browser.panel(t);
  await press(panel, 'Running 1');
  await openTab(panel, 'Waiting');
  await panel.getByLabel('Your own answer').fill('half an ans');
  await press(panel, 'Asking');
  await page.locator('iframe[data-place]').waitFor({ state: 'detached' });

  await openPanel(page);
  assert.equal(await panel.getByLabel('Your own answer').inputValue(), 'half an ans');
  await openTab(panel, 'Live');
  await panel.getByRole('button', { name: 'Running 1', pressed: true }).waitFor();
  await job(panel, 'asks').waitFor();
  assert.equal(await panel.locator('[data-job]').count(), 1);
});
