// Four plots of rice's samples, one a second, over at most the last five minutes.

import { h } from './dom.js';
import { redraw } from './state.js';
import { clock, compact, t } from './words.js';

/** @import { Content } from './dom.js' */
/** @typedef {[field: keyof Panel.Sample, label: string]} Series */

const SHORTEST_MS = 60_000;
const RECENT_SECONDS = 10;
/** The drawing's own units. CSS stretches it. */
const SIZE = 100;
/** A logarithmic scale is linear below this, so that it reaches zero. */
const LOG_KNEE = 0.1;

/** @type {number | undefined} Where the pointer is, from 0 at the left of a plot to 1 at its right. */
let pointer;

/**
 * The least of 1, 2, 5, 10, 20… that is at least `value`.
 * @param {number} value
 */
export function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/**
 * The frame of a plot.
 * @param {string} title
 * @param {{legend: [value: string, label: string][], drawing: Content, axis: Content[]}} parts
 */
export const figure = (title, { legend, drawing, axis }) =>
  h(
    'figure.plot',
    { 'aria-label': title },
    h('figcaption', null, title),
    h(
      'div.legend',
      null,
      legend.map(([value, label], at) =>
        h('span', { 'data-series': at }, h('b', null, value), label && h('i', null, label)),
      ),
    ),
    drawing,
    h(
      'div.axis',
      null,
      axis.map((text) => h('span', null, text)),
    ),
  );

/** @param {PointerEvent} event */
function point(event) {
  const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  pointer = event.type === 'pointerleave' ? undefined : (event.clientX - left) / width;
  redraw();
}

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {Panel.Sample[]} samples
 * @param {{isMean?: boolean, isLog?: boolean}} [options] The figure is the recent seconds' mean, or else their last value.
 */
function plot(title, series, samples, { isMean = false, isLog = false } = {}) {
  const end = samples.at(-1)?.time ?? 0;
  const span = Math.max(SHORTEST_MS, end - (samples[0]?.time ?? 0));
  const top = ceiling(
    Math.max(0, ...samples.flatMap((sample) => series.map(([field]) => sample[field] ?? 0))),
  );
  const x = (/** @type {Panel.Sample} */ { time }) => SIZE * (1 - (end - time) / span);
  const scale = (/** @type {number} */ value) => (isLog ? Math.log1p(value / LOG_KNEE) : value);
  const pointed =
    pointer === undefined
      ? undefined
      : samples.find((sample) => x(sample) >= Number(pointer) * SIZE);

  const drawn = series.map(([field, label], at) => {
    // A second without calls has no latency.
    const known = samples.filter((sample) => sample[field] !== null);
    const points = known.map(
      (sample) =>
        `${x(sample).toFixed(2)},${(SIZE * (1 - scale(Number(sample[field])) / scale(top))).toFixed(1)}`,
    );
    const recent = (pointed ? [pointed] : samples.slice(-RECENT_SECONDS)).flatMap(
      (sample) => sample[field] ?? [],
    );
    const read = isMean ? recent : recent.slice(-1);
    const reading =
      read.length > 0
        ? compact(Math.round((100 * read.reduce((sum, value) => sum + value)) / read.length) / 100)
        : '–';
    const props = { 'data-series': at };
    return {
      legend: /** @type {[string, string]} */ ([reading, label]),
      paths: points.length > 0 && [
        at === 0 &&
          h('path.area', { ...props, d: `M${x(known[0])},${SIZE}L${points.join(' ')}V${SIZE}Z` }),
        h('path.line', { ...props, d: `M${points[0]}L${points.join(' ')}` }),
      ],
    };
  });
  const canvas = {
    viewBox: `0 0 ${SIZE} ${SIZE}`,
    preserveAspectRatio: 'none',
    'aria-hidden': true,
    onpointermove: point,
    onpointerleave: point,
  };
  return figure(title, {
    legend: drawn.map(({ legend }) => legend),
    drawing: h(
      'svg',
      canvas,
      drawn.map(({ paths }) => paths).reverse(),
      pointed && h('path.rule', { d: `M${x(pointed)},0V${SIZE}` }),
    ),
    axis: [
      pointed ? clock(pointed.time) : t('last {0} min', Math.round(span / 60_000)),
      [`0–${compact(top)}`, isLog && ` ${t('log')}`],
    ],
  });
}

/** @param {Panel.Sample[]} samples */
export const plots = (samples) =>
  h(
    'div.plots',
    null,
    plot(t('Calls per second'), [['calls', '']], samples, { isMean: true }),
    plot(
      t('Latency, ms'),
      [
        ['p50', 'p50'],
        ['p95', 'p95'],
        ['p99', 'p99'],
      ],
      samples,
      { isLog: true },
    ),
    plot(
      t('Jobs'),
      [
        ['running', t('running')],
        ['queued', t('queued')],
      ],
      samples,
    ),
    plot(t('Model tokens per second'), [['tokens', '']], samples, { isMean: true }),
  );
