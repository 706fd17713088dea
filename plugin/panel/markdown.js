// A model's Markdown, which rice has read into nodes. Its tags come from a closed set, and all else is text.

import { h } from './dom.js';

/**
 * @param {Panel.Node} node
 * @returns {import('./dom.js').Content}
 */
function view(node) {
  if (typeof node === 'string') return node;
  const { tag, href, start, children } = node;
  // The title shows where a link really leads.
  const link = href && { href, title: href, target: '_blank', rel: 'noopener noreferrer' };
  return h(tag, { start, ...link }, children.map(view));
}

/** @param {Panel.Node[]} nodes */
export const markdown = (nodes) => h('div.prose', null, nodes.map(view));
