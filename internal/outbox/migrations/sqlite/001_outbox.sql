-- +goose Up
-- Times are Unix microseconds, and 0 is "not yet".
CREATE TABLE conform_outbox_endpoints (
    seq             INTEGER PRIMARY KEY AUTOINCREMENT,
    id              TEXT NOT NULL UNIQUE,
    tenant          TEXT NOT NULL,
    url             TEXT NOT NULL,
    shown_url       TEXT NOT NULL,
    scheme          TEXT NOT NULL,
    types           TEXT NOT NULL,
    ordered         BOOLEAN NOT NULL,
    status          TEXT NOT NULL,
    secret          TEXT NOT NULL,
    previous_secret TEXT NOT NULL DEFAULT '',
    previous_until  BIGINT NOT NULL DEFAULT 0,
    created_at      BIGINT NOT NULL
);
CREATE INDEX conform_outbox_endpoints_tenant ON conform_outbox_endpoints (tenant, seq);

CREATE TABLE conform_outbox_subscriptions (
    tenant   TEXT NOT NULL,
    type     TEXT NOT NULL,
    endpoint BIGINT NOT NULL,
    PRIMARY KEY (tenant, type, endpoint)
) WITHOUT ROWID;

-- A body is stored once, however many endpoints it goes to, and is never rewritten.
CREATE TABLE conform_outbox_events (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    type        TEXT NOT NULL,
    version     INTEGER NOT NULL,
    created_at  BIGINT NOT NULL,
    -- Tells a repeat of an event from another event that reuses its id.
    fingerprint BLOB,
    body        BLOB NOT NULL,
    UNIQUE (id, tenant)
);

-- No index holds leased_until, so that a claim updates no index.
CREATE TABLE conform_outbox_deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    event        BIGINT NOT NULL,
    endpoint     BIGINT NOT NULL,
    -- Set only while the delivery is pending.
    next_at      BIGINT,
    leased_until BIGINT NOT NULL DEFAULT 0,
    first_try_at BIGINT NOT NULL DEFAULT 0,
    finished_at  BIGINT NOT NULL DEFAULT 0,
    -- attempts is never reset, and fences off a worker that lost its lease. A redrive resets tries.
    attempts     INTEGER NOT NULL DEFAULT 0,
    tries        INTEGER NOT NULL DEFAULT 0,
    state        TEXT NOT NULL DEFAULT 'pending',
    reason       TEXT NOT NULL DEFAULT '',
    -- Set only where the endpoint asks for order.
    resource     TEXT
);
CREATE INDEX conform_outbox_due ON conform_outbox_deliveries (endpoint, next_at, id) WHERE next_at IS NOT NULL;
CREATE INDEX conform_outbox_line ON conform_outbox_deliveries (endpoint, resource, id) WHERE next_at IS NOT NULL AND resource IS NOT NULL;
CREATE INDEX conform_outbox_history ON conform_outbox_deliveries (endpoint, state, id);
CREATE INDEX conform_outbox_of_event ON conform_outbox_deliveries (event);

CREATE TABLE conform_outbox_attempts (
    delivery    BIGINT NOT NULL,
    started_at  BIGINT NOT NULL,
    duration    BIGINT NOT NULL,
    number      INTEGER NOT NULL,
    status      INTEGER NOT NULL,
    id          TEXT NOT NULL,
    error_class TEXT NOT NULL,
    body_hash   BLOB NOT NULL,
    excerpt     TEXT NOT NULL,
    PRIMARY KEY (delivery, number)
) WITHOUT ROWID;

-- Running totals, so that queue health never counts deliveries.
CREATE TABLE conform_outbox_totals (
    endpoint  INTEGER PRIMARY KEY,
    pending   BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    dead      BIGINT NOT NULL,
    cancelled BIGINT NOT NULL
);

-- New deliveries not yet added to the totals. Always empty in SQLite, whose one writer updates the totals at once.
CREATE TABLE conform_outbox_arrivals (
    endpoint BIGINT NOT NULL
);

CREATE TABLE conform_outbox_hours (
    endpoint BIGINT NOT NULL,
    hour     BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (endpoint, hour)
) WITHOUT ROWID;

CREATE TABLE conform_outbox_tokens (
    hash       BLOB PRIMARY KEY,
    tenant     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Periodic work that one process does for all. It has been done up to done_until.
CREATE TABLE conform_outbox_chores (
    name         TEXT PRIMARY KEY,
    done_until   BIGINT NOT NULL,
    leased_until BIGINT NOT NULL DEFAULT 0
);
