// The page's one event stream. It is retried for as long as rice is down. A browser has only six connections for all
// of dsh, so a hidden page holds none, and only looks now and then at what waits, for its title.

import { events, query, send } from './api.js';
import { isFramed } from './frame.js';
import { redraw, state } from './state.js';
import { t } from './words.js';

const RETRY_MS = 1000;
/** rice sends an update every second. */
const SILENCE_MS = 15_000;
const HIDDEN_MS = 5000;
const SAMPLES_KEPT = 300;

let current = new AbortController();
let jobPage = query({});
let onConnect = () => {};

/**
 * @param {Partial<Panel.Live>} update
 * @param {boolean} isFirst The first event has every section that rice could read.
 */
function take(update, isFirst) {
  const samples = [
    ...(isFirst ? [] : (state.live?.samples ?? [])),
    ...(update.samples ?? []),
  ].slice(-SAMPLES_KEPT);
  const isBack = !state.live || state.problem !== '';
  state.live = /** @type {Panel.Live} */ ({ ...(!isFirst && state.live), ...update, samples });
  state.problem = '';
  if (update.status) state.skew = update.status.startedAt + update.status.uptimeMs - Date.now();
  if (isBack) onConnect();
  redraw();
}

/**
 * Reads one stream to its end. Returns why it ended.
 * @param {AbortSignal} stopped
 */
async function read(stopped) {
  const silence = new AbortController();
  const startWatch = () => setTimeout(() => silence.abort(), SILENCE_MS);
  let watch = startWatch();
  let response;
  try {
    response = await send(`events?${jobPage}`, {
      signal: AbortSignal.any([stopped, silence.signal]),
    });
    let isFirst = true;
    for await (const update of events(response)) {
      clearTimeout(watch);
      watch = startWatch();
      take(update, isFirst);
      isFirst = false;
    }
  } catch (error) {
    if (silence.signal.aborted) return t('rice is not answering.');
    if (!response) return /** @type {Error} */ (error).message;
  } finally {
    clearTimeout(watch);
  }
  return t('The connection was lost.');
}

function glance() {
  const source = new EventSource('api/events?only=waiting');
  source.onerror = () => source.close();
  source.onmessage = ({ data }) => {
    source.close();
    if (state.live) take(JSON.parse(data), false);
  };
}

async function connect() {
  current.abort();
  const { signal } = (current = new AbortController());
  while (!document.hidden && !signal.aborted) {
    const problem = await read(signal);
    if (signal.aborted) return;
    state.problem = problem;
    redraw();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** @param {() => void} connected Called at first, and each time rice is back. */
export function startFeed(connected) {
  onConnect = connected;
  document.addEventListener('visibilitychange', connect);
  if (!isFramed) setInterval(() => document.hidden && glance(), HIDDEN_MS);
  connect();
}

/**
 * Chooses the page of jobs that the feed keeps current.
 * @param {Parameters<typeof query>[0]} wanted
 */
export function followJobs(wanted) {
  jobPage = query(wanted);
  if (state.live) connect();
}
