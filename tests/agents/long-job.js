// Run by scripts/clients: each real client, set up as `rice connect` says, takes a long job to its result in one call.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { checkout, read } from '../support/checkout.js';
import { run, useHost } from '../support/host.js';
import { startCallingModel } from './model.js';
import { PROGRAMS, environment } from './programs.js';

const SECONDS = Number(process.env.JOB_SECONDS);
const host = useHost();

async function takeJob(t, client, transport) {
  const cwd = checkout(host);
  const args = {
    task: `@sleep ${SECONDS * 1000}\n@bash echo ${client} > made.txt\n@then\n@echo Made it.`,
    verify: 'test -s made.txt',
    ...(transport === 'http' && { cwd }),
  };
  const model = await startCallingModel(t, { tool: 'job_run', args });
  const home = host.folder();
  const program = PROGRAMS[client](home, model.url);
  const token = transport === 'http' && { RICE_TOKEN: host.token };
  const env = environment(home, model.url, { ...program.env, ...token });

  const setup = JSON.parse(await host.rice('connect', client, '--json'))[transport];
  const added = await run('sh', ['-c', setup.text], { cwd, env });
  assert.equal(added.code, 0, added.stdout + added.stderr);
  const ran = await run(program.command[0], program.command.slice(1), { cwd, env });
  const printed = `${ran.stdout}${ran.stderr}\nThe model was handed: ${model.result}`;
  assert.equal(ran.code, 0, printed);

  assert.match(model.result ?? '', /"status":"completed","ok":true/, printed);
  assert.match(model.result, /Made it\./);
  assert.equal(read(cwd, 'made.txt'), `${client}\n`);
  assert.deepEqual(model.elsewhere, []);
}

describe(`a job of ${SECONDS} s in one tool call`, { concurrency: true }, () => {
  for (const client of Object.keys(PROGRAMS))
    for (const transport of ['stdio', 'http'])
      test(`${client} over ${transport}`, (t) => takeJob(t, client, transport));
});
