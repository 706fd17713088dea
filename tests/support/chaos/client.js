// The callers' one MCP session, on which every passing failure is retried with the same arguments.

import { setTimeout as sleep } from 'node:timers/promises';
import { messages, toolReply } from '../mcp.js';

/** A job that has not settled after this long counts as stuck, and a call that has not succeeded ends the run. */
export const PATIENCE_MS = 120_000;

/** A failure with a status is a job's result, and will not pass. */
const isPassing = ({ code, status }) =>
  !status && ['host_unavailable', 'overloaded'].includes(code);

export class RetryingClient {
  retries = 0;
  #host;
  #client;
  #open = new Set();

  constructor(host) {
    this.#host = host;
    this.#client = host.mcp;
  }

  async call(name, args) {
    let last;
    for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; this.retries++) {
      const request = this.#client.startTool(name, args);
      this.#open.add(request);
      last = await request.done
        .then(({ text }) => toolReply(messages(text).at(-1).result))
        .catch(() => {});
      this.#open.delete(request);
      if (last && !isPassing(last.value)) return last;
      await sleep(25);
    }
    throw new Error(`${name} never got through: ${last?.text}\n${this.#host.output}`);
  }

  /** Calls a tool that must succeed, and gives its value. */
  async must(name, args) {
    const { isError, text, value } = await this.call(name, args);
    if (isError) throw new Error(`${name} ${JSON.stringify(args)}: ${text}`);
    return value;
  }

  dropSockets() {
    for (const request of this.#open) request.close();
  }
}
