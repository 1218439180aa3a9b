-- name: latest_reports
SELECT now() AS now, (SELECT max(due_at) FROM gateway.reports WHERE name = $1) AS due_at;

-- name: record_report
-- No row comes back if another notifier was first.
INSERT INTO gateway.reports (name, due_at, outcome) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true;

-- name: report_tallies
SELECT subject, split_part(replace(name, 'job.', ''), '.', 1) AS name, sum(count)::bigint AS count
FROM gateway.tallies WHERE minute >= $1 GROUP BY 1, 2;

-- name: report_unfinished_events
SELECT count(*) FROM (
    SELECT event FROM gateway.jobs WHERE state = 'waiting' AND admitted
    UNION SELECT event FROM gateway.jobs WHERE state = 'waiting' AND NOT admitted
    UNION SELECT event FROM gateway.jobs WHERE lease_until IS NOT NULL
) AS events;
