// What a part starts is stopped when it ends, fails or is interrupted.

/** @type {(() => unknown)[]} */
const steps = [];

/** @param {() => unknown} step */
export function defer(step) {
  steps.push(step);
}

export async function cleanUp() {
  for (let step = steps.pop(); step; step = steps.pop()) await Promise.try(step).catch(console.error);
}
