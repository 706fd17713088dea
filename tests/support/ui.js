// What a browser that is logged in to dsh can do: call its endpoints, and get its approval prompts.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { until } from './wait.js';

export class Ui {
  /** @param link The link that dsh prints. */
  static async login(link) {
    const response = await fetch(link, { redirect: 'manual' });
    return Object.assign(new Ui(), {
      link,
      origin: new URL(link).origin,
      cookie: response.headers.get('set-cookie').split(';')[0],
    });
  }

  fetch(path, body) {
    const headers = { cookie: this.cookie, 'content-type': 'application/json' };
    return fetch(
      this.origin + path,
      body === undefined ? { headers } : { method: 'POST', headers, body: JSON.stringify(body) },
    );
  }

  async call(endpoint, args = {}) {
    const response = await this.fetch(`/api/${endpoint}`, {
      type: 'client-request',
      rpcId: randomUUID(),
      method: endpoint,
      payload: { args },
    });
    const { result } = await response.json();
    assert.ok(result.ok, JSON.stringify(result.error));
    return result.value;
  }

  /** Types a prompt, and gives its id. */
  async type(sessionId, text) {
    const requestId = randomUUID();
    await this.call('session/prompt', {
      request: { sessionId, requestId, mode: 'queue', content: [{ type: 'text', text }] },
    });
    return requestId;
  }

  /** Listens to the event stream on which the UI gets approvals and questions. */
  async prompts() {
    const socket = new WebSocket(`${this.origin.replace('http', 'ws')}/api/remote.mux`, {
      headers: { cookie: this.cookie },
    });
    const items = [];
    socket.onopen = () =>
      socket.send(
        JSON.stringify({ type: 'open', streamId: 's', endpoint: '$events', payload: { args: {} } }),
      );
    socket.onmessage = ({ data }) => items.push(JSON.parse(data).value ?? {});
    const { clientId } = await until('the UI stream', () =>
      items.find((item) => item.type === 'ready'),
    );
    const shown = (sessionId) =>
      items.filter((item) => item.type === 'waterfall' && item.agentId === sessionId);
    return {
      shown,
      next: (sessionId, index = 0) => until('a prompt in the UI', () => shown(sessionId)[index]),
      withdrawn: ({ eventId }) =>
        until('the prompt to be withdrawn', () =>
          items.some((item) => item.type === 'cancel' && item.eventId === eventId),
        ),
      answer: ({ eventId }, value) =>
        this.call('$events/result', { clientId, eventId, outcome: { kind: 'result', value } }),
      close: () => socket.close(),
    };
  }
}
