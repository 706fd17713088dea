// dsh publishes no types that the plugin could depend on, so what comes from it is untyped.

/** A plugin context, or any other live object of dsh. */
type Dsh = any;
/** What rice calls in the shim. Its parameters are JSON. */
type Handler = (params: any, signal: AbortSignal) => unknown;

declare module '@deepseek-ai/schemastery' {
  const z: Dsh;
  export default z;
}

interface Window {
  __ModuleLoader__: {
    load(module: { id: string; factory(require: (name: string) => Dsh): object }): void;
  };
}

/** What the operator's API gives the panel. Times are in milliseconds since 1970, by rice's clock. */
declare namespace Panel {
  /** The sections of `api/events`. */
  interface Live {
    status: Status;
    actors: Supervisor[];
    waiting: { id: string; held: boolean }[];
    jobs: { rows: Job[]; next: number | null };
    clients: Client[];
    config: Record<string, any>;
    fields: Record<string, Field>;
    tokens: Token[];
    samples: Sample[];
  }
  interface Status {
    version: string;
    pid: number;
    endpoint: string | null;
    startedAt: number;
    uptimeMs: number;
    problems: string[];
    stats: { connections: number; jobs: Record<string, number> };
  }
  interface Supervisor {
    kind: string;
    count: number;
    started: number;
    restarts: number;
    children?: {
      id: string;
      state: string;
      ageMs: number;
      waiters: number;
      messages: number;
      restarts: number;
    }[];
  }
  interface Job {
    requestId: string;
    sessionId: string;
    title?: string;
    status: string;
    caller: string;
    createdAt: number;
    settledAt?: number;
    task: string;
  }
  interface Client {
    caller: string;
    userAgent: string;
    connectedAt: number;
    lastActivity: number;
    requests: number;
    subscriptions: number;
  }
  interface Field {
    type: string;
    description: string;
    default: unknown;
    enum?: string[];
  }
  interface Token {
    name: string;
    permission: string;
    roots: string[];
    createdAt: number;
  }
  type Sample = Record<'time' | 'calls' | 'running' | 'queued' | 'tokens', number> &
    Record<'p50' | 'p95' | 'p99', number | null>;
  interface Waiting {
    id: string;
    kind: 'approval' | 'question' | 'bridge';
    held: boolean;
    caller?: string;
    sessionId?: string;
    title?: string;
    toolName?: string;
    endpoint?: string;
    reason?: string;
    arguments?: unknown;
    questions?: Question[];
    requestedAt: number;
    expiresAt?: number;
  }
  interface Question {
    id: string;
    question: string;
    multiSelect?: boolean;
    options?: { label: string; description?: string }[];
    [more: string]: unknown;
  }
  interface Endpoint {
    endpoint: string;
    class: 'read' | 'write' | 'unlisted' | 'dedicated' | 'never';
    stream?: boolean;
    reason?: string;
    summary?: string;
  }
  interface Provider {
    id: string;
    name: string;
    models: { id: string; name: string }[];
  }
  interface Setup {
    client: string;
    title: string;
    stdio: { place: string; text: string };
    http: { place: string; text: string } | null;
  }
  type AuditRecord = Record<'id' | 'time', number> &
    Record<'caller' | 'action' | 'target' | 'outcome', string>;
}
