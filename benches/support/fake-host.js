// Stands in for dsh and the shim, for more jobs than dsh could run: every prompt is a whole turn at once.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Link } from '../../plugin/link.js';
import { defer } from './cleanup.js';
import { ANSWER, MODEL, RICE, timeTurn, until } from './rig.js';

/** The jobs are spread over this many. */
export const SESSIONS = 50;
const DEADLINE_MS = 180_000;
const USAGE = { inputTokens: 100, outputTokens: 10, cacheReadTokens: 20, totalTokens: 130 };

/** @typedef {[type: string, data: object]} Happening */

/** @type {Happening[]} */
const OPENING = [
  ['permission/preset', { preset: 'workspace-write' }],
  ['sandbox/mode', { mode: 'workspace-write' }],
  ['model/selection', MODEL],
];

/**
 * The events of one turn, as the shim relays them.
 * @param {number} turn
 * @param {{requestId: string, text: string}} prompt
 * @returns {Happening[]}
 */
function turnOf(turn, { requestId, text }) {
  const message = {
    id: `message-${requestId}`,
    role: 'user',
    content: [{ type: 'text', text }],
    source: { kind: 'user', rpcId: requestId },
  };
  return [
    ['agent/inbox/spliced', { target: 'next-turn', start: 0, inserted: [message] }],
    ['turn/start', { turn }],
    ['agent/inbox/spliced', { target: 'next-turn', start: 0, removedCount: 1, inserted: [] }],
    ['step/start', { turn, step: 1 }],
    ['user/message', message],
    [
      'assistant/message',
      {
        turn,
        step: 1,
        message: { content: [{ type: 'text', text: ANSWER }], source: MODEL },
        usage: USAGE,
      },
    ],
    ['step/end', { turn, step: 1 }],
    ['turn/end', { turn, reason: { kind: 'completed' } }],
  ];
}

/**
 * Runs `rice serve` under the fake. Any session id names a session.
 * @param {import('./rig.js').Host} host One whose dsh is not running.
 */
export async function startFakeHost(host) {
  const [cwd, time] = [host.folder(), Date.now()];
  const child = spawn(RICE, ['serve', '--home', host.home, '--profile', 'web'], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');
  const stop = () => child.stdin.end() && exited;
  defer(stop);

  /** @type {Map<string, {prompts: {requestId: string, text: string}[], length: number}>} */
  const logs = new Map();
  const logOf = (/** @type {string} */ id) =>
    logs.get(id) ?? { prompts: [], length: OPENING.length };
  /** @type {(from: number, happenings: Happening[]) => {type: string}[]} */
  const numbered = (from, happenings) =>
    happenings.map(([type, data], at) => ({ seq: from + at, time, type, data }));

  /** @type {Link} */
  const link = new Link(child.stdout, child.stdin, {
    ready() {},
    'tools.set'() {},
    'session.flush'() {},
    'sessions.list': () => [],
    'session.read'({ sessionId, from, limit }) {
      const { prompts, length } = logOf(sessionId);
      const all = [...OPENING, ...prompts.flatMap((prompt, at) => turnOf(at + 1, prompt))];
      const header = { id: sessionId, createdAt: time, cwd, agentPreset: 'standard' };
      return {
        header,
        inherited: 0,
        live: true,
        total: length,
        events: numbered(from, all.slice(from, from + limit)),
      };
    },
    'session.prompt'({ sessionId, requestId, text }) {
      const { prompts, length } = logOf(sessionId);
      const events = numbered(
        length,
        turnOf(prompts.push({ requestId, text }), { requestId, text }),
      );
      logs.set(sessionId, { prompts, length: length + events.length });
      for (const event of events) link.event(sessionId, event);
    },
  });
  link.notify('archived', []);
  link.notify('config', { port: 0 });

  host.url = await until('rice to listen', async () => {
    const { code, stdout } = await host.cli(['call', 'dsh_status']);
    return code === 0 && JSON.parse(stdout).endpoint;
  });
  const client = await host.client(host.token);
  const deadline = Date.now() + DEADLINE_MS;
  const runJobs = (/** @type {number} */ count) =>
    Promise.all(
      Array.from({ length: SESSIONS }, async (_, session) => {
        for (let job = 0; job < count / SESSIONS; job++) {
          assert.ok(Date.now() < deadline, 'the jobs took too long');
          await timeTurn(client, `session-${session}`);
        }
      }),
    );
  return { pid: Number(child.pid), runJobs, stop };
}
