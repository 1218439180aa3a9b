-- What people did by hand, and the indexes with which they find failures.

-- A retry, replay, cancel, erase, pause or resume. Its counts grow with each batch that commits.
CREATE TABLE gateway.actions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    started_at  timestamptz NOT NULL DEFAULT now(),
    advanced_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    planned     bigint NOT NULL DEFAULT 0,  -- events
    handled     bigint NOT NULL DEFAULT 0,  -- of those, whether or not anything was left to change
    events      bigint NOT NULL DEFAULT 0,  -- changed
    jobs        bigint NOT NULL DEFAULT 0,
    ticket      text UNIQUE,                -- of the console's form, so that sending it twice acts once
    verb        text NOT NULL,
    actor       text NOT NULL,
    selection   text NOT NULL,              -- without searched text, which may be personal data
    problem     text                        -- why it stopped early
);

CREATE TABLE gateway.action_events (
    event     bigint NOT NULL,
    action    bigint NOT NULL,
    at        timestamptz NOT NULL DEFAULT now(),
    consumers text[] NOT NULL,
    PRIMARY KEY (event, action)
);

-- Failures are counted and listed from these alone. A job that goes well enters neither.
CREATE INDEX jobs_failed ON gateway.jobs (event) INCLUDE (consumer, error_step, error_kind, finished_at)
    WHERE state = 'failed';
CREATE INDEX jobs_retrying ON gateway.jobs (event) INCLUDE (consumer, error_step, error_kind, claimed_at)
    WHERE error_kind IS NOT NULL AND finished_at IS NULL;
