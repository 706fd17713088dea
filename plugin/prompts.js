// The prompts that dsh is still taking in. rice sends a job again only if the log lacks it, so a
// read of the log must not overtake a prompt from before rice died.

/** @type {Set<{sessionId: string, taken: Promise<unknown>}>} */
const underWay = new Set();

/** @type {(sessionId: string, send: () => Promise<void>) => Promise<void>} */
export function prompting(sessionId, send) {
  const prompt = { sessionId, taken: send() };
  underWay.add(prompt);
  return prompt.taken.finally(() => underWay.delete(prompt));
}

/** @param {string} sessionId */
export function promptsTaken(sessionId) {
  const own = [...underWay].filter((prompt) => prompt.sessionId === sessionId);
  return Promise.allSettled(own.map((prompt) => prompt.taken));
}
