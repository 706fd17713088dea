// How long a call waits by default, which depends on the MCP client.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Stdio } from './clients/process.js';
import { useHost } from './support/host.js';
import { MODERN } from './support/mcp.js';
import { untilOpenWaits } from './support/observe.js';

const host = useHost();

/** Sends a job that waits at `gate`, as the client `name`. Gives a promise of the reply. */
async function prompt(t, gate, name, version, env = {}) {
  const client = await Stdio.open(t, { env: { ...host.env, ...env } }, [], MODERN);
  const { content } = await client.request('tools/call', {
    name: 'session_prompt',
    arguments: { sessionId: await host.session(), task: `@gate ${gate}` },
    _meta: { progressToken: 1, 'io.modelcontextprotocol/clientInfo': { name, version } },
  });
  return JSON.parse(content[0].text);
}

test('a client that is known to wait outlasts the default wait, and no other does', async (t) => {
  const patient = [
    prompt(t, 'long', 'claude-code', '2.1.358'),
    prompt(t, 'long', 'codex-mcp-client', '1.0.0'),
  ];
  await untilOpenWaits(host, 2);
  const others = await Promise.all([
    prompt(t, 'long', 'another', '9.0.0'),
    prompt(t, 'long', 'codex-mcp-client', '0.92.0'),
    prompt(t, 'long', 'claude-code', '2.1.358', { MCP_TOOL_TIMEOUT: '40000' }),
  ]);
  for (const reply of others) assert.equal(reply.pending, true);
  await host.model.open('long');
  for (const reply of await Promise.all(patient)) assert.equal(reply.status, 'completed');
});

test('a defaultWaitMs that the operator has set holds for every client', async (t) => {
  await host.configure(t, { defaultWaitMs: 50 });
  assert.equal((await prompt(t, 'never', 'claude-code', '2.1.358')).pending, true);
});
