-- name: glance_at_latest_events
-- The latest $1 events with their jobs, for the running commentary of `gateway dev`.
SELECT latest.id, source, event_id, type, coalesce(duplicates.count, 0) AS duplicates,
       consumer, claim, state, date_part('epoch', finished_at - claimed_at) AS seconds, left(result, 400) AS result,
       (SELECT trace FROM gateway.attempts
        WHERE (event, consumer) = (jobs.event, jobs.consumer) AND ending = 'error'
        ORDER BY claim DESC LIMIT 1) AS trace
FROM (SELECT id, source, event_id, type FROM gateway.events ORDER BY id DESC LIMIT $1) AS latest
LEFT JOIN gateway.duplicates ON duplicates.event = latest.id
LEFT JOIN gateway.jobs ON jobs.event = latest.id
ORDER BY latest.id, consumer;

-- name: skip_waits
-- For the test kit: let the waiting jobs of consumers $1 run now. They age by the time that is skipped,
-- so that their deadlines come as they would have.
UPDATE gateway.jobs SET started_at = started_at - (due_at - now()), due_at = now()
WHERE consumer = ANY ($1::text[]) AND state = 'waiting' AND due_at > now();

-- name: read_jobs_for_a_test
-- Every job, or those of consumer $1, with its steps and its ended tries.
SELECT job.consumer, state, error_kind || ': ' || error AS error, attempts, result,
       ARRAY(SELECT (name, occurrence, result) FROM gateway.steps
             WHERE (event, consumer, run) = (job.event, job.consumer, job.run) ORDER BY finished_at) AS steps,
       ARRAY(SELECT (ending, error_step, error_kind || ': ' || error, trace) FROM gateway.attempts
             WHERE (event, consumer) = (job.event, job.consumer) ORDER BY claim) AS history,
       (SELECT date_part('epoch', due_at - max(ended_at)) FROM gateway.attempts
        WHERE (event, consumer) = (job.event, job.consumer) AND state = 'waiting') AS retry_in,
       source, event_id, type, body, headers::json ->> 'content-type' AS content_type
FROM gateway.jobs AS job JOIN gateway.events ON events.id = job.event
WHERE $1::text IS NULL OR job.consumer = $1
ORDER BY job.event, job.consumer;
