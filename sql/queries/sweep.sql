-- name: server_uptime
SELECT date_part('epoch', now() - pg_postmaster_start_time());

-- name: lock_expired_claims
-- Claims whose lease ran out, of the consumers in $1. A row locked by its transaction is skipped.
SELECT event, consumer, claim, run, attempts, lost_claims, date_part('epoch', now() - started_at) AS age
FROM gateway.jobs
WHERE lease_until < now() AND consumer = ANY ($1::text[])
ORDER BY lease_until LIMIT $2 FOR UPDATE SKIP LOCKED;

-- name: consumers_with_expired_claims
SELECT DISTINCT consumer FROM gateway.jobs WHERE lease_until < now();

-- name: names_of_paused_consumers
SELECT consumer FROM gateway.pauses;

-- name: survey_publishing
-- For each consumer in $1 that is not paused: whether it has due jobs that nobody has undertaken to
-- publish, and whether it has jobs that were published over $2 seconds ago and are still waiting.
SELECT name,
       (SELECT true FROM gateway.jobs
        WHERE consumer = name AND state = 'waiting' AND admitted AND published_at IS NULL AND due_at <= now()
        ORDER BY published_at, due_at LIMIT 1) IS NOT NULL AS has_unpublished,
       (SELECT true FROM gateway.jobs
        WHERE consumer = name AND state = 'waiting' AND admitted AND published_at < now() - make_interval(secs => $2)
        ORDER BY published_at LIMIT 1) IS NOT NULL AS has_overdue
FROM unnest($1::text[]) AS name
WHERE NOT EXISTS (SELECT FROM gateway.pauses WHERE consumer = name);

-- name: forget_lost_messages
-- A backlog is not a loss. A message counts as lost only when it is $2 seconds old and either the queue
-- is empty ($3), or a job that became due that much later has been delivered before it.
UPDATE gateway.jobs SET published_at = NULL
WHERE consumer = $1 AND event = ANY (ARRAY(
    SELECT event FROM gateway.jobs
    WHERE consumer = $1 AND state = 'waiting' AND admitted
      AND published_at < CASE WHEN $3 THEN now() ELSE (
              SELECT max(due_at) FROM gateway.jobs
              WHERE lease_until IS NOT NULL AND consumer = $1 AND claim = 1 AND published_at IS NOT NULL
          ) END - make_interval(secs => $2)
    ORDER BY published_at LIMIT $4 FOR UPDATE SKIP LOCKED
));

-- name: undertake_publishing
-- Suspects are never published: only a worker that is running none may take one.
WITH taken AS (
    UPDATE gateway.jobs SET published_at = now()
    WHERE consumer = $1 AND event = ANY (ARRAY(
        SELECT event FROM gateway.jobs
        WHERE consumer = $1 AND state = 'waiting' AND admitted AND published_at IS NULL AND due_at <= now()
          AND lost_claims < 2
        ORDER BY published_at, due_at LIMIT $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING event, due_at
)
SELECT ARRAY(SELECT event FROM taken ORDER BY due_at, event);

-- name: keys_with_a_queue
-- Up to $2 order keys after $1 that jobs are waiting for, at one index probe each however long the queues.
WITH RECURSIVE keys (order_key) AS (
    SELECT $1::uuid
    UNION ALL
    SELECT (SELECT order_key FROM gateway.jobs
            WHERE state = 'waiting' AND NOT admitted AND order_key > keys.order_key ORDER BY order_key LIMIT 1)
    FROM keys WHERE order_key IS NOT NULL
)
SELECT ARRAY(SELECT order_key FROM keys WHERE order_key IS NOT NULL OFFSET 1 LIMIT $2);

-- name: lock_old_events
-- The next events after ($1, $2) that arrived over $3 seconds ago. Whatever revives a job locks its
-- event first, so the statement that follows sees every job that must stay.
SELECT id, received_at FROM gateway.events
WHERE NOT pruned AND (received_at, id) > ($1, $2) AND received_at < now() - make_interval(secs => $3)
ORDER BY received_at, id LIMIT $4 FOR UPDATE SKIP LOCKED;

-- name: prune_events
-- Remove the events in $1 whose jobs all ended well over $2 seconds ago, keeping dedupe keys that still count.
WITH finished AS MATERIALIZED (
    SELECT events.id, envelope, dedupe_key IS NOT NULL AND dedupe_until > now() AS keeps_key
    FROM gateway.events
    WHERE id = ANY ($1::bigint[]) AND (
        SELECT bool_and(state IN ('done', 'cancelled') AND finished_at < now() - make_interval(secs => $2))
        FROM gateway.jobs WHERE event = events.id
    ) IS NOT FALSE
), jobs AS (
    DELETE FROM gateway.jobs WHERE event = ANY (ARRAY(SELECT id FROM finished))
), attempts AS (
    DELETE FROM gateway.attempts WHERE event = ANY (ARRAY(SELECT id FROM finished))
), steps AS (
    DELETE FROM gateway.steps WHERE event = ANY (ARRAY(SELECT id FROM finished))
), duplicates AS (
    DELETE FROM gateway.duplicates WHERE event = ANY (ARRAY(SELECT id FROM finished))
), action_events AS (
    DELETE FROM gateway.action_events WHERE event = ANY (ARRAY(SELECT id FROM finished))
), deleted AS (
    DELETE FROM gateway.events WHERE id = ANY (ARRAY(SELECT id FROM finished WHERE NOT keeps_key))
), emptied AS (
    UPDATE gateway.events
    SET pruned = true, headers = NULL, query = NULL, body = NULL, envelope = NULL, place = NULL, parent = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM finished WHERE keeps_key))
)
SELECT count(*) AS pruned, ARRAY(SELECT DISTINCT envelope FROM finished WHERE envelope IS NOT NULL) AS envelopes
FROM finished;

-- name: lock_envelopes
-- Two sweepers that each prune some items of a batch take turns here, so the later one sees that none is left.
SELECT FROM gateway.envelopes WHERE id = ANY ($1::uuid[]) ORDER BY id FOR UPDATE;

-- name: prune_envelopes
DELETE FROM gateway.envelopes
WHERE id = ANY ($1::uuid[]) AND NOT EXISTS (SELECT FROM gateway.events WHERE envelope = envelopes.id);

-- name: prune_expired
-- Up to $1 each of expired dedupe keys, nonces and tallies, and the processes that are long gone.
WITH keys AS (
    DELETE FROM gateway.events WHERE id = ANY (ARRAY(
        SELECT id FROM gateway.events WHERE pruned AND dedupe_until < now()
        ORDER BY dedupe_until LIMIT $1 FOR UPDATE SKIP LOCKED
    )) RETURNING 1
), nonces AS (
    DELETE FROM gateway.nonces WHERE token = ANY (ARRAY(
        SELECT token FROM gateway.nonces WHERE expires_at < now() ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED
    )) RETURNING 1
), tallies AS (
    DELETE FROM gateway.tallies WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM gateway.tallies WHERE minute < now() - interval '8 days'
        ORDER BY minute LIMIT $1 FOR UPDATE SKIP LOCKED
    )) RETURNING 1
), processes AS (
    DELETE FROM gateway.processes WHERE seen_at < now() - interval '1 day'
)
SELECT greatest((SELECT count(*) FROM keys), (SELECT count(*) FROM nonces), (SELECT count(*) FROM tallies));
