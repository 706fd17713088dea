// Images by path and by URL. The only server contacted is the one that this file starts.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { after, before, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { run, useHost } from './support/host.js';
import { png } from './support/png.js';
import { tool } from './support/script.js';

const host = useHost({ attachmentAllowedHosts: ['127.0.0.1'] });
const call = (name, args) => host.mcp.call(name, args);
const look = (sessionId, attachments) =>
  call('session_prompt', { sessionId, task: '@images', attachments, timeoutMs: 600_000 });
const TOO_BIG = Buffer.concat([png(), Buffer.alloc(20 * 1024 * 1024)]);

let origin;
const fetched = [];
const server = http.createServer((request, response) => {
  fetched.push(request.url);
  const redirect = (location) => response.writeHead(302, { location }).end();
  const endless = () => response.write(TOO_BIG.subarray(0, 1 << 20), (error) => error || endless());
  const routes = {
    '/cat.png': () => response.end(png(9)),
    '/moved': () => redirect('/cat.png'),
    '/loop': () => redirect('/loop'),
    '/elsewhere': () => redirect(`${origin.replace('127.0.0.1', 'localhost')}/never`),
    '/to-file': () => redirect(pathToFileURL(host.settingsFile).href),
    '/big.png': () => response.end(TOO_BIG),
    '/endless.png': endless,
  };
  (routes[request.url] ?? (() => response.writeHead(404).end()))();
});
before(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  origin = `http://127.0.0.1:${server.address().port}`;
});
after(() => server.close().closeAllConnections());

function folderWith(files) {
  const cwd = host.folder();
  for (const [name, content] of Object.entries(files)) fs.writeFileSync(`${cwd}/${name}`, content);
  return cwd;
}

test('the model receives images, however their paths are written', async () => {
  const cwd = folderWith({
    'photo.JPG': png(1),
    screenshot: png(2),
    'my holiday 照片.png': png(3),
  });
  const sessionId = await host.session({ cwd });
  const spaced = `${cwd}/my holiday 照片.png`;
  const attachments = [
    { path: 'photo.JPG' },
    { path: `${cwd}/screenshot`, name: 'named' },
    { path: spaced },
    { path: pathToFileURL(spaced).href },
    { url: `${origin}/moved`, path: null },
  ];
  assert.equal((await look(sessionId, attachments)).assistantTail, 'images: 5');
  const [{ images }] = (await call('session_history', { sessionId, roles: ['user'] })).turns;
  assert.deepEqual(
    images.map((image) => [image.name, image.mediaType]),
    ['photo.JPG', 'named', 'my holiday 照片.png', 'my holiday 照片.png', 'moved'].map((name) => [
      name,
      'image/png',
    ]),
  );

  await call(
    'session_create',
    host.spec({
      cwd,
      task: '@images',
      attachments: JSON.stringify(Array(20).fill({ path: 'screenshot' })),
      requestId: 'with-images',
    }),
  );
  assert.equal((await host.mcp.settle('with-images'))[0].assistantTail, 'images: 20');
});

test('a bad image gets a clear error, and nothing is sent', async (t) => {
  const cwd = folderWith({
    'good.png': png(),
    'text.png': 'not an image',
    'broken.png': png().subarray(0, 20),
    'big.png': TOO_BIG,
  });
  await run('mkfifo', [`${cwd}/pipe.png`]);
  const sessionId = await host.session({ cwd });
  const cases = [
    [{ path: 'text.png' }, 'invalid_argument', /text\.png.*not a recognized image/],
    [{ path: 'broken.png' }, 'invalid_argument', /broken\.png.*INVALID_IMAGE/],
    [{ path: 'missing.png' }, 'invalid_argument', /missing\.png.*No such file/],
    [{ path: 'pipe.png' }, 'invalid_argument', /not a regular file/],
    [{ path: '.' }, 'invalid_argument', /not a regular file/],
    [{ path: 'big.png' }, 'too_large', /20 MiB/],
    [
      { path: 'good.png', url: `${origin}/cat.png` },
      'invalid_argument',
      /exactly one of path or url/,
    ],
    [{ url: `${origin}/big.png` }, 'too_large', /20 MiB/],
    [{ url: `${origin}/endless.png` }, 'too_large', /20 MiB/],
    [{ url: `${origin}/loop` }, 'too_large', /5 redirects/],
    [{ url: `${origin}/elsewhere` }, 'forbidden', /localhost.*attachmentAllowedHosts/],
    [{ url: `${origin}/to-file` }, 'invalid_argument', /only http and https/],
    [{ url: `${origin}/gone.png` }, 'invalid_argument', /404/],
  ];
  const send = (...attachments) => ({
    sessionId,
    task: 'never sent',
    requestId: 'still-free',
    attachments,
  });
  for (const [bad, code, pattern] of cases)
    await host.mcp.refused('session_submit', send({ path: 'good.png' }, bad), code, pattern);
  await host.mcp.refused(
    'session_submit',
    send(...Array(21).fill({ path: 'good.png' })),
    'too_large',
    /20/,
  );
  const textOnly = host.spec({ cwd, model: 'deepseek-v4-pro' });
  await host.mcp.refused(
    'session_create',
    { ...textOnly, task: 'never sent', attachments: [{ path: 'good.png' }] },
    'invalid_argument',
    /does not take images/,
  );
  assert.equal((await call('session_list', { cwd })).total, 1);
  await host.mcp.refused(
    'session_submit',
    { ...send({ path: 'good.png' }), sessionId: await host.session(textOnly) },
    'invalid_argument',
    /does not take images/,
  );

  await host.configure(t, { attachmentAllowedHosts: [] });
  await host.mcp.refused(
    'session_submit',
    send({ url: `${origin}/never` }),
    'forbidden',
    /loopback/,
  );
  assert.ok(!fetched.includes('/never'));
  assert.deepEqual(
    [await host.model.asked('never sent'), (await call('request_list', { sessionId })).requests],
    [[], []],
  );
  assert.equal((await call('session_submit', send({ path: 'good.png' }))).attachments.length, 1);
});

test('a queued job keeps its images and its requestId through an edit, parking and resume', async () => {
  const cwd = folderWith({ 'a.png': png(4) });
  const sessionId = await host.session({ cwd, task: '@gate images', requestId: 'ahead' });
  for (const requestId of ['edited', 'parked'])
    await call('session_submit', {
      sessionId,
      requestId,
      task: 'old',
      attachments: [{ path: 'a.png' }],
    });
  fs.rmSync(`${cwd}/a.png`);
  await call('session_queue', {
    sessionId,
    action: 'edit',
    itemId: 'edited',
    content: '@images\n@gate edited',
  });
  await call('session_queue', { sessionId, action: 'edit', itemId: 'parked', content: '@images' });
  await host.model.open('images');
  assert.equal((await host.model.reached('@gate edited')).images, 1);
  assert.deepEqual(await host.mcp.statuses('edited'), ['running']);
  await call('session_cancel', { sessionId });
  await call('session_queue', { sessionId, action: 'resume' });
  // The cancelled prompt had no answer, so the model is shown its image again too.
  assert.equal((await host.mcp.settle('parked'))[0].assistantTail, 'images: 2');
});

test('attachment_read holds no base64 by default; inline, the bytes come once, as an image', async () => {
  const bytes = png(5);
  const sessionId = await host.session({ cwd: folderWith({ 'a.png': bytes }) });
  const {
    requestId,
    attachments: [attachmentId],
  } = await call('session_submit', { sessionId, task: 'look', attachments: [{ path: 'a.png' }] });
  await host.mcp.settle(requestId);
  const plain = await host.mcp.reply('attachment_read', { sessionId, attachmentId });
  assert.deepEqual(
    [plain.content.length, plain.value.width, fs.readFileSync(plain.value.hostPath)],
    [1, 8, bytes],
  );
  assert.ok(!plain.text.includes(bytes.toString('base64')));
  const inline = await host.mcp.reply('attachment_read', { sessionId, attachmentId, inline: true });
  assert.deepEqual(inline.content, [
    { type: 'image', data: bytes.toString('base64'), mimeType: 'image/png' },
    ...plain.content,
  ]);
  await host.mcp.refused(
    'attachment_read',
    { sessionId: await host.session(), attachmentId },
    'not_found',
  );

  const native = await call('session_prompt', {
    sessionId,
    task: tool('rice_attachment_read', { attachmentId, inline: true }),
  });
  assert.ok(
    native.assistantTail.includes(plain.text) &&
      !native.assistantTail.includes(bytes.toString('base64')),
    native.assistantTail,
  );
  assert.equal((await host.model.requests()).at(-1).images, 1);
});
