// The page's surroundings. Framed, it shares dsh's origin and takes its theme and language from dsh's document.
// Alone, it follows the browser.

import { redraw } from './state.js';

/** The tokens of dsh that panel.css uses. */
const TOKENS = [
  '--dsw-font-family',
  '--ds-font-family-code',
  ...[
    'label-primary',
    'label-secondary',
    'label-tertiary',
    'label-primary-foreground',
    'bg-layer-2',
    'bg-module-platform',
    'border-l2',
    'border-l4',
    'interactive-bg-hover',
    'button-primary-fill',
    'state-business-primary',
    'state-success-primary',
    'state-warn-primary',
    'state-error-primary',
  ].map((name) => `--dsw-alias-${name}`),
];

const frame = /** @type {HTMLElement | null} */ (window.frameElement);
const root = document.documentElement;

export const isFramed = frame !== null;

/** @param {{escape: true} | {session: string}} message For client.js. */
export function tellDsh(message) {
  if (frame) window.parent.postMessage(message, location.origin);
}

/**
 * Hands client.js the settings whose fate the operator has not seen. It is called as the frame goes, when a message
 * would be too late.
 * @param {Page.Unsaved[]} unsaved
 */
export function leaveWithDsh(unsaved) {
  const dsh = /** @type {typeof window} */ (window.parent);
  if (frame) dsh.dispatchEvent(new dsh.CustomEvent('rice-unsaved', { detail: unsaved }));
}

export function followSurroundings() {
  root.dataset.place = frame ? frame.dataset.place : 'alone';
  root.lang = navigator.language;
  if (!frame) return;
  const { documentElement, body } = frame.ownerDocument;
  const copy = () => {
    const style = window.parent.getComputedStyle(body);
    for (const token of TOKENS) root.style.setProperty(token, style.getPropertyValue(token));
    // A frame is transparent only while both sides have the same scheme.
    root.style.colorScheme = frame.style.colorScheme = body.hasAttribute('data-ds-dark-theme')
      ? 'dark'
      : 'light';
    root.lang = documentElement.lang;
    redraw();
  };
  const observer = new MutationObserver(copy);
  for (const element of [documentElement, body]) observer.observe(element, { attributes: true });
  window.addEventListener('pagehide', () => observer.disconnect());
  copy();
}
