// Approvals and questions, under a working sandbox. Whether a command ran is judged by the file that it writes.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, before, test } from 'node:test';
import { useHost } from './support/host.js';
import { untilTurns } from './support/observe.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();
const call = (name, args) => host.mcp.call(name, args);
let ui;
before(async () => (ui = await until('dsh', () => host.mcp).then(() => host.ui.prompts())));
after(() => ui.close());

/** A command that only an approval lets run, and how many times it has. */
function outsideWrite() {
  const file = `${host.folder()}/ran`;
  return {
    command: `echo ran >> ${file}`,
    runs: () => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n').length - 1 : 0),
  };
}

/** Starts a job that asks for an approval, and waits until it does. */
async function ask(client = host.mcp, more = {}) {
  const write = outsideWrite();
  const sessionId = more.sessionId ?? (await host.session({}, client));
  const { requestId, pending, pendingApprovals } = await client.call('session_prompt', {
    sessionId,
    task: `@approve ${write.command}`,
    timeoutMs: 600_000,
  });
  assert.equal(pending, true);
  const [approval] = pendingApprovals;
  return {
    ...write,
    sessionId,
    requestId,
    approval,
    answer: (decision) => ({ sessionId, approvalId: approval.approvalId, decision }),
  };
}

const settled = (requestId) =>
  until('the job to settle', async () =>
    (await host.mcp.settle(requestId)).find((row) => row.status !== 'running'),
  );

test('the sandbox stops a write outside the folder that has no approval', async () => {
  const { command, runs } = outsideWrite();
  const result = await call('session_prompt', {
    sessionId: await host.session(),
    task: `@bash ${command}`,
  });
  assert.deepEqual([runs(), result.commands[0].exitCode], [0, 1]);
});

test('the wait returns with the command, the reason and an id; allow runs it once', async () => {
  const job = await ask();
  const { approval, sessionId } = job;
  assert.deepEqual(
    [approval.toolName, approval.arguments.command, approval.answerable],
    ['bash', job.command, true],
  );
  assert.match(approval.reason, /wider access/);
  assert.equal(approval.expiresAt - approval.requestedAt, 120_000);
  const listed = await call('approval_list', { sessionIds: [sessionId] });
  assert.deepEqual(
    [listed.control, listed.sessions[0].state, listed.sessions[0].approvals],
    ['exclusive', 'waiting-approval', [approval]],
  );
  assert.deepEqual((await host.mcp.settle(job.requestId))[0].pendingApprovals, [approval]);
  assert.deepEqual(
    (await call('session_poll', { sessionIds: [sessionId], waitMs: 600_000 })).sessions[0]
      .pendingApprovals,
    [approval],
  );
  await host.mcp.refused('approval_answer', job.answer('yes'), 'invalid_argument');
  await host.mcp.refused(
    'approval_answer',
    { ...job.answer('allow'), sessionId: await host.session() },
    'not_found',
  );
  assert.equal(job.runs(), 0);

  const answers = await Promise.all(
    [1, 2, 3].map(() => host.mcp.reply('approval_answer', job.answer('allow'))),
  );
  assert.deepEqual(
    answers.filter((answer) => !answer.isError).map((answer) => answer.value.outcome),
    ['allowed-once'],
  );
  const result = await settled(job.requestId);
  assert.deepEqual([result.status, result.denied, job.runs()], ['completed', undefined, 1]);
  assert.deepEqual(ui.shown(sessionId), [], 'in exclusive mode the UI shows no prompt');
});

const DENIALS = {
  reject: [
    (job) =>
      call('approval_answer', {
        sessionId: job.sessionId,
        callId: job.approval.callId,
        decision: 'reject',
      }),
    'completed',
    'rejected',
  ],
  timeout: [() => {}, 'completed', 'unanswered'],
  cancel: [(job) => call('session_cancel', { sessionId: job.sessionId }), 'cancelled', 'cancelled'],
  'killing rice': [() => host.killRice(), 'completed', 'unanswered'],
};
for (const [name, [act, status, cause]] of Object.entries(DENIALS)) {
  test(`${name} leaves the command unrun, and the result lists it in denied`, async (t) => {
    if (name === 'timeout') await host.configure(t, { approvalTimeoutMs: 1000 });
    const job = await ask();
    await act(job);
    const result = await settled(job.requestId);
    assert.deepEqual(
      [result.status, result.denied, result.commands],
      [status, [{ tool: 'bash', cause }], undefined],
    );
    await host.mcp.refused('approval_answer', job.answer('allow'), 'not_found', /no held approval/);
    assert.deepEqual([job.runs(), ui.shown(job.sessionId)], [0, []]);
  });
}

test('under ptc the approval shows its command', async () => {
  const { command, runs } = outsideWrite();
  const sessionId = await host.session({ preset: 'ptc' });
  const code = `return await tools.bash(${JSON.stringify({ description: 'd', command, sandbox_permissions: 'danger-full-access', justification: 'j' })})`;
  const { requestId, pendingApprovals } = await call('session_prompt', {
    sessionId,
    task: tool('run_code', { description: 'd', code }),
  });
  assert.equal(pendingApprovals[0].arguments.command, command);
  await call('approval_answer', {
    sessionId,
    approvalId: pendingApprovals[0].approvalId,
    decision: 'allow',
  });
  assert.deepEqual([(await settled(requestId)).commands, runs()], [[{ command, exitCode: 0 }], 1]);
});

test('arguments too long for a reply are marked, and can be read whole', async () => {
  const sessionId = await host.session();
  const command = `true ${'x'.repeat(60_000)}; echo the end`;
  const { pendingApprovals } = await call('session_prompt', {
    sessionId,
    task: `@approve ${command}`,
  });
  assert.equal(pendingApprovals[0].truncated, true);
  let page = await call('approval_list', { sessionIds: [sessionId] });
  let whole = page.text;
  while (page.nextOffset)
    whole += (page = await call('bridge_call', {
      resultId: page.resultId,
      offset: page.nextOffset,
    })).text;
  assert.equal(JSON.parse(whole).sessions[0].approvals[0].arguments.command, command);
  await call('session_cancel', { sessionId });
});

test('fallback: the UI shows a prompt, which is withdrawn when the caller answers first; the UI can win too', async (t) => {
  await host.configure(t, { approvalControl: 'fallback' });
  const first = await ask();
  const prompt = await ui.next(first.sessionId);
  await call('approval_answer', first.answer('allow'));
  await ui.withdrawn(prompt);
  await settled(first.requestId);
  assert.equal(first.runs(), 1);

  const second = await ask();
  await ui.answer(await ui.next(second.sessionId), 'rejected');
  assert.deepEqual(
    [(await settled(second.requestId)).denied[0].cause, second.runs()],
    ['rejected', 0],
  );
  await host.mcp.refused('approval_answer', second.answer('allow'), 'not_found');

  await host.configure(t, { approvalTimeoutMs: 1000 });
  const third = await ask();
  await ui.withdrawn(await ui.next(third.sessionId));
  assert.deepEqual(
    [(await settled(third.requestId)).denied[0].cause, third.runs()],
    ['unanswered', 0],
  );
});

test('off: the UI shows a prompt that the caller cannot answer, and polls do not spin on it', async (t) => {
  await host.configure(t, { approvalControl: 'off' });
  const job = await ask();
  const prompt = await ui.next(job.sessionId);
  assert.deepEqual([job.approval.answerable, job.approval.expiresAt], [false, undefined]);
  for (const decision of ['allow', 'reject'])
    await host.mcp.refused('approval_answer', job.answer(decision), 'forbidden', /dsh's UI/);
  const poll = await call('session_poll', { requestIds: [job.requestId], waitMs: 20 });
  assert.deepEqual([poll.timedOut, poll.requests[0].pendingApprovals], [true, [job.approval]]);
  await ui.answer(prompt, 'allowed-once');
  await settled(job.requestId);
  assert.equal(job.runs(), 1);
});

test("a turn typed in dsh's UI, in a session that we created, keeps its prompt there, even if rice dies", async () => {
  const { command, runs } = outsideWrite();
  const sessionId = await host.session();
  const requestId = await host.ui.type(sessionId, `@approve ${command}`);
  const prompt = await ui.next(sessionId);
  await host.killRice();
  const approval = await until(
    'the report',
    async () => (await call('approval_list', { sessionIds: [sessionId] })).sessions[0].approvals[0],
  );
  await host.mcp.refused(
    'approval_answer',
    { sessionId, approvalId: approval.approvalId, decision: 'allow' },
    'forbidden',
  );
  await ui.answer(prompt, 'allowed-once');
  await until(
    'the turn',
    async () => (await call('session_result', { sessionId, requestId })).status === 'completed',
  );
  assert.equal(runs(), 1);
});

test("a turn that a job's subagent wakes is taken over for the job's caller", async () => {
  const { command, runs } = outsideWrite();
  const sessionId = await host.session();
  const subagent = { description: 'd', prompt: `@gate report\n@echo @approve ${command}` };
  const { requestId } = await call('session_submit', {
    sessionId,
    task: tool('subagent', subagent),
  });
  await untilTurns(host, sessionId, 1);
  await host.model.open('report');
  const [
    {
      pendingApprovals: [{ approvalId }],
    },
  ] = await host.mcp.settle(requestId);
  await call('approval_answer', { sessionId, approvalId, decision: 'allow' });
  assert.deepEqual(
    [(await settled(requestId)).status, runs(), ui.shown(sessionId)],
    ['completed', 1, []],
  );
});

test('a turn that starts by itself is taken over only in a session that a caller created', async () => {
  const sessions = [
    await host.session(),
    (await host.ui.call('session/create', { request: { cwd: host.folder() } })).sessionId,
  ];
  for (const sessionId of sessions)
    await call('session_command', { sessionId, action: 'run', name: 'goal', args: '@ask Which?' });
  const asked = await until('both questions', async () => {
    const { sessions: rows } = await call('approval_list', { sessionIds: sessions });
    return rows.every((row) => row.questions) && rows;
  });
  assert.deepEqual(
    asked.map((row) => row.questions[0].answerable),
    [true, false],
  );
  for (const sessionId of sessions) await call('session_cancel', { sessionId });
});

test("one token cannot allow another's approval, and a limited token cannot allow its own", async () => {
  const other = await host.client(await host.newToken('other'));
  const job = await ask();
  assert.equal(
    (await other.call('approval_list', { sessionIds: [job.sessionId] })).sessions[0].approvals[0]
      .answerable,
    false,
  );
  await other.refused('approval_answer', job.answer('allow'), 'forbidden', /another caller/);
  await call('approval_answer', job.answer('reject'));

  const limited = await host.client(
    await host.newToken('limited', '--permission', 'workspace-write'),
  );
  const own = await ask(limited);
  const prompt = await ui.next(own.sessionId);
  await limited.refused('approval_answer', own.answer('allow'), 'forbidden', /full access/);
  await host.mcp.refused('approval_answer', own.answer('allow'), 'forbidden', /another caller/);
  await limited.call('approval_answer', own.answer('reject'));
  await ui.withdrawn(prompt);
  await Promise.all([job, own].map(({ requestId }) => settled(requestId)));
  assert.deepEqual([job.runs(), own.runs()], [0, 0]);
});

test('approval_policy never refuses without asking', async () => {
  const { command, runs } = outsideWrite();
  const sessionId = await host.session();
  assert.equal((await call('approval_policy', { sessionId, action: 'get' })).policy, 'ask');
  await call('approval_policy', { sessionId, action: 'set', policy: 'never' });
  assert.equal((await call('approval_policy', { sessionId, action: 'get' })).policy, 'never');
  const result = await call('session_prompt', { sessionId, task: `@approve ${command}` });
  assert.deepEqual(
    [result.status, result.denied, runs()],
    ['completed', [{ tool: 'bash', cause: 'rejected' }], 0],
  );
});

async function question() {
  const sessionId = await host.session();
  const { requestId, pendingQuestions } = await call('session_prompt', {
    sessionId,
    task: '@ask Which one?',
    timeoutMs: 600_000,
  });
  return { sessionId, requestId, ...pendingQuestions[0] };
}

test('a bad answer is refused and the question stays open; a good one reaches the turn', async () => {
  const { sessionId, requestId, questionId, questions } = await question();
  assert.deepEqual(questions, [
    { id: 'q1', question: 'Which one?', options: [{ label: 'A' }, { label: 'B' }] },
  ]);
  const bad = [
    [{ id: 'q2', selected: ['A'] }, /q1/],
    [{ id: 'q1', selected: ['C'] }, /A, B/],
    [{ id: 'q1', selected: ['A', 'B'] }, /one option/],
    [{ id: 'q1' }, /needs/],
  ];
  for (const [answer, pattern] of bad)
    await host.mcp.refused(
      'question_answer',
      { sessionId, questionId, answers: [answer] },
      'invalid_argument',
      pattern,
    );
  const answers = [{ id: 'q1', selected: ['B'] }];
  await host.mcp.refused(
    'question_answer',
    { sessionId, questionId: 'unknown', answers },
    'not_found',
  );
  await (
    await host.client(await host.newToken('bystander'))
  ).refused('question_answer', { sessionId, questionId, answers }, 'forbidden');
  assert.equal((await call('session_meta', { sessionId })).state, 'waiting-question');
  await call('question_answer', { sessionId, questionId, answers });
  assert.match((await settled(requestId)).assistantTail, /"selected":\["B"\]/);
  assert.deepEqual(ui.shown(sessionId), []);
});

test('a turn that waits on a question can be cancelled, and an unanswered one is denied', async (t) => {
  const { sessionId, requestId } = await question();
  assert.equal((await call('session_cancel', { requestId })).status, 'cancelled');
  assert.equal((await call('session_meta', { sessionId })).state, 'idle');
  await host.configure(t, { approvalTimeoutMs: 1000 });
  const result = await settled((await question()).requestId);
  assert.deepEqual(result.denied, [{ tool: 'ask_user_question', cause: 'unanswered' }]);
  assert.match(result.assistantTail, /Nobody answered/);
});

test('a plan review is a question', async () => {
  const sessionId = await host.session();
  assert.equal(
    (await call('session_command', { sessionId, action: 'run', name: '/plan' })).ok,
    true,
  );
  const { requestId, pendingQuestions } = await call('session_prompt', {
    sessionId,
    task: '@tool exit_plan_mode {"plan": "# Steps\\nDo it."}',
  });
  const {
    questionId,
    questions: [review],
  } = pendingQuestions[0];
  assert.deepEqual([review.intent.kind, review.detail], ['plan-review', '# Steps\nDo it.']);
  await call('question_answer', {
    sessionId,
    questionId,
    answers: [{ id: review.id, selected: [review.intent.approve] }],
  });
  await settled(requestId);
  assert.equal(
    (await host.ui.call('session/projections', { request: { sessionId } })).values.plan.active,
    false,
  );
});

test('the audit log has each change, denial and decision, and no prompt or secret', async () => {
  const records = async (query) => (await host.operator(`audit?${query}`)).value.records;
  const decisions = (await records('action=approval')).map(
    ({ caller, action, outcome }) => `${caller} ${action} ${outcome}`,
  );
  for (const expected of [
    'main approval allowed-once',
    'main approval rejected',
    'rice approval timed-out',
    'dsh approval allowed-once',
    'other approval_answer forbidden',
  ]) {
    assert.ok(decisions.includes(expected), `${expected} in ${decisions}`);
  }
  const prompts = await records('action=session_prompt');
  assert.match(prompts[0].target, /^session-\S+ \S+$/);
  assert.doesNotMatch(
    JSON.stringify([prompts, await records('')]),
    /@approve|Which one|rice_[0-9a-f]{8}/,
  );
});
