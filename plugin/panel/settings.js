// The Settings tab. The form comes from rice's schema: a key that is in no group here still gets a row.

import { bridgeList, endpoints, modelList, providers } from './allowlists.js';
import { notSaved, refusals, save, setting } from './config.js';
import { act, checkbox, select, textInput } from './controls.js';
import { h } from './dom.js';
import { withdraw } from './overlays.js';
import { fault, section } from './parts.js';
import { redraw } from './state.js';
import { duration, isChinese, t } from './words.js';
import { SETTINGS_ZH } from './zh-reference.js';

/** @returns {[title: string, labels: Record<string, string>][]} */
const groups = () => [
  [
    t('Service'),
    {
      http: t('Serve MCP'),
      host: t('Address'),
      port: t('Port'),
      authEnabled: t('Require a token'),
      authToken: t('Fixed token'),
    },
  ],
  [
    t('Jobs'),
    {
      defaultModel: t('Default model'),
      maxRunningJobs: t('Jobs at once'),
      maxJobSeconds: t('Most seconds for a job'),
      maxJobTokens: t('Most tokens for a job'),
      copiesMaxBytes: t('Disk for copies, in bytes'),
    },
  ],
  [t('Approvals'), { approvalControl: t('Who answers'), approvalTimeoutMs: t('Time limit') }],
  [
    t('Tools'),
    {
      toolset: t('Tools for MCP clients'),
      selfToolsEnabled: t('Native tools'),
      selfToolset: t('Tools for sessions'),
      maxDelegationDepth: t('Delegation depth'),
      defaultDetail: t('Detail of results'),
      defaultWaitMs: t('Default wait'),
    },
  ],
  [t('Models'), { allowedModelsEnabled: t('Restrict models'), allowedModels: t('Allowed models') }],
  [
    t('Confinement'),
    {
      requireConfinement: t('Require confinement'),
      hiddenPaths: t('Hidden paths'),
      readablePaths: t('Readable paths'),
    },
  ],
  [
    t('Network'),
    {
      allowedHosts: t('Extra host names'),
      attachmentAllowedHosts: t('Private image hosts'),
      sessionTtlMs: t('Idle limit'),
    },
  ],
  [t('Bridge'), { bridgeWriteAllowlist: t('Writes that run without asking') }],
];

/** @type {Record<string, () => import('./dom.js').Content>} Lists that have a picker in place of a control. */
const PICKERS = { allowedModels: modelList, bridgeWriteAllowlist: bridgeList };

/**
 * What a setting's value means, in words.
 * @param {unknown} value
 */
function meaning(value) {
  if (Array.isArray(value) && value.length > 0) return t('{0} entries', value.length);
  if (typeof value === 'boolean') return value ? t('On') : t('Off');
  /** @type {Record<string, string>} */
  const options = {
    exclusive: t('The caller or this panel'),
    fallback: t('Those, or dsh’s own prompt'),
    off: t('Only dsh’s own prompt'),
    full: t('Everything'),
    core: t('The core tools'),
    jobs: t('Only the job tools'),
    summary: t('A summary'),
    normal: t('With tool calls'),
  };
  return options[String(value)] ?? (String(value ?? '') || t('Not set'));
}

/** @type {Map<string, string>} What has been typed and not yet saved. The feed never overwrites it. */
const drafts = new Map();
/** @type {Map<string, string>} Drafts that were sent, so that Enter and then leaving the field save once. */
const sent = new Map();

/** @param {string} key A list that is too long for one line. */
const isInLines = (key) => key.endsWith('Paths');

/** @param {string} key */
function discard(key) {
  withdraw(notSaved(key, refusals.get(key) ?? ''));
  for (const byKey of [drafts, sent, refusals]) byKey.delete(key);
  redraw();
}

/** @param {string} key */
async function commit(key) {
  const draft = drafts.get(key);
  if (draft === undefined || sent.get(key) === draft) return;
  // The hidden token's field is always empty, so only Reset takes the token away.
  if (key === 'authToken' && draft.trim() === '') return discard(key);
  sent.set(key, draft);
  // rice reads numbers and lists from text, and takes an empty one as the default.
  const isSaved = await save(key, isInLines(key) ? draft.split('\n') : draft);
  sent.delete(key);
  if (isSaved && drafts.get(key) === draft) discard(key);
}

/**
 * @param {string} key
 * @param {Panel.Field} field
 */
function control(key, field) {
  const value = setting(key);
  const props = { id: key, 'aria-describedby': `${key}-about` };
  if (field.type === 'boolean')
    return checkbox(value, (isOn) => save(key, isOn), { ...props, role: 'switch' });
  if (field.enum)
    return select(
      value,
      field.enum.map((option) => [option, meaning(option)]),
      (option) => save(key, option),
      props,
    );

  const isSecret = key === 'authToken';
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.isComposing || !drafts.has(key)) return;
    if (event.key === 'Enter' && !isInLines(key)) commit(key);
    if (event.key !== 'Escape') return;
    event.preventDefault();
    discard(key);
  };
  // Switching to another window is not leaving the field.
  const onblur = (/** @type {FocusEvent} */ { target }) =>
    (document.activeElement !== target || window.top?.document.hasFocus()) && commit(key);
  const text =
    drafts.get(key) ?? (isSecret ? '' : [value].flat().join(isInLines(key) ? '\n' : ', '));
  const edit = (/** @type {string} */ draft) => {
    drafts.set(key, draft);
    withdraw(t('Saved'));
  };
  const input = textInput(text, edit, {
    ...props,
    onkeydown,
    onblur,
    'aria-invalid': refusals.has(key),
    ...(field.type === 'integer' && { class: 'digits', inputmode: 'numeric' }),
    ...(field.type === 'array' && { placeholder: t('Names, with commas') }),
    ...(isSecret && {
      type: 'password',
      autocomplete: 'new-password',
      placeholder: setting('authTokenSet') ? t('Set, and hidden') : t('Not set'),
    }),
  });
  if (isInLines(key))
    return h('textarea', { ...input.props, type: undefined, placeholder: undefined, rows: 5 });
  return key.endsWith('Ms')
    ? h(
        'span.measure',
        null,
        h('span.hint', null, Number(text) >= 1000 && duration(Number(text))),
        input,
        h('span.hint.unit', null, t('{0}ms', '')),
      )
    : input;
}

/**
 * @param {string} key
 * @param {string} label
 * @param {Panel.Field} field
 */
function row(key, label, field) {
  const about = (isChinese() && SETTINGS_ZH[key]) || field.description;
  const picker = PICKERS[key];
  const standard =
    key === 'allowedModelsEnabled' ? setting('allowedModels').length > 0 : field.default;
  const isChanged =
    key === 'authToken'
      ? setting('authTokenSet')
      : String(setting(key) ?? '') !== String(standard ?? '');
  const refusal = refusals.get(key);
  const reset = () => {
    discard(key);
    return save(key, null);
  };
  return h(
    'div.setting',
    { key, 'data-setting': key, tabindex: -1 },
    h(
      'div.about',
      null,
      h(
        'div.name',
        null,
        h('label', { for: key in PICKERS ? undefined : key }, label),
        h('code.key', null, key),
        !picker &&
          isChanged && [
            act(t('Reset'), reset, {
              class: 'link reset',
              'aria-label': `${t('Reset')}: ${label}`,
            }),
            h('span.hint', null, t('Default: {0}', meaning(standard))),
          ],
      ),
      h(
        'p.hint',
        { id: `${key}-about` },
        about.split('`').map((part, at) => (at % 2 ? h('code', null, part) : part)),
      ),
    ),
    !picker && control(key, field),
    fault(refusal && t('Not saved: {0}', refusal)),
    picker?.(),
  );
}

export const title = () => t('Settings');

export function load() {
  providers.load();
  endpoints.load();
}

/** @param {Panel.Live} live */
export function view({ fields }) {
  const all = groups();
  const rest = Object.keys(fields).filter((key) => !all.some(([, labels]) => key in labels));
  if (rest.length > 0) all.push([t('Other'), Object.fromEntries(rest.map((key) => [key, key]))]);
  return h(
    'div.settings',
    null,
    h('p.hint', null, t('Changes are saved to the profile’s cordis.patch.yml and apply at once.')),
    all.map(
      ([name, labels]) =>
        Object.keys(labels).some((key) => key in fields) &&
        section(
          name,
          null,
          Object.entries(labels)
            .filter(([key]) => key in fields)
            .map(([key, label]) => row(key, label, fields[key])),
        ),
    ),
  );
}
