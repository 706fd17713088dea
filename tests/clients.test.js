// The official MCP clients and the official conformance suite, against the real server.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import * as v2 from '@modelcontextprotocol/client';
import * as v2Stdio from '@modelcontextprotocol/client/stdio';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { DSH, RICE, ROOT, run, useHost } from './support/host.js';
import { LEGACY, messages, MODERN, REVISIONS, send, toolReply } from './support/mcp.js';

const host = useHost();
/** `scripts/test` installs it beside dsh. */
const PYTHON = path.join(DSH, '../../../mcp-python/bin/python');
const INFO = { name: 'journey', version: '1' };

/** Create, submit, poll, approve, poll, result. */
async function journey(client, transport, { spec, task }) {
  await client.connect(transport);
  try {
    const call = async (name, args) => {
      const { isError, text, value } = toolReply(await client.callTool({ name, arguments: args }));
      assert.ok(!isError, text);
      return value;
    };
    const tools = (await client.listTools()).tools.map((tool) => tool.name);
    const { sessionId } = await call('session_create', spec);
    const { requestId } = await call('session_submit', { sessionId, task });
    const poll = async () =>
      (await call('session_poll', { requestIds: [requestId], waitMs: 50_000 })).requests[0];
    const [asked] = (await poll()).pendingApprovals;
    await call('approval_answer', { sessionId, approvalId: asked.approvalId, decision: 'allow' });
    await poll();
    return {
      tools,
      asked,
      result: await call('session_result', { requestId }),
      revision: client.getNegotiatedProtocolVersion?.(),
    };
  } finally {
    await client.close();
  }
}

const headers = (token) => ({ requestInit: { headers: { authorization: `Bearer ${token}` } } });

const CLIENTS = {
  async '@modelcontextprotocol/sdk 1.x'({ url, token, command, args, ...plan }) {
    const transport = url
      ? new StreamableHTTPClientTransport(new URL(url), headers(token))
      : new StdioClientTransport({ command, args });
    // This client tells only its transport which revision was agreed.
    let revision;
    const tell = transport.setProtocolVersion?.bind(transport);
    transport.setProtocolVersion = (agreed) => ((revision = agreed), tell?.(agreed));
    return { ...(await journey(new Client(INFO), transport, plan)), revision };
  },
  '@modelcontextprotocol/client 2.x'({ url, token, command, args, ...plan }, revision) {
    const transport = url
      ? new v2.StreamableHTTPClientTransport(new URL(url), headers(token))
      : new v2Stdio.StdioClientTransport({ command, args });
    return journey(
      new v2.Client(INFO, revision === MODERN ? { versionNegotiation: { mode: 'auto' } } : {}),
      transport,
      plan,
    );
  },
  async 'PyPI mcp 2.x'(plan, revision) {
    const input = JSON.stringify({ ...plan, mode: revision === MODERN ? 'auto' : 'legacy' });
    const { code, stdout, stderr } = await run(
      PYTHON,
      [path.join(ROOT, 'tests/clients/journey.py')],
      { input },
    );
    // It warns on stderr if ending its session fails.
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
    return JSON.parse(stdout);
  },
};

for (const [name, travel] of Object.entries(CLIENTS)) {
  for (const revision of name.endsWith('1.x') ? [LEGACY] : [LEGACY, MODERN]) {
    for (const transport of ['HTTP', 'stdio']) {
      test(`${name} gets a job approved and done over ${transport} on ${revision}`, async () => {
        const proof = path.join(host.folder(), 'outside-the-workspace');
        const command = `echo approved | tee ${proof}`;
        const route =
          transport === 'HTTP'
            ? { url: host.url, token: host.token }
            : { command: RICE, args: ['stdio', '--home', host.home] };
        const seen = await travel(
          {
            ...route,
            spec: host.spec({ permission: 'workspace-write' }),
            task: `@approve ${command}`,
          },
          revision,
        );
        assert.equal(seen.revision, revision);
        assert.deepEqual(
          seen.tools,
          (await host.mcp.request('tools/list')).tools.map((tool) => tool.name),
        );
        assert.equal(seen.asked.arguments.command, command);
        assert.deepEqual([seen.result.status, seen.result.commands[0].exitCode], ['completed', 0]);
        assert.equal(fs.readFileSync(proof, 'utf8'), 'approved\n');
      });
    }
  }
}

test('the conformance scenarios that need no fixtures pass', async (t) => {
  // The suite cannot send a token.
  await host.configure(t, { authEnabled: false });
  // The others need the suite's own tools, resources or prompts, or logging, which rice does not offer.
  const scenarios = [
    'server-initialize',
    'server-session-lifecycle',
    'ping',
    'tools-list',
    'resources-list',
    'completion-complete',
    'server-sse-multiple-streams',
    'dns-rebinding-protection',
    'sep-2164-resource-not-found',
    'http-header-validation',
  ];
  for (const scenario of scenarios) {
    await t.test(scenario, async () => {
      const args = ['server', '--url', host.url, '--scenario', scenario];
      const { code, stdout, stderr } = await run(
        path.join(ROOT, 'node_modules/.bin/conformance'),
        args,
        { cwd: host.dir },
      );
      assert.equal(code, 0, stdout + stderr);
      assert.match(stdout, /Passed: [1-9]\d*\/\d+, 0 failed/);
    });
  }
});

test('whatever a client accepts, it gets a reply that it can read, at once or after a wait', async () => {
  const forms = [
    ['application/json', 'application/json'],
    ['text/event-stream', 'text/event-stream'],
    ['*/*', 'application/json'],
    [undefined, 'application/json'],
  ];
  const sessionId = await host.session();
  await host.mcp.call('session_submit', {
    sessionId,
    requestId: 'accept',
    task: '@gate accept\n@echo readable',
  });
  const waits = await Promise.all(
    REVISIONS.flatMap((revision) =>
      forms.map(async ([accept, mediaType]) => {
        const client = await host.client(host.token, revision);
        const usual = Object.entries(client.headers()).filter(([name]) => name !== 'accept');
        client.headers = () => ({ ...Object.fromEntries(usual), ...(accept && { accept }) });
        const read = async ({ done }) => {
          const { status, headers, text } = await done;
          assert.deepEqual(
            [status, headers['content-type']],
            [200, mediaType],
            `${revision} with ${accept}`,
          );
          assert.equal(text.trimStart().startsWith('{'), mediaType === 'application/json');
          return toolReply(messages(text).at(-1).result).value;
        };
        assert.match(await read(client.startTool('echo', { text: 'now' })), /^echo: now/);
        const wait = client.start('tools/call', {
          name: 'session_poll',
          arguments: { requestIds: ['accept'], waitMs: 120_000 },
          _meta: { progressToken: 1 },
        });
        await wait.head;
        return () => read(wait);
      }),
    ),
  );
  await host.model.open('accept');
  for (const read of waits) assert.equal((await read()).requests[0].assistantTail, 'readable');
});

test('DELETE ends an MCP session with 204', async () => {
  const client = await host.client(host.token);
  assert.equal(
    (await send(host.url, { method: 'DELETE', headers: client.headers() }).done).status,
    204,
  );
  assert.equal((await client.start('ping').done).status, 404);
});
