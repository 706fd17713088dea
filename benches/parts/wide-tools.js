// Every tool on a small input, through every route.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { checkout } from '../support/checkout.js';
import { noiseImage } from '../support/images.js';
import { sized } from '../support/options.js';
import { ANSWER, MODEL, TASK, startRig } from '../support/rig.js';
import { openRoutes, timeCases } from '../support/routes.js';

export const title = 'Every tool through every route';

/** @typedef {import('../support/routes.js').Case} Case */
/** @typedef {import('../support/rig.js').Host} Host */

/** @param {{ok: boolean}} reply */
const isOk = ({ ok }) => ok === true;

/**
 * @param {Host} host
 * @returns {Promise<Case[]>}
 */
async function reads(host) {
  const sessionId = await host.session();
  const {
    attachments: [attachmentId],
  } = await host.mcp.call('session_submit', {
    sessionId,
    task: 'Look.',
    attachments: [noiseImage(host.dir, 64)],
  });
  const delegation = `@tool subagent ${JSON.stringify({ description: 'Help', prompt: 'Say something.' })}`;
  await host.mcp.call('session_prompt', { sessionId, task: delegation });
  const { requestId } = await host.mcp.call('session_prompt', { sessionId, task: TASK });
  await host.mcp.call('session_archive', { sessionId: await host.session() });
  return [
    { tool: 'echo', args: { text: 'ping' }, check: (reply) => reply.startsWith('echo: ping') },
    { tool: 'dsh_get_started', args: {}, check: (reply) => reply.includes('session_poll') },
    { tool: 'dsh_status', args: {}, check: ({ pid }) => pid === host.pid },
    { tool: 'dsh_list_tools', args: {}, check: ({ tools }) => tools.length > 0 },
    { tool: 'model_list', args: {}, check: ({ providers }) => providers[0].id === MODEL.provider },
    { tool: 'permission_list', args: {}, check: ({ options }) => options.length > 0 },
    { tool: 'workspace_list', args: {}, check: ({ workspaces }) => workspaces.length > 0 },
    { tool: 'session_list', args: {}, check: ({ sessions }) => sessions.length > 1 },
    { tool: 'session_archive_list', args: {}, check: ({ total }) => total === 1 },
    {
      tool: 'request_list',
      args: {},
      check: ({ requests }) => requests[0].requestId === requestId,
    },
    {
      tool: 'session_result',
      args: { requestId },
      check: ({ assistantTail }) => assistantTail === ANSWER,
    },
    {
      tool: 'session_poll',
      args: { requestIds: [requestId] },
      check: ({ requests }) => requests[0].assistantTail === ANSWER,
    },
    { tool: 'session_meta', args: { sessionId }, check: ({ state }) => state === 'idle' },
    {
      tool: 'session_history',
      args: { sessionId },
      check: ({ turns }) => turns.at(-1).text === ANSWER,
    },
    {
      tool: 'session_search',
      args: { query: 'missing check' },
      check: ({ results }) => results[0].sessionId === sessionId,
    },
    {
      tool: 'session_queue',
      label: 'list',
      args: { sessionId, action: 'list' },
      check: ({ total }) => total === 0,
    },
    {
      tool: 'session_command',
      label: 'list',
      args: { sessionId, action: 'list' },
      check: ({ total }) => total > 0,
    },
    {
      tool: 'subagent_list',
      args: { parentSessionId: sessionId },
      check: ({ total }) => total === 1,
    },
    {
      tool: 'attachment_read',
      args: { sessionId, attachmentId },
      check: ({ width }) => width === 64,
    },
    {
      tool: 'approval_list',
      args: { sessionIds: [sessionId] },
      check: ({ sessions }) => sessions[0].state === 'idle',
    },
    {
      tool: 'approval_policy',
      label: 'get',
      args: { sessionId, action: 'get' },
      check: ({ policy }) => policy === 'ask',
    },
    { tool: 'bridge_describe', args: {}, check: ({ namespaces }) => namespaces.length > 0 },
    {
      tool: 'bridge_call',
      label: 'a read',
      args: { endpoint: 'agentPresets/list' },
      check: (reply) => JSON.stringify(reply).includes('standard'),
    },
  ];
}

/**
 * Each sample makes a real change: the scene is put back first.
 * @param {Host} host
 * @returns {Promise<Case[]>}
 */
async function changes(host) {
  const sessionId = await host.session();
  /** @type {(tool: string, before: object, args?: object) => () => Promise<object>} */
  const following = (tool, before, args) => () =>
    host.mcp.call(tool, { sessionId, ...before }).then(() => ({ sessionId, ...args }));
  const otherModel = { ...MODEL, model: 'deepseek-v4-pro' };
  return [
    {
      tool: 'session_rename',
      args: async () => ({ sessionId, title: randomUUID() }),
      check: (reply, { title }) => reply.title === title,
    },
    {
      tool: 'session_select_model',
      args: following('session_select_model', otherModel, MODEL),
      check: isOk,
    },
    {
      tool: 'session_set_permission',
      args: following(
        'session_set_permission',
        { permission: 'read-only' },
        { permission: 'workspace-write' },
      ),
      check: isOk,
    },
    { tool: 'session_archive', args: following('session_unarchive', {}), check: isOk },
    {
      tool: 'session_unarchive',
      args: following('session_archive', {}),
      check: ({ wasArchived }) => wasArchived,
    },
  ];
}

/**
 * @param {Host} host
 * @returns {Promise<Case[]>}
 */
async function jobs(host) {
  const [sessionId, parent, cwd] = [await host.session(), await host.session(), host.folder()];
  await host.mcp.call('session_prompt', { sessionId: parent, task: TASK });
  let requestId = '';
  const job = (/** @type {string} */ task) => ({
    sessionId,
    requestId: (requestId = randomUUID()),
    task,
  });
  const after = async () => assert.equal((await host.mcp.settle(requestId))[0].status, 'completed');

  /** @type {Case[]} */
  const cases = [
    {
      tool: 'session_prompt',
      args: async () => job(TASK),
      check: ({ assistantTail }) => assistantTail === ANSWER,
    },
    {
      tool: 'session_submit',
      args: async () => job(TASK),
      check: ({ accepted }) => accepted,
      after,
    },
    {
      tool: 'session_cancel',
      async args() {
        const gate = randomUUID();
        await host.mcp.call('session_submit', job(`@gate ${gate}`));
        await host.model.reached(gate);
        return { requestId };
      },
      check: ({ status }) => status === 'cancelled',
    },
    // Only the caller that sent a job may answer for it, so the job goes through the same route.
    {
      tool: 'approval_answer',
      async args(route) {
        const { value } = await route('session_prompt', job('@approve true'));
        return { sessionId, approvalId: value.pendingApprovals[0].approvalId, decision: 'allow' };
      },
      check: isOk,
      after,
    },
    {
      tool: 'question_answer',
      async args(route) {
        const { value } = await route('session_prompt', job('@ask Which?'));
        return {
          sessionId,
          questionId: value.pendingQuestions[0].questionId,
          answers: [{ id: 'q1', selected: ['A'] }],
        };
      },
      check: isOk,
      after,
    },
    { tool: 'session_create', args: host.spec({ cwd }), check: (created) => created.cwd === cwd },
    { tool: 'session_fork', args: { sessionId: parent }, check: isOk },
  ];
  return cases.map((one) => ({ ...one, slow: true }));
}

/**
 * @param {Host} host
 * @returns {Promise<Case[]>}
 */
async function runs(host) {
  const job = { cwd: await checkout(host, 16), task: '@bash date +%N >> log', verify: 'true' };
  /** @param {boolean} apply */
  const finished = async (apply) => ({
    requestId: (await host.mcp.call('job_run', { ...job, apply })).requestId,
  });
  /** @type {(state: string) => (reply: {diff: {state: string}}) => boolean} */
  const is = (state) => (reply) => reply.diff.state === state;
  /** @type {Case[]} */
  const cases = [
    { tool: 'job_run', args: job, check: is('applied') },
    {
      tool: 'job_diff',
      args: await finished(false),
      check: ({ patch }) => patch.includes('b/log'),
    },
    { tool: 'job_apply', args: () => finished(false), check: is('applied') },
    { tool: 'job_undo', args: () => finished(true), check: is('undone') },
  ];
  return cases.map((one) => ({ ...one, slow: true }));
}

export async function measure() {
  const rig = await startRig();
  const { host } = rig;
  const routes = await openRoutes(rig);
  // The reads come last here, since they expect their job to be the newest, but they are timed first.
  const cases = [await runs(host), await jobs(host), await changes(host), await reads(host)]
    .reverse()
    .flat();
  const { tools } = await host.mcp.request('tools/list');
  assert.deepEqual(
    new Set(cases.map(({ tool }) => tool)),
    new Set(tools.map((/** @type {{name: string}} */ { name }) => name)),
  );
  return timeCases(routes, cases, { fast: sized(21, 1), slow: sized(5, 1) });
}
