// A click never acts on a control that has just moved under it. Controls that act are marked `data-acts`.
//
// One that a live update has moved rests for a second, which covers a finger, or a pointer that is on its way.
// One that has come under a pointer at rest takes no click until the operator has been told, however late that is.
// The keyboard needs neither: focus stays with its control, and never passes to a neighbour.

const ACTING = '[data-acts]';
const REST_MS = 1000;
/** A hand that means to keep still moves this far. */
const SLACK_PX = 6;

/** @typedef {{x: number, y: number}} Point */

/** @type {Map<Element, number>} Controls that rest, each with the timer that ends it. */
const resting = new Map();
/** @type {Point | undefined} */
let pointer;
/** @type {Point | undefined} Where the operator last clicked, until the page has changed there. */
let clicked;
/** @type {Element | null | undefined} The control that came to the pointer, and not the pointer to it. */
let intruder;
let vanishedAt = -Infinity;
/** What the operator's own input redraws at once is no surprise. */
let isOwnDoing = false;

/**
 * @param {Point} a
 * @param {Point} b
 */
const isNear = (a, b) => Math.hypot(a.x - b.x, a.y - b.y) <= SLACK_PX;

/** @param {EventTarget | null | undefined} target */
function controlOf(target) {
  if (!(target instanceof Element)) return null;
  return (target.closest('label')?.control ?? target).closest(ACTING);
}

const underPointer = () => controlOf(pointer && document.elementFromPoint(pointer.x, pointer.y));

const places = () =>
  new Map([...document.querySelectorAll(ACTING)].map((it) => [it, it.getBoundingClientRect()]));

/** @param {Element} control */
function rest(control) {
  clearTimeout(resting.get(control));
  control.setAttribute('aria-disabled', 'true');
  const wake = () => {
    resting.delete(control);
    control.removeAttribute('aria-disabled');
  };
  resting.set(control, window.setTimeout(wake, REST_MS));
}

/**
 * Changes the page, and notes the controls that this moves.
 * @param {() => void} change
 */
export function guarded(change) {
  if (isOwnDoing) return change();
  const before = places();
  const wasUnder = underPointer();
  change();
  const after = places();
  if (before.keys().some((control) => !after.has(control))) vanishedAt = performance.now();
  const isReplacing = performance.now() - vanishedAt < REST_MS;
  for (const [control, place] of after) {
    const old = before.get(control);
    if (old ? !isNear(old, place) : isReplacing) rest(control);
  }
  const isUnder = underPointer();
  if (isUnder === wasUnder) return;
  intruder = clicked && pointer && isNear(clicked, pointer) ? null : isUnder;
  clicked = undefined;
}

/** @param {() => void} refused Tells the operator that a click did nothing. */
export function guardClicks(refused) {
  const noteInput = () => {
    isOwnDoing = true;
    setTimeout(() => (isOwnDoing = false));
  };
  for (const type of ['click', 'input', 'keydown', 'hashchange'])
    window.addEventListener(type, noteInput, true);
  window.addEventListener('pointermove', ({ clientX, clientY, target, pointerType }) => {
    pointer = pointerType === 'touch' ? undefined : { x: clientX, y: clientY };
    if (controlOf(target) !== intruder) intruder = null;
  });
  document.documentElement.addEventListener('pointerleave', () => (pointer = undefined));
  const judge = (/** @type {MouseEvent} */ event) => {
    if (event.detail === 0) return;
    const control = controlOf(event.target);
    if (!control || (control !== intruder && !resting.has(control))) {
      clicked = pointer;
      return;
    }
    event.preventDefault();
    event.stopPropagation();
    // Clicking on and on does not wear the guard down.
    rest(control);
    intruder = null;
    refused();
  };
  window.addEventListener('click', judge, true);
}
