// Headless Chromium, logged in to a host's dsh.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, before } from 'node:test';
import { chromium } from 'playwright-core';
import { PLUGIN } from './host.js';
import { until } from './wait.js';

/** Only so that a broken test ends. */
const GIVE_UP_MS = 90_000;
export const NAME = /^(Rice on a Stick|白饭钓竿)$/;

export function launch() {
  const executablePath = process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, 'chromium'))
    .find(fs.existsSync);
  assert.ok(executablePath, 'chromium is not on PATH; scripts/test installs it');
  // No name resolves, so the browser reaches nothing but loopback.
  return chromium.launch({
    executablePath,
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost'],
  });
}

/** A browser that runs for the length of a test file. */
export function useBrowser(host) {
  let browser;
  before(async () => (browser = await launch()));
  after(() => browser?.close());

  /** A blank page with no cookies, for one test. The test fails if the panel throws or breaks its own CSP. */
  async function blank(test, options) {
    const context = await browser.newContext({
      viewport: { width: 1280, height: 800 },
      locale: 'en-US',
      ...options,
    });
    context.setDefaultTimeout(GIVE_UP_MS);
    const page = await context.newPage();
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.stack));
    page.on(
      'console',
      (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()),
    );
    test.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    return page;
  }

  /** dsh's UI. */
  async function dsh(test, options) {
    const page = await blank(test, options);
    await page.goto(host.ui.link);
    await page.getByRole('button', { name: NAME }).waitFor();
    return page;
  }

  /** dsh's UI with the panel open from the sidebar. Gives the page, and the panel's frame. */
  async function panel(test, tab, options) {
    const page = await dsh(test, options);
    return { page, panel: await openPanel(page, tab) };
  }

  /** The panel in a tab of its own, behind dsh's login. It loads much faster than dsh's UI. */
  async function alone(test, hash = '', options) {
    const page = await blank(test, options);
    await page.request.get(host.ui.link);
    await page.goto(`${host.ui.origin}/_dsh/${PLUGIN}/#${hash}`);
    return page;
  }

  return { blank, dsh, panel, alone };
}

export const frameOf = (page, place = 'main') => page.frameLocator(`iframe[data-place=${place}]`);

export async function openPanel(page, tab) {
  await page.getByRole('button', { name: NAME }).click();
  if (tab) await openTab(frameOf(page), tab);
  return frameOf(page);
}

/** Waits until an element's text has `expected`, a string or a pattern. */
export const shows = (locator, expected) => locator.filter({ hasText: expected }).first().waitFor();

export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
export const openTab = (panel, name) => panel.getByRole('tab', { name }).click();
export const openJob = (panel, name) => panel.getByRole('link', { name, exact: true }).click();
export const region = (panel, name) => panel.getByRole('region', { name, exact: true });
export const job = (panel, id) => panel.locator(`[data-job="${id}"]`);
export const card = (panel, text) => panel.getByRole('article').filter({ hasText: text });
export const badge = (page) => page.getByRole('button', { name: /^Waiting for you/ });

/**
 * Opens dsh's Settings. dsh closes them for its onboarding steps, even ones with nothing to show, at the moment that
 * its list of sessions arrives. It selects a session only after that, so the host must have one.
 */
export async function openSettings(page) {
  await page.getByRole('treeitem', { selected: true }).waitFor();
  await press(page, 'Settings');
}

/** Opens the panel inside dsh's Settings. */
export async function openInSettings(page) {
  await openSettings(page);
  await page.getByRole('dialog').getByRole('button', { name: NAME }).click();
  return frameOf(page, 'settings');
}

/** Keeps the page's requests to a route of the operator's API from rice, until `release` is called. */
export async function holdRequests(page, route) {
  const { promise, resolve } = Promise.withResolvers();
  const held = { count: 0, release: resolve };
  await page.route(`**/api/${route}`, async (request) => {
    held.count++;
    await promise;
    await request.continue();
  });
  return held;
}

export const hasCount = (locator, count) =>
  until(`${count} of ${locator}`, async () => (await locator.count()) === count);

export const isFocused = (locator) =>
  locator.evaluate((element) => element === document.activeElement);
