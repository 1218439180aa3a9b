-- name: record_presence
-- A process's sign of life, with what it has counted since the last one.
WITH new AS MATERIALIZED (
    SELECT * FROM unnest($8::text[], $9::text[], $10::bigint[], $11::float8[]) AS new (name, subject, count, seconds)
    ORDER BY name, subject
), tallies AS (
    INSERT INTO gateway.tallies AS earlier (minute, name, subject, count, seconds)
    SELECT date_trunc('minute', now()), name, subject, count, seconds FROM new
    ON CONFLICT (minute, name, subject) DO UPDATE
    SET count = earlier.count + excluded.count, seconds = earlier.seconds + excluded.seconds
), sightings AS (
    INSERT INTO gateway.sightings (name, subject, first_at, last_at)
    SELECT name, subject, now(), now() FROM new
    ON CONFLICT (name, subject) DO UPDATE SET last_at = now()
)
INSERT INTO gateway.processes (id, role, host, pid, version, config_digest, details)
VALUES ($1, $2, $3, $4, $5, $6, $7::text::jsonb)
ON CONFLICT (id) DO UPDATE SET seen_at = now(), details = excluded.details;

-- name: record_departure
DELETE FROM gateway.processes WHERE id = $1;

-- name: record_pass
INSERT INTO gateway.passes (name, finished_at, details) VALUES ($1, now(), $2::text::jsonb)
ON CONFLICT (name) DO UPDATE SET finished_at = now(), details = excluded.details;

-- name: record_refusals
-- Add refused requests, and keep only the latest $11 earlier ones of each source and reason.
WITH trimmed AS (
    DELETE FROM gateway.refusals WHERE id = ANY (ARRAY(
        SELECT id FROM (
            SELECT id, row_number() OVER (PARTITION BY source, reason ORDER BY id DESC) AS age FROM gateway.refusals
        ) AS ranked WHERE age > $11
    ))
)
INSERT INTO gateway.refusals (source, reason, status, message, method, path, client, user_agent, header_names, at)
SELECT source, reason, status, message, method, path, client, user_agent, header_names,
       now() - make_interval(secs => age)
FROM unnest($1::text[], $2::text[], $3::int[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[],
            $9::text[], $10::float8[])
     AS new (source, reason, status, message, method, path, client, user_agent, header_names, age);

-- name: read_backlog
-- The unfinished and failed jobs of each consumer that has any, read from the partial indexes alone.
SELECT consumer, sum(due)::bigint AS due, sum(delayed)::bigint AS delayed, sum(behind_key)::bigint AS behind_key,
       sum(running)::bigint AS running, sum(failed)::bigint AS failed,
       coalesce(date_part('epoch', now() - min(oldest_due)), 0) AS oldest_wait
FROM (
    SELECT consumer, count(*) FILTER (WHERE due_at <= now()) AS due, count(*) FILTER (WHERE due_at > now()) AS delayed,
           0 AS behind_key, 0 AS running, 0 AS failed, min(due_at) FILTER (WHERE due_at <= now()) AS oldest_due
    FROM gateway.jobs WHERE state = 'waiting' AND admitted GROUP BY consumer
    UNION ALL
    SELECT consumer, 0, 0, count(*), 0, 0, NULL FROM gateway.jobs WHERE state = 'waiting' AND NOT admitted
    GROUP BY consumer
    UNION ALL
    SELECT consumer, 0, 0, 0, count(*), 0, NULL FROM gateway.jobs WHERE lease_until IS NOT NULL GROUP BY consumer
    UNION ALL
    SELECT consumer, 0, 0, 0, 0, count(*), NULL FROM gateway.jobs
    WHERE state = 'failed' GROUP BY consumer
) AS counts
GROUP BY consumer ORDER BY consumer;
