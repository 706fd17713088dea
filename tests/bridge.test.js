// The bridge, and the dsh:// resources.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PLUGIN, useHost } from './support/host.js';
import { LEGACY, messages, MODERN, REVISIONS, send, toolReply } from './support/mcp.js';
import { untilWaiting, waitingOn } from './support/observe.js';
import { until } from './support/wait.js';

const host = useHost({ authToken: 'a-configured-token' });
const call = (name, args) => host.mcp.call(name, args);
const decide = (id, decision) => host.operator('decide', { id, decision });
const rename = (sessionId, title) => ({
  endpoint: 'session/rename',
  args: JSON.stringify({ request: { sessionId, title } }),
});

async function renames(sessionId) {
  const { lines } = JSON.parse(
    (await host.mcp.request('resources/read', { uri: `dsh://sessions/${sessionId}/events` }))
      .contents[0].text,
  );
  return lines
    .map((line) => JSON.parse(line))
    .filter((event) => event.type === 'session/title')
    .map((event) => event.data.title);
}

test("every endpoint in dsh's registry has a class", async () => {
  const { total, namespaces } = await call('bridge_describe');
  const endpoints = (
    await Promise.all(namespaces.map(({ namespace }) => call('bridge_describe', { namespace })))
  ).flatMap((listed) => listed.endpoints);
  assert.ok(total > 100 && endpoints.length === total, `${total} endpoints`);
  const unclassed = endpoints.filter(
    (endpoint) => endpoint.class === 'unlisted' || endpoint.reason === 'its namespace is closed',
  );
  assert.deepEqual(unclassed, [], 'add these to config/endpoints.json');
  const contracts = await Promise.all(
    endpoints.map(({ endpoint }) => call('bridge_describe', { endpoint })),
  );
  assert.deepEqual(
    contracts.find((contract) => contract.endpoint === 'session/rename').parameters[0].jsonSchema
      .required,
    ['sessionId', 'title'],
  );
  assert.deepEqual(
    (
      await call('bridge_describe', { query: 'RENAME session', namespace: 'session' })
    ).endpoints.map((found) => found.endpoint),
    ['session/rename'],
  );
});

test('reads run, and no read shows our settings', async () => {
  assert.equal((await call('bridge_call', { endpoint: 'agentPresets/list' })).presets.length, 4);
  assert.equal(
    await call('bridge_call', {
      endpoint: 'session/projections',
      args: { request: { sessionId: 'session-none' } },
    }),
    null,
  );
  const whole = async (endpoint) => {
    let page = await call('bridge_call', { endpoint });
    let text = page.resultId ? page.text : JSON.stringify(page);
    const calls = (await host.stats()).hostCalls;
    while (page.nextOffset)
      text += (page = await call('bridge_call', {
        resultId: page.resultId,
        offset: page.nextOffset,
      })).text;
    assert.equal((await host.stats()).hostCalls, calls);
    return text;
  };
  const { namespaces } = JSON.parse(await whole('settings/describe'));
  assert.ok(namespaces.length > 0 && !namespaces.some((entry) => entry.ns === PLUGIN));
  for (const endpoint of [
    'settings/describe',
    'pluginInventory/list',
    'pluginManager/listPlugins',
    'pluginManager/listBundles',
  ]) {
    assert.ok(!(await whole(endpoint)).includes('a-configured-token'), endpoint);
  }
  assert.ok(!(await host.mcp.reply('dsh_status')).text.includes('a-configured-token'));
});

test('some endpoints are refused even when allowlisted', async (t) => {
  const never = [
    'credentials/set',
    'settings/update',
    'terminal/create',
    'workspaceFiles/read',
    'commands/execute',
    '$events/result',
  ];
  await host.configure(t, {
    bridgeWriteAllowlist: [...never, 'session/prompt', 'session/rename', 'goals/create'],
    allowedModels: ['deepseek-official/deepseek-flash'],
  });
  for (const endpoint of never)
    await host.mcp.refused('bridge_call', { endpoint }, 'forbidden', /not bridge-callable/);
  await host.mcp.refused(
    'bridge_call',
    { endpoint: 'session/prompt' },
    'forbidden',
    /session_prompt/,
  );
  await host.mcp.refused('bridge_call', { endpoint: 'session/follow' }, 'forbidden', /stream/);
  const sessionId = await host.session();
  assert.equal((await call('bridge_call', rename(sessionId, 'Allowlisted'))).title, 'Allowlisted');
  await host.configure(t, { allowedModels: ['other/model'] });
  await host.mcp.refused(
    'bridge_call',
    { endpoint: 'goals/create', args: { agentId: sessionId, request: { objective: 'work' } } },
    'forbidden',
    /allowedModels/,
  );
});

test('arguments are checked before a call is parked', async () => {
  const bad = [
    [{}, /args\.request is required/],
    [{ request: { sessionId: 's' } }, /title/],
    [{ request: { sessionId: 's', title: 7 } }, /\/title/],
    [{ body: {} }, /request/],
    ['{', /JSON/],
  ];
  for (const [args, pattern] of bad)
    await host.mcp.refused(
      'bridge_call',
      { endpoint: 'session/rename', args },
      'invalid_argument',
      pattern,
    );
  assert.deepEqual(await waitingOn(host), []);
});

for (const revision of REVISIONS) {
  test(`in ${revision} a parked call runs once when approved, and not at all otherwise`, async (t) => {
    const [client, sessionId] = [await host.client(host.token, revision), await host.session()];
    const outcome = async (request) =>
      toolReply(messages((await request.done).text).at(-1).result).value;
    const endings = {
      allow: async (request, id) => {
        assert.deepEqual(
          (await Promise.all([decide(id, 'allow'), decide(id, 'allow')])).filter(
            ({ status }) => status === 200,
          ).length,
          1,
        );
        assert.equal((await outcome(request)).title, 'allow');
      },
      reject: async (request, id) =>
        assert.match(
          (await decide(id, 'reject').then(() => outcome(request))).error,
          /declined by the human reviewer/,
        ),
      close: (request) => request.close(),
      // 2026-07-28 cancels by closing.
      ...(revision !== MODERN && {
        cancel: (request) => client.notify('notifications/cancelled', { requestId: request.id }),
      }),
      timeout: async (request) => assert.match((await outcome(request)).error, /timed out/),
    };
    for (const [ending, end] of Object.entries(endings)) {
      if (ending === 'timeout') await host.configure(t, { approvalTimeoutMs: 1000 });
      const request = client.startTool('bridge_call', rename(sessionId, ending));
      const parked = await untilWaiting(host);
      assert.deepEqual(
        [parked.caller, parked.endpoint, parked.arguments.request.title],
        ['main', 'session/rename', ending],
      );
      await end(request, parked.id);
      await until('the call to end', async () => (await waitingOn(host)).length === 0);
      assert.equal((await decide(parked.id, 'allow')).status, 404);
    }
    assert.deepEqual(await renames(sessionId), ['allow']);
  });
}

test('an MCP token cannot decide a parked call', async () => {
  const sessionId = await host.session();
  const request = host.mcp.startTool('bridge_call', rename(sessionId, 'never'));
  const { id } = await untilWaiting(host);
  await host.mcp.refused(
    'approval_answer',
    { sessionId, approvalId: id, decision: 'allow' },
    'not_found',
  );
  const operator = new URL(await host.rice('panel')).origin;
  const attempt = {
    headers: { authorization: `Bearer ${host.token}`, 'content-type': 'application/json' },
    body: JSON.stringify({ id, decision: 'allow' }),
  };
  const places = [`${host.ui.origin}/_dsh/${PLUGIN}`, operator, new URL(host.url).origin];
  assert.deepEqual(
    await Promise.all(
      places.map(async (place) => (await send(`${place}/api/decide`, attempt).done).status),
    ),
    [401, 401, 404],
  );
  assert.equal((await waitingOn(host)).length, 1);
  request.close();
});

test('every listed resource can be read, and the list comes in pages', async () => {
  const cwd = host.folder();
  const sessions = await Promise.all(Array.from({ length: 50 }, () => host.session({ cwd })));
  await call('session_prompt', { sessionId: sessions[0], task: 'something to read' });
  const pages = [await host.mcp.request('resources/list')];
  while (pages.at(-1).nextCursor)
    pages.push(await host.mcp.request('resources/list', { cursor: pages.at(-1).nextCursor }));
  const resources = pages.flatMap((page) => page.resources);
  assert.ok(pages.length > 1 && new Set(resources.map(({ uri }) => uri)).size === resources.length);
  const modern = await host.client(host.token, MODERN);
  for (const { uri, mimeType } of resources) {
    const [content] = (await modern.request('resources/read', { uri })).contents;
    assert.deepEqual([content.uri, content.mimeType], [uri, mimeType]);
    assert.ok(
      mimeType === 'text/markdown' || Object.keys(JSON.parse(content.text)).length > 0,
      uri,
    );
  }

  const read = async (path) =>
    JSON.parse(
      (await host.mcp.request('resources/read', { uri: `dsh://sessions/${sessions[0]}/${path}` }))
        .contents[0].text,
    );
  const { turns } = await read('history');
  assert.deepEqual((await read(`history/${turns[1].index}`)).turns, [turns[0]]);
  assert.equal(JSON.parse((await read('events/4')).lines[0]).i, 5);
  assert.equal((await read('activity')).assistantTail, 'echo: something to read');
  await assert.rejects(read('other'), { code: -32002 });
  assert.ok((await host.mcp.request('resources/templates/list')).resourceTemplates.length > 5);
  const ref = { type: 'ref/resource', uri: 'dsh://sessions/{sessionId}' };
  assert.deepEqual(
    (
      await host.mcp.request('completion/complete', {
        ref,
        argument: { name: 'sessionId', value: sessions[0].slice(0, 20) },
      })
    ).completion.values,
    [sessions[0]],
  );
});

for (const revision of [LEGACY, MODERN]) {
  test(`in ${revision} a subscriber hears of its session's turns and of new sessions`, async () => {
    const [client, sessionId, other] = [
      await host.client(host.token, revision),
      await host.session(),
      await host.session(),
    ];
    const uris = ['history', 'activity'].map((part) => `dsh://sessions/${sessionId}/${part}`);
    let heard = '';
    const onData = (chunk) => (heard += chunk);
    if (revision === LEGACY) {
      for (const uri of uris) await client.request('resources/subscribe', { uri });
      await assert.rejects(
        client.request('resources/subscribe', { uri: 'dsh://sessions/session-none' }),
        { code: -32002 },
      );
      // Subscriptions outlive the process.
      await host.killRice();
    }
    const stream =
      revision === LEGACY
        ? send(client.url, { method: 'GET', headers: client.headers(), onData })
        : client.start(
            'subscriptions/listen',
            { notifications: { resourcesListChanged: true, resourceSubscriptions: uris } },
            { onData },
          );
    await stream.head;
    await call('session_prompt', { sessionId: other, task: 'not subscribed' });
    await host.ui.type(sessionId, 'typed elsewhere');
    await host.session();
    const updated = () =>
      new Set(
        messages(heard)
          .filter(({ method }) => method === 'notifications/resources/updated')
          .map(({ params }) => params.uri),
      );
    await until(
      'the updates',
      () => updated().size >= 2 && heard.includes('notifications/resources/list_changed'),
    );
    assert.deepEqual(updated(), new Set(uris));
    stream.close();
  });
}
