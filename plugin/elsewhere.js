// A session that a second dsh on the same home has open. Here it looks like one whose dsh has died.

import { member } from './methods.js';

/**
 * Whether a log could be of a session at work: dsh has closed its last turn for it, or it has started something.
 * @param {{type: string, data?: Dsh}[]} events
 */
function mayBeAtWork(events) {
  const last = events.at(-1);
  if (last?.type === 'turn/end' && last.data.reason?.kind === 'interrupted') return true;
  let commands = 0;
  for (const { type } of events) {
    if (type === 'subagent/catalog' || type === 'goal/change') return true;
    if (type === 'job/registered') commands++;
    if (type === 'job/settled') commands--;
  }
  return commands > 0 || last?.type === 'agent/inbox/spliced';
}

/**
 * The events that another process has written so far, if one holds the session. The only test is to take its lock,
 * which for that instant would turn away whoever opens it, so the logs of sessions at rest are spared.
 * @param {Dsh} ctx
 * @param {{header: Dsh, events: Dsh[]}} seen The session as dsh reads it from disk.
 * @returns {Promise<Dsh[] | undefined>}
 */
export async function eventsElsewhere(ctx, { header, events }) {
  if (!mayBeAtWork(events)) return;
  try {
    const lease = await member(ctx, 'sessionPersistence', 'acquireLease')(header.id, header.cwd);
    return void (await lease.release());
  } catch (/** @type {any} */ error) {
    if (error?.name !== 'SessionAlreadyOwnedError') throw error;
  }
  const log = await member(ctx, 'sessionPersistence', 'open')(header.id, 'read');
  try {
    return (await log.read(0)).events;
  } finally {
    await log.close();
  }
}
