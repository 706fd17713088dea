// JSON-RPC with one rice process, a message to a line. `src/base/rpc.rs` is the other end.

/** JSON.stringify escapes a surrogate only when it has no partner, and such a string is not Unicode. */
const LONE_SURROGATE = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;
/** Past this much unsent output, events are dropped, and rice reads them from the log later. */
const BACKLOG_BYTES = 64 * 1024 * 1024;

/** Of JSON. At three bytes each, that is well within the longest line that rice reads. */
const LINE_CHARS = 64 * 1024 * 1024;
/** Events of one tick go in several lines past this. */
const BATCH_CHARS = 4 * 1024 * 1024;
const CUT_CHARS = 100_000;

/** A handler's result that is JSON text already. */
export class Encoded {
  /** @param {string} json */
  constructor(json) {
    this.json = json;
  }
}

/**
 * An event as JSON. One that would not fit a line loses the ends of its long texts, or failing that its data.
 * @param {{type: string, data?: unknown}} event
 */
export function encodeEvent(event) {
  const whole = JSON.stringify(event);
  if (whole.length < LINE_CHARS - 2 * BATCH_CHARS) return whole;
  const cut = JSON.stringify(event, (_, value) =>
    typeof value === 'string' ? value.slice(0, CUT_CHARS) : value,
  );
  return cut.length < BATCH_CHARS ? cut : JSON.stringify({ ...event, data: undefined });
}

/**
 * An error whose `code` rice knows by name.
 * @param {string} code
 * @param {string} message
 */
export const failure = (code, message) => Object.assign(new Error(message), { code });

export class Link {
  #output;
  #handlers;
  #lastId = 0;
  #closed = false;
  #dropped = false;
  /** @type {Map<number, {resolve(value: any): void, reject(error: Error): void}>} */
  #calls = new Map();
  /** @type {Map<number, {abort: AbortController, done: Promise<void>}>} */
  #requests = new Map();
  /** @type {[string, string[]][]} Events of this tick as JSON, by session. */
  #events = [];
  #eventChars = 0;

  /**
   * @param {import('node:stream').Readable} input
   * @param {import('node:stream').Writable} output
   * @param {Record<string, Handler>} handlers
   */
  constructor(input, output, handlers) {
    this.#output = output;
    this.#handlers = handlers;
    let partial = '';
    input.setEncoding('utf8').on('data', (/** @type {string} */ chunk) => {
      const lines = chunk.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      for (const line of lines) this.#receive(JSON.parse(line));
    });
    output
      .on('error', () => {})
      .on('drain', () => {
        if (this.#dropped) this.notify('resync', null);
        this.#dropped = false;
      });
  }

  /**
   * Events that dsh emits in one go arrive as one message, so rice never sees half of a move between its inboxes.
   * @param {string} sessionId
   * @param {{type: string}} event
   */
  event(sessionId, event) {
    if (this.#output.writableLength > BACKLOG_BYTES) {
      this.#dropped = true;
      return;
    }
    const last = this.#events.at(-1);
    if (!last) queueMicrotask(() => this.#flushEvents());
    const json = encodeEvent(event);
    if (last?.[0] === sessionId) last[1].push(json);
    else this.#events.push([sessionId, [json]]);
    this.#eventChars += json.length;
    // Callers wait for this one, and dsh has more to do before it yields.
    if (event.type === 'turn/end' || this.#eventChars > BATCH_CHARS) this.#flushEvents();
  }

  /**
   * @param {string} method
   * @param {unknown} params
   */
  notify(method, params) {
    this.#send({ method, params });
  }

  /**
   * Rejects if rice dies or `signal` aborts.
   * @param {string} method
   * @param {unknown} params
   * @param {AbortSignal} signal
   * @returns {Promise<any>}
   */
  call(method, params, signal) {
    const id = ++this.#lastId;
    const cancel = () => {
      this.#calls.get(id)?.reject(signal.reason);
      this.notify('$/cancel', { id });
    };
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#closed) throw failure('link/closed', 'rice stopped');
      this.#calls.set(id, { resolve, reject });
      signal.addEventListener('abort', cancel);
      this.#send({ id, method, params });
    }).finally(() => {
      this.#calls.delete(id);
      signal.removeEventListener('abort', cancel);
    });
  }

  /** Fails the open calls. Resolves when dsh has finished what this process asked of it. */
  async close() {
    this.#closed = true;
    for (const call of this.#calls.values()) call.reject(failure('link/closed', 'rice stopped'));
    const requests = [...this.#requests.values()];
    for (const request of requests) request.abort.abort();
    await Promise.all(requests.map((request) => request.done));
  }

  #flushEvents() {
    if (this.#events.length === 0) return;
    const sessions = this.#events
      .splice(0)
      .map(([id, events]) => `[${JSON.stringify(id)},[${events.join()}]]`);
    this.#eventChars = 0;
    this.#write(`{"jsonrpc":"2.0","method":"events","params":[${sessions.join()}]}`);
  }

  /**
   * Throws if it is too long, so that no one message can close the link.
   * @param {{id?: number, method?: string, params?: unknown, result?: unknown, error?: object}} message
   */
  #send(message) {
    const line =
      message.result instanceof Encoded
        ? `{"jsonrpc":"2.0","id":${message.id},"result":${message.result.json}}`
        : JSON.stringify({ jsonrpc: '2.0', ...message });
    if (line.length > LINE_CHARS)
      throw failure('shim/too-large', 'it is over the limit of 64 MiB for a message to rice');
    this.#flushEvents();
    this.#write(line);
  }

  /** @param {string} line */
  #write(line) {
    if (this.#closed) return;
    if (line.includes('\\ud'))
      line = line.replace(LONE_SURROGATE, (found) => (found.length === 2 ? found : '\\ufffd'));
    this.#output.write(`${line}\n`);
  }

  /** @param {{id?: number, method?: string, params?: any, result?: unknown, error?: {message: string, data: string}}} message */
  #receive({ id, method, params, result, error }) {
    if (this.#closed) return;
    if (method === '$/cancel') {
      this.#requests.get(params.id)?.abort.abort();
    } else if (method) {
      const abort = new AbortController();
      const done = this.#serve(id, method, params, abort.signal);
      if (id !== undefined)
        this.#requests.set(id, { abort, done: done.finally(() => this.#requests.delete(id)) });
    } else if (error) {
      this.#calls.get(Number(id))?.reject(failure(error.data, error.message));
    } else {
      this.#calls.get(Number(id))?.resolve(result);
    }
  }

  /**
   * @param {number | undefined} id
   * @param {string} method
   * @param {unknown} params
   * @param {AbortSignal} signal
   */
  async #serve(id, method, params, signal) {
    try {
      if (!Object.hasOwn(this.#handlers, method))
        throw failure('shim/unknown', `the shim has no ${method}; restart dsh`);
      const result = await this.#handlers[method](params, signal);
      if (id !== undefined) this.#send({ id, result: result ?? null });
    } catch (/** @type {any} */ error) {
      const message = String(error?.message ?? error);
      const data = typeof error?.code === 'string' ? error.code : String(error?.name ?? '');
      if (id === undefined) console.error(`rice: ${message}`);
      else this.#send({ id, error: { code: -32000, message, data } });
    }
  }
}
