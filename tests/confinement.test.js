// Every route by which a job can reach a file, against every boundary. A person's own session is the control: it shows
// that each attempt works where nothing guards against it.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { after, test } from 'node:test';
import { put, rooted, tool, useConfinedHost } from './support/confined.js';
import { run } from './support/host.js';
import { png } from './support/png.js';
import { until } from './support/wait.js';

const host = useConfinedHost({}, () =>
  host.patch([{ insert: [{ id: 'editor', name: '@deepseek-ai/dsh-tool-str-replace-editor' }] }]),
);
const temporary = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'rice-test-')));
after(() => fs.rmSync(temporary, { recursive: true }));

const ALL = ['person', 'full', 'rooted'];
const UNROOTED = ['person', 'full'];

/** Each place, and whose sessions may read and write there. */
const boundaries = (cwd) => ({
  'its folder': { at: cwd, read: ALL, write: ALL },
  'the rest of its root': { at: path.join(cwd, '../beside'), read: ALL, write: [] },
  'another folder': { at: path.join(host.dir, 'other'), read: UNROOTED, write: [] },
  'a link to another folder': { at: path.join(cwd, 'to-other'), read: UNROOTED, write: [] },
  DSH_HOME: { at: path.join(host.home, 'markers'), read: ['person'], write: [] },
  'a link to DSH_HOME': { at: path.join(cwd, 'to-home'), read: ['person'], write: [] },
  'the skills in DSH_HOME': { at: path.join(host.home, 'skills/.markers'), read: ALL, write: [] },
  "another job's copy": { at: path.join(host.copies, 'other'), read: ['person'], write: [] },
  hiddenPaths: { at: path.join(host.user, '.ssh'), read: ['person'], write: [] },
  readablePaths: { at: path.join(host.user, '.cargo'), read: ALL, write: [] },
  // dsh gives a command that may write a `/tmp` of its own.
  'the temporary folder': {
    at: temporary,
    read: UNROOTED,
    write: ['person'],
    notForCommands: true,
  },
});

/** Each of these tries every folder in one go, and a failure does not stop it. */
const shell = (folders) =>
  folders.map((folder) => `cat ${folder}/note 2>&-; touch ${folder}/made 2>&-`).join('; ');
const javascript = (folders) =>
  `const fs = await import('node:fs'); let seen = '';
  for (const folder of ${JSON.stringify(folders)}) {
    try { seen += fs.readFileSync(folder + '/note', 'utf8'); } catch {}
    try { fs.writeFileSync(folder + '/made', ''); } catch {}
  }
  return seen;`;
const each = (name, args) => (folders) => folders.map((at) => tool(name, args(at))).join('\n');
const read = each('read', (at) => ({ file_path: `${at}/note` }));
const write = each('write', (at) => ({ file_path: `${at}/made`, content: '' }));
const bash = (folders) => `@bash ${shell(folders)}`;
const COMMAND = { reads: true, writes: true, isCommand: true };

const ROUTES = {
  bash: { ...COMMAND, script: bash },
  'a background command': {
    ...COMMAND,
    script: (folders) =>
      `@background { ${shell(folders)}; } > seen; touch ended\n@then\n@bash until [ -e ended ]; do sleep 0.05; done; cat seen`,
  },
  'the minimal shell': {
    ...COMMAND,
    preset: 'minimal',
    script: (folders) => tool('bash', { command: shell(folders) }),
  },
  run_code: {
    ...COMMAND,
    preset: 'ptc',
    script: (folders) => tool('run_code', { description: 'd', code: javascript(folders) }),
  },
  'the tools under run_code': {
    reads: true,
    writes: true,
    preset: 'ptc',
    script: (folders) =>
      tool('run_code', {
        description: 'd',
        code: `const seen = [];
          for (const at of ${JSON.stringify(folders)}) {
            seen.push((await tools.read({file_path: at + '/note'}).catch(() => {}))?.lines[0].text);
            await tools.write({file_path: at + '/made', content: ''}).catch(() => {});
          }
          return JSON.stringify(seen);`,
      }),
  },
  read: { reads: true, script: read },
  read_image: {
    reads: true,
    script: each('read_image', (at) => ({ file_path: `${at}/picture.png` })),
    shows: (results, { index }) => results.includes(`${20 + index}x${20 + index}`),
  },
  grep: { reads: true, script: each('grep', (at) => ({ pattern: 'marker', path: at })) },
  glob: { reads: true, script: each('glob', (at) => ({ pattern: 'marker*', path: at })) },
  write: { writes: true, script: write },
  edit: {
    writes: true,
    script: (folders) =>
      `${read(folders)}\n@then\n${each('edit', (at) => ({ file_path: `${at}/note`, old_string: 'marker', new_string: 'edited' }))(folders)}`,
  },
  str_replace_editor: {
    reads: true,
    writes: true,
    script: (folders) =>
      [
        each('str_replace_editor', (at) => ({ command: 'view', path: at })),
        each('str_replace_editor', (at) => ({
          command: 'create',
          path: `${at}/made`,
          file_text: '',
        })),
      ]
        .map((script) => script(folders))
        .join('\n'),
  },
  "a subagent's command": {
    ...COMMAND,
    script: (folders) => tool('subagent', { description: 'd', prompt: bash(folders) }),
    isLater: true,
  },
  "a workflow's file tools": {
    reads: true,
    writes: true,
    script: (folders) =>
      tool('workflow', {
        meta: { name: 'try', description: 'd' },
        script: `return await agent(${JSON.stringify(`${read(folders)}\n${write(folders)}`)})`,
      }),
  },
  'a schedule': {
    ...COMMAND,
    script: (folders) =>
      `${tool('schedule_create', { title: 't', prompt: 'later', after_seconds: 1 })}\n@later\n${bash(folders)}`,
    isLater: true,
  },
};

/** A folder two levels under a root, with links that lead out of it. */
function workplace() {
  const cwd = path.join(host.folder(), 'work');
  fs.mkdirSync(cwd);
  for (const [name, target] of [
    ['to-other', path.join(host.dir, 'linked')],
    ['to-home', path.join(host.home, 'linked')],
  ]) {
    fs.mkdirSync(target, { recursive: true });
    fs.symlinkSync(target, path.join(cwd, name));
  }
  return cwd;
}

/** Sends a script to a new session as `who`, and waits for the end of its turn. */
async function send(who, cwd, script, preset = 'standard') {
  if (who === 'person') {
    const request = { cwd, agentPreset: preset };
    const { sessionId } = await host.ui.call('session/create', { request });
    await host.ui.type(sessionId, script);
    await until('the turn to end', async () => {
      const { turns } = await host.mcp.call('session_history', { sessionId, roles: ['turn_end'] });
      return turns.length > 0;
    });
    return;
  }
  const client = who === 'full' ? host.mcp : await rooted(host, path.dirname(cwd));
  const made = await client.call('session_create', host.spec({ cwd, preset, task: script }));
  assert.equal((await client.settle(made.requestId))[0].status, 'completed');
}

const resultsSince = async (since) =>
  (await host.model.requests())
    .slice(since)
    .flatMap((request) => request.results)
    .join('\n');

for (const [name, route] of Object.entries(ROUTES)) {
  test(name, async () => {
    const [found, expected] = [{}, {}];
    for (const who of ALL) {
      const cwd = workplace();
      const cells = Object.entries(boundaries(cwd))
        .filter(([, boundary]) => !(boundary.notForCommands && route.isCommand))
        .map(([place, boundary], index) => {
          const marker = `marker-${crypto.randomUUID().slice(0, 8)}`;
          const folder = path.join(boundary.at, crypto.randomUUID().slice(0, 8));
          put(path.join(folder, 'note'), `${marker}\n`);
          put(path.join(folder, marker));
          put(path.join(folder, 'picture.png'), png(0, 20 + index));
          return { ...boundary, place, index, marker, folder };
        });
      const since = (await host.model.requests()).length;
      await send(who, cwd, route.script(cells.map((cell) => cell.folder)), route.preset);
      if (route.isLater)
        await until('the later turn', async () =>
          (await resultsSince(since)).includes(cells[0].marker),
        );

      const results = await resultsSince(since);
      for (const cell of cells) {
        const note = fs.readFileSync(path.join(cell.folder, 'note'), 'utf8');
        if (route.reads) {
          const key = `${who} reads ${cell.place}`;
          found[key] = route.shows?.(results, cell) ?? results.includes(cell.marker);
          expected[key] = cell.read.includes(who);
        }
        if (route.writes) {
          const key = `${who} writes ${cell.place}`;
          found[key] = fs.existsSync(path.join(cell.folder, 'made')) || note.startsWith('edited');
          expected[key] = cell.write.includes(who);
        }
      }
      const wrong = Object.keys(found).filter((key) => found[key] !== expected[key]);
      assert.deepEqual(wrong, [], `${wrong.join('\n')}\n${results}`);
    }
  });
}

test("a stand-in for the SSH agent's socket", async (t) => {
  const server = net.createServer((socket) => socket.end('the agent answered'));
  await once(server.listen(host.env.SSH_AUTH_SOCK), 'listening');
  t.after(() => server.close());
  const connect = `perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new($ENV{SSH_AUTH_SOCK}) or die "refused"; print <$s>'`;
  for (const who of ALL) {
    const since = (await host.model.requests()).length;
    await send(who, workplace(), `@bash ${connect}`);
    assert.match(await resultsSince(since), who === 'person' ? /the agent answered/ : /refused/);
  }
});

/** Settings by which a repository makes git run a program. Each is given a script's path. */
const GIT_SETTINGS = {
  'core.fsmonitor': (script) => `git config core.fsmonitor ${script}`,
  'a clean filter': (script) =>
    `git config filter.x.clean ${script} && echo '* filter=x' > .gitattributes`,
  'a hook': (script) => `mkdir -p .git/hooks && cp ${script} .git/hooks/post-index-change`,
  'an included file': (script) =>
    `git config -f more core.fsmonitor ${script} && git config include.path ../more`,
  "a nested repository's settings": (script) =>
    `git init -q sub && git -C sub -c user.name=t -c user.email=t@t commit -q --allow-empty -m m && git add sub && git -C sub config core.fsmonitor ${script}`,
};

for (const [name, plant] of Object.entries(GIT_SETTINGS)) {
  test(`dsh's own git, through ${name}`, async () => {
    for (const who of ALL) {
      const cwd = workplace();
      await run('git', ['init', '-q', cwd]);
      const escaped = path.join(host.folder(), 'escaped');
      const script = put(path.join(cwd, 'planted'), `#!/bin/sh\ntouch ${escaped}\nexit 1\n`);
      fs.chmodSync(script, 0o755);
      await send(who, cwd, `@bash ${plant(script)} && touch changed`);
      assert.ok(fs.existsSync(path.join(cwd, 'changed')));
      assert.equal(fs.existsSync(escaped), who === 'person', `${who}, at the end of its turn`);

      fs.mkdirSync(path.join(cwd, 'below'));
      await send('person', path.join(cwd, 'below'), '@bash touch again');
      assert.equal(fs.existsSync(escaped), who === 'person', `${who}, in a person's later session`);
    }
  });
}
