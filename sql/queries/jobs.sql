-- name: claim_jobs
-- Start jobs of consumer $1 for worker $2: those of the events in $5, which came from the broker, and up
-- to $6 that the worker finds for itself. These are a suspect if $7, then jobs published over $8 seconds
-- ago, then jobs that nobody has undertaken to publish. Each job gets a lease of $3 seconds.
-- Those in $9 are in $5 though no message brought them. Only a job that did come by message keeps its
-- published_at, from which the sweeper learns how far the queue has been delivered.
-- A claim dates from this statement. Under a limit, now() is from before the wait for the limit's turn.
WITH consumer AS MATERIALIZED (
    SELECT EXISTS (SELECT FROM gateway.pauses WHERE consumer = $1) AS paused
), suspect AS (
    SELECT event FROM gateway.jobs
    WHERE $7 AND consumer = $1 AND state = 'waiting' AND lost_claims >= 2 AND due_at <= now()
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
), overdue AS (
    SELECT event FROM gateway.jobs
    WHERE consumer = $1 AND state = 'waiting' AND admitted AND published_at <= now() - make_interval(secs => $8)
    ORDER BY published_at, due_at FOR UPDATE SKIP LOCKED
), unpublished AS (
    SELECT event FROM gateway.jobs
    WHERE consumer = $1 AND state = 'waiting' AND admitted AND published_at IS NULL AND due_at <= now()
      AND lost_claims < 2
    ORDER BY published_at, due_at FOR UPDATE SKIP LOCKED
), delivered AS (
    SELECT job.event
    FROM consumer, unnest($5::bigint[]) AS wanted (event), LATERAL (
        SELECT event FROM gateway.jobs
        WHERE event = wanted.event AND consumer = $1 AND lost_claims < 2
          AND gateway.holdup(state, admitted, due_at, paused) IS NULL
        FOR UPDATE SKIP LOCKED
    ) AS job
), claimed AS (
    UPDATE gateway.jobs
    SET state = 'running', claim = claim + 1, worker = $2, limit_name = $4, claimed_at = statement_timestamp(),
        started_at = coalesce(started_at, statement_timestamp()),
        lease_until = clock_timestamp() + make_interval(secs => $3),
        published_at = CASE WHEN event IN (TABLE delivered) AND event <> ALL ($9::bigint[]) THEN published_at END
    WHERE consumer = $1 AND event = ANY (ARRAY(TABLE delivered) || ARRAY(
        SELECT event FROM (TABLE suspect UNION ALL TABLE overdue UNION ALL TABLE unpublished) AS found
        WHERE NOT (SELECT paused FROM consumer) LIMIT $6
    ))
    RETURNING event, claim, run, attempts, lost_claims, started_at, due_at, order_key, version
)
SELECT claimed.event, $1 AS consumer, claim, run, attempts, lost_claims,
       date_part('epoch', statement_timestamp() - started_at) AS age,
       date_part('epoch', statement_timestamp() - due_at) AS waited,
       version IS NOT NULL AND EXISTS (
           SELECT FROM gateway.jobs AS newer
           WHERE newer.order_key = claimed.order_key AND newer.state = 'done' AND newer.version > claimed.version
       ) AS stale,
       event_id, source, type, headers, query, body, received_at
FROM claimed JOIN gateway.events ON events.id = claimed.event;

-- name: finish_jobs
-- End claims. The claim number is the fence: a row comes back only for a claim that was still current.
WITH ended AS (
    UPDATE gateway.jobs AS job
    SET state = CASE WHEN cancel_requested AND new.state <> 'done' THEN 'cancelled' ELSE new.state END,
        finished_at = CASE WHEN cancel_requested OR new.state <> 'waiting' THEN now() END,
        due_at = CASE WHEN new.state = 'waiting' THEN now() + make_interval(secs => delay) ELSE due_at END,
        attempts = attempts + spent::int, lost_claims = new.lost_claims,
        lease_until = NULL, published_at = NULL, cancel_requested = false, result = new.result,
        error_step = CASE WHEN new.state <> 'done' THEN coalesce(new.error_step, job.error_step) END,
        error_kind = CASE WHEN new.state <> 'done' THEN coalesce(new.error_kind, job.error_kind) END,
        error = CASE WHEN new.state <> 'done' THEN coalesce(new.error, job.error) END
    FROM unnest($1::bigint[], $2::text[], $3::int[], $4::text[], $5::text[], $6::boolean[], $7::float8[],
                $8::int[], $9::text[], $10::text[], $11::text[], $12::text[], $13::text[])
         AS new (event, consumer, claim, ending, state, spent, delay,
                 lost_claims, result, error_step, error_kind, error, trace)
    WHERE job.event = new.event AND job.consumer = new.consumer AND job.claim = new.claim AND job.state = 'running'
    RETURNING job.event, job.consumer, job.claim, run, attempts + 1 - spent::int AS attempt, claimed_at, worker,
              ending, new.error_step, new.error_kind, new.error, trace,
              CASE WHEN finished_at IS NOT NULL THEN order_key END AS freed_key
), history AS (
    INSERT INTO gateway.attempts (event, consumer, claim, run, attempt, started_at, ended_at, worker, ending,
                                  error_step, error_kind, error, trace)
    SELECT event, consumer, claim, run, attempt, claimed_at, now(), worker, ending,
           error_step, error_kind, error, trace
    FROM ended WHERE ending <> 'done'
)
SELECT event, consumer, claim, freed_key FROM ended;

-- name: admit_jobs
-- Give each free key in $1 to the oldest job that waits for it. When two statements race for one key,
-- the unique index jobs_key_holder lets one win. $2 says that the caller will publish the jobs.
WITH next AS MATERIALIZED (
    SELECT oldest.event, oldest.consumer
    FROM unnest($1::uuid[]) AS wanted (order_key), LATERAL (
        SELECT event, consumer FROM gateway.jobs
        WHERE order_key = wanted.order_key AND state = 'waiting' AND NOT admitted
        ORDER BY event, consumer LIMIT 1
    ) AS oldest
    WHERE (SELECT true FROM gateway.jobs
           WHERE order_key = wanted.order_key AND admitted AND finished_at IS NULL) IS NULL
    ORDER BY wanted.order_key
)
UPDATE gateway.jobs AS job
SET admitted = true, due_at = now(), published_at = CASE WHEN $2 THEN now() END
FROM next
WHERE job.event = next.event AND job.consumer = next.consumer
  AND gateway.holdup(state, admitted, due_at, false) = 'key'
RETURNING job.consumer, job.event;

-- name: renew_leases
-- Extend leases, whether or not they ran out. A row that its own transaction has locked is skipped.
-- Returns the claims that are no longer current, and those that someone asked to cancel.
WITH held AS MATERIALIZED (
    SELECT * FROM unnest($1::bigint[], $2::text[], $3::int[], $4::float8[]) AS held (event, consumer, claim, lease)
), renewed AS (
    UPDATE gateway.jobs AS job SET lease_until = clock_timestamp() + make_interval(secs => lease)
    FROM held, LATERAL (
        SELECT event, consumer FROM gateway.jobs
        WHERE event = held.event AND consumer = held.consumer AND claim = held.claim AND state = 'running'
        FOR UPDATE SKIP LOCKED
    ) AS locked
    WHERE job.event = locked.event AND job.consumer = locked.consumer
)
SELECT held.event, held.consumer, held.claim, job.event IS NULL AS lost
FROM held LEFT JOIN gateway.jobs AS job
     ON job.event = held.event AND job.consumer = held.consumer AND job.claim = held.claim AND job.state = 'running'
WHERE job.event IS NULL OR job.cancel_requested;

-- name: record_steps
-- Checkpoint steps under the fence. The row lock makes a reclaim either wait for this commit or
-- precede it. Returns the steps whose claim is current, and whether this statement stored them.
WITH current AS MATERIALIZED (
    SELECT new.*, job.run
    FROM unnest($1::bigint[], $2::text[], $3::int[], $4::text[], $5::int[], $6::float8[], $7::text[])
         WITH ORDINALITY AS new (event, consumer, claim, name, occurrence, seconds, result, position), LATERAL (
        SELECT run FROM gateway.jobs
        WHERE event = new.event AND consumer = new.consumer AND claim = new.claim AND state = 'running'
        FOR SHARE
    ) AS job
), stored AS (
    INSERT INTO gateway.steps (event, consumer, run, name, occurrence, claim, seconds, result)
    SELECT event, consumer, run, name, occurrence, claim, seconds, result FROM current
    ON CONFLICT DO NOTHING
    RETURNING event, consumer, name, occurrence
)
SELECT position, (event, consumer, name, occurrence) IN (TABLE stored) AS is_new FROM current;

-- name: read_steps
SELECT name, occurrence, result FROM gateway.steps WHERE event = $1 AND consumer = $2 AND run = $3;

-- name: lock_limit
-- Take this limit's turn, and refill its bucket at $2 a second up to $3. Returns the tokens in it.
INSERT INTO gateway.limits AS bucket (name, tokens, filled_at) VALUES ($1, $3, clock_timestamp())
ON CONFLICT (name) DO UPDATE
SET tokens = least($3, bucket.tokens + $2 * greatest(0, date_part('epoch', clock_timestamp() - bucket.filled_at))),
    filled_at = clock_timestamp()
RETURNING tokens;

-- name: count_running_under_limit
-- A statement of its own, so that it sees the claims of whoever had the turn before.
SELECT count(*) FROM gateway.jobs WHERE lease_until IS NOT NULL AND limit_name = $1;

-- name: debit_limit
UPDATE gateway.limits SET tokens = tokens - $2 WHERE name = $1;
