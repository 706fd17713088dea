// `rice stdio`: everything that MCP over HTTP does, and a life of its own while dsh is away.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, before, test } from 'node:test';
import { Stdio } from './clients/process.js';
import { Host } from './support/host.js';
import { LEGACY, MODERN, toolReply } from './support/mcp.js';
import { untilOpenWaits, untilWaiting } from './support/observe.js';
import { until } from './support/wait.js';

const host = new Host();
before(() => host.prepare({ toolset: 'core' }));
after(() => host.dispose());

const names = async (client) => (await client.request('tools/list')).tools.map((tool) => tool.name);
const waitFor = (requestId, more) => ({
  name: 'session_poll',
  arguments: { requestIds: [requestId], waitMs: 600_000 },
  ...more,
});

async function hold(client, requestId) {
  const { sessionId } = await client.call(
    'session_create',
    host.spec({ requestId, task: `@gate ${requestId}\n@echo ${requestId} done` }),
  );
  await host.model.reached(`@gate ${requestId}`);
  return sessionId;
}

test('it starts before dsh, says so, and rides through a restart', async (t) => {
  const client = await Stdio.open(t, host, ['--name', 'early']);
  assert.ok((await names(client)).includes('bridge_call'));
  const { isError, value } = await client.reply('model_list');
  assert.deepEqual([isError, value.code], [true, 'host_unavailable']);
  assert.match(`${value.error} ${value.hint}`, /not running.*rice up/);
  await assert.rejects(client.request('resources/list'), /not running/);

  await host.start();
  await client.told('notifications/tools/list_changed');
  assert.deepEqual(await names(client), await names(host.mcp));
  assert.ok(!(await names(client)).includes('bridge_call'));
  assert.equal((await client.call('dsh_status')).caller.name, 'early');

  const sessionId = await hold(client, 'across');
  const uri = `dsh://sessions/${sessionId}/history`;
  await client.request('resources/subscribe', { uri });
  const inFlight = client.start('tools/call', waitFor('across'));
  await untilOpenWaits(host, 1);
  await host.stop('SIGKILL');
  assert.equal(toolReply(await client.answer(inFlight)).value.timedOut, true);
  assert.equal((await client.reply('model_list')).value.code, 'host_unavailable');
  await host.start();
  assert.equal(
    (await client.call('session_poll', waitFor('across').arguments)).requests[0].status,
    'interrupted',
  );

  const seen = client.messages.length;
  assert.equal(
    (await client.call('session_prompt', { sessionId, task: 'again', timeoutMs: 60_000 }))
      .assistantTail,
    'echo: again',
  );
  await until('the subscription to go on', () =>
    client.messages.slice(seen).some((message) => message.params?.uri === uri),
  );

  await hold(client, 'crash');
  const cutOff = client.start('tools/call', waitFor('crash'));
  await untilOpenWaits(host, 1);
  await host.killRice();
  assert.equal(toolReply(await client.answer(cutOff)).value.code, 'host_unavailable');
  await host.model.open('crash');
  assert.equal(
    (await client.call('session_poll', waitFor('crash').arguments)).requests[0].assistantTail,
    'crash done',
  );
});

for (const revision of [LEGACY, MODERN]) {
  test(`tools, resources and subscriptions are those of HTTP, on ${revision}`, async (t) => {
    const [client, direct] = [
      await Stdio.open(t, host, ['--toolset', 'full'], revision),
      await host.client(host.token, revision, '?toolset=full'),
    ];
    const sessionId = await host.session({}, client);
    const uri = `dsh://sessions/${sessionId}/history`;
    const completion = {
      ref: { type: 'ref/resource', uri: 'dsh://sessions/{sessionId}' },
      argument: { name: 'sessionId', value: sessionId },
    };
    for (const [method, params] of [
      ['tools/list'],
      ['resources/list'],
      ['resources/templates/list'],
      ['resources/read', { uri }],
      ['completion/complete', completion],
    ]) {
      assert.deepEqual(
        await client.request(method, params),
        await direct.request(method, params),
        method,
      );
    }
    await assert.rejects(client.request('resources/read', { uri: 'dsh://nothing' }), {
      code: revision === LEGACY ? -32002 : -32602,
    });
    await assert.rejects(client.reply('no_such_tool'), { code: -32602 });

    if (revision === LEGACY) await client.request('resources/subscribe', { uri });
    else {
      client.start('subscriptions/listen', {
        notifications: { resourceSubscriptions: [uri], resourcesListChanged: true },
      });
      await client.told('notifications/subscriptions/acknowledged');
    }
    await host.mcp.call('session_prompt', { sessionId, task: '米饭 🍚', timeoutMs: 60_000 });
    await client.told('notifications/resources/updated', (params) => params.uri === uri);
    assert.match(
      (await client.request('resources/read', { uri })).contents[0].text,
      /echo: 米饭 🍚/,
    );
    await host.session();
    await client.told('notifications/resources/list_changed');
  });

  test(`a wait reports progress, and cancelling it leaves the job running, on ${revision}`, async (t) => {
    const [client, job] = [await Stdio.open(t, host, [], revision), `progress-${revision}`];
    await hold(client, job);
    const requestId = client.start(
      'tools/call',
      waitFor(job, { _meta: { progressToken: 'beat' } }),
    );
    await client.told('notifications/progress', (params) => params.progressToken === 'beat');
    await untilOpenWaits(host, 1);
    client.send({ method: 'notifications/cancelled', params: { requestId } });
    await untilOpenWaits(host, 0);
    assert.deepEqual(await host.mcp.statuses(job), ['running']);
    await host.model.open(job);
    assert.equal(
      (await client.call('session_poll', waitFor(job).arguments)).requests[0].assistantTail,
      `${job} done`,
    );
  });
}

for (const [how, leave] of Object.entries({
  'the end of input': (client) => client.process.child.stdin.end(),
  'the death of the relay': (client) => client.process.child.kill('SIGKILL'),
})) {
  test(`${how} denies a parked bridge call, and leaves a job running`, async (t) => {
    const [client, folder, job] = [
      await Stdio.open(t, host),
      host.folder(),
      how.replaceAll(' ', '-'),
    ];
    await hold(client, job);
    const parked = client.start('tools/call', {
      name: 'bridge_call',
      arguments: { endpoint: 'workspace/create', args: { request: { path: folder } } },
    });
    const { id } = await untilWaiting(host);
    leave(client);
    if (how === 'the end of input') {
      // A denial that came only with the relay's exit could not be sent.
      assert.equal(toolReply(await client.answer(parked)).value.code, 'denied');
      assert.equal(await client.process.ended, 0);
    }
    await until('the call to go', async () => (await host.stats()).waitingForAnswer === 0);
    assert.notEqual((await host.operator('decide', { id, decision: 'allow' })).status, 200);
    assert.ok(
      !(await host.mcp.call('workspace_list')).workspaces.some(
        (workspace) => workspace.path === folder,
      ),
    );
    await host.model.open(job);
    assert.equal((await host.mcp.settle(job))[0].status, 'completed');
  });
}

test('requests piped in with nothing after them are answered, past a line that is not JSON', async () => {
  const initialize = {
    protocolVersion: LEGACY,
    capabilities: {},
    clientInfo: { name: 'pipe', version: '1' },
  };
  const lines = [
    { id: 1, method: 'initialize', params: initialize },
    { method: 'notifications/initialized' },
    {
      id: 2,
      method: 'tools/call',
      params: {
        name: 'session_create',
        arguments: host.spec({ requestId: 'piped', task: 'from a pipe' }),
      },
    },
  ].map((message) => JSON.stringify({ jsonrpc: '2.0', ...message }));
  const { code, stdout, stderr } = await host.cli(['stdio'], {
    input: `${lines.toSpliced(2, 0, 'not JSON').join('\r\n')}\r\n`,
  });
  assert.equal(code, 0, stderr);
  const answer = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
    .find((message) => message.id === 2);
  assert.equal(toolReply(answer.result).value.accepted, true, stdout);
  assert.equal((await host.mcp.settle('piped'))[0].assistantTail, 'echo: from a pipe');
  assert.deepEqual(await host.cli(['stdio']), { code: 0, stdout: '', stderr: '' });
  assert.deepEqual(fs.readdirSync(`${host.state}/proofs`), []);
});
