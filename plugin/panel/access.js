// The Access tab: the set-up for each client, and tokens.

import { get, post } from './api.js';
import { act, button, confirm, copyable, form, select, textInput } from './controls.js';
import { h } from './dom.js';
import { closeDialog, openDialog } from './overlays.js';
import { empty, fault, section, table, unreadable } from './parts.js';
import { changing, Fetched } from './state.js';
import { clock, t, word } from './words.js';

const FULL = 'danger-full-access';
/** A choice beside the permissions. */
const METRICS = 'metrics';

/** @type {Fetched<Panel.Setup[]>} */
const setups = new Fetched(async () => (await get('setup')).clients);
/** @type {string | null | undefined} The URL that `setups` was made for. */
let endpoint;
let chosen = 0;

/** @returns {Record<string, string>} */
const permissions = () => ({
  'read-only': t('Read only'),
  'workspace-write': t('Workspace write'),
  [FULL]: t('Full access'),
  [METRICS]: t('Metrics only'),
});

/** @returns {Record<string, string>} The choices that take no folders, each with what it means. */
const withoutFolders = () => ({
  [FULL]: t('Full access reaches every folder, and may allow approvals.'),
  [METRICS]: t('It opens /metrics, and nothing else.'),
});

/**
 * The token is held by this dialog alone, and goes when it closes.
 * @param {string} name
 * @param {string} token
 */
function reveal(name, token) {
  openDialog(t('Token {0}', name), () => [
    h('p', null, t('Copy it now. rice keeps only its hash, and cannot show it again.')),
    // An Enter too many copies the token, and does not close its only showing.
    copyable(token, t('Token {0}', name), { autofocus: true }),
    h('div.actions', null, button(t('Done'), closeDialog, { class: 'primary' })),
  ]);
}

/** @param {Panel.Token} [existing] */
function edit(existing) {
  const draft = {
    name: existing?.name ?? '',
    permission: /** @type {string} */ (existing?.permission ?? FULL),
    roots: existing?.roots.join('\n') ?? '',
  };
  const submit = async () => {
    const roots =
      draft.permission in withoutFolders()
        ? []
        : draft.roots
            .split('\n')
            .map((root) => root.trim())
            .filter(Boolean);
    const { token } = await post(
      existing ? 'tokens/limit' : 'tokens/create',
      draft.permission === METRICS ? { name: draft.name, metrics: true } : { ...draft, roots },
      {
        conflict: t('That name is taken.'),
        invalid_argument: t(
          'A name has up to 64 letters, digits, dots, dashes and underscores, and each folder must exist.',
        ),
      },
    );
    closeDialog();
    if (token) reveal(draft.name, token);
  };
  const field = (/** @type {string} */ label, /** @type {import('./dom.js').View} */ input) =>
    h('label.field', null, h('span', null, label), input);
  openDialog(existing ? t('Limit {0}', existing.name) : t('New token'), () =>
    form(
      submit,
      !existing &&
        field(
          t('Name'),
          textInput(draft.name, (name) => (draft.name = name), {
            required: true,
            autofocus: true,
            placeholder: 'claude-code',
          }),
        ),
      field(
        t('Permission'),
        select(
          draft.permission,
          Object.entries(permissions()).filter(([name]) => !existing || name !== METRICS),
          (permission) => (draft.permission = permission),
        ),
      ),
      draft.permission in withoutFolders()
        ? h('p.hint', null, withoutFolders()[draft.permission])
        : field(
            t('Folders, one to a line. None means anywhere.'),
            h('textarea', {
              rows: 3,
              spellcheck: 'false',
              value: draft.roots,
              oninput: changing((input) => (draft.roots = input.value)),
            }),
          ),
      h(
        'div.actions',
        null,
        h('button.primary', { type: 'submit' }, existing ? t('Save') : t('Create')),
      ),
    ),
  );
}

/** @param {Panel.Token} token */
function row(token) {
  const { name, permission, roots, metrics, createdAt } = token;
  const revoke = () =>
    confirm({
      title: t('Revoke {0}?', name),
      text: t(
        'Clients that use it are refused from now on, and its unfinished jobs are cancelled.',
      ),
      verb: t('Revoke'),
      action: () => post('tokens/revoke', { name }),
    });
  return {
    key: name,
    cells: [
      name,
      permissions()[metrics ? METRICS : permission],
      roots.length > 0
        ? roots.map((root) => h('code.path', null, root))
        : h('span.hint', null, metrics ? '–' : t('Anywhere')),
      clock(createdAt),
      [!metrics && act(t('Limit'), () => edit(token)), act(t('Revoke'), revoke)],
    ],
  };
}

/** @param {Panel.Token[]} tokens */
const list = (tokens) =>
  tokens.length === 0
    ? empty(t('No tokens'), h('span', null, t('Clients need one to connect over HTTP.')))
    : table(
        'tokens',
        [
          [t('Name'), 'lead'],
          [t('Permission'), 'time'],
          [t('Folders')],
          [t('Created'), 'time'],
          ['', 'buttons'],
        ],
        tokens.map(row),
      );

/**
 * @param {string} name
 * @param {string} about
 * @param {Panel.Setup['http']} steps
 */
const recipe = (name, about, steps) => [
  h('h3', null, name),
  steps
    ? [
        h('p.hint', null, `${about} ${t('Paste it into {0}.', word(steps.place))}`),
        copyable(steps.text, name),
      ]
    : h('p.hint', null, t('Not listening')),
];

export const title = () => t('Access');

export function load() {
  endpoint = undefined;
}

/** @param {Panel.Live} live */
export function view({ tokens, status, config }) {
  if (endpoint !== status.endpoint) setups.load();
  endpoint = status.endpoint;
  const setup = setups.value?.[chosen];
  const clients = h(
    'div.chips',
    null,
    setups.value?.map((client, at) =>
      button(client.title, () => (chosen = at), { 'aria-pressed': at === chosen }),
    ),
  );
  return [
    !config.authEnabled &&
      h(
        'div.banner',
        { role: 'alert' },
        h('strong', null, t('Tokens are switched off')),
        t('Any program on this machine has full access without one, whatever the limits below.'),
        h('a', { href: '#settings' }, t('Settings')),
      ),
    section(
      t('Connect an agent'),
      clients,
      fault(setups.error),
      setup && [
        recipe('stdio', t('Needs no token.'), setup.stdio),
        (setup.http || !status.endpoint) &&
          recipe('HTTP', t('Reads a token from RICE_TOKEN.'), setup.http),
        status.endpoint && [h('h3', null, t('MCP URL')), copyable(status.endpoint, t('MCP URL'))],
      ],
    ),
    section(
      t('Tokens'),
      button(t('New token'), () => edit(), { class: 'primary' }),
      tokens ? list(tokens) : unreadable(),
    ),
  ];
}
