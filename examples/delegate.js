// Hands one job to dsh with the official TypeScript SDK, and prints its result. The job works in a copy of FOLDER,
// and its changes land there if it ends ok.
//
//   npm install
//   RICE_TOKEN=rice_... node examples/delegate.js FOLDER [TASK]
//
// The default task is for the scripted model of `rice up --demo`. Set RICE_URL if rice is not on its default port.

import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';

const [folder, task = '@bash echo hello from dsh | tee hello.txt'] = process.argv.slice(2);
const { RICE_TOKEN, RICE_URL = 'http://127.0.0.1:5642/mcp' } = process.env;
if (!folder || !RICE_TOKEN) {
  console.error('usage: RICE_TOKEN=rice_... node examples/delegate.js FOLDER [TASK]');
  process.exit(2);
}

const client = new Client({ name: 'rice-example', version: '1.0.0' });
const requestInit = { headers: { Authorization: `Bearer ${RICE_TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(RICE_URL), { requestInit }));

/**
 * @param {string} name
 * @param {Record<string, unknown>} args
 * @returns {Promise<any>}
 */
async function call(name, args) {
  const { content, isError } = await client.callTool({ name, arguments: args });
  const [{ text }] = /** @type {{text: string}[]} */ (content);
  if (isError) throw new Error(text);
  return JSON.parse(text);
}

// With an id of our own, the call can be retried after any failure, and the job still runs once.
const requestId = randomUUID();
const { sessionId } = await call('job_run', {
  cwd: path.resolve(folder),
  task,
  requestId,
  waitMs: 0,
});

let job;
do {
  [job] = (await call('session_poll', { requestIds: [requestId] })).requests;
  // Nobody is here to judge, so the job stays in its sandbox and decides for itself.
  for (const { approvalId, arguments: asked } of job.pendingApprovals ?? []) {
    console.error('rejecting', asked);
    await call('approval_answer', { sessionId, approvalId, decision: 'reject' });
  }
  for (const { questionId, questions } of job.pendingQuestions ?? []) {
    const answers = questions.map((/** @type {{id: string}} */ { id }) => ({
      id,
      custom: 'Use your best judgement.',
    }));
    await call('question_answer', { sessionId, questionId, answers });
  }
} while (job.status === 'pending' || job.status === 'running');

console.log(JSON.stringify(job, null, 2));
await client.close();
process.exitCode = job.ok ? 0 : 1;
