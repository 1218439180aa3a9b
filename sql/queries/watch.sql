-- What the notifier looks at on each pass. Jobs are reached through the partial indexes and counted only
-- up to a limit, so that a pass costs the same however much is stored or waiting.

-- name: watch_clock
SELECT clock_timestamp();

-- name: watch_sources
-- For each source in $1: the time since a request last passed, and the refusals since that are the
-- sender's doing or the configuration's. A stray GET is neither, and nor is an outage.
SELECT wanted, date_part('epoch', now() - passed_at) AS quiet_for, refused, message
FROM unnest($1::text[]) AS wanted, LATERAL (
    -- A sighting is written a little late, so the newest event's own time is preferred.
    SELECT greatest(max(last_at) FILTER (WHERE name <> 'accepted'), coalesce((
        SELECT received_at FROM (
            SELECT source, received_at FROM gateway.events WHERE source <= wanted AND NOT pruned
            ORDER BY source DESC, id DESC LIMIT 1
        ) AS newest WHERE source = wanted
    ), max(last_at))) AS passed_at
    FROM gateway.sightings WHERE name IN ('accepted', 'duplicate', 'spilled') AND subject = wanted
) AS passed, LATERAL (
    -- A burst leaves one row, and its size in the tally of that minute or of one next to it.
    WITH samples AS (
        SELECT * FROM gateway.refusals
        WHERE source = wanted AND at > passed_at AND status < 500 AND status NOT IN (404, 405, 408)
    ), minutes AS (
        SELECT DISTINCT date_trunc('minute', at + shift) AS minute, 'refused.' || reason AS name
        FROM samples, unnest('{-3 s, 3 s}'::interval[]) AS shift
    )
    SELECT greatest(count(*), (
               SELECT sum((SELECT count FROM gateway.tallies
                           WHERE minute = minutes.minute AND name = minutes.name AND subject = wanted))
               FROM minutes
           ))::bigint AS refused,
           (array_agg(status || ' ' || message ORDER BY id DESC))[1] AS message
    FROM samples
) AS refusals;

-- name: watch_failures
-- Up to $1 groups of like failures for each consumer, found at one index probe each. The groups share
-- a budget of $2 jobs to look at. A job is serious once it has failed for good or spent $3 attempts.
WITH RECURSIVE consumers (name) AS (
    SELECT ''::text
    UNION ALL
    SELECT (SELECT consumer FROM gateway.jobs
            WHERE error_kind IS NOT NULL AND state <> 'cancelled' AND consumer > name ORDER BY consumer LIMIT 1)
    FROM consumers WHERE name IS NOT NULL
), groups (name, step, kind, number) AS (
    SELECT name, ''::text, ''::text, 0 FROM consumers WHERE name > ''
    UNION ALL
    SELECT name, error_step, error_kind, number + 1 FROM groups, LATERAL (
        SELECT error_step, error_kind FROM gateway.jobs
        WHERE error_kind IS NOT NULL AND state <> 'cancelled' AND consumer = name
          AND (error_step, error_kind) > (step, kind)
        ORDER BY consumer, error_step, error_kind LIMIT 1
    ) AS next WHERE number < $1
), share AS MATERIALIZED (
    SELECT greatest(100, $2::int / greatest(2, count(*))) AS jobs FROM groups WHERE number > 0
)
SELECT name AS consumer, step, kind, failed, seen - failed AS failing, seen = share.jobs AS more,
       serious IS NOT NULL AS is_serious,
       (SELECT error FROM gateway.jobs WHERE event = coalesce(serious[1], oldest) AND consumer = name) AS error,
       ARRAY(SELECT ARRAY[source, event_id] FROM gateway.events
             WHERE id = ANY (coalesce(serious, ARRAY[oldest])) ORDER BY id) AS examples
FROM groups, share, LATERAL (
    SELECT count(*) AS seen, count(*) FILTER (WHERE state = 'failed') AS failed, min(event) AS oldest,
           (array_agg(event) FILTER (WHERE state = 'failed' OR attempts >= $3))[:3] AS serious
    FROM (
        SELECT event, state, attempts FROM gateway.jobs
        WHERE error_kind IS NOT NULL AND state <> 'cancelled'
          AND consumer = name AND error_step = step AND error_kind = kind
        ORDER BY consumer, error_step, error_kind, event LIMIT share.jobs
    ) AS sample
) AS counts
WHERE number > 0 AND seen > 0 ORDER BY name, number;

-- name: watch_queues
-- Each consumer with due jobs, counted up to $1. It is still while no job starts, ends or records a step.
WITH RECURSIVE consumers (name) AS (
    SELECT ''::text
    UNION ALL
    SELECT (SELECT consumer FROM gateway.jobs
            WHERE state = 'waiting' AND admitted AND consumer > name ORDER BY consumer LIMIT 1)
    FROM consumers WHERE name IS NOT NULL
), running AS MATERIALIZED (
    SELECT consumer, count(*) AS running, max(greatest(claimed_at, (
        SELECT max(finished_at) FROM gateway.steps WHERE event = job.event AND consumer = job.consumer
    ))) AS moved_at
    FROM gateway.jobs AS job WHERE lease_until IS NOT NULL GROUP BY consumer
)
SELECT name AS consumer, least(due, $1::int) AS due, due >= $1 AS more, coalesce(running, 0) AS running,
       date_part('epoch', now() - greatest(oldest_due, moved_at, (
           SELECT max(last_at) FROM gateway.sightings
           WHERE subject = consumers.name
             AND sightings.name IN ('job.done', 'job.failed', 'job.cancelled', 'job.retried', 'job.snoozed')
       ))) AS still_for
FROM consumers LEFT JOIN running ON running.consumer = name, LATERAL (
    SELECT count(*) AS due, min(due_at) AS oldest_due FROM (
        (SELECT due_at FROM gateway.jobs
         WHERE consumer = name AND state = 'waiting' AND admitted AND published_at IS NOT NULL
         ORDER BY published_at, due_at LIMIT $1)
        UNION ALL
        (SELECT due_at FROM gateway.jobs
         WHERE consumer = name AND state = 'waiting' AND admitted AND published_at IS NULL AND due_at <= now()
         ORDER BY published_at, due_at LIMIT $1)
    ) AS sample
) AS counts
WHERE due > 0 ORDER BY name;

-- name: watch_stall
-- Three of consumer $1's running jobs, and whether each has emitted a job that waits for the same slots.
-- After them, a job at the front of its queue.
WITH running AS MATERIALIZED (
    -- A condition on the consumer here would tempt the planner to walk the primary key.
    SELECT event, consumer FROM gateway.jobs WHERE lease_until IS NOT NULL
), named AS (
    (SELECT event, true AS running FROM running WHERE consumer = $1 ORDER BY event LIMIT 3)
    UNION ALL
    (SELECT event, false FROM gateway.jobs
     WHERE consumer = $1 AND state = 'waiting' AND admitted AND due_at <= now() ORDER BY published_at, due_at LIMIT 1)
)
SELECT source, event_id, running, (
    SELECT true FROM gateway.events AS child
    WHERE parent = named.event AND (SELECT state FROM gateway.jobs WHERE event = child.id AND consumer = $1) = 'waiting'
    LIMIT 1
) IS NOT NULL AS has_waiting_child
FROM named JOIN gateway.events ON id = event;

-- name: watch_keys
-- Jobs that started over $1 seconds ago, have recorded no step in that time, and have kept another job
-- waiting for their key as long. Looks at the running jobs, $2 keys with a queue, and $2 delayed jobs
-- of each consumer in $3.
WITH RECURSIVE queued (order_key) AS (
    SELECT '00000000-0000-0000-0000-000000000000'::uuid
    UNION ALL
    SELECT (SELECT order_key FROM gateway.jobs
            WHERE state = 'waiting' AND NOT admitted AND order_key > queued.order_key ORDER BY order_key LIMIT 1)
    FROM queued WHERE order_key IS NOT NULL
), keys AS MATERIALIZED (
    (SELECT order_key FROM queued LIMIT $2)
    UNION
    SELECT order_key FROM gateway.jobs WHERE lease_until IS NOT NULL
    UNION
    SELECT order_key FROM unnest($3::text[]) AS name, LATERAL (
        SELECT order_key FROM gateway.jobs
        WHERE consumer = name AND state = 'waiting' AND admitted AND published_at IS NULL AND due_at > now()
        ORDER BY published_at, due_at LIMIT $2
    ) AS delayed
)
SELECT DISTINCT ON (consumer) consumer, count(*) OVER (PARTITION BY consumer) AS keys, state,
       error_kind IS NOT NULL AS failing, date_part('epoch', now() - started_at) AS held_for,
       (SELECT ARRAY[source, event_id] FROM gateway.events WHERE id = event) AS holder
FROM keys, LATERAL (
    SELECT event, consumer, state, error_kind, started_at FROM gateway.jobs
    WHERE order_key = keys.order_key AND admitted AND finished_at IS NULL LIMIT 1
) AS holder
WHERE started_at < now() - make_interval(secs => $1) AND greatest(
    coalesce((SELECT created_at FROM gateway.jobs
              WHERE order_key = keys.order_key AND state = 'waiting' AND NOT admitted
              ORDER BY order_key, event, consumer LIMIT 1), now()),
    (SELECT max(finished_at) FROM gateway.steps WHERE event = holder.event AND consumer = holder.consumer)
) < now() - make_interval(secs => $1)
ORDER BY consumer, started_at;

-- name: watch_channels
-- The channels that have failed to take a message which still waits.
SELECT channel, count(*) AS waiting, (array_agg(problem ORDER BY due_at DESC))[1] AS problem
FROM gateway.alerts WHERE sent_at IS NULL AND failures > 0 GROUP BY channel;
