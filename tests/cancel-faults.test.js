// A cancel holds whatever else is wrong: a slow command, a dsh that stalls, a log that cannot be read.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { ENDLESS, endlessStarted, endlessStopped } from './support/endless.js';
import { useHost } from './support/host.js';
import { frame, logFile, readLog } from './support/logs.js';
import { until } from './support/wait.js';

const holdFile = () => `${host.home}/hold`;
const host = useHost({}, () =>
  host.patch([
    { insert: [{ id: 'slow', name: `${import.meta.dirname}/support/slow-command.js` }] },
    {
      insert: [
        {
          id: 'hold',
          name: `${import.meta.dirname}/support/hold.js`,
          config: { file: holdFile() },
        },
      ],
    },
  ]),
);
const call = (name, args) => host.mcp.call(name, args);
const submit = (sessionId, requestId, task) =>
  call('session_submit', { sessionId, requestId, task });
const settled = async (...ids) => (await host.mcp.settle(...ids)).map((row) => row.status);

/** A session whose job `name` runs an endless command, with the job `name-next` queued behind it. */
async function busySession(name) {
  const cwd = host.folder();
  const sessionId = await host.session({ cwd, requestId: name, task: ENDLESS });
  await submit(sessionId, `${name}-next`, `behind ${name}`);
  await endlessStarted(cwd);
  return { cwd, sessionId };
}

/** Starts a slash command that lasts until it is aborted or its `marker` is deleted. */
async function linger(sessionId) {
  const marker = `${host.folder()}/marker`;
  const args = { sessionId, action: 'run', name: 'linger', args: marker };
  const reply = host.mcp.reply('session_command', args);
  reply.catch(() => {});
  await until('the slash command', () => fs.existsSync(marker));
  return { marker, reply };
}

test('a cancel of the session stops its job and a slash command that would never end', async () => {
  const { cwd, sessionId } = await busySession('all');
  const { marker, reply } = await linger(sessionId);
  assert.equal((await call('session_cancel', { sessionId })).cancelled, true);
  await endlessStopped(cwd);
  assert.deepEqual(await host.mcp.statuses('all', 'all-next'), ['cancelled', 'parked']);
  await until('the abort', () => fs.readFileSync(marker, 'utf8') === 'aborted');
  await reply;
  assert.equal((await call('session_prompt', { sessionId, task: 'again' })).status, 'completed');
});

test('a cancel by id does not wait for a slash command', async () => {
  const { cwd, sessionId } = await busySession('one');
  const { marker, reply } = await linger(sessionId);
  assert.equal((await call('session_cancel', { requestId: 'one' })).status, 'cancelled');
  await endlessStopped(cwd);
  fs.rmSync(marker);
  await reply;
  assert.deepEqual(await settled('one', 'one-next'), ['cancelled', 'completed']);
});

test('a cancel that reaches dsh after another job has joined the turn stops neither', async () => {
  const task = '@gate first-step\n@bash true';
  const sessionId = await host.session({ requestId: 'target', task });
  await host.model.reached('@gate first-step');
  await call('session_submit', {
    sessionId,
    requestId: 'joiner',
    task: '@gate second-step',
    mode: 'steer',
  });

  fs.writeFileSync(holdFile(), '');
  const refused = host.mcp.refused('session_cancel', { requestId: 'target' }, 'conflict');
  await until('the stop to reach dsh', () => fs.readFileSync(holdFile(), 'utf8') === 'held');
  await host.model.open('first-step');
  await host.model.reached('@gate second-step');
  fs.rmSync(holdFile());
  await refused;
  await host.model.open('second-step');
  assert.deepEqual(await settled('target', 'joiner'), ['completed', 'completed']);
});

test('cancels that a stalled dsh does not answer hold when it is back', async () => {
  const byId = await busySession('by-id');
  const bySession = await busySession('by-session');
  const waiting = await host.session({ requestId: 'ahead', task: '@gate ahead' });
  await submit(waiting, 'queued', 'cancelled in the queue');
  await submit(waiting, 'last', 'last in the queue');

  const cancels = [
    { requestId: 'by-id' },
    { sessionId: bySession.sessionId },
    { requestId: 'queued' },
  ];
  host.dsh.kill('SIGSTOP');
  await Promise.all(
    cancels.map((args) => host.mcp.refused('session_cancel', args, 'host_unavailable')),
  ).finally(() => host.dsh.kill('SIGCONT'));

  await endlessStopped(byId.cwd);
  await endlessStopped(bySession.cwd);
  assert.deepEqual(await settled('by-id', 'by-id-next'), ['cancelled', 'completed']);
  assert.deepEqual(await settled('by-session', 'by-session-next'), ['cancelled', 'parked']);
  await host.model.open('ahead');
  assert.deepEqual(await settled('ahead', 'queued', 'last'), [
    'completed',
    'cancelled',
    'completed',
  ]);
  assert.deepEqual(await host.model.asked('cancelled in the queue'), []);
});

test('a log that cannot be read spoils only its own rows, is not read each second, and needs no read to cancel', async () => {
  const spoiled = await host.session({ requestId: 'spoiled', task: '@gate spoiled' });
  await submit(spoiled, 'spoiled-next', 'behind the spoiled');
  await host.session({ requestId: 'sound', task: '@gate sound' });
  await host.model.reached('@gate spoiled');
  await host.model.reached('@gate sound');
  await host.stop('SIGKILL');
  const file = logFile(host.home, spoiled);
  const [header, ...events] = readLog(file);
  const rubbish = Buffer.from('not a frame '.repeat(20));
  fs.writeFileSync(file, Buffer.concat([frame([header]), rubbish, frame(events)]));
  await host.start();

  const requestIds = ['spoiled', 'sound'];
  const [bad, good] = (await call('session_poll', { requestIds, waitMs: 0 })).requests;
  assert.deepEqual([bad.requestId, bad.status, good.status], ['spoiled', 'pending', 'interrupted']);
  assert.match(JSON.stringify(bad.error), /corrupt/);
  const { sessions } = await call('session_poll', { sessionIds: [spoiled, good.sessionId] });
  assert.ok(sessions[0].error && !sessions[1].error, JSON.stringify(sessions));

  // A slow machine can only lower this count.
  const before = (await host.stats()).hostCalls;
  await sleep(10_000);
  const reads = (await host.stats()).hostCalls - before;
  assert.ok(reads <= 6, `${reads} calls to dsh`);

  for (const requestId of ['spoiled', 'spoiled-next'])
    assert.equal((await call('session_cancel', { requestId })).cancelled, true);
  await host.killRice();
  assert.deepEqual(await host.mcp.statuses('spoiled', 'spoiled-next'), ['cancelled', 'cancelled']);
});
