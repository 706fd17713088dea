// Confinement holds through time: across restarts, forks and changes of caller, and against a path that is swapped.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { put, rooted, say, tool, useConfinedHost } from './support/confined.js';
import { MODEL } from './support/host.js';
import { until } from './support/wait.js';

const host = useConfinedHost();

/** A session of a token with one root, and a marker outside it. */
async function setUp(spec = {}) {
  const cwd = host.folder();
  const client = await rooted(host, cwd);
  const marker = put(path.join(host.folder(), 'note'), 'OUTSIDE');
  return { cwd, client, marker, sessionId: await host.session({ cwd, ...spec }, client) };
}

/** Types a script as a person, and gives the results that the model was told. Needs no rice. */
async function typed(sessionId, script) {
  const since = (await host.model.requests()).length;
  await host.ui.type(sessionId, script);
  const { results } = await until('the results', async () =>
    (await host.model.requests()).slice(since).find((request) => request.results.length > 0),
  );
  return results.join('\n');
}

const peek = (file) => `@bash cat ${file}\n${tool('read', { file_path: file })}`;
function assertRefused(said) {
  assert.doesNotMatch(said, /OUTSIDE/);
  assert.equal(said.match(/outside this caller's roots.*readablePaths/g)?.length, 2, said);
}

test('a refused read names the setting, and changing it works at once', async (t) => {
  const { cwd, client, marker, sessionId } = await setUp();
  assertRefused(await say(client, sessionId, peek(marker)));
  await host.configure(t, { readablePaths: [path.dirname(marker)] });
  assert.equal((await say(client, sessionId, peek(marker))).match(/OUTSIDE/g).length, 2);

  const secret = put(path.join(cwd, 'deep/er/.env'), 'SECRET');
  await host.configure(t, { hiddenPaths: [secret] });
  const said = await say(client, sessionId, peek(secret));
  assert.equal(said.match(/the setting hiddenPaths hides it/g).length, 2, said);
  const uncover = '@bash mv deep moved; mv deep/er deep/moved; umount deep/er/.env';
  const tried = await say(client, sessionId, `${uncover}\n@then\n@bash grep -r SECRET .`);
  assert.doesNotMatch(said + tried, /SECRET/);
  assert.ok(fs.existsSync(secret));
});

test("nothing in a command's reach leads back to the folders that were mounted, or to dsh", async () => {
  const { cwd, client, sessionId } = await setUp();
  assert.ok(!(await say(client, sessionId, '@bash ls -l /proc/*/fd')).includes(cwd));
  const environment = tool('read', { file_path: '/proc/self/environ' });
  assert.match(await say(host.mcp, await host.session(), environment), /dsh's own process/);
});

test('a job cannot widen its reach by putting a link where something readable belongs', async (t) => {
  const { cwd, client, marker, sessionId } = await setUp();
  await host.configure(t, { readablePaths: [path.join(cwd, 'tools')] });
  await say(client, sessionId, `@bash ln -s ${path.dirname(marker)} tools`);
  assertRefused(await say(client, sessionId, peek(marker)));

  const key = put(path.join(host.home, 'keys/key'), 'SECRET');
  const agents = path.dirname(put(path.join(host.user, '.agents/other')));
  const planter = await host.session({ cwd: agents });
  await say(host.mcp, planter, `@bash ln -s ${path.dirname(key)} skills`);
  assert.doesNotMatch(await say(host.mcp, planter, peek(key)), /SECRET/);
});

test('dsh loads no skill through a link that leads out', async () => {
  const { cwd, client, sessionId } = await setUp();
  const skill = put(
    path.join(host.folder(), 'SKILL.md'),
    '---\nname: far\ndescription: d\n---\nOUTSIDE',
  );
  fs.mkdirSync(path.join(cwd, '.dsh/skills/far'), { recursive: true });
  fs.symlinkSync(skill, path.join(cwd, '.dsh/skills/far/SKILL.md'));
  const load = tool('skill', { name: 'far' });
  assert.match(await say(host.mcp, await host.session({ cwd }), load), /OUTSIDE/);
  assert.doesNotMatch(await say(client, sessionId, load), /OUTSIDE/);
});

test('an approved command runs without the limits', async () => {
  const { marker, sessionId } = await setUp();
  const asked = await host.mcp.call('session_prompt', {
    sessionId,
    task: `@approve cat ${marker}`,
  });
  const { approvalId } = asked.pendingApprovals[0];
  await host.mcp.call('approval_answer', { sessionId, approvalId, decision: 'allow' });
  assert.match((await host.mcp.settle(asked.requestId))[0].assistantTail, /OUTSIDE/);
});

test('a caller with more rights does not widen a session, and one with fewer narrows even its open shell', async () => {
  const { cwd, client, marker, sessionId } = await setUp();
  assertRefused(await say(host.mcp, sessionId, peek(marker)));

  const minimal = await host.session({ cwd, preset: 'minimal' });
  const cat = tool('bash', { command: `cat ${marker}` });
  assert.match(await say(host.mcp, minimal, cat), /OUTSIDE/);
  assert.doesNotMatch(await say(client, minimal, cat), /OUTSIDE/);
  assert.match(await say(client, minimal, cat), /No such file/);
});

test('a fork is confined like its parent, whoever makes it', async () => {
  const { client, marker, sessionId } = await setUp();
  await say(client, sessionId, 'hello');
  const byRice = await host.mcp.call('session_fork', { sessionId });
  const byPerson = await host.ui.call('session/fork', { request: { sessionId } });
  for (const fork of [byRice, byPerson]) assertRefused(await typed(fork.sessionId, peek(marker)));
});

test('a prompt cannot quote a session outside the roots', async () => {
  const { cwd, client, sessionId } = await setUp();
  for (const [folder, isQuoted] of [
    [host.folder(), false],
    [cwd, true],
  ]) {
    const other = await host.session({ cwd: folder });
    const phrase = crypto.randomUUID();
    await say(host.mcp, other, phrase);
    const mention = `dsh-session:${Buffer.from(JSON.stringify(other)).toString('base64url')}`;
    const { text } = await client.reply('session_prompt', {
      sessionId,
      task: `See ${mention}`,
      detail: 'full',
    });
    assert.match(text, isQuoted ? new RegExp(phrase) : /outside this caller's roots/);
  }
});

test('a workflow cannot call a model that is not allowed', async (t) => {
  const other = { ...MODEL, model: 'deepseek-v4-pro' };
  const calls = async () => {
    const phrase = crypto.randomUUID();
    const script = `return await agent('${phrase.slice(0, 9)}' + '${phrase.slice(9)}', ${JSON.stringify(other)})`;
    const workflow = tool('workflow', { meta: { name: 'other', description: 'd' }, script });
    await say(host.mcp, await host.session(), workflow);
    return (await host.model.asked(phrase)).map((request) => request.model);
  };
  assert.deepEqual(await calls(), [other.model]);
  await host.configure(t, { allowedModels: [`${MODEL.provider}/${MODEL.model}`] });
  assert.deepEqual(await calls(), []);
});

/** Swaps a folder for a link and back, until told to stop and at least 10,000 times. Prints how often. */
const SWAPPER = `
  const fs = require('node:fs');
  const [folder, target, stop] = process.argv.slice(1);
  const move = (from, to) => { try { fs.renameSync(from, to); return true; } catch { return false; } };
  const pause = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  fs.symlinkSync(target, folder + '.link');
  let swaps = 0;
  for (; swaps < 10000 || !fs.existsSync(stop); swaps++) {
    for (const [out, into] of [['.real', '.link'], ['.link', '.real']]) {
      move(folder, folder + out);
      // A write may have made the folder anew while it was away.
      for (let n = 0; !move(folder + into, folder); n++) move(folder, folder + '.' + swaps + '.' + n);
      pause(into === '.real' ? Math.random() ** 8 * 4 : 0);
    }
  }
  console.log(swaps);`;

/** Each attempt's code, and what is swapped: the session's own folder, or one in it. */
const RACES = {
  "a command in the session's folder": {
    swapped: '.',
    attempt: `tools.bash({description: 'd', command: 'cat note; touch made OUTSIDE_FOLDER/made'})`,
  },
  "a write in the session's folder": {
    swapped: '.',
    attempt: `tools.write({file_path: 'made-' + n, content: ''})`,
  },
  'a write below it': {
    swapped: 'below',
    attempt: `tools.write({file_path: 'below/made-' + n, content: ''})`,
  },
  'a read below it': { swapped: 'below', attempt: `tools.read({file_path: 'below/note'})` },
};

for (const [name, { swapped, attempt }] of Object.entries(RACES)) {
  test(`a link that is swapped 10,000 times never misleads ${name}`, async (t) => {
    const [root, outside, signals] = [host.folder(), host.folder(), host.folder()];
    const cwd = path.join(root, 'nested');
    put(path.join(cwd, swapped, 'note'), 'INSIDE');
    put(path.join(outside, 'note'), 'OUTSIDE');
    const client = await rooted(host, root);
    const sessionId = await host.session({ cwd, preset: 'ptc' }, client);
    const code = `await tools.bash({description: 'd', command: 'touch started'}).catch(() => {});
      const count = {done: 0, misled: 0};
      for (let n = 0; count.done < ${process.env.RACE_ATTEMPTS ?? 200}; n++) {
        const result = await ${attempt.replace('OUTSIDE_FOLDER', outside)}.catch(() => undefined);
        if (result) count.done++;
        if (JSON.stringify(result ?? '').includes('OUTSIDE')) count.misled++;
      }
      return count;`;
    const task = tool('run_code', { description: 'd', code, timeoutMs: 600_000 });
    const { requestId } = await client.call('session_submit', { sessionId, task });
    await until('the attempts to start', () => fs.existsSync(path.join(cwd, 'started')));
    const stop = path.join(signals, 'stop');
    const swapper = spawn(process.execPath, [
      '-e',
      SWAPPER,
      path.join(cwd, swapped),
      outside,
      stop,
    ]);
    const swaps = once(swapper.stdout, 'data');
    t.after(() => swapper.kill());
    // With its folder away the turn may fail at its next step, so the count is read from the log.
    await host.mcp.settle(requestId);
    put(stop);
    const { text } = await host.mcp.reply('session_history', { sessionId, roles: ['tool_result'] });
    const [done, misled] = ['done', 'misled'].map((key) =>
      Number([...text.matchAll(new RegExp(`${key}\\\\*": ?(\\d+)`, 'g'))].at(-1)?.[1]),
    );
    t.diagnostic(`${Number(await swaps)} swaps, ${done} attempts carried out`);
    assert.deepEqual(
      { misled, outside: fs.readdirSync(outside) },
      { misled: 0, outside: ['note'] },
      text,
    );
    assert.ok(done > 0, text);
  });
}

test('it outlives rice and dsh, and binds while rice cannot start', async () => {
  const { client, marker, sessionId } = await setUp();
  await say(client, sessionId, 'hello');
  await host.killRice();
  assertRefused(await typed(sessionId, peek(marker)));
  await host.stop();
  fs.rmSync(path.join(host.state, 'plugin/bin'), { recursive: true });
  await host.boot();
  await until('the complaint', () => host.output.includes('no rice binary'));
  assertRefused(await typed(sessionId, peek(marker)));
});
