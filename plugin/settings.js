// Tells rice the plugin's config, and where dsh has it from.

/**
 * @param {Dsh} ctx
 * @param {import('./server.js').Server} server
 * @param {{get(): Record<string, unknown> | undefined}} config
 */
export function sendSettings(ctx, server, config) {
  const { id, config: source } = ctx.fiber.entry.options;
  /** @type {{id?: string, config?: unknown}[]} */
  const overlays = ctx.get('profileContext').overlays ?? [];
  const isOverlaid = overlays.some((patch) => patch.id === id && 'config' in patch);
  server.link?.notify('config.origin', { source: source ?? {}, isOverlaid });
  server.link?.notify('config', config.get() ?? {});
}
