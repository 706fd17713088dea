// The baseline: an MCP server inside dsh, on the official TypeScript SDK, that does as little as it can.
// Schemas and the validator are shared, replies are JSON, results are serialised once, and nothing is stored on disk.

import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { inside, listen } from './inside.js';

export const inject = ['connection', 'typertGateway', 'sessions'];

const PROMPT = { inputSchema: z.object({ sessionId: z.string(), task: z.string() }) };
const RESULT = { inputSchema: z.object({ requestId: z.string() }) };
const POLL = { inputSchema: z.object({ requestIds: z.array(z.string()) }) };
const jsonSchemaValidator = new AjvJsonSchemaValidator();

/** @type {(text: string) => {content: {type: 'text', text: string}[]}} */
const reply = (text) => ({ content: [{ type: 'text', text }] });

/**
 * @param {Dsh} ctx
 * @param {{token: string}} config
 */
export function apply(ctx, { token }) {
  const { turn } = inside(ctx);
  /** @type {Map<string, string>} */
  const results = new Map();
  /** @type {Map<unknown, StreamableHTTPServerTransport>} */
  const sessions = new Map();
  /** @type {McpServer[]} The SDK wants a new transport for each stateless request, but a server can be used again. */
  const spare = [];

  /** @param {string} requestId */
  function resultOf(requestId) {
    const text = results.get(requestId);
    if (text === undefined) throw new Error('unknown requestId');
    return text;
  }

  function newServer() {
    const server = new McpServer({ name: 'baseline', version: '1' }, { jsonSchemaValidator });
    server.registerTool('session_prompt', PROMPT, async ({ sessionId, task }) => {
      const requestId = randomUUID();
      results.set(requestId, JSON.stringify(await turn(sessionId, requestId, task)));
      return reply(resultOf(requestId));
    });
    server.registerTool('session_result', RESULT, ({ requestId }) => reply(resultOf(requestId)));
    server.registerTool('session_poll', POLL, ({ requestIds }) =>
      reply(`{"requests":[${requestIds.map(resultOf)}],"remaining":0,"timedOut":false}`),
    );
    return server;
  }

  listen(ctx, { name: 'baseline', token }, async (request, response, body) => {
    const sessionId = request.headers['mcp-session-id'];
    if (sessionId)
      return (
        sessions.get(sessionId)?.handleRequest(request, response, body) ??
        response.writeHead(404).end()
      );

    const opensSession = body.method === 'initialize';
    const transport = new StreamableHTTPServerTransport({
      enableJsonResponse: true,
      sessionIdGenerator: opensSession ? randomUUID : undefined,
    });
    const server = spare.pop() ?? newServer();
    await server.connect(transport);
    await transport.handleRequest(request, response, body);
    if (opensSession) return sessions.set(transport.sessionId, transport);
    await server.close();
    return spare.push(server);
  });
}
