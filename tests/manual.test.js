// The docs against the product: their links, commands and tables, and the claims that no other file tests.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { launch } from './clients/process.js';
import { checkout, read } from './support/checkout.js';
import { put, rooted, say, useConfinedHost } from './support/confined.js';
import { PLUGIN, RICE, ROOT, run } from './support/host.js';
import { MODERN, send } from './support/mcp.js';
import { goal, script, subagent, tool } from './support/script.js';
import { standIn } from './support/stand-in.js';
import { until } from './support/wait.js';

const host = useConfinedHost({ defaultWaitMs: 120_000 });
const call = (name, args) => host.mcp.call(name, args);
const jobRun = (args) => call('job_run', { cwd: host.folder(), ...args });
const json = async (...args) => JSON.parse(await host.rice(...args, '--json'));

const PAGES = fs.globSync(['*.md', 'docs/*.md'], { cwd: ROOT });
const page = (name) => fs.readFileSync(path.join(ROOT, name), 'utf8');
const all = (text, pattern) => [...text.matchAll(pattern)].map(([, found]) => found);
const codeIn = (text) => all(text, /`([^`\n]+)`/g);
const linksIn = (text) => all(text, /\]\((?!https:)([^)]+)\)/g);

/** The cells of each row of the table whose heading starts with `start`. */
function table(name, start) {
  const [, rest] = page(name).split(`\n| ${start} |`);
  assert.ok(rest, `${name} has no table of ${start}`);
  const rows = rest.split('\n\n')[0].trimEnd().split('\n').slice(2);
  return rows.map((row) =>
    row
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim()),
  );
}

test('every link leads to a file and a heading, and every path in the checkout exists', () => {
  const anchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-');
  for (const name of PAGES) {
    for (const link of linksIn(page(name))) {
      const [file, heading] = link.split('#');
      const target = file ? path.join(path.dirname(name), file) : name;
      assert.ok(fs.existsSync(path.join(ROOT, target)), `${name}: ${link}`);
      if (heading)
        assert.ok(
          all(page(target), /^#+ (.*)/gm)
            .map(anchor)
            .includes(heading),
          `${name}: ${link}`,
        );
    }
    for (const file of all(page(name), /`((?:src|tests|scripts|benches|config)\/[\w./-]+)`/g))
      assert.ok(fs.existsSync(path.join(ROOT, file)), `${name}: ${file}`);
  }
});

test('the two READMEs have the same sections, links, code and figures', () => {
  const [english, chinese] = ['README.md', 'README.zh.md'].map((name) => {
    const text = page(name);
    return {
      sections: text.match(/^#+ /gm),
      links: linksIn(text).filter((link) => !link.startsWith('README')),
      code: [...new Set(codeIn(text))].sort(),
      commands: all(text, /^```\w+\n([^]*?)^```/gm).map((block) => block.replace(/ +# .*/g, '')),
      figures: text.match(/\d+([.,]\d+)*/g).sort(),
    };
  });
  assert.deepEqual(chinese, english);
});

test('the table of commands has every command, and every flag in the pages on commands exists', async () => {
  const listed = (help) =>
    all(help.split('Commands:')[1]?.split('\n\n')[0] ?? '', /^ {2}(?!help)(\w+)/gm);
  const names = listed(await host.rice('--help'));
  const documented = table('docs/commands.md', 'Command').flatMap(([cell]) => codeIn(cell));
  assert.deepEqual(documented.map((usage) => usage.split(' ')[0]).sort(), names.toSorted());

  let helps = '';
  for (const name of names) {
    const help = await host.rice(name, '--help');
    helps += help;
    for (const action of listed(help)) helps += await host.rice(name, action, '--help');
  }
  const flags = (text) => all(text, /(?<![\w-])(--[a-z][a-z-]*)/g);
  const known = new Set([...flags(helps), '--user']); // The last is systemd's.
  for (const name of ['commands', 'rice-run', 'service', 'other-machines', 'changes'])
    assert.deepEqual(
      flags(page(`docs/${name}.md`)).filter((flag) => !known.has(flag)),
      [],
      name,
    );
});

test('each toolset has as many tools as its row says, and limits no rights', async () => {
  for (const [name, count] of table('docs/clients.md', 'Toolset | Tools')) {
    const client = await host.client(host.token, undefined, `?toolset=${codeIn(name)}`);
    assert.equal((await client.request('tools/list')).tools.length, Number(count), name);
    assert.ok((await client.call('bridge_describe')).total > 0);
  }
});

test('the table of problems has every problem', () => {
  const source = fs.globSync('src/domain/**/*.rs', { cwd: ROOT }).map(page).join('');
  const [, variants] = /pub enum Problem \{([^}]+)/.exec(source);
  assert.deepEqual(
    table('docs/jobs.md', 'problem')
      .flatMap(([cell]) => codeIn(cell))
      .sort(),
    all(variants, /^ +(\w+),/gm)
      .map((name) => name.replace(/\B[A-Z]/g, '_$&').toLowerCase())
      .sort(),
  );
});

test('/metrics has the metrics of its table, with their types and labels', async () => {
  await jobRun({ task: '@bash touch made', verify: 'false', retries: 0 });
  const headers = { authorization: `Bearer ${host.token}` };
  const text = await (await fetch(new URL('/metrics', host.url), { headers })).text();
  const served = [...text.matchAll(/^# TYPE (\w+) (\w+)/gm)].map(([, name, type]) => {
    const [, labels = ''] = new RegExp(`^${name}(?:_total|_count)?(\\{.*\\})? `, 'm').exec(text);
    return `${name}${type === 'counter' ? '_total' : ''} ${type} ${all(labels, /(\w+)="/g)}`;
  });
  const documented = table('docs/operating.md', 'metric').flatMap(([names, type, labels]) =>
    codeIn(names).map((name) => `${name} ${type} ${codeIn(labels)}`),
  );
  assert.deepEqual(documented.sort(), served.sort());
});

test('there are no prompts, logging or CORS, and arguments that were removed are refused', async () => {
  const { prompts, logging } = host.mcp.server.capabilities;
  assert.deepEqual([prompts, logging], [undefined, undefined]);
  const origin = { origin: new URL(host.url).origin };
  const replies = await Promise.all([
    host.mcp.start('ping', {}, { headers: origin }).done,
    send(host.url, {
      method: 'OPTIONS',
      headers: { ...origin, 'access-control-request-method': 'POST' },
    }).done,
  ]);
  assert.equal(replies[0].status, 200);
  for (const { headers } of replies)
    assert.doesNotMatch(Object.keys(headers).join(), /access-control/);
  for (const name of ['includeCold', 'coldScanMax', 'titleSearch'])
    await host.mcp.refused('session_list', { [name]: 1 }, 'invalid_argument', new RegExp(name));
});

test("job_run isolates all but a read-only job, and takes the caller's ceiling", async () => {
  const cwd = checkout(host);
  const reader = await host.client(await host.newToken('reader', '--permission', 'read-only'));
  const look = { cwd, task: '@bash pwd' };
  const inPlace = await reader.call('job_run', look);
  assert.equal((await call('session_meta', { sessionId: inPlace.sessionId })).sandbox, 'read-only');
  assert.equal(inPlace.assistantTail.trim(), `tool-result: ${cwd}`);
  const copied = await json('run', '-C', cwd, '--permission', 'read-only', '--isolate', look.task);
  assert.ok(copied.assistantTail.includes(host.copies), copied.assistantTail);
  const { workspaces } = await call('workspace_list');
  assert.ok(!workspaces.some(({ sessionIds }) => sessionIds?.includes(copied.sessionId)));
});

test('a follow-up keeps the apply of the job before it', async () => {
  const cwd = checkout(host);
  const { sessionId } = await jobRun({ cwd, task: '@bash touch first', apply: false });
  const { ok, diff } = await call('job_run', { sessionId, task: '@bash touch second' });
  assert.deepEqual([ok, diff.state, diff.files, read(cwd, 'second')], [true, 'held', 2, undefined]);
});

test('a final message counts as the output, and a check that the sandbox refuses says so', async () => {
  const outputSchema = '{"type": "object", "required": ["n"]}';
  assert.deepEqual((await jobRun({ task: '@echo {"n": 1}', outputSchema })).output, { n: 1 });
  const { verify } = await jobRun({ task: 'nothing', verify: `touch ${host.folder()}/outside` });
  assert.deepEqual([verify.sandboxDenied, verify.attempts], [true, 3]);
});

test('a job that was delegated and left running is cancelled before the check', async () => {
  const task = tool('rice_job_run', { task: '@gate never', requestId: 'left', waitMs: 0 });
  assert.equal((await jobRun({ task, verify: 'true' })).ok, true);
  assert.deepEqual(await host.mcp.statuses('left'), ['cancelled']);
});

test('maxJobSeconds binds a task, which then is completed and not ok', async (t) => {
  await host.configure(t, { maxJobSeconds: 1 });
  const client = await host.client(host.token, MODERN);
  const extensions = { 'io.modelcontextprotocol/tasks': {} };
  const _meta = { 'io.modelcontextprotocol/clientCapabilities': { extensions } };
  const job = { sessionId: await host.session(), task: '@gate never' };
  const { taskId } = await client.request('tools/call', {
    name: 'session_prompt',
    arguments: job,
    _meta,
  });
  const [{ ok, limit }] = await host.mcp.settle(taskId);
  const { done } = client.start(
    'tasks/get',
    { taskId, _meta },
    { headers: { 'mcp-name': taskId } },
  );
  assert.deepEqual(
    [ok, limit, JSON.parse((await done).text).result.status],
    [false, 'maxSeconds', 'completed'],
  );
});

test('a goal that is blocked gave up', async () => {
  const task = goal('@echo one', '@later', '@echo two', '@later', '@goal-blocked no key');
  const { problems, error } = await call('session_prompt', {
    sessionId: await host.session(),
    task,
  });
  assert.deepEqual(problems, ['gave_up']);
  assert.match(error, /no key/);
});

test("a job that is removed from the queue in dsh's UI is parked, and rice run then exits 6", async (t) => {
  const sessionId = await host.session({ requestId: 'ahead', task: '@gate ahead' });
  await host.model.reached('@gate ahead');
  const { messageId } = await call('session_submit', {
    sessionId,
    requestId: 'removed',
    task: 'later',
  });
  const request = { sessionId, itemId: messageId, action: { kind: 'remove' } };
  await host.ui.call('session/updateQueue', { request });
  assert.equal((await host.mcp.settle('removed'))[0].status, 'parked');

  const running = launch(t, RICE, ['run', '--session', sessionId, 'behind'], { env: host.env });
  await until('it to wait', () => /\] waiting/.test(running.stderr));
  await call('session_cancel', { sessionId });
  assert.equal(await running.ended, 6, running.stderr);
});

test('a cancel of the session keeps the schedule of a settled job, and one by id ends it', async () => {
  const sessionId = await host.session();
  const task = tool('schedule_create', { title: 'hourly', prompt: 'again', after_seconds: 3600 });
  const { requestId } = await call('session_prompt', { sessionId, task });
  await call('session_cancel', { sessionId });
  assert.match(await say(host.mcp, sessionId, '@tool schedule_list'), /hourly/);
  await call('session_cancel', { requestId });
  assert.doesNotMatch(await say(host.mcp, sessionId, '@tool schedule_list'), /hourly/);
});

test('a result has the tool calls of its detail, and says when a list is cut', async () => {
  const task = script(
    ...Array.from({ length: 20 }, (_, n) => `@bash true ${n} ${'x'.repeat(200)}`),
  );
  const summary = await call('session_prompt', { sessionId: await host.session(), task });
  assert.deepEqual([summary.toolCallNames[0], summary.toolCalls], ['bash', undefined]);
  assert.match(summary.evidenceTruncated, /events/);
  const normal = await call('session_result', { requestId: summary.requestId, detail: 'normal' });
  assert.deepEqual([normal.toolCallNames, normal.toolCalls[0].name], [undefined, 'bash']);
  assert.ok(normal.toolResults.length > 0);
});

test('where the ids do not fit a poll, a row has its index', async () => {
  const ids = Array.from({ length: 200 }, (_, n) => String(n).padEnd(200, 'x'));
  const rows = await host.mcp.settle(...ids);
  assert.deepEqual(
    rows.map((row) => row.index ?? ids.indexOf(row.requestId)),
    [...ids.keys()],
  );
  assert.ok(rows.some((row) => row.index !== undefined));
});

test('JPEG, WebP and GIF are known by their content, and a path may start with ~', async () => {
  const pixels = {
    jpeg: '/9j/2wBDAP//////////////////////////////////////////////////////////////////////////////////////wAALCAABAAEBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AN//Z',
    webp: 'UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==',
    gif: 'R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7',
  };
  const attachments = Object.entries(pixels).map(([name, data]) => {
    put(path.join(host.user, name), Buffer.from(data, 'base64'));
    return { path: `~/${name}` };
  });
  const job = { sessionId: await host.session(), task: '@images', attachments };
  assert.equal((await call('session_prompt', job)).assistantTail, 'images: 3');
});

test('a session reads through the bridge, unless a limited token drives it', async () => {
  const task = tool('rice_bridge_call', { endpoint: 'agentPresets/list' });
  assert.match(await say(host.mcp, await host.session(), task), /"presets"/);
  const cwd = host.folder();
  const client = await rooted(host, cwd);
  assert.match(await say(client, await host.session({ cwd }, client), task), /full access/);
});

test("with roots, AGENTS.md stays readable, and a command's /tmp lasts for that command", async (t) => {
  const files = [host.home, path.join(host.user, '.agents')].map((folder, n) =>
    put(path.join(folder, 'AGENTS.md'), `rule ${n}\n`),
  );
  t.after(() => files.forEach((file) => fs.rmSync(file)));
  const cwd = host.folder();
  const client = await rooted(host, cwd);
  const sessionId = await host.session({ cwd }, client);
  const first = `@bash cat ${files.join(' ')}; echo noted > /tmp/note; cat /tmp/note`;
  assert.match(await say(client, sessionId, first), /rule 0\nrule 1\nnoted/);
  assert.match(await say(client, sessionId, '@bash cat /tmp/note'), /No such file/);
});

test('rice logs marks calls, results, errors and subagents, and rice jobs takes each filter', async () => {
  const task = script(
    tool('write', { file_path: 'a', content: 'a' }),
    '@then',
    tool('read', { file_path: 'missing' }),
    '@then',
    subagent('@echo from below'),
  );
  const client = await host.client(await host.newToken('logged'));
  const sessionId = await host.session({ requestId: 'Marked', task }, client);
  await client.settle('Marked');
  const log = await host.rice('logs', 'Marked');
  assert.match(log, /^> write[^]*^< [^]*^> read[^]*^! [^]*^-- subagent \S+\nfrom below/m);

  const ids = async (...args) => (await json('jobs', ...args)).requests.map((row) => row.requestId);
  for (const filter of [
    ['--caller', 'logged'],
    ['--session', sessionId],
    ['--text', 'mARKED'],
  ]) {
    assert.deepEqual(await ids(...filter, '--ok', '--status', 'completed'), ['Marked']);
    assert.deepEqual(await ids(...filter, '--status', 'errored'), []);
  }
});

test('the example rejects an approval, answers a question and lands its job', async () => {
  const [cwd, outside] = [checkout(host), host.folder()];
  const task = script(
    `@approve touch ${outside}/never`,
    '@then',
    '@ask Which?',
    '@then',
    '@bash touch made',
  );
  const env = { ...host.env, RICE_URL: host.url, RICE_TOKEN: host.token };
  const example = path.join(ROOT, 'examples/delegate.js');
  const { code, stdout, stderr } = await run(process.execPath, [example, cwd, task], { env });
  assert.equal(code, 0, stdout + stderr);
  assert.deepEqual(JSON.parse(stdout).denied, [{ tool: 'bash', cause: 'rejected' }]);
  assert.deepEqual([read(cwd, 'made'), read(outside, 'never')], ['', undefined]);
});

test('rice diff gives a pipe the exact bytes, and rice backup replaces no file', async () => {
  const { requestId } = await jobRun({ task: `@bash printf '\\033[1m\\n' > bold` });
  assert.ok((await host.rice('diff', requestId)).endsWith('+\x1b[1m'));
  const taken = put(path.join(host.folder(), 'taken'), 'mine');
  assert.equal((await host.cli(['backup', taken])).code, 1);
  assert.equal(fs.readFileSync(taken, 'utf8'), 'mine');
});

test('service install --no-start only writes the unit, with three variables and service.env', async () => {
  const bin = host.folder();
  const systemctl = standIn(bin, 'systemctl');
  const dsh = path.join(bin, 'dsh');
  standIn(bin, 'dsh', 'echo 0.2.1-rc.2');
  const home = host.folder();
  put(path.join(home, 'profiles/web/package.json'), '{"dsh": {"profile": {"bundles": []}}}');
  const env = { ...host.env, PATH: bin, LANG: 'C', XDG_CONFIG_HOME: host.folder() };
  const args = ['service', 'install', '--no-start', '--home', home, '--dsh', dsh];
  const { stdout, stderr } = await host.cli(args, { env });
  const [, file] = /^Wrote (.*)\.$/m.exec(stdout) ?? assert.fail(stderr);
  const unit = fs.readFileSync(file, 'utf8');
  assert.deepEqual(all(unit, /^Environment="(\w+)=/gm), ['PATH', 'XDG_CACHE_HOME', 'LANG']);
  assert.ok(unit.includes(`EnvironmentFile=-${home}/rice/web/service.env\n`), unit);
  assert.match(unit, /^RestartSec=5$/m);
  assert.deepEqual(systemctl.calls(), []);
});

test('rice connect gives Gemini CLI a stdio server through its own command', async () => {
  const bin = host.folder();
  const gemini = standIn(bin, 'gemini');
  const { code, stderr } = await host.cli(['connect', 'gemini', '--apply'], {
    env: { ...host.env, PATH: bin },
  });
  assert.equal(code, 0, stderr);
  assert.match(
    gemini.calls().flat().join(' '),
    /^mcp add --scope user rice .+ -- stdio --name gemini/,
  );
});

test('each restriction that is in doubt takes the value of its row', async () => {
  const strictest = {
    http: false,
    selfToolsEnabled: false,
    authEnabled: true,
    requireConfinement: true,
    host: '127.0.0.1',
    allowedHosts: [],
    bridgeWriteAllowlist: [],
    attachmentAllowedHosts: [],
    maxDelegationDepth: 0,
    selfToolset: 'jobs',
    approvalControl: 'off',
  };
  // A value that is in force anyway is in no doubt.
  const config = Object.fromEntries(
    [...Object.keys(strictest), 'authToken'].map((key) => [key, 'other']),
  );
  const home = host.folder();
  put(
    path.join(home, 'profiles/web/cordis.patch.yml'),
    JSON.stringify([{ id: PLUGIN, name: 'another', config }]),
  );
  const { code, stdout, stderr } = await host.cli(['config', 'list', '--json', '--home', home]);
  assert.equal(code, 1);
  assert.match(stderr, /no other `name`/);
  assert.equal(JSON.parse(stdout).authTokenSet, false);
  for (const key of Object.keys(strictest))
    assert.deepEqual(JSON.parse(stdout)[key], strictest[key], key);
});

test('the panel cannot save while an overlay sets the config', async () => {
  host.patch([{ id: PLUGIN, config: { port: 0 } }]);
  await host.restart();
  const { status, value } = await host.operator('settings', { toolset: 'core' });
  assert.notEqual(status, 200, JSON.stringify(value));
  assert.equal((await call('dsh_status')).config.toolset, 'full');
});
