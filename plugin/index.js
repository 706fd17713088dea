// The shim: the part of rice that has to be JavaScript. It runs `rice serve` and relays between it and dsh.
// It decides nothing.

import z from '@deepseek-ai/schemastery';
import { confinement } from './confine/index.js';
import { feed } from './feed.js';
import { interactions } from './interactions.js';
import { quickenLookups } from './lookups.js';
import { methods } from './methods.js';
import { nativeTools } from './native.js';
import { panelRoute } from './route.js';
import { Server } from './server.js';
import { sendSettings } from './settings.js';
import { awaitSnapshots } from './snapshots.js';

export const name = 'dsh-rice-on-a-stick';
export const inject = ['connection', 'typertGateway', 'sessions'];
// The whole config is one live value, so no change reloads the plugin, and the only schema is rice's.
export const Config = z.dict(z.any()).volatile();

/**
 * @param {Dsh} ctx
 * @param {{get(): Record<string, unknown> | undefined}} config
 */
export function apply(ctx, config) {
  const { home, name: profile } = ctx.get('profileContext');
  const server = new Server(home, profile);
  const sendConfig = () => sendSettings(ctx, server, config);
  ctx.on('loader/volatile-update', sendConfig);

  const events = feed(ctx, server);
  const asking = interactions(ctx, server);
  server.handlers = {
    ...methods(ctx),
    ...events.handlers,
    ...asking.handlers,
    ...nativeTools(ctx, server),
    ...confinement(ctx),
  };
  server.onConnect = () => {
    events.greet();
    sendConfig();
  };
  server.onReady = asking.announceAll;
  awaitSnapshots(ctx, server);
  quickenLookups(ctx);
  panelRoute(ctx, server);

  ctx.effect(() => {
    const appReady = ctx.get('appReady');
    if (appReady) appReady.onReady(() => server.start());
    else server.start();
    return () => server.stop();
  });
}
