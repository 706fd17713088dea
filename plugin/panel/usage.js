// The Usage tab: the tokens of jobs, day by day, as a plot and a table.

import { tool } from './api.js';
import { button, select } from './controls.js';
import { h } from './dom.js';
import { kept } from './kept.js';
import { empty, fault, section, table } from './parts.js';
import { ceiling, figure } from './plots.js';
import { Fetched, now } from './state.js';
import { compact, count, t } from './words.js';

/**
 * @typedef {{day: number, name: string, figures: number[]}} Row What one name used on one day, as the table's columns.
 */

const SERIES = 5;
/** The column that the plot shows. */
const TOKENS = 5;

const choice = kept('usage', { by: /** @type {'caller' | 'model' | 'day'} */ ('caller'), days: 7 });

/** The days that are shown, oldest first, each as the time at which it starts here. */
function days() {
  const today = new Date(now());
  return Array.from({ length: choice.days }, (_, at) =>
    new Date(
      today.getFullYear(),
      today.getMonth(),
      today.getDate() - choice.days + 1 + at,
    ).getTime(),
  );
}

/** @param {number} start */
const date = (start) => new Date(start).toLocaleDateString('sv');

/**
 * rice's own days are UTC's, so each of ours is asked for by its bounds.
 * @param {typeof choice.by} by
 * @param {number} since
 * @param {number | undefined} until
 */
async function readDay(by, since, until) {
  /** @type {Row[]} */
  const rows = [];
  const totalsBy = by === 'day' ? 'caller' : by;
  let cursor;
  do {
    /** @type {Page.Totals} */
    const page = await tool('request_list', { totalsBy, since, until, cursor });
    for (const { key, jobs, ok, usage: used } of page.groups) {
      const figures = [
        jobs,
        ok,
        used.inputTokens,
        used.outputTokens,
        used.cacheReadTokens,
        used.totalTokens,
      ];
      rows.push({ day: since, name: by === 'day' ? date(since) : key, figures });
    }
    cursor = page.nextCursor;
  } while (cursor);
  return rows;
}

const usage = new Fetched(async () => {
  const { by } = choice;
  const starts = days();
  const rows = await Promise.all(starts.map((start, at) => readDay(by, start, starts[at + 1])));
  return { by, starts, rows: rows.flat() };
});

/** @param {Row[]} rows */
const sum = (rows, column = TOKENS) => rows.reduce((total, row) => total + row.figures[column], 0);

/**
 * @param {number[]} starts
 * @param {[string, Row[]][]} series
 */
function plot(starts, series) {
  const columns = starts.map((start) =>
    series.map(([, rows]) => sum(rows.filter((row) => row.day === start))),
  );
  const totals = columns.map((parts) => parts.reduce((total, part) => total + part, 0));
  const top = ceiling(Math.max(...totals));
  const column = (/** @type {number[]} */ parts, /** @type {number} */ day) =>
    h(
      'div',
      { title: `${date(starts[day])}: ${count(totals[day])}` },
      parts.map((part, at) =>
        h('span', { 'data-series': at, style: `height: ${(100 * part) / top}%` }),
      ),
    );
  return figure(t('Model tokens per day'), {
    legend: series.map(([name, rows]) => [compact(sum(rows)), name]),
    drawing: h('div.bars', null, columns.map(column)),
    axis: [date(starts[0]), `0–${compact(top)}`, t('Today')],
  });
}

/** @param {{by: typeof choice.by, starts: number[], rows: Row[]}} usage */
function report({ by, starts, rows }) {
  if (rows.length === 0) return empty(t('No job was sent in these days'));
  const isByDay = by === 'day';
  const nameOf = (/** @type {Row} */ { name }) =>
    by === 'model' && name === 'none' ? t('No model') : name;
  const groups = [...Map.groupBy(rows, nameOf)].sort(([a, ofA], [b, ofB]) =>
    isByDay ? b.localeCompare(a) : sum(ofB) - sum(ofA),
  );
  const rest = groups.slice(SERIES).flatMap(([, members]) => members);
  /** @type {[string, Row[]][]} */
  const series = isByDay ? [[t('All'), rows]] : groups.slice(0, SERIES);
  if (!isByDay && rest.length > 0) series.push([t('Other'), rest]);
  const cells = (/** @type {string} */ name, /** @type {Row[]} */ members) => [
    name,
    ...headings.map((_, column) => count(sum(members, column))),
  ];
  const headings = [
    t('Jobs'),
    t('Ended ok'),
    t('Input'),
    t('Output'),
    t('From cache'),
    t('All tokens'),
  ];
  return [
    plot(starts, series),
    table(
      'usage',
      [
        [labels()[by], 'lead'],
        ...headings.map((label) => /** @type {[string, string]} */ ([label, 'number'])),
      ],
      [
        ...groups.map(([name, members]) => ({ key: name, cells: cells(name, members) })),
        { cells: cells(t('Total'), rows), props: { class: 'total' } },
      ],
    ),
  ];
}

const labels = () => ({ caller: t('Caller'), model: t('Model'), day: t('Day') });

export const title = () => t('Usage');

export const load = () => usage.load();

export function view() {
  const choose = (/** @type {object} */ change) => {
    Object.assign(choice, change);
    load();
  };
  const periods = ['7', '14', '30'].map((length) => [length, t('Last {0} days', length)]);
  const chips = h(
    'div.chips',
    null,
    Object.entries(labels()).map(([by, label]) =>
      button(label, () => choose({ by }), { 'aria-pressed': by === choice.by }),
    ),
    select(String(choice.days), periods, (length) => choose({ days: Number(length) }), {
      'aria-label': t('Period'),
    }),
    button(t('Refresh'), load),
  );
  return section(t('Usage of jobs'), chips, fault(usage.error), usage.value && report(usage.value));
}
