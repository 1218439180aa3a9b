-- name: view_event_rows
-- The events $1 for a list, in the order given.
SELECT id, source, event_id, type, received_at,
       CASE WHEN pruned THEN 'pruned' ELSE gateway.event_status(states) END AS status, erased_at IS NOT NULL AS erased,
       coalesce((SELECT count FROM gateway.duplicates WHERE event = id), 0) AS duplicates, consumers, states, errors
FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted (number, position)
JOIN gateway.events ON id = number, LATERAL (
    SELECT array_agg(consumer ORDER BY consumer) AS consumers, array_agg(state ORDER BY consumer) AS states,
           array_agg(error_kind || coalesce(': ' || nullif(left(error, 200), ''), '') ORDER BY consumer) AS errors
    FROM gateway.jobs WHERE event = id
) AS jobs
ORDER BY position;

-- name: view_event
SELECT origin, dedupe_until, erased_at, parent, headers, query, body, coalesce(conflicts, 0) AS conflicts,
       coalesce(times, '{}') AS duplicate_times,
       ARRAY(SELECT id FROM gateway.events WHERE parent = $1 ORDER BY id LIMIT $2) AS children
FROM gateway.events LEFT JOIN gateway.duplicates ON event = id WHERE id = $1;

-- name: view_jobs
SELECT consumer, state, run, attempts, lost_claims, cancel_requested, created_at, due_at, claimed_at, lease_until,
       finished_at, error_step, error_kind, error, result,
       (SELECT host || ':' || pid FROM gateway.processes WHERE id = job.worker) AS worker,
       gateway.holdup(state, admitted, due_at, EXISTS (SELECT FROM gateway.pauses WHERE consumer = job.consumer)),
       (SELECT event FROM gateway.jobs
        WHERE job.state = 'waiting' AND NOT job.admitted
          AND order_key = job.order_key AND admitted AND finished_at IS NULL) AS key_holder
FROM gateway.jobs AS job WHERE event = $1 ORDER BY consumer;

-- name: view_attempts
-- The latest $3, oldest first.
SELECT * FROM (
    SELECT run, attempt, started_at, ended_at, ending, error_step, error_kind, error, trace
    FROM gateway.attempts WHERE event = $1 AND consumer = $2 ORDER BY claim DESC LIMIT $3
) AS latest ORDER BY started_at;

-- name: view_steps
-- The latest $3, oldest first, without results of over $4 bytes.
SELECT * FROM (
    SELECT run, name, occurrence, seconds, finished_at, octet_length(result) AS result_bytes,
           CASE WHEN octet_length(result) <= $4 THEN result END AS result
    FROM gateway.steps WHERE event = $1 AND consumer = $2 ORDER BY finished_at DESC LIMIT $3
) AS latest ORDER BY finished_at;

-- name: view_event_actions
SELECT action, at, verb, actor, consumers
FROM gateway.action_events JOIN gateway.actions ON id = action WHERE event = $1 ORDER BY action DESC LIMIT $2;

-- name: view_actions
-- The latest $1 actions, or only action $2. One that has not moved for $3 seconds lost its process.
SELECT id, verb, actor, selection, started_at, finished_at, planned, handled, events, jobs, problem,
       CASE WHEN problem IS NOT NULL THEN 'stopped' WHEN finished_at IS NOT NULL THEN 'done'
            WHEN advanced_at < now() - make_interval(secs => $3) THEN 'stopped' ELSE 'running' END AS state
FROM gateway.actions WHERE $2::bigint IS NULL OR id = $2 ORDER BY id DESC LIMIT $1;
