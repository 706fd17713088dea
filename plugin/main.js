// What dsh loads. An older dsh may share this home, and fails to boot if any plugin fails to import,
// so nothing of dsh's is imported before that failure can be caught.

const shim = await import('./index.js').catch((/** @type {Error} */ error) => error);
const working = shim instanceof Error ? undefined : shim;

export const name = 'dsh-rice-on-a-stick';
export const inject = working?.inject;
export const Config = working?.Config;

/** @type {typeof import('./index.js').apply} */
export function apply(ctx, config) {
  if (working && ctx.get('profileContext')) return working.apply(ctx, config);
  const cause = shim instanceof Error ? shim.message : 'this one has no profileContext';
  console.error(
    `rice: off in this dsh. It needs dsh 0.2.1-rc.2 or later, which \`rice up\` fetches (${cause})`,
  );
}
