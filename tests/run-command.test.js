// `rice run` against a server that is already running, in a pipe and on a terminal.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { Stdio, launch } from './clients/process.js';
import { checkout, git, read } from './support/checkout.js';
import { RICE, useHost } from './support/host.js';
import { MODERN } from './support/mcp.js';
import { png } from './support/png.js';
import { tool } from './support/script.js';
import { until } from './support/wait.js';

const host = useHost();

const riceRun = (cwd, args, input) => host.cli(['run', ...args], { cwd, input });
const result = (requestId) => host.mcp.call('session_result', { requestId });
const inPipe = (t, cwd, args) => launch(t, RICE, ['run', ...args], { cwd, env: host.env });

async function json(cwd, args) {
  const { code, stdout, stderr } = await riceRun(cwd, ['--json', ...args]);
  assert.ok(stdout, stderr);
  return { exit: code, ...JSON.parse(stdout) };
}

function onTerminal(t, cwd, command) {
  const keyboard = path.join(import.meta.dirname, 'support/keyboard.py');
  const running = launch(t, 'python3', [keyboard, ...command], { cwd, env: host.env });
  return Object.assign(running, { type: (keys) => running.child.stdin.write(keys) });
}

test('a task from standard input fails its check once, is repaired and lands', async () => {
  const cwd = checkout(host);
  const task = '@bash echo 1 > n.txt\n@later\n@bash echo 2 > n.txt\n@then\n@echo Now it is 2.';
  const { code, stdout, stderr } = await riceRun(cwd, ['--verify', 'grep 2 n.txt'], task);
  assert.equal(code, 0, stderr);
  assert.equal(stdout, 'Now it is 2.\n\n1 file changed (+1 -0), applied:\n  n.txt\n');
  assert.match(stderr, /^\[\d+s\] \w+/m);
  assert.match(stderr, /`grep 2 n.txt` passed on attempt 2\nok after /);
  assert.ok(!stderr.includes('\x1b') && !stderr.includes('\r'));
  assert.equal(read(cwd, 'n.txt'), '2\n');
});

test('a task that never passes exits 1, shows why, and leaves the folder untouched', async () => {
  const cwd = checkout(host);
  const check = ['--verify', 'echo still $((1 + 1)) red; exit 3', '--retries', '0'];
  const { code, stdout, stderr } = await riceRun(cwd, [...check, '@bash echo 1 > n.txt']);
  assert.equal(code, 1);
  assert.match(stdout, /held, not applied:\n {2}n.txt\n$/);
  assert.match(stderr, /exit code 3 on attempt 1\n {2}\| still 2 red\nnot ok \(verify\)/);
  assert.equal(git(cwd, 'status', '--short'), '');

  const [, session] = /rice run --session (\S+)/.exec(stderr);
  assert.equal((await riceRun(host.dir, ['--session', session, 'Keep it.'])).code, 0);
  assert.equal(read(cwd, 'n.txt'), '1\n');
});

test('bad input exits 2 and sends nothing', async () => {
  const cwd = host.folder();
  const sent = (await host.model.requests()).length;
  for (const [args, message] of [
    [[], /there is no task/],
    [['--timeout', 'soon', 'x'], /--timeout/],
    [['-C', 'missing', 'x'], /--cwd missing: No such file/],
    [['--schema', 'missing.json', 'x'], /--schema missing.json: No such file/],
    [['--schema', '{"type": 7}', 'x'], /not a valid JSON Schema/],
    [['--model', 'none', 'x'], /none/],
    [['--in-place', '--no-apply', 'x'], /cannot be used with/],
  ]) {
    const { code, stdout, stderr } = await riceRun(cwd, args);
    assert.deepEqual([code, stdout], [2, ''], stderr);
    assert.match(stderr, message);
  }
  assert.equal((await json(cwd, [''])).code, 'invalid_argument');
  assert.equal((await host.model.requests()).length, sent);
});

test('paths are relative to where the command is typed', async () => {
  const here = checkout(host, { 'project/a.txt': '', 'shot.png': png() });
  const cache = host.folder();
  const paths = ['-C', 'project', '--writable', path.relative(here, cache), '--attach', 'shot.png'];
  const task = `@bash echo 1 | tee made.txt ${cache}/made.txt`;
  const { code, stdout, stderr } = await riceRun(here, [...paths, task]);
  assert.equal(code, 0, stderr);
  assert.match(stdout, /\n {2}project\/made.txt\n$/);
  assert.equal(read(cache, 'made.txt'), '1\n');
  assert.equal((await host.model.reached(task)).images, 1);
});

test('the flags for the model, the changes and the limits reach the job', async () => {
  const cwd = checkout(host);
  const outside = `touch ${host.folder()}/allowed`;
  const [held, inPlace, readOnly, allowed, ...limited] = await Promise.all(
    [
      ['--no-apply', '-m', 'deepseek-v4-pro', '--preset', 'standard', '@bash touch held'],
      ['-C', host.folder(), '--in-place', '--verify', 'false', '--retries', '0', '@bash touch a'],
      ['--permission', 'read-only', '@bash touch refused'],
      ['--allow', outside, `@approve ${outside}`],
      ['--timeout', '500ms', '@gate never'],
      ['--max-steps', '2', '@bash true\n@again'],
      ['--max-tokens', '500', '@bash true\n@again'],
    ].map((args) => json(cwd, args)),
  );
  assert.deepEqual([held.exit, held.diff.state, held.model.model], [0, 'held', 'deepseek-v4-pro']);
  assert.deepEqual([inPlace.exit, inPlace.diff.state], [1, 'applied']);
  assert.equal(readOnly.filesChanged, undefined);
  assert.ok(!fs.existsSync(`${cwd}/held`) && !fs.existsSync(`${cwd}/refused`));
  assert.ok(allowed.ok && fs.existsSync(outside.slice('touch '.length)));
  assert.deepEqual(
    limited.map((job) => [job.exit, job.limit]),
    ['maxSeconds', 'maxSteps', 'maxTokens'].map((limit) => [1, limit]),
  );
});

test('a large output and a long answer are printed whole', async () => {
  const cwd = checkout(host, {
    'schema.json': '{"type": "array", "items": {"type": ["string", "null"]}}',
  });
  const output = [
    null,
    ...Array.from({ length: 3000 }, (_, at) => `${at} é "ü" ${'x'.repeat(30)}`),
  ];
  const task = tool('rice_report', { output: JSON.stringify(output) });
  const args = ['--schema', 'schema.json', '--request-id', 'large', '-'];
  assert.deepEqual(JSON.parse((await riceRun(cwd, args, task)).stdout), output);
  assert.deepEqual(
    JSON.parse((await riceRun(cwd, ['--json', ...args], task)).stdout).output,
    output,
  );

  const { stdout } = await riceRun(cwd, ['@kb 100']);
  assert.equal(stdout.length, 100 * 1024);
});

test('--detach and --wait leave the job running, and --after waits for it', async (t) => {
  const cwd = checkout(host);
  const task = '@gate detached\n@bash touch first';
  const id = (await riceRun(cwd, ['--detach', task])).stdout.trim();
  const joined = await riceRun(cwd, ['--request-id', id, '--wait', '200ms', task]);
  assert.equal(joined.code, 4);
  assert.match(joined.stderr, /the job goes on/);

  const next = inPipe(t, cwd, ['--after', id, '--verify', 'test -e first', 'Then this.']);
  await until('it to wait', () => /\] waiting/.test(next.stderr));
  await host.model.open('detached');
  assert.equal(await next.ended, 0, next.stderr);
});

test('with no terminal, an approval is shown and nothing allows it', async () => {
  const marker = path.join(host.folder(), 'marker');
  const args = ['--approval-timeout', '3s', `@approve touch ${marker}`];
  const { code, stderr } = await riceRun(host.folder(), args, 'y\n');
  assert.equal(code, 1);
  assert.ok(stderr.includes(`command: touch ${marker}\n`), stderr);
  assert.match(stderr, /no terminal to ask on[^]*not ok \(unanswered\)/);
  assert.ok(!fs.existsSync(marker));
});

test('on a terminal it draws a progress line, and asks about approvals and questions', async (t) => {
  const log = path.join(host.folder(), 'log');
  const steps = ['once', 'refused', 'often', 'often'].map(
    (word) => `@approve echo ${word} >> ${log}`,
  );
  const cwd = checkout(host, {
    task: `@gate typed\n${[...steps, '@ask Which \x1b[2Jone?'].join('\n@then\n')}`,
  });
  const screen = onTerminal(t, cwd, ['sh', '-c', 'exec "$0" run < task', RICE]);
  await screen.printed(/\r.*working: .*steps.*tokens/);
  screen.type('y\n');
  await screen.printed(/y\r\n/);
  await host.model.open('typed');

  await screen.printed(/echo once [^]*Allow it\?/);
  screen.type('yes please\n');
  await screen.printed(/yes please\r\nAllow it\?/);
  assert.ok(!fs.existsSync(log), 'neither a line typed ahead nor an unclear one allows');
  screen.type('y\n');
  await screen.printed(/command: echo refused [^]*Allow it\?/);
  screen.type('no: not that word\n');
  await screen.printed(/command: echo often [^]*Allow it\?/);
  screen.type('a\n');
  await screen.printed(/Which .*one\?[^]*2\. B[^]*own answer:/);
  screen.type('2\n');

  assert.equal(await screen.ended, 0, screen.stdout);
  assert.equal(fs.readFileSync(log, 'utf8'), 'once\noften\noften\n');
  assert.match(screen.stdout, /tool-result: .*"B"/);
  assert.ok(!screen.stdout.includes('\x1b[2Jone'));
  assert.match(JSON.stringify(await host.model.requests()), /not that word/);
});

test('a prompt ends when its approval times out', async (t) => {
  const command = [RICE, 'run', '--approval-timeout', '3s', '@approve true'];
  const screen = onTerminal(t, host.folder(), command);
  assert.equal(await screen.ended, 1);
  assert.match(screen.stdout, /Allow it\?[^]*it timed out[^]*not ok \(unanswered\)/);
});

test('Ctrl-C cancels the job, and nothing lands', async (t) => {
  const cwd = checkout(host);
  const task = '@bash touch half\n@then\n@approve true';
  const screen = onTerminal(t, cwd, [RICE, 'run', '--request-id', 'stopped', task]);
  await screen.printed(/Allow it\?/);
  screen.type('\x03');
  assert.equal(await screen.ended, 130, screen.stdout);
  assert.equal((await result('stopped')).status, 'cancelled');
  assert.equal(git(cwd, 'status', '--short'), '');
});

test('SIGTERM cancels the job, and a closed terminal does not', async (t) => {
  for (const [signal, end, status] of [
    ['SIGTERM', 130, 'cancelled'],
    ['SIGHUP', 'SIGHUP', 'completed'],
  ]) {
    const running = inPipe(t, host.folder(), ['--request-id', signal, `@gate ${signal}`]);
    await host.model.reached(`@gate ${signal}`);
    running.child.kill(signal);
    assert.equal(await running.ended, end);
    await host.model.open(signal);
    await until(status, async () => (await result(signal)).status === status);
  }
});

test('job_run over stdio works in the folder of that process, unless that is the home', async (t) => {
  const cwd = host.folder();
  const call = async (env, args) => {
    const client = Object.assign(new Stdio(), {
      revision: MODERN,
      process: launch(t, RICE, ['stdio'], { cwd, env: { ...host.env, ...env } }),
    });
    const { content } = await client.request('tools/call', { name: 'job_run', arguments: args });
    return JSON.parse(content[0].text);
  };
  const first = await call({}, { task: '@bash touch made' });
  assert.deepEqual(first.filesChanged, [path.join(cwd, 'made')]);
  assert.equal((await call({}, { task: 'More.', sessionId: first.sessionId })).ok, true);
  const other = host.folder();
  const named = await call({}, { task: '@bash touch made', cwd: other });
  assert.deepEqual(named.filesChanged, [path.join(other, 'made')]);
  assert.match((await call({ HOME: cwd }, { task: 'No.' })).error, /cwd/);
});

test('it rides out a kill of rice', async (t) => {
  const cwd = checkout(host);
  const task = '@gate killed\n@bash touch made';
  const running = inPipe(t, cwd, ['--verify', 'test -e made', task]);
  await host.model.reached(task);
  await host.killRice();
  await host.model.open('killed');
  assert.equal(await running.ended, 0, running.stderr);
  assert.ok(fs.existsSync(path.join(cwd, 'made')));
  assert.equal((await host.model.asked(task)).length, 1);
  assert.ok(!fs.existsSync(path.join(host.state, 'on-demand.log')));
});
