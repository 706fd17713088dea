// The part of a job's view where its changes are reviewed, and put into the folder or taken out.

import { tool } from './api.js';
import { act, button } from './controls.js';
import { Diff, tally } from './diff.js';
import { h } from './dom.js';
import { notify } from './overlays.js';
import { dotted, section } from './parts.js';
import { count, sentence, t } from './words.js';

/**
 * @param {string} title
 * @param {string[] | undefined} paths
 */
const warning = (title, paths) =>
  paths &&
  h(
    'div.banner',
    null,
    h('strong', null, title),
    paths.map((path) => h('code.path', null, path)),
  );

/**
 * What is known without a diff.
 * @param {Page.JobView} job
 */
const names = ({ files, result: { diff } }) =>
  (files.length > 0 || diff?.unavailable) &&
  section(
    t('Files changed'),
    null,
    diff?.unavailable && h('p.hint', null, t('There is no diff: {0}', sentence(diff.unavailable))),
    files.length > 0 && h('pre', null, files.join('\n')),
  );

export class Changes {
  #requestId;
  /** @type {Diff | undefined} */
  #diff;
  /** The totals that `#diff` was read for. */
  #totals = '';

  /** @param {string} requestId */
  constructor(requestId) {
    this.#requestId = requestId;
  }

  /**
   * @param {string | undefined} state
   * @param {() => Promise<unknown>} moved
   */
  #buttons(state, moved) {
    const move = (/** @type {string} */ name, /** @type {string} */ done) => async () => {
      const conflict = t('Nothing was written: later edits are in the way.');
      await tool(name, { requestId: this.#requestId }, { conflict }).finally(moved);
      notify(done);
    };
    /** @type {Record<string, string>} */
    const states = {
      applied: t('In the folder'),
      held: t('Held, not in the folder'),
      undone: t('Undone'),
    };
    const undo = state === 'held' ? t('Discard') : t('Undo');
    // With keys, a button is never relabelled under the pointer or the keyboard's focus.
    return [
      dotted(state === 'applied' ? 'good' : 'wait', states[state ?? '']),
      state !== 'undone' && act(undo, move('job_undo', t('Undone')), { key: undo }),
      state !== 'applied' &&
        act(t('Apply'), move('job_apply', t('Applied')), { class: 'primary', key: 'apply' }),
    ];
  }

  /**
   * @param {Page.JobView} job
   * @param {() => Promise<unknown>} moved Reads the job again.
   */
  view(job, moved) {
    const { diff } = job.result;
    if (job.row.status === 'running') {
      // Only on request, since it reads the whole folder.
      const read = () => (this.#diff = new Diff(this.#requestId));
      return section(t('Changes'), button(t('Show the changes so far'), read), this.#diff?.view());
    }
    const uncaptured = warning(
      t('Changed, but not in the diff, so neither applied nor undone:'),
      diff?.uncaptured,
    );
    if (!diff?.files) return [uncaptured, names(job)];
    const totals = [diff.files, diff.added, diff.removed].join();
    if (totals !== this.#totals) this.#diff = new Diff(this.#requestId);
    this.#totals = totals;
    return section(
      t('Changes'),
      h(
        'div.actions',
        null,
        h('span.hint', null, t('Files: {0}', count(diff.files))),
        tally(diff),
        this.#buttons(diff.state, moved),
      ),
      warning(t('In conflict with the folder:'), diff.conflicts),
      uncaptured,
      diff.shared &&
        h(
          'p.hint',
          null,
          t('Another job wrote in this folder meanwhile, so some of these may be its changes.'),
        ),
      this.#diff?.view(),
    );
  }
}
