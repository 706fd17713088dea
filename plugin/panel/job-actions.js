// What the operator can do to a job, from its row or from its view.

import { tool } from './api.js';
import { confirm } from './controls.js';
import { withSession } from './sessions.js';
import { t, word } from './words.js';

/** @param {Panel.Job} job */
export function cancel({ requestId, task }) {
  const action = async () => {
    const { cancelled, status } = await tool('session_cancel', { requestId });
    if (!cancelled)
      throw new Error(t('Too late: the job had already ended, as {0}.', word(status)));
  };
  confirm({
    title: t('Cancel this job?'),
    text: `${requestId}: ${task}`,
    verb: t('Cancel job'),
    action,
  });
}

/** @param {Panel.Job} job */
export const resume = ({ requestId, sessionId }) =>
  withSession(sessionId, () =>
    tool('session_queue', { sessionId, action: 'resume', itemId: requestId }),
  );
