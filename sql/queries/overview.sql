-- name: begin_looking
-- Optional filters fold away only in a plan made for their values. Returns the one clock.
SELECT now(), set_config('plan_cache_mode', 'force_custom_plan', true), set_config('enable_seqscan', 'off', true),
       set_config('max_parallel_workers_per_gather', '0', true), set_config('jit', 'off', true),
       set_config('statement_timeout', $1, true);

-- name: view_failure_groups
-- The $1 largest groups of like failures, each with its newest event as an example.
WITH groups AS MATERIALIZED (
    SELECT consumer, error_step, error_kind, sum(failed)::bigint AS failed, sum(retrying)::bigint AS retrying,
           min(first_at) AS first_at, max(last_at) AS last_at, max(event) AS event
    FROM (
        SELECT consumer, error_step, error_kind, count(*) AS failed, 0 AS retrying,
               min(finished_at) AS first_at, max(finished_at) AS last_at, max(event) AS event
        FROM gateway.jobs WHERE state = 'failed' GROUP BY 1, 2, 3
        UNION ALL
        SELECT consumer, error_step, error_kind, 0, count(*), min(claimed_at), max(claimed_at), max(event)
        FROM gateway.jobs WHERE error_kind IS NOT NULL AND finished_at IS NULL GROUP BY 1, 2, 3
    ) AS counts
    GROUP BY 1, 2, 3 ORDER BY sum(failed + retrying) DESC, 1, 2, 3 LIMIT $1
)
SELECT consumer, error_step AS step, error_kind AS kind, failed, retrying, first_at, last_at,
       event AS number, source, event_id,
       (SELECT left(error, 300) FROM gateway.jobs WHERE event = groups.event AND consumer = groups.consumer) AS error
FROM groups, LATERAL (SELECT source, event_id FROM gateway.events WHERE id = groups.event LIMIT 1) AS example
ORDER BY failed + retrying DESC, 1, 2, 3;

-- name: view_processes
SELECT role, host, pid, version, config_digest, started_at, seen_at, details::text
FROM gateway.processes WHERE seen_at > now() - make_interval(secs => $1) ORDER BY role, host, pid;

-- name: view_passes
SELECT name, finished_at, details::text FROM gateway.passes;

-- name: view_pauses
SELECT consumer, paused_at FROM gateway.pauses;

-- name: view_limits
SELECT name, tokens, date_part('epoch', now() - filled_at) AS idle, coalesce(running, 0) AS running
FROM gateway.limits LEFT JOIN (
    SELECT limit_name AS name, count(*) AS running FROM gateway.jobs WHERE lease_until IS NOT NULL GROUP BY 1
) AS leased USING (name);

-- name: view_tallies
-- The tallies named in $3 over the last $1 periods of $2 seconds. Period 0 is the current one.
-- Only with $4 are sources and consumers told apart. Subject $5 is left out.
WITH current AS (SELECT date_bin(make_interval(secs => $2), now(), 'epoch') AS start)
SELECT (date_part('epoch', (TABLE current) - period) / $2)::int AS periods_ago, name, subject, count, seconds
FROM (
    SELECT date_bin(make_interval(secs => $2), minute, 'epoch') AS period, name,
           CASE WHEN $4 THEN subject ELSE '' END AS subject, sum(count)::bigint AS count, sum(seconds) AS seconds
    FROM gateway.tallies
    WHERE minute >= date_bin(make_interval(secs => $2), now(), 'epoch') - make_interval(secs => $2 * ($1::int - 1))
      AND minute <= now() AND name LIKE ANY ($3::text[]) AND subject <> $5
    GROUP BY 1, 2, 3
) AS sums;

-- name: view_sightings
SELECT subject, last_at FROM gateway.sightings WHERE name = $1;

-- name: view_refusals
SELECT at, source, reason, status, message, method, path, client, user_agent, header_names
FROM gateway.refusals ORDER BY id DESC;
