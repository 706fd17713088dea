// The parts of a job's view that say how it went.

import { tool } from './api.js';
import { button } from './controls.js';
import { h } from './dom.js';
import { elapsed, jobLink } from './job-parts.js';
import { markdown } from './markdown.js';
import { details, dotted, section } from './parts.js';
import { count, duration, isChinese, t, word } from './words.js';

/** @returns {Record<string, string>} */
const meanings = () => ({
  unanswered: t('An approval or a question was not answered in time.'),
  unfinished: t('A slow command had not ended after 30 minutes.'),
  gave_up: t('The agent gave up.'),
  verify: t('The check failed.'),
  output: t('The answer does not fit its schema.'),
  limit: t('The job reached a limit.'),
  dependency: t('A job that it waited for did not end ok.'),
  conflict: t('Its changes conflict with others in the folder.'),
  errored: t('The model failed.'),
  blocked: t('dsh refused to start it.'),
  interrupted: t('dsh stopped during the job. It may be partly done.'),
});

/** @param {Page.Result} result */
export function problems({ status, problems: names = [], error }) {
  const known = meanings();
  const texts = [known[status], ...names.map((name) => known[name] ?? name)].filter(Boolean);
  // Only the model's own error has particulars that the status does not tell.
  const detail = (status === 'errored' || !isChinese()) && error;
  return (
    (texts.length > 0 || detail) &&
    h(
      'div.banner',
      { role: 'alert', 'data-tone': 'bad' },
      texts.map((text) => h('strong', null, text)),
      detail,
    )
  );
}

/**
 * @param {string} label
 * @param {number | undefined} used
 * @param {number | null | undefined} limit
 * @param {(value: number) => string} format
 */
function meter(label, used, limit, format) {
  const share = limit ? Math.min(1, (used ?? 0) / limit) : 0;
  const gauge = { 'data-tone': share < 1 ? 'busy' : 'bad', style: `--share: ${100 * share}%` };
  return h(
    'div.meter',
    { role: 'group', 'aria-label': label },
    h('span.hint', null, label),
    h('b', null, used === undefined ? '–' : format(used)),
    limit ? [` / ${format(limit)}`, h('div.gauge', gauge)] : undefined,
  );
}

/** @param {Page.JobView} job */
export const meters = ({ row, used, limits }) =>
  h(
    'div.meters',
    null,
    meter(t('Duration'), elapsed(row), undefined, duration),
    limits.ms ? meter(t('Time at work'), used.ms, limits.ms, duration) : undefined,
    meter(t('Model tokens'), used.tokens, limits.tokens, count),
    meter(t('Steps'), used.steps, limits.steps, count),
  );

/** @param {number | null | undefined} code */
const exit = (code) =>
  typeof code === 'number'
    ? dotted(code === 0 ? 'good' : 'bad', t('exit {0}', code))
    : dotted(undefined, t('no exit code'));

/** @param {[text: string, outcome: import('./dom.js').Content][]} rows */
const listing = (rows) =>
  h(
    'ul.commands',
    null,
    rows.map(([text, outcome]) => h('li', null, h('code', null, text), outcome)),
  );

/** @param {Page.JobView} job */
export function evidence({
  commands,
  denied,
  isEvidenceCut,
  result: { background = [], toolErrors, delegated = [] },
}) {
  const failed = commands.filter(({ exitCode, killed }) => exitCode || killed).length;
  const title =
    failed > 0
      ? t('Commands: {0}, of which {1} failed', count(commands.length), count(failed))
      : t('Commands: {0}', count(commands.length));
  return [
    commands.length > 0 &&
      details(
        title,
        listing(
          commands.map((ran) => [
            ran.command,
            ran.killed ? t('ended by force') : exit(ran.exitCode),
          ]),
        ),
      ),
    toolErrors &&
      details(
        t('Failed tool calls: {0}', count(toolErrors.count)),
        h('pre', null, `${toolErrors.last.tool}: ${toolErrors.last.error}`),
      ),
    delegated.length > 0 &&
      details(
        t('Delegated jobs: {0}', delegated.length),
        delegated.map((id) => h('a.path', { href: jobLink(id) }, id)),
      ),
    isEvidenceCut &&
      h('p.hint', null, t('rice keeps 1,000 entries of each list. The session has the rest.')),
    denied.length > 0 &&
      section(t('Denied'), null, listing(denied.map(({ tool, cause }) => [tool, word(cause)]))),
    background.length > 0 &&
      section(
        t('In the background'),
        null,
        listing(background.map(({ command, killed }) => [command, killed && t('ended by force')])),
      ),
  ];
}

/** @param {Page.Result} result */
export const check = ({ verify }) =>
  verify &&
  section(
    t('Check'),
    h('span.hint', null, t('Attempts: {0}', verify.attempts)),
    listing([[verify.command, exit(verify.exitCode)]]),
    verify.outputTail &&
      details(t('The end of its output'), h('pre', null, verify.outputTail), {
        open: verify.exitCode !== 0,
      }),
  );

/** @param {string} requestId */
async function saveText(requestId) {
  const parts = [];
  for (let offset = 0; offset !== undefined;) {
    const page = await tool('session_result', { requestId, detail: 'full', offset });
    parts.push(page.assistantText);
    offset = page.nextOffset;
  }
  const href = URL.createObjectURL(new Blob(parts, { type: 'text/plain' }));
  Object.assign(document.createElement('a'), { href, download: `${requestId}.md` }).click();
  URL.revokeObjectURL(href);
}

/** @param {Page.JobView} job */
export const answer = ({ row, answer: nodes, earlier, isTextCut, result: { output } }) =>
  (nodes.length > 0 || earlier.length > 0 || output !== undefined) &&
  section(
    t('Answer'),
    isTextCut && button(t('Download all of it'), () => saveText(row.requestId)),
    isTextCut && h('p.hint', null, t('This is only the end of a long text.')),
    earlier.length > 0 && details(t('What it said before'), markdown(earlier)),
    markdown(nodes),
    output !== undefined && h('pre', null, JSON.stringify(output, null, 2)),
  );
