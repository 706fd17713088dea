// What rice can ask of dsh. Remote endpoints are the steadier contract; the other methods use in-process members
// for what no endpoint does.

import { checks } from './check.js';
import { failure } from './link.js';
import { prompting } from './prompts.js';
import { driven, lineage, record } from './records.js';
import { stopping } from './stop.js';

/**
 * A method of a dsh service. If this dsh lacks it, only the feature that needs it fails, and by name.
 * @param {Dsh} ctx
 * @param {string} service
 * @param {...string} path
 * @returns {(...args: any[]) => any}
 */
export function member(ctx, service, ...path) {
  const owner = path.slice(0, -1).reduce((object, key) => object?.[key], ctx.get(service));
  const method = owner?.[path[path.length - 1]];
  if (typeof method !== 'function')
    throw failure('shim/unsupported', `${[service, ...path].join('.')} is unavailable in this dsh`);
  return method.bind(owner);
}

/**
 * Wakes the session if it is on disk.
 * @param {Dsh} ctx
 * @param {string} sessionId
 * @returns {Promise<Dsh>}
 */
export async function agentOf(ctx, sessionId) {
  const { agent, error } = await member(ctx, 'sessionController', 'resolveAgent')(sessionId);
  if (error) throw error;
  return agent;
}

/**
 * Endpoint results are live values, and may hold bytes.
 * @param {any} value
 * @returns {unknown}
 */
function plain(value) {
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  if (typeof value === 'bigint') return String(value);
  if (Array.isArray(value)) return value.map(plain);
  if (value === null || typeof value !== 'object' || value.toJSON) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, plain(inner)]));
}

/** @param {Dsh} descriptor */
function describe({ namespace, method, service, description, mode, parameters, result }) {
  return {
    endpoint: `${namespace}/${method}`,
    service,
    description,
    stream: mode === 'stream',
    parameters: parameters.map((/** @type {Dsh} */ parameter) => ({
      wire: parameter.wire,
      required: !parameter.acceptsUndefined,
      source: parameter.source,
      lookup: parameter.lookup,
      description: parameter.description,
      // The strict schema refuses unknown keys, which dsh would ignore in silence.
      jsonSchema: (parameter.strictCodec ?? parameter.codec)?.jsonSchema,
    })),
    result: { description: result?.spec?.description, jsonSchema: result?.spec?.jsonSchema },
  };
}

/**
 * @param {Dsh} ctx
 * @returns {Record<string, Handler>}
 */
export function methods(ctx) {
  const peer = ctx.connection.createPeer({ principal: { kind: 'owner' }, interactions: 'none' });
  ctx.effect(() => () => peer.dispose());

  /** @type {(endpoint: string, args: object, signal?: AbortSignal) => Promise<any>} */
  const invoke = (endpoint, args, signal) => {
    const [namespace, method] = endpoint.split('/');
    return ctx.typertGateway.invoke({ namespace, method, args, peer, signal });
  };

  /** @type {Map<string, Promise<unknown>>} Forks by rice's key for each, in case rice could not record one. */
  const forks = new Map();

  const imageData = async (/** @type {Dsh} */ image) =>
    plain((await member(ctx, 'attachments', 'readImage')(image)).data);

  return {
    invoke: async ({ endpoint, args }, signal) => plain(await invoke(endpoint, args, signal)),
    endpoints: () => member(ctx, 'typert', 'local', 'list')().map(describe),

    // dsh takes images only inline, and gives the same bytes the same id.
    'session.prompt': ({ sessionId, requestId, mode, text, images }) =>
      prompting(sessionId, async () => {
        /** @type {object[]} */
        const content = [{ type: 'text', text }];
        for (const image of images) {
          content.push({
            type: 'image',
            mediaType: image.mediaType,
            data: await imageData(image),
            ...(image.name && { name: image.name }),
          });
        }
        driven.add((await agentOf(ctx, sessionId)).session);
        await invoke('session/prompt', { request: { sessionId, requestId, mode, content } });
      }),

    ...stopping(ctx),
    ...checks(ctx),

    // For a session whose log rice cannot read, and so cannot say what else is the job's.
    'session.cancelJob'({ sessionId, requestId }) {
      const agent = ctx.get('agents')?.get(sessionId);
      if (!agent) return;
      const isIt = (/** @type {Dsh} */ message) => message?.source?.rpcId === requestId;
      const queued = [...agent.inbox.nextTurn, ...agent.inbox.nextStep].find(isIt);
      if (queued) return void agent.inbox.remove(queued.id);
      const last = agent.session
        .snapshotEvents()
        .findLast((/** @type {Dsh} */ { type, data }) => type === 'turn/end' || isIt(data));
      if (!isIt(last?.data)) return;
      member(ctx, 'sessionController', 'cancel')({ sessionId });
      agent.wakeDriver(true);
    },

    'job.delegated'({ sessionId, requestId }) {
      const { root, child } = lineage(ctx, ctx.sessions.get(sessionId));
      if (driven.has(root)) record(root, 'delegated', { requestId, child });
    },

    'session.fork'({ sessionId, atSeq, key }) {
      const fork =
        forks.get(key) ??
        invoke('session/fork', { request: { sessionId, ...(atSeq !== null && { atSeq }) } });
      forks.set(key, fork);
      fork.catch(() => forks.delete(key));
      return fork;
    },

    async 'session.flush'({ sessionId }) {
      const session = ctx.sessions.get(sessionId);
      if (session) await member(ctx, 'sessions', 'flush')(session);
    },

    // dsh's own edit takes text only, and would drop the images.
    async 'queue.edit'({ sessionId, itemId, text }) {
      const { inbox } = await agentOf(ctx, sessionId);
      const message = [...inbox.nextTurn, ...inbox.nextStep].find((queued) => queued.id === itemId);
      if (!message)
        throw failure('session/queue-item-not-found', 'queued message not found: it has started');
      const kept = message.content.filter((/** @type {Dsh} */ block) => block.type !== 'text');
      inbox.replace(
        itemId,
        Object.freeze({ ...message, content: [{ type: 'text', text }, ...kept] }),
      );
    },

    async 'model.select'({ sessionId, model }) {
      member(
        ctx,
        'sessionController',
        'agents',
        'selectForNextRequest',
      )(await agentOf(ctx, sessionId), model);
    },
    'model.modalities': async ({ provider, model }) =>
      (await member(ctx, 'llm', 'resolveModelInfo')(provider, model)).inputModalities,

    async 'permissions.list'() {
      const presets = Object.entries(ctx.get('permissionPresets')?.presets ?? {});
      const modes = Object.fromEntries(
        presets.map(([name, preset]) => [name, /** @type {Dsh} */ (preset).sandbox]),
      );
      return { ...(await invoke('permissionPresets/catalog', {})), modes };
    },
    'approval.policy': async ({ sessionId, policy }) =>
      void member(ctx, 'approval', 'setPolicy')(await agentOf(ctx, sessionId), policy),

    'workspace.ensure': async ({ path }) =>
      (await ctx.get('workspaceRegistry')?.create?.(path))?.id,
    'workspace.list': () =>
      member(ctx, 'workspaceRegistry', 'list')().map(
        (/** @type {Dsh} */ { id, path, sessionIds }) => ({ id, path, sessionIds }),
      ),

    'image.save': ({ data, mediaType, name }) =>
      member(
        ctx,
        'attachments',
        'saveImage',
      )({ data: Buffer.from(data, 'base64'), mediaType, name }).catch(
        (/** @type {Dsh} */ error) => {
          // dsh names its limits without their numbers.
          const { maxImageDimension, maxImagePixels } = ctx.get('attachments').imageLimits ?? {};
          if (error.code === 'IMAGE_DIMENSION_TOO_LARGE')
            error.message += ` It is ${maxImageDimension}.`;
          if (error.code === 'IMAGE_TOO_MANY_PIXELS') error.message += ` It is ${maxImagePixels}.`;
          throw error;
        },
      ),
    'image.read': async ({ image, withData }) => [
      ctx.get('attachments')?.imageHostPath?.(image) ?? null,
      withData ? await imageData(image) : '',
    ],

    'tools.list': () =>
      member(ctx, 'tools', 'schemas')().map((/** @type {Dsh} */ { name, description }) => ({
        name,
        description,
      })),

    // A null value takes its key out.
    async 'config.set'({ values }) {
      const change = (/** @type {object} */ current) => {
        const entries = Object.entries({ ...current, ...values });
        return Object.fromEntries(entries.filter(([, value]) => value !== null));
      };
      await member(ctx, 'configEditor', 'edit')(ctx.fiber.entry, change);
    },
  };
}
