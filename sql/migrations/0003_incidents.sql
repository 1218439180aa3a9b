-- What the notifier has found, what it has told, and what it has tried.

-- Checks that have failed, but not yet for long enough to count.
CREATE TABLE gateway.suspicions (
    key   text PRIMARY KEY,
    since timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE gateway.incidents (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key          text NOT NULL,         -- the same for as long as the problem is the same
    kind         text NOT NULL,         -- a value of gateway.notifier.findings.Kind
    subject      text NOT NULL,         -- the consumer, source, monitor or channel; empty for the whole gateway
    title        text NOT NULL,
    detail       text NOT NULL,
    error        text,                  -- a handler's own words; dropped on resolving, so that erasing misses no copy
    fix          text NOT NULL,
    count        bigint NOT NULL,       -- of the jobs, requests or monitors concerned
    revision     integer NOT NULL DEFAULT 1,  -- grows with each action, escalation, entry by hand and the resolution
    began_at     timestamptz NOT NULL,  -- the first failed check
    opened_at    timestamptz NOT NULL DEFAULT now(),
    escalated_at timestamptz,
    clear_since  timestamptz,           -- while a problem that keeps coming back has to stay away
    resolved_at  timestamptz
);
CREATE UNIQUE INDEX incidents_open ON gateway.incidents (key) WHERE resolved_at IS NULL;
CREATE INDEX incidents_by_key ON gateway.incidents (key, resolved_at);
CREATE INDEX incidents_resolved ON gateway.incidents (resolved_at) WHERE resolved_at IS NOT NULL;

CREATE TABLE gateway.journal (
    incident bigint NOT NULL REFERENCES gateway.incidents ON DELETE CASCADE,
    id       bigint GENERATED ALWAYS AS IDENTITY,
    at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    revision integer NOT NULL,
    kind     text NOT NULL,             -- a value of gateway.store.incidents.EntryKind
    text     text NOT NULL,
    PRIMARY KEY (incident, id)
);

-- The outbox: one row for each message and channel, written in the transaction that gave cause for it.
CREATE TABLE gateway.alerts (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    incident   bigint REFERENCES gateway.incidents ON DELETE CASCADE,  -- null for a report
    channel    text NOT NULL,
    subject    text NOT NULL,
    body       text NOT NULL,           -- emptied once sent
    created_at timestamptz NOT NULL DEFAULT now(),
    due_at     timestamptz NOT NULL DEFAULT now(),  -- pushed back while a notifier sends it, and after a failure
    failures   integer NOT NULL DEFAULT 0,
    problem    text,                    -- why the latest try failed
    sent_at    timestamptz
);
CREATE INDEX alerts_unsent ON gateway.alerts (channel, id) WHERE sent_at IS NULL;
CREATE INDEX alerts_by_incident ON gateway.alerts (incident, channel, id);

CREATE TABLE gateway.monitors (
    name            text PRIMARY KEY,
    next_at         timestamptz NOT NULL DEFAULT now(),
    taken_until     timestamptz,        -- while one notifier runs the checks
    checked_at      timestamptz,
    problem         text,               -- null if the latest check passed
    action_at       timestamptz,        -- when the planned action is due
    action_revision integer,            -- the revision of the incident that it was planned at
    verify_at       timestamptz,        -- when the check will judge the latest action
    given_up_on     bigint              -- the incident in which a limit has ended the actions
);

-- Each scheduled report, also one that had nothing to say.
CREATE TABLE gateway.reports (
    name    text NOT NULL,              -- daily or weekly
    due_at  timestamptz NOT NULL,
    made_at timestamptz NOT NULL DEFAULT now(),
    outcome text NOT NULL,              -- made, quiet, failed, or skipped if it fell before the notifier's first start
    PRIMARY KEY (name, due_at)
);
