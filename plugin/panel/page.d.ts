/** Types that only the page and client.js have. */
declare namespace Page {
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
  }
}
