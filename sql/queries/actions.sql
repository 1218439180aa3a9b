-- Each change states again what it needs of a job, because workers do not wait for the event's lock.

-- name: lock_events
-- Keeps pruning, and other actions, off these events until the transaction ends.
SELECT FROM gateway.events WHERE id = ANY ($1::bigint[]) ORDER BY id FOR UPDATE;

-- name: read_for_routing
-- The first of the events $1 that is from one of the sources $3, and as many more as fit in $2 bytes.
SELECT id, source, type, body, headers, query FROM (
    SELECT id, source, type, body, headers, query, sum(octet_length(body)) OVER (ORDER BY id) - octet_length(body) AS ahead
    FROM gateway.events WHERE id = ANY ($1::bigint[]) AND body IS NOT NULL AND (source = ANY ($3::text[])) IS TRUE
) AS sized WHERE ahead < $2 ORDER BY id;

-- name: find_unrouted_jobs
-- The jobs of the events $1 that never got past the configuration's expressions.
SELECT event, consumer FROM gateway.jobs
WHERE event = ANY ($1::bigint[]) AND concat(error_step, ' ', error_kind) = 'routing ExpressionError';

-- name: retry_jobs
-- Make jobs due with a fresh allowance. They keep their run, and with it their steps and idempotency keys,
-- and their error until they are done. One that had ended queues for its key again.
UPDATE gateway.jobs AS job
SET state = 'waiting', finished_at = NULL, due_at = now(), published_at = NULL, started_at = NULL,
    attempts = 0, lost_claims = 0, admitted = order_key IS NULL OR state = 'waiting' AND admitted
FROM unnest($1::bigint[], $2::text[]) AS wanted (event, consumer)
WHERE job.event = wanted.event AND job.consumer = wanted.consumer AND state NOT IN ('running', 'done')
RETURNING job.event, job.consumer, order_key;

-- name: start_jobs
-- Put in jobs as routing made them, in place of any that is not running. With $6 each gets a new run.
-- The claim that finished a job is told only by the job's row, so it moves to the attempts first.
WITH new AS MATERIALIZED (
    SELECT * FROM unnest($1::bigint[], $2::text[], $3::uuid[], $4::text[], $5::text[])
                  AS new (event, consumer, order_key, version, error)
), history AS (
    INSERT INTO gateway.attempts (event, consumer, claim, run, attempt, started_at, ended_at, worker, ending)
    SELECT event, consumer, claim, run, attempts, claimed_at, finished_at, worker, 'done'
    FROM new JOIN gateway.jobs USING (event, consumer) WHERE state = 'done' AND claimed_at IS NOT NULL
    ON CONFLICT DO NOTHING
)
INSERT INTO gateway.jobs AS job (event, consumer, order_key, version, admitted, state, finished_at,
                                 error_step, error_kind, error)
SELECT event, consumer, order_key, version::numeric, order_key IS NULL,
       CASE WHEN error IS NULL THEN 'waiting' ELSE 'failed' END, CASE WHEN error IS NOT NULL THEN now() END,
       CASE WHEN error IS NOT NULL THEN 'routing' END, CASE WHEN error IS NOT NULL THEN 'ExpressionError' END, error
FROM new
ON CONFLICT (event, consumer) DO UPDATE
SET run = job.run + $6::boolean::int, state = excluded.state, finished_at = excluded.finished_at,
    order_key = excluded.order_key, version = excluded.version, admitted = excluded.admitted,
    error_step = excluded.error_step, error_kind = excluded.error_kind, error = excluded.error,
    due_at = now(), published_at = NULL, started_at = NULL, attempts = 0, lost_claims = 0, result = NULL
WHERE job.state <> 'running' AND ($6 OR job.state <> 'done')
RETURNING event, consumer, order_key;

-- name: cancel_jobs
-- A running job is only asked to stop: its worker hears of it at the next renewal, and records the end.
UPDATE gateway.jobs AS job
SET cancel_requested = state = 'running', published_at = NULL,
    state = CASE WHEN state = 'running' THEN state ELSE 'cancelled' END,
    finished_at = CASE WHEN state <> 'running' THEN now() END
FROM unnest($1::bigint[], $2::text[]) AS wanted (event, consumer)
WHERE job.event = wanted.event AND job.consumer = wanted.consumer AND state NOT IN ('done', 'cancelled')
RETURNING job.event, job.consumer, order_key;

-- name: find_descendants
WITH RECURSIVE family (id) AS (
    SELECT id FROM gateway.events WHERE parent = ANY ($1::bigint[]) AND erased_at IS NULL
    UNION
    SELECT events.id FROM family JOIN gateway.events ON parent = family.id AND erased_at IS NULL
)
SELECT ARRAY(TABLE family);

-- name: stop_keyed_jobs
-- Ask the live jobs of the events $1 that hold an order key to stop. Returns those still running.
UPDATE gateway.jobs SET cancel_requested = true
WHERE event = ANY ($1::bigint[]) AND lease_until > now() AND order_key IS NOT NULL
RETURNING event;

-- name: erase_jobs
-- A running job loses its claim here, so its worker can record nothing more.
UPDATE gateway.jobs
SET state = CASE WHEN state = 'done' THEN state ELSE 'cancelled' END, finished_at = coalesce(finished_at, now()),
    lease_until = NULL, published_at = NULL, cancel_requested = false,
    result = NULL, error_step = NULL, error_kind = NULL, error = NULL
WHERE event = ANY ($1::bigint[])
RETURNING event, consumer, order_key;

-- name: erase_events
-- A statement after erase_jobs, so that it sees what those jobs committed while that one waited for them.
-- An envelope holds every item of its batch, so it goes whole. Returns the events that were not yet erased.
WITH steps AS (
    DELETE FROM gateway.steps WHERE event = ANY ($1::bigint[])
), attempts AS (
    UPDATE gateway.attempts SET error_step = NULL, error_kind = NULL, error = NULL, trace = NULL WHERE event = ANY ($1)
), envelopes AS (
    DELETE FROM gateway.envelopes WHERE id = ANY (ARRAY(SELECT envelope FROM gateway.events WHERE id = ANY ($1)))
)
UPDATE gateway.events SET erased_at = now(), headers = NULL, query = NULL, body = NULL, envelope = NULL, place = NULL
WHERE id = ANY ($1) AND erased_at IS NULL
RETURNING id;

-- name: erase_quotations
-- An open incident about one of the consumers $1 quotes some job's error, and so does a line of each
-- alert that is not yet sent. The notifier picks another error at its next pass.
WITH alerts AS (
    UPDATE gateway.alerts SET body = regexp_replace(body, '\nError: [^\n]*', '', 'g')
    WHERE sent_at IS NULL AND (SELECT subject FROM gateway.incidents WHERE id = incident) = ANY ($1::text[])
)
UPDATE gateway.incidents SET error = NULL WHERE resolved_at IS NULL AND error IS NOT NULL AND subject = ANY ($1);

-- name: begin_action
-- A ticket that was used before gives the action that it began. Only a new row has no xmax.
INSERT INTO gateway.actions (verb, actor, selection, ticket) VALUES ($1, $2, $3, $4)
ON CONFLICT (ticket) DO UPDATE SET ticket = excluded.ticket
RETURNING id, xmax = 0 AS is_new;

-- name: touch_action
UPDATE gateway.actions SET planned = coalesce($2, planned), advanced_at = now() WHERE id = $1;

-- name: advance_action
-- In the transaction of the batch that it tells of. A null consumer stands for the event itself.
WITH changed AS (
    INSERT INTO gateway.action_events (event, action, consumers)
    SELECT event, $1, array_remove(array_agg(consumer ORDER BY consumer), NULL)
    FROM unnest($3::bigint[], $4::text[]) AS job (event, consumer) GROUP BY event
    ON CONFLICT DO NOTHING
    RETURNING cardinality(consumers) AS jobs
)
UPDATE gateway.actions
SET advanced_at = now(), handled = handled + $2, events = events + (SELECT count(*) FROM changed),
    jobs = jobs + (SELECT coalesce(sum(changed.jobs), 0) FROM changed)
WHERE id = $1;

-- name: end_action
UPDATE gateway.actions SET finished_at = now(), problem = $2 WHERE id = $1;

-- name: pause_consumer
INSERT INTO gateway.pauses (consumer) VALUES ($1) ON CONFLICT DO NOTHING RETURNING now();

-- name: resume_consumer
DELETE FROM gateway.pauses WHERE consumer = $1 RETURNING now();

-- name: forget_messages
-- Up to $3 jobs whose message is older than $2, and may have been dropped by a worker during the pause.
UPDATE gateway.jobs SET published_at = NULL
WHERE consumer = $1 AND event = ANY (ARRAY(
    SELECT event FROM gateway.jobs WHERE consumer = $1 AND state = 'waiting' AND admitted AND published_at < $2
    ORDER BY published_at LIMIT $3 FOR UPDATE SKIP LOCKED
))
RETURNING event;
