// What a part starts is stopped when it ends, fails or is interrupted.

/** @type {(() => unknown)[]} */
const steps = [];
let cleaning = Promise.resolve();

/** @param {() => unknown} step */
export function defer(step) {
  steps.push(step);
}

/** Calls take turns: an interruption makes the part fail, and its clean-up must not overtake the one under way. */
export function cleanUp() {
  return (cleaning = cleaning.then(async () => {
    for (let step = steps.pop(); step; step = steps.pop())
      await Promise.try(step).catch(console.error);
  }));
}
