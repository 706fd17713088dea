// What rice stores for the shim to enforce. `src/domain/confinement.rs` defines both records, and says what each field means.

interface Confinement {
  folder: string;
  roots: string[] | null;
  writable: string[];
  copy: { home: string; root: string; original: string } | null;
  limited: boolean;
  ceilings: Record<string, string>;
}

interface Boundaries {
  hidden: { path: string; reason: string }[];
  shared: string[];
  unlisted: string[];
  readable: string[];
  models: string[] | null;
  required: boolean;
}

/** Everything that binds one session. */
interface Limits extends Confinement, Boundaries {
  /** Its own temporary folder. */
  temporary: string;
}

/** A part of the file tree, and what may be done in it. */
interface Place {
  path: string;
  /** `scratch` is an empty folder that lasts for one command. */
  access: 'none' | 'scratch' | 'read' | 'write';
  /** Why it is out of reach. */
  reason?: string;
  /** What is shown at `path`, if that is something else. */
  source?: string;
  /** A job may be able to swap it for a link, so it is opened and checked before it is mounted. */
  pinned?: boolean;
}
