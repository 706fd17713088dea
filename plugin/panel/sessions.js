// The way from the panel to a session in dsh, which may have been archived meanwhile.

import { tool } from './api.js';
import { button, confirm } from './controls.js';
import { h } from './dom.js';
import { isFramed, tellDsh } from './frame.js';
import { t } from './words.js';

/**
 * Does something that needs the session in dsh's lists. For an archived one, it first offers to bring it back.
 * @param {string} sessionId
 * @param {() => unknown} action
 */
export async function withSession(sessionId, action) {
  const { archived, title } = await tool('session_meta', { sessionId });
  if (!archived) return action();
  confirm({
    title: t('This session is archived'),
    text: t('Bring “{0}” back to go on.', title ?? sessionId),
    verb: t('Bring it back'),
    isSafe: true,
    action: () => tool('session_unarchive', { sessionId }).then(action),
  });
}

/**
 * A session's name. Inside dsh, it opens the session.
 * @param {string} session
 * @param {string | null | undefined} title
 */
export function sessionLink(session, title) {
  const name = title ?? session;
  const open = () => withSession(session, () => tellDsh({ session }));
  return isFramed
    ? button(name, open, { class: 'link', title: session })
    : h('span', { title: session }, name);
}
