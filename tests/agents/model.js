// A scripted model for a real MCP client. It calls one of rice's tools once, and then ends its turn.
// It is also the client's proxy, which refuses and records every request for another host.

import { once } from 'node:events';
import http from 'node:http';
import { json } from 'node:stream/consumers';

const CALL_ID = 'call_scripted';

const textOf = (content) =>
  typeof content === 'string' ? content : content.map((part) => part.text ?? '').join('');

/** Anthropic's Messages API. */
const messages = {
  result: (body) =>
    body.messages.flatMap((message) => message.content).find((part) => part.tool_use_id === CALL_ID)
      ?.content,

  events(body, call) {
    const name = `mcp__rice__${call?.tool}`;
    const offers = (wanted) => body.tools?.some((offered) => offered.name === wanted);
    // Claude Code offers an MCP tool only after the model has looked it up.
    const tool = [
      { id: CALL_ID, name, input: call?.args },
      { id: 'call_search', name: 'ToolSearch', input: { query: `select:${name}` } },
    ].find((wanted) => call && offers(wanted.name));
    const [start, delta] = tool
      ? [
          { type: 'tool_use', ...tool, input: {} },
          { type: 'input_json_delta', partial_json: JSON.stringify(tool.input) },
        ]
      : [
          { type: 'text', text: '' },
          { type: 'text_delta', text: 'Done.' },
        ];
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = { id: `msg_${crypto.randomUUID()}`, role: 'assistant', model: body.model };
    return [
      { type: 'message_start', message: { type: 'message', ...message, content: [], usage } },
      { type: 'content_block_start', index: 0, content_block: start },
      { type: 'content_block_delta', index: 0, delta },
      { type: 'content_block_stop', index: 0 },
      { type: 'message_delta', delta: { stop_reason: tool ? 'tool_use' : 'end_turn' }, usage },
      { type: 'message_stop' },
    ];
  },
};

/** OpenAI's Responses API. */
const responses = {
  result: (body) => body.input.find((item) => item.type === 'function_call_output')?.output,

  events(body, call) {
    const item = call
      ? {
          type: 'function_call',
          call_id: CALL_ID,
          namespace: 'mcp__rice',
          name: call.tool,
          arguments: JSON.stringify(call.args),
        }
      : { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'Done.' }] };
    const response = { id: `resp_${crypto.randomUUID()}` };
    return [
      { type: 'response.created', response },
      { type: 'response.output_item.done', item },
      { type: 'response.completed', response },
    ];
  },
};

const APIS = { '/v1/messages': messages, '/v1/responses': responses };

/** Gives `{url, result, elsewhere}`: `result` is the text that the client handed back for the call. */
export async function startCallingModel(test, call) {
  const model = { elsewhere: [] };
  const server = http.createServer(async (request, response) => {
    if (!request.url.startsWith('/')) model.elsewhere.push(request.url);
    const api = APIS[request.url.split('?')[0]];
    if (!api) return response.writeHead(404).end();
    const body = await json(request);
    const result = api.result(body);
    if (result) model.result ??= textOf(result);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    for (const event of api.events(body, result ? undefined : call))
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    response.end();
  });
  server.on('connect', (request, socket) => {
    model.elsewhere.push(request.url);
    socket.destroy();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  test.after(() => server.close());
  model.url = `http://127.0.0.1:${server.address().port}`;
  return model;
}
