// The two allowlists that are picked from what dsh has now: models, and the bridge's endpoints.

import { get, tool } from './api.js';
import { saveEntries, setting } from './config.js';
import { checkbox, confirm, foldButton, labelledInput } from './controls.js';
import { h } from './dom.js';
import { kept } from './kept.js';
import { fault } from './parts.js';
import { Fetched } from './state.js';
import { isChinese, t, word } from './words.js';
import { ENDPOINTS_ZH } from './zh-reference.js';

/** @typedef {{id: string, group: string, name: string, about?: string, lock?: string}} Item A `lock` says why it cannot be chosen. */

/** @type {Fetched<Panel.Provider[]>} */
export const providers = new Fetched(async () => (await tool('model_list')).providers);
/** @type {Fetched<Panel.Endpoint[]>} */
export const endpoints = new Fetched(async () => (await get('endpoints')).endpoints);

/** @type {Record<string, string>} The text in each list's filter. */
const filters = kept('checklists', {});
/** @type {Map<string, boolean>} Groups that the operator has opened or closed. */
const opened = new Map();

/**
 * @param {string} key
 * @param {Item} item
 */
function choice(key, { id, name, about, lock }) {
  const isListed = setting(key).includes(id);
  // A locked entry that is listed does nothing, and can still be taken out.
  const box = checkbox(isListed, (wanted) => saveEntries(key, [id], wanted), {
    disabled: Boolean(lock) && !isListed,
    'aria-label': id,
  });
  return h(
    'label.choice',
    { key: id, 'data-locked': Boolean(lock) },
    box,
    h('code', null, name),
    h('span.hint', null, lock ?? about),
  );
}

/**
 * One click can let many endpoints run unasked, so it names them first.
 * @param {string} key
 * @param {string[]} ids
 * @param {boolean} wanted
 */
function saveAll(key, ids, wanted) {
  if (key !== 'bridgeWriteAllowlist' || !wanted) return saveEntries(key, ids, wanted);
  const added = ids.filter((id) => !setting(key).includes(id));
  confirm({
    title: t('Let these run without asking?'),
    text: [
      t('Callers could then use these writing endpoints with no approval:'),
      added.map((id) => h('code.path', null, id)),
    ],
    verb: t('Allow {0}', added.length),
    action: () => saveEntries(key, added, true),
  });
}

/**
 * @param {string} key
 * @param {Item[]} items
 * @param {string} label
 */
function tickAll(key, items, label) {
  const free = items.filter((item) => !item.lock).map((item) => item.id);
  const ticked = free.filter((id) => setting(key).includes(id)).length;
  const props = {
    indeterminate: ticked > 0 && ticked < free.length,
    disabled: free.length === 0,
    'aria-label': label,
  };
  return {
    box: checkbox(
      ticked > 0 && ticked === free.length,
      (wanted) => saveAll(key, free, wanted),
      props,
    ),
    tally: h(
      'span.hint.tally',
      null,
      free.length > 0 ? `${ticked} / ${free.length}` : t('Nothing to choose'),
    ),
  };
}

/**
 * @param {string} key
 * @param {Item[]} offered
 * @param {string} filterLabel
 * @param {boolean} startsOpen
 */
function checklist(key, offered, filterLabel, startsOpen) {
  const gone = t('Listed, but not in dsh');
  const stale = /** @type {string[]} */ (setting(key)).filter(
    (id) => !offered.some((item) => item.id === id),
  );
  /** @type {Item[]} */
  const items = [
    ...stale.map((id) => ({ id, group: gone, name: id, about: t('Untick it to remove it.') })),
    ...offered,
  ];
  const filter = (filters[key] ?? '').trim().toLowerCase();
  const shown = items.filter((item) =>
    `${item.id} ${item.about ?? ''}`.toLowerCase().includes(filter),
  );
  // What can be chosen comes first, within a group and among the groups.
  shown.sort((a, b) => Number(Boolean(a.lock)) - Number(Boolean(b.lock)));
  const groups = [...Map.groupBy(shown, (item) => item.group)].map(([name, members]) => {
    const id = `${key} ${filter} ${name}`;
    const isOpen = opened.get(id) ?? (startsOpen || filter !== '' || name === gone);
    const { box, tally } = tickAll(key, members, t('All of {0}', name));
    const heading = foldButton(name, isOpen, (wanted) => opened.set(id, wanted));
    return h(
      'div.group',
      { key: name },
      h('div.choice', null, box, heading, tally),
      isOpen &&
        h(
          'div.items',
          null,
          members.map((item) => choice(key, item)),
        ),
    );
  });
  const { box, tally } = tickAll(key, shown, t('All that are shown'));
  const search = labelledInput(filterLabel, filters[key] ?? '', (text) => (filters[key] = text));
  return h(
    'div.checklist',
    null,
    h('div.choice', null, search, h('label.choice.all', null, box, t('All that are shown')), tally),
    groups,
    groups.length === 0 && h('p.hint.group.choice', null, t('Nothing matches')),
  );
}

export function modelList() {
  const items = providers.value?.flatMap((provider) =>
    provider.models.map((model) => ({
      id: `${provider.id}/${model.id}`,
      group: provider.name,
      name: model.id,
      about: model.name,
    })),
  );
  const allowsNothing = setting('allowedModelsEnabled') && setting('allowedModels').length === 0;
  const isIgnored = !setting('allowedModelsEnabled') && setting('allowedModels').length > 0;
  return [
    fault(providers.error),
    allowsNothing && h('p.fault', null, t('No model is ticked, so callers can use none.')),
    isIgnored && h('p.fault', null, t('“Restrict models” is off, so these ticks do not count.')),
    items && checklist('allowedModels', items, t('Filter models'), true),
  ];
}

/** @param {Panel.Endpoint} endpoint */
function lockOf({ class: kind, stream, reason = '' }) {
  if (kind === 'never') return t('Never allowed: {0}', word(reason));
  if (kind === 'dedicated') return t('Has a tool of its own: {0}', reason.replace(/^use /, ''));
  if (stream) return t('A stream, which the bridge does not call');
  return kind === 'read' ? t('Only reads, so it always runs') : undefined;
}

export function bridgeList() {
  const items = endpoints.value
    ?.toSorted((a, b) => a.endpoint.localeCompare(b.endpoint))
    .map((endpoint) => {
      const [group, name = group] = endpoint.endpoint.split('/');
      return {
        id: endpoint.endpoint,
        group,
        name,
        about: (isChinese() && ENDPOINTS_ZH[endpoint.endpoint]) || endpoint.summary,
        lock: lockOf(endpoint),
      };
    });
  return [
    fault(endpoints.error),
    items && checklist('bridgeWriteAllowlist', items, t('Filter endpoints'), false),
  ];
}
