/** Types that only the page and client.js have. */
declare namespace Page {
  /** What the job's view reads of `session_result`. */
  interface Result {
    status: string;
    ok?: boolean;
    problems?: string[];
    error?: string;
    phase?: string;
    output?: unknown;
    model?: { model: string };
    activity?: { doing: string; quietMs: number };
    verify?: { command: string; exitCode?: number; attempts: number; outputTail: string };
    diff?: {
      files?: number;
      added?: number;
      removed?: number;
      state?: string;
      shared?: boolean;
      unavailable?: string;
      conflicts?: string[];
      uncaptured?: string[];
    };
    background?: { command: string; killed?: boolean }[];
    toolErrors?: { count: number; last: { tool: string; error: string } };
    delegated?: string[];
  }
  type JobView = Panel.WholeJob & { task: string; result: Result };

  /** A reply of `request_list` with `totalsBy`. */
  interface Totals {
    groups: {
      key: string;
      jobs: number;
      ok: number;
      usage: Record<'inputTokens' | 'outputTokens' | 'cacheReadTokens' | 'totalTokens', number>;
    }[];
    nextCursor?: string;
  }
  /** A question, as dsh asks it. */
  interface Question {
    id: string;
    question: string;
    multiSelect?: boolean;
    options?: { label: string; description?: string }[];
    intent?: { approve: string };
    [more: string]: unknown;
  }

  interface DiffPage {
    files?: ChangedFile[];
    patch?: string;
    nextOffset?: number;
  }
  interface ChangedFile {
    path: string;
    from?: string;
    change: string;
    added?: number;
    removed?: number;
  }

  /** A setting's JSON Schema. */
  interface Field {
    type: string;
    description: string;
    default: unknown;
    enum?: string[];
    minimum?: number;
    maximum?: number;
  }
  /** A setting that a closing panel leaves with dsh: refused for a `cause`, or with `values` still on their way. */
  interface Unsaved {
    lead: string;
    cause?: string;
    values?: Record<string, unknown>;
    meanings?: Record<string, string>;
    /** What to say if they cannot be sent. */
    lost?: string;
  }
}
