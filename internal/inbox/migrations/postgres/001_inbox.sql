-- +goose Up
-- Times are Unix milliseconds. Text from a sender is stored as bytes, since it may hold NUL or invalid UTF-8.
CREATE TABLE conform_inbox (
    seq            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source         TEXT NOT NULL,
    -- Digests, so that an id of any length fits the index. replay_key is set where the id is not signed.
    event_key      BYTEA NOT NULL,
    replay_key     BYTEA,
    event_id       BYTEA NOT NULL,
    event_type     BYTEA NOT NULL,
    event_version  BYTEA NOT NULL,
    object_id      BYTEA NOT NULL,
    object_version BIGINT NOT NULL,
    object_clock   TEXT NOT NULL,
    content_type   BYTEA NOT NULL,
    body           BYTEA NOT NULL,
    state          TEXT NOT NULL CHECK (state IN ('pending', 'done', 'ignored', 'failed')),
    attempts       INTEGER NOT NULL DEFAULT 0,
    -- Counts claims and is never reset: it fences off a worker whose lease ran out.
    lease          BIGINT NOT NULL DEFAULT 0,
    last_error     TEXT NOT NULL DEFAULT '',
    received_at    BIGINT NOT NULL,
    -- While pending, when the event may next be claimed; afterwards, when it ended.
    due_at         BIGINT NOT NULL
);
CREATE UNIQUE INDEX conform_inbox_event ON conform_inbox (event_key);
CREATE UNIQUE INDEX conform_inbox_replay ON conform_inbox (replay_key) WHERE replay_key IS NOT NULL;
CREATE INDEX conform_inbox_due ON conform_inbox (source, state, due_at, seq);

-- The highest version handled of each object.
CREATE TABLE conform_inbox_objects (
    object_key BYTEA PRIMARY KEY,
    version    BIGINT NOT NULL
);
