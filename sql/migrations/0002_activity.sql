-- What the processes say about themselves. No promise rests on these tables.

CREATE TABLE gateway.processes (
    id            uuid PRIMARY KEY,
    role          text NOT NULL,        -- serve, work, sweep, notify or console
    host          text NOT NULL,
    pid           integer NOT NULL,
    version       text NOT NULL,
    config_digest text NOT NULL,
    started_at    timestamptz NOT NULL DEFAULT now(),
    seen_at       timestamptz NOT NULL DEFAULT now(),
    details       jsonb NOT NULL
);

-- Each role's latest good pass, quiet or not, so that idle and dead look different.
CREATE TABLE gateway.passes (
    name        text PRIMARY KEY,
    finished_at timestamptz NOT NULL,
    details     jsonb NOT NULL
);

-- Counts by the minute, for charts and reports that must not read the big tables.
CREATE TABLE gateway.tallies (
    minute  timestamptz NOT NULL,
    name    text NOT NULL,
    subject text NOT NULL,              -- a source or a consumer
    count   bigint NOT NULL,
    seconds double precision NOT NULL,  -- summed, where the tally is of a length of time
    PRIMARY KEY (minute, name, subject)
);

-- When each tally first and last grew. Unlike the tallies, these are kept for good.
CREATE TABLE gateway.sightings (
    name     text NOT NULL,
    subject  text NOT NULL,
    first_at timestamptz NOT NULL,
    last_at  timestamptz NOT NULL,
    PRIMARY KEY (name, subject)
);

-- The latest refused requests of each source, without bodies or header values.
CREATE TABLE gateway.refusals (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at           timestamptz NOT NULL DEFAULT now(),
    source       text NOT NULL,         -- '(unknown)' when the path names no source
    reason       text NOT NULL,
    status       integer NOT NULL,
    message      text NOT NULL,
    method       text NOT NULL,
    path         text NOT NULL,
    client       text NOT NULL,
    user_agent   text NOT NULL,
    header_names text NOT NULL
);
