// Views describe the whole page, and `draw` changes only what differs, so focus, selection and scrolling survive
// live updates. A string always becomes a text node: nothing here parses markup. Characters that would
// hide or reorder what the operator reads are spelled out, in every text and tooltip.

/**
 * @typedef {Record<string, any>} Props Attributes, `on…` handlers, `key`, which names an item of a list, and `created`,
 * which is called with a new element.
 * @typedef {{tag: string, props: Props, children: Child[]}} View
 * @typedef {View | string} Child
 * @typedef {Child | number | false | null | undefined | Content[]} Content
 */

const SVG_TAGS = new Set(['svg', 'path']);
/** State that the user changes, so it is compared with the element and not with the last view. */
const LIVE_PROPS = new Set(['value', 'checked', 'indeterminate']);

/** @type {WeakMap<Node, {key: string, props: Props}>} */
const drawn = new WeakMap();

/** @param {string} text */
const spelledOut = (text) =>
  text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\u2060\ufeff]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

/**
 * @param {string} selector A tag with its classes, such as `p.hint`.
 * @param {Props | null} [props]
 * @param {Content[]} content What is absent keeps its place, so its siblings keep their elements when it comes.
 * @returns {View}
 */
export function h(selector, props, ...content) {
  const [tag, ...classes] = selector.split('.');
  const children = /** @type {unknown[]} */ (content)
    .flat(Infinity)
    .map((child) =>
      typeof child === 'number' || typeof child === 'string'
        ? spelledOut(String(child))
        : child || '',
    );
  return {
    tag,
    props: { class: classes.join(' ') || undefined, ...props },
    children: /** @type {Child[]} */ (children),
  };
}

/**
 * @param {Element & Props} element
 * @param {Props} old
 * @param {Props} props
 */
function setProps(element, old, props) {
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (LIVE_PROPS.has(name) || name.startsWith('on')) {
      if (element[name] !== value) element[name] = value;
    } else if (name === 'style') {
      // The page's policy forbids the attribute.
      if (value !== old[name]) element.style.cssText = value ?? '';
    } else if (name !== 'key' && name !== 'created' && value !== old[name]) {
      if (value === undefined || (value === false && !name.startsWith('aria-')))
        element.removeAttribute(name);
      else element.setAttribute(name, name === 'title' ? spelledOut(value) : value);
    }
  }
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function patch(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.key, node]));
  let unkeyed = 0;
  const nodes = children.map((child) => {
    const { tag, props } =
      typeof child === 'string' ? { tag: '', props: /** @type {Props} */ ({}) } : child;
    const key = props.key === undefined ? `${tag} ${unkeyed++}` : `${tag}=${props.key}`;
    const node = unused.get(key) ?? create(tag);
    unused.delete(key);
    if (typeof child !== 'string') {
      patch(/** @type {Element} */ (node), child.children);
      setProps(/** @type {Element} */ (node), drawn.get(node)?.props ?? {}, props);
    } else if (node.nodeValue !== child) node.nodeValue = child;
    if (!drawn.has(node)) props.created?.(node);
    drawn.set(node, { key, props });
    return node;
  });
  for (const node of unused.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {string} tag */
function create(tag) {
  if (!tag) return document.createTextNode('');
  return SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
}

/**
 * @param {Element} root
 * @param {Content[]} content
 */
export function draw(root, ...content) {
  const focused = document.activeElement;
  const region = /** @type {HTMLElement | null | undefined} */ (
    focused?.parentElement?.closest('[tabindex="-1"]')
  );
  patch(root, h('div', null, content).children);
  // When the focused control goes away, the keyboard goes on from its section, never from a neighbour's button.
  if (!focused?.isConnected && document.hasFocus()) region?.focus({ preventScroll: true });
}
