// Real dsh, offline, with the real rice binary installed in a home of its own. Only the model is scripted.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { after, before } from 'node:test';
import { Client } from './mcp.js';
import { Ui } from './ui.js';
import { isAlive, until } from './wait.js';

export const ROOT = path.resolve(import.meta.dirname, '../..');
export const RICE =
  process.env.RICE_BIN ??
  path.join(process.env.CARGO_TARGET_DIR ?? path.join(ROOT, 'target'), 'debug/rice');
export const PLUGIN = 'dsh-rice-on-a-stick';
export const MODEL = { provider: 'deepseek-official', model: 'deepseek-flash' };
const CACHE = path.join(process.env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache'), 'rice');
/** `scripts/test` has rice fetch it. */
export const DSH = path.join(CACHE, 'dsh-0.2.1-rc.2/bin/dsh');
export const OVERLAYS = ['offline', 'pypi-web-fix'].map((name) =>
  path.join(ROOT, `config/${name}.patch.yml`),
);

/** A new folder, outside the system's temporary one, which dsh's sandbox hides. */
export function scratch() {
  fs.mkdirSync(CACHE, { recursive: true });
  return fs.realpathSync(fs.mkdtempSync(path.join(CACHE, 'test-')));
}

/** Runs a program to its end, and gives `{code, stdout, stderr}`. */
export function run(program, args, { input, ...options } = {}) {
  return new Promise((resolve) => {
    const done = (error, stdout, stderr) =>
      resolve({ code: error?.code ?? error?.signal ?? 0, stdout, stderr });
    execFile(program, args, { maxBuffer: 1 << 28, ...options }, done)
      .stdin.on('error', () => {})
      .end(input);
  });
}

export async function startModel() {
  const child = spawn(RICE, ['scripted-model'], { stdio: ['pipe', 'pipe', 'inherit'] });
  const [port] = await once(createInterface({ input: child.stdout }), 'line');
  const requests = async () => (await fetch(`http://127.0.0.1:${port}/requests`)).json();
  /** The requests whose new input has `text`. */
  const asked = async (text) =>
    (await requests()).filter((request) => request.texts.some((seen) => seen.includes(text)));
  return {
    env: { MOCK_LLM_PORT: port, MOCK_LLM_KEY: 'scripted', DSH_TELEMETRY_DISABLED: '1' },
    requests,
    asked,
    reached: (text) => until(`the model to get ${text}`, async () => (await asked(text))[0]),
    open: (gate) => fetch(`http://127.0.0.1:${port}/open/${gate}`, { method: 'POST' }),
    stop: () => child.stdin.end(),
  };
}

export class Host {
  dir = scratch();
  home = path.join(this.dir, 'home');
  profile = path.join(this.home, 'profiles/web');
  state = path.join(this.home, 'rice/web');
  settingsFile = path.join(this.profile, 'cordis.patch.yml');
  /** What dsh has printed since it was last started. */
  output = '';
  patches = [];
  #folders = 0;

  /** Installs rice, writes its settings and makes the full-access token `main`. */
  async prepare(config = {}) {
    this.model = await startModel();
    this.env = { ...process.env, DSH_HOME: this.home, ...this.model.env };
    await this.rice('install', '--dsh', DSH);
    this.writeSettings(config);
    this.token = await this.newToken('main');
    return this;
  }

  writeSettings(config) {
    fs.writeFileSync(
      this.settingsFile,
      `- id: ${PLUGIN}\n  config: ${JSON.stringify({ port: 0, ...config })}\n`,
    );
  }

  /** Adds an overlay for the next start. */
  patch(entries) {
    this.patches.push(path.join(this.dir, `overlay-${this.patches.length}.yml`));
    fs.writeFileSync(this.patches.at(-1), JSON.stringify(entries));
  }

  /** Starts dsh and logs in to it, without waiting for rice. `wrapper` is a command to run it under. */
  async boot(wrapper = []) {
    await this.stop('SIGKILL');
    const patches = [...OVERLAYS, ...this.patches].flatMap((file) => ['--patch', file]);
    const [program, ...args] = [...wrapper, DSH, 'web', ...patches, '--no-open', '--port', '0'];
    this.dsh = spawn(program, args, {
      cwd: this.dir,
      env: this.env,
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.exited = once(this.dsh, 'exit');
    this.output = '';
    for (const stream of [this.dsh.stdout, this.dsh.stderr])
      stream.on('data', (chunk) => (this.output += chunk));
    const [, link] = await until('dsh to boot', () => {
      assert.equal(this.dsh.exitCode, null, this.output);
      return /dsh web: (\S+)\n/.exec(this.output);
    });
    this.ui = await Ui.login(link);
  }

  /** Starts dsh, waits for rice, and connects `mcp` with the token `main`. */
  async start(wrapper) {
    await this.boot(wrapper);
    await this.ready();
    if (this.url) this.mcp = await this.client(this.token);
    return this;
  }

  /** Waits for a rice other than `formerPid` to be ready. */
  async ready(formerPid) {
    const status = await until('rice to be ready', async () => {
      const response = await this.operator('call', { tool: 'dsh_status' });
      return response.status === 200 && response.value.pid !== formerPid && response.value;
    }).catch((error) => assert.fail(`${error.message}\n${this.output}`));
    [this.pid, this.url] = [status.pid, status.endpoint];
  }

  /** Stops dsh, and waits until rice has gone too. */
  async stop(signal = 'SIGTERM') {
    this.dsh?.kill(signal);
    await this.exited;
    await until('rice to exit', () => !this.pid || !isAlive(this.pid));
  }

  async restart(signal) {
    await this.stop(signal);
    await this.start();
  }

  /** Kills rice, and waits for the shim to start another. */
  async killRice() {
    process.kill(this.pid, 'SIGKILL');
    await this.ready(this.pid);
  }

  async dispose() {
    await this.stop('SIGKILL');
    this.model?.stop();
    fs.rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Runs a rice command on this home. */
  cli(args, options) {
    return run(RICE, args, { env: this.env, ...options });
  }

  /** Runs a rice command that must succeed, and gives its output. */
  async rice(...args) {
    const { code, stdout, stderr } = await this.cli(args);
    assert.equal(code, 0, stderr + stdout);
    return stdout.trim();
  }

  newToken(name, ...limits) {
    return this.rice('token', 'create', name, ...limits);
  }

  client(token, revision, query = '') {
    return new Client(this.url + query, token, revision).connect();
  }

  /** Calls the operator's API through dsh's login: a GET, or a POST of `body`. Gives `{status, value}`. */
  async operator(route, body) {
    const response = await this.ui.fetch(`/_dsh/${PLUGIN}/api/${route}`, body);
    return { status: response.status, value: await response.json().catch(() => undefined) };
  }

  /** Changes settings for one test, as the panel does. */
  async configure(test, values) {
    const save = async (changes) => {
      const { status, value } = await this.operator('settings', changes);
      assert.equal(status, 200, JSON.stringify(value));
    };
    await save(values);
    test.after(() => save(Object.fromEntries(Object.keys(values).map((key) => [key, null]))));
  }

  /** A new empty folder. */
  folder() {
    const folder = path.join(this.dir, `folder-${++this.#folders}`);
    fs.mkdirSync(folder);
    return folder;
  }

  /** The arguments of session_create, for a new folder unless `more` names one. */
  spec(more = {}) {
    return { cwd: more.cwd ?? this.folder(), ...MODEL, preset: 'standard', ...more };
  }

  /** Creates a session, and gives its id. */
  async session(more, client = this.mcp) {
    return (await client.call('session_create', this.spec(more))).sessionId;
  }

  async stats() {
    return (await this.operator('call', { tool: 'dsh_status' })).value.stats;
  }
}

/** A host that runs for the length of a test file. `setUp` may change it before its first start. */
export function useHost(config, setUp) {
  const host = new Host();
  before(async () => {
    await host.prepare(config);
    await setUp?.(host);
    await host.start();
  });
  after(() => host.dispose());
  return host;
}
