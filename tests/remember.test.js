// An approval that is remembered for the rest of a job, and a rejection that gives its reason.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import test from 'node:test';
import { useHost } from './support/host.js';
import { script, tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();

/** Starts a job. `asked` waits for its next approval, and gives a way to answer it. */
async function start(task, client = host.mcp, sessionId = undefined) {
  sessionId ??= await host.session({}, client);
  const { requestId } = await client.call('session_submit', { sessionId, task });
  const row = async () => (await host.mcp.settle(requestId))[0];
  const asked = async () => {
    const approval = await until('an approval', async () => {
      const { requests } = await host.mcp.call('session_poll', {
        requestIds: [requestId],
        waitMs: 0,
      });
      assert.ok(['pending', 'running'].includes(requests[0].status), 'it ended without asking');
      return requests[0].pendingApprovals?.[0];
    });
    const args = (decision, more) => ({
      sessionId,
      approvalId: approval.approvalId,
      decision,
      ...more,
    });
    return { approval, args, answer: (...given) => client.call('approval_answer', args(...given)) };
  };
  return { sessionId, row, asked };
}

test('a remembered call runs again unasked, but no other call does, nor another job', async () => {
  const file = `${host.folder()}/ran`;
  const command = `echo ran >> ${file}`;
  const wider = { sandbox_permissions: 'danger-full-access', justification: 'in other words' };
  const reworded = tool('bash', { description: 'again', command, ...wider });
  const elsewhere = tool('bash', { description: 'again', command, workdir: '/', ...wider });
  const steps = [`@approve ${command}`, `@approve ${command}`, reworded, elsewhere];
  const job = await start(steps.join('\n@then\n'));
  await (await job.asked()).answer('allow', { remember: true });
  const other = await job.asked();
  assert.equal(other.approval.arguments.workdir, '/');
  await other.answer('reject');
  assert.equal((await job.row()).status, 'completed');
  assert.equal(fs.readFileSync(file, 'utf8'), 'ran\n'.repeat(3));
  const { records } = (await host.operator('audit?action=approval')).value;
  const uses = records.filter(({ outcome }) => outcome === 'remembered');
  assert.deepEqual(
    uses.map(({ caller }) => caller),
    ['main', 'main'],
  );
  const refusals = (await host.operator('audit?action=approval&refused=true')).value.records;
  assert.deepEqual([...new Set(refusals.map(({ outcome }) => outcome))], ['rejected']);

  const next = await start(`@approve ${command}`, host.mcp, job.sessionId);
  await (await next.asked()).answer('reject');
});

test('after a restart of rice, a remembered call is asked about again', async () => {
  const job = await start(script('@approve true', '@then', '@gate restarted', '@approve true'));
  await (await job.asked()).answer('allow', { remember: true });
  await host.killRice();
  host.mcp = await host.client(host.token);
  await host.model.open('restarted');
  const { args } = await job.asked();
  await host.mcp.call('approval_answer', args('reject'));
});

test('a caller who may not allow a call cannot have it remembered', async () => {
  const client = await host.client(await host.newToken('low', '--permission', 'workspace-write'));
  const { args, answer } = await (await start('@approve true', client)).asked();
  await client.refused('approval_answer', args('allow', { remember: true }), 'forbidden');
  await answer('reject');
});

test('the model is told the reason for a rejection', async () => {
  const job = await start('@approve make deploy');
  const { args, answer } = await job.asked();
  await host.mcp.refused('approval_answer', args('reject', { remember: true }), 'invalid_argument');
  await host.mcp.refused('approval_answer', args('allow', { reason: 'why' }), 'invalid_argument');
  await answer('reject', { reason: 'Use the staging target.' });
  const { ok, denied, assistantTail } = await job.row();
  assert.deepEqual([ok, denied], [true, [{ tool: 'bash', cause: 'rejected' }]]);
  assert.match(assistantTail, /^tool-error: .*rejected.*Use the staging target\.$/);
});
