import { setTimeout as sleep } from 'node:timers/promises';

/** Only so that a broken test ends. No test depends on how long anything takes. */
const GIVE_UP_MS = 90_000;

/** Gives the first truthy value of `look`. */
export async function until(what, look) {
  const deadline = Date.now() + GIVE_UP_MS;
  for (;;) {
    const found = await look();
    if (found) return found;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(20);
  }
}

export function isAlive(pid) {
  try {
    return (
      process.kill(pid, 0) &&
      !/^\d+ \(.*\) Z/.test(
        process.getBuiltinModule('fs').readFileSync(`/proc/${pid}/stat`, 'utf8'),
      )
    );
  } catch {
    return false;
  }
}
