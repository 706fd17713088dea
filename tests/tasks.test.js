// MCP's tasks extension, through its own client library.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import {
  createTaskSessionFromClient,
  resultFromTaskOutcome,
} from '@modelcontextprotocol/ext-tasks/client';
import { Stdio } from './clients/process.js';
import { useHost } from './support/host.js';
import { Client as PlainClient, MODERN, messages, toolReply } from './support/mcp.js';
import { until } from './support/wait.js';

const host = useHost();
const clientInfo = { name: 'tasks', version: '1' };
const clientCapabilities = { extensions: { 'io.modelcontextprotocol/tasks': {} } };

async function openSession(t, token = host.token) {
  const client = new Client(clientInfo, {
    capabilities: clientCapabilities,
    versionNegotiation: { mode: { pin: MODERN } },
  });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(host.url), { requestInit }));
  const wire = new PlainClient(host.url, token, MODERN);
  const session = createTaskSessionFromClient(client, {
    endpointId: 'rice',
    v2RequestFraming: { protocolVersion: MODERN, clientInfo, clientCapabilities },
    async rawDispatch({ method, params }, options) {
      const { text } = await wire.start(method, params, { headers: options?.context?.headers })
        .done;
      const { result, error } = messages(text).at(-1);
      return error ? { kind: 'error', error } : { kind: 'result', result };
    },
    onInputRequest: () => assert.fail('a task asked for input'),
  });
  t.after(() => session.close().finally(() => client.close()));
  return session;
}

const valueOf = (outcome) => toolReply(resultFromTaskOutcome(outcome)).value;
const prompt = async (session, task, more) =>
  session.callTool('session_prompt', { sessionId: await host.session(), task, ...more });

test('job_run gives a task that ends with the landed change', async (t) => {
  const [session, cwd] = [await openSession(t), host.folder()];
  const job = { cwd, task: '@bash echo made > made.txt', verify: 'test -f made.txt' };
  const running = await session.callTool('job_run', job);
  assert.equal(running.kind, 'task');
  assert.partialDeepStrictEqual(valueOf((await running.settle()).outcome), {
    ok: true,
    requestId: running.handle.taskId,
  });
  assert.equal(fs.readFileSync(path.join(cwd, 'made.txt'), 'utf8'), 'made\n');
});

test("a task has its job's requestId, and outlives rice and dsh", async (t) => {
  const session = await openSession(t);
  const running = await prompt(session, '@gate task\n@echo lasted', { requestId: 'lasting' });
  assert.equal(running.handle.taskId, 'lasting');
  await running.detach();
  await host.model.reached('@gate task');
  await host.killRice();
  const task = (await openSession(t)).task('lasting');
  assert.equal((await task.snapshot()).status, 'working');
  await host.model.open('task');
  const result = valueOf(await task.result());
  assert.equal(result.assistantTail, 'lasted');
  await host.restart();
  assert.deepEqual(valueOf(await (await openSession(t)).task('lasting').result()), result);
});

test('an approval is named in the status, and is answered with the tool', async (t) => {
  const session = await openSession(t);
  const running = await prompt(session, '@approve true');
  const task = session.task(running.handle.taskId);
  const [, sessionId, asked] = await until('the approval', async () =>
    /approval_answer in session (\S+): (.*)/.exec((await task.snapshot()).statusMessage),
  );
  assert.equal((await task.snapshot()).status, 'working');
  const { approvalId } = JSON.parse(asked);
  await host.mcp.call('approval_answer', { sessionId, approvalId, decision: 'allow' });
  assert.equal(valueOf((await running.settle()).outcome).ok, true);
});

test('cancelling a task cancels its job, and takes the right to', async (t) => {
  const session = await openSession(t);
  const running = await prompt(session, '@gate never', { requestId: 'doomed' });
  await host.model.reached('@gate never');
  const stranger = await openSession(t, await host.newToken('far', '--root', host.folder()));
  await assert.rejects(stranger.task('doomed').snapshot(), { code: -32602 });
  await assert.rejects(stranger.task('doomed').cancel(), { code: -32602 });
  await assert.rejects(session.task('unknown').snapshot(), { code: -32602 });
  await session.cancelTask('doomed');
  assert.equal((await running.result()).status, 'cancelled');
  assert.deepEqual(await host.mcp.statuses('doomed'), ['cancelled']);
});

test('a refusal, and a result that a task cannot carry, come at once', async (t) => {
  const session = await openSession(t);
  for (const [more, expected] of [
    [{ sessionId: 'nowhere' }, { code: 'not_found' }],
    [{ detail: 'full' }, { assistantText: 'echo: hi' }],
    [{ requestId: '作业' }, { assistantTail: 'echo: hi' }],
  ]) {
    const running = await prompt(session, 'hi', more);
    assert.equal(running.kind, 'immediate');
    assert.partialDeepStrictEqual(valueOf(await running.result()), expected);
  }
});

test('over stdio too, only a client that declares the extension gets a task', async (t) => {
  const client = await Stdio.open(t, host, [], MODERN);
  const job = { sessionId: await host.session(), task: 'hi', requestId: 'piped' };
  const _meta = { 'io.modelcontextprotocol/clientCapabilities': clientCapabilities };
  const task = await client.request('tools/call', {
    name: 'session_prompt',
    arguments: job,
    _meta,
  });
  assert.deepEqual([task.resultType, task.taskId], ['task', 'piped']);
  const result = await client.call('session_prompt', job);
  const ended = await client.request('tasks/get', { taskId: 'piped', _meta });
  assert.deepEqual(toolReply(ended.result).value, result);
});
