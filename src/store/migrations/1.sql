-- Jobs. `status` is never 'running': dsh's log is what tells that. `task` is emptied when the job settles.
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    cwd TEXT NOT NULL,
    caller TEXT NOT NULL,
    depth INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    steer INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    settled_at INTEGER,
    status TEXT NOT NULL,
    message TEXT,
    preview TEXT NOT NULL,
    images TEXT NOT NULL,
    task TEXT NOT NULL,
    work TEXT
) STRICT;
CREATE INDEX requests_by_session ON requests (session);
CREATE INDEX requests_by_status ON requests (status);
CREATE INDEX requests_by_settled_at ON requests (settled_at);

-- Sessions that callers created or forked. One that is not `ready` takes no job.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    request TEXT NOT NULL UNIQUE,
    fingerprint TEXT NOT NULL,
    creator TEXT NOT NULL,
    depth INTEGER NOT NULL,
    ready INTEGER NOT NULL
) STRICT;

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    permission TEXT NOT NULL,
    roots TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

-- MCP transport sessions.
CREATE TABLE clients (
    id TEXT PRIMARY KEY,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,
    connected_at INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    subscriptions TEXT NOT NULL
) STRICT;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    caller TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    outcome TEXT NOT NULL
) STRICT;
