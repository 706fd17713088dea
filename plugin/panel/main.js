// The operator's panel: its header and tabs. Each tab is a module with a `view`, and a `load` if it fetches anything.

import * as access from './access.js';
import * as audit from './audit.js';
import { draw, h } from './dom.js';
import { startFeed } from './feed.js';
import { followSurroundings, isFramed, tellDsh } from './frame.js';
import { guardClicks, guarded } from './guard.js';
import * as job from './job.js';
import { kept } from './kept.js';
import * as overview from './live.js';
import { notify, overlays } from './overlays.js';
import { dotted } from './parts.js';
import * as settings from './settings.js';
import { onRedraw, redraw, state } from './state.js';
import * as usage from './usage.js';
import * as waiting from './waiting.js';
import { duration, t } from './words.js';

/** @type {Record<string, {title(): string, view(live: Panel.Live): import('./dom.js').Content, load?(): void}>} */
const TABS = { live: overview, waiting, usage, settings, access, audit };
const NAMES = Object.keys(TABS);

const last = kept('place', { hash: '' });
let tab = NAMES[0];

/** @type {string | undefined} The job whose view stands in for the Live tab. */
let requestId;

function load() {
  job.open(requestId);
  if (requestId === undefined) TABS[tab].load?.();
}

/** @param {string} hash A tab's name, or `job=` and an id. Anything else is the first tab. */
function show(hash) {
  const id = new URLSearchParams(hash).get('job');
  tab = NAMES.includes(hash) ? hash : NAMES[0];
  requestId = id ?? undefined;
  last.hash = id ? hash : tab;
  history.replaceState(null, '', `#${last.hash}`);
  if (state.live) load();
  document.querySelector('main')?.scrollTo(0, 0);
  redraw();
}

/** @param {KeyboardEvent} event */
function moveAmongTabs(event) {
  const at = NAMES.indexOf(tab);
  const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % NAMES.length, Home: 0, End: -1 }[
    event.key
  ];
  if (to === undefined) return;
  event.preventDefault();
  show(String(NAMES.at(to)));
  document.getElementById(`tab-${tab}`)?.focus();
}

/** @param {number} held */
function tabs(held) {
  const one = (/** @type {string} */ name) => {
    const props = {
      id: `tab-${name}`,
      role: 'tab',
      'aria-selected': name === tab,
      tabindex: name === tab ? 0 : -1,
      onclick: () => show(name),
    };
    return h(
      'button',
      props,
      TABS[name].title(),
      name === 'waiting' && held > 0 && [' ', h('span.count', null, held)],
    );
  };
  return h('div.tabs', { role: 'tablist', onkeydown: moveAmongTabs }, NAMES.map(one));
}

function health() {
  const status = state.live?.status;
  if (state.problem) return dotted('bad', t('Not connected'));
  if (!status) return dotted(undefined, t('Connecting…'));
  return [
    dotted(
      status.endpoint ? 'good' : 'wait',
      status.endpoint ? h('code', null, status.endpoint) : t('Not listening'),
    ),
    h(
      'span.wide',
      null,
      `v${status.version} · ${t('up {0}', duration(Math.max(1000, status.uptimeMs)))}`,
    ),
  ];
}

function banners() {
  if (!state.problem)
    return state.live?.status.problems.map((problem) =>
      h(
        'div.banner',
        { role: 'alert' },
        h('strong', null, t('A setting needs attention')),
        problem,
      ),
    );
  const next = isFramed
    ? t('This page reconnects by itself.')
    : t('If rice has restarted, run “rice panel” for a new link.');
  return h(
    'div.banner',
    { role: 'alert', 'data-tone': 'bad' },
    h('strong', null, t('rice is not available')),
    h('span', null, state.problem),
    h('span.hint', null, next),
  );
}

function drawPage() {
  const { live, problem } = state;
  const held = (!problem && live?.waiting.filter((request) => request.held).length) || 0;
  document.title = `${held > 0 ? `(${held}) ` : ''}${t('Rice on a Stick')}`;
  draw(
    /** @type {Element} */ (document.getElementById('page')),
    h(
      'header',
      null,
      h('div.title', null, h('h1', null, t('Rice on a Stick')), h('div.health', null, health())),
      tabs(held),
      banners(),
    ),
    h(
      'main',
      { role: 'tabpanel', 'aria-labelledby': `tab-${tab}`, tabindex: -1 },
      live &&
        h(
          'div.view',
          { key: last.hash, 'data-stale': problem !== '' },
          requestId === undefined ? TABS[tab].view(live) : job.view(live),
        ),
    ),
    overlays(),
  );
}

onRedraw(() => guarded(drawPage));
guardClicks(() =>
  notify(t('That had just moved, so nothing was done. Check it, and click again.')),
);

window.addEventListener('hashchange', () => show(location.hash.slice(1)));
window.addEventListener('keydown', (event) => {
  const isOurs =
    event.defaultPrevented || event.isComposing || document.querySelector('dialog[open]');
  if (event.key === 'Escape' && !isOurs) tellDsh({ escape: true });
});

followSurroundings();
show(location.hash.slice(1) || last.hash);
startFeed(load);
