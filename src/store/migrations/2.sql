-- Jobs. `spec` and `state` are the truth; the columns before them repeat what lists are
-- filtered by. `status` is not kept current between 'pending' and 'running': dsh's log tells that.
CREATE TABLE jobs (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    cwd TEXT NOT NULL,
    caller TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    settled_at INTEGER,
    spec TEXT NOT NULL,
    state TEXT NOT NULL,
    work TEXT
) STRICT;
CREATE INDEX jobs_by_session ON jobs (session);
CREATE INDEX jobs_by_status ON jobs (status);
CREATE INDEX jobs_by_settled_at ON jobs (settled_at);

-- Each job's text. Format 1 kept none for a settled job.
CREATE TABLE tasks (
    job TEXT PRIMARY KEY REFERENCES jobs (id) ON DELETE CASCADE,
    text TEXT NOT NULL
) STRICT;

-- The start of a long answer, in parts, each from byte `start`. The job's `work` has the end.
CREATE TABLE answers (
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    start INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (job, start)
) STRICT;

INSERT INTO jobs
SELECT rowid, id, session, cwd, caller, status, created_at, settled_at,
    json_object(
        'id', id, 'session', session, 'cwd', cwd, 'caller', caller, 'depth', depth,
        'token', coalesce(
            (SELECT substr(digest, 1, 16) FROM tokens WHERE name = caller),
            iif(caller = 'config', caller, NULL)
        ),
        'fingerprint', fingerprint, 'steer', json(iif(steer, 'true', 'false')),
        'createdAt', created_at, 'images', json(images)
    ),
    json_object(
        'stage', CASE status
            WHEN 'pending' THEN json_object('name', 'recovering')
            -- Its 30 days start now.
            WHEN 'parked' THEN json_object('name', 'parked', 'since', unixepoch() * 1000)
            ELSE json_object('name', 'settled', 'status', status, 'at', settled_at)
        END,
        'message', message, 'preview', preview
    ),
    work
FROM requests;
INSERT INTO tasks SELECT id, task FROM requests WHERE task != '';
DROP TABLE requests;

-- A token that opens /metrics alone.
ALTER TABLE tokens ADD COLUMN metrics INTEGER NOT NULL DEFAULT 0;
-- The reason for a refusal, or what a change was from and to.
ALTER TABLE audit ADD COLUMN detail TEXT NOT NULL DEFAULT '';

-- The folder that each isolated session's copy stands for, in rights and in lists.
CREATE TABLE copies (
    root TEXT PRIMARY KEY,
    original TEXT NOT NULL
) STRICT;
