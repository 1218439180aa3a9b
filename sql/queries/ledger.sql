-- name: take_notifiers_turn
-- Notifiers take turns at changing incidents, so that each sees what the other has opened and told.
SELECT clock_timestamp() FROM pg_advisory_xact_lock(hashtext('gateway.notifier'));

-- name: read_open_cases
-- With each open incident: the channels that have a message about it waiting or took one within $1
-- seconds, the channels that ever had one, and how often the same problem was resolved in the day before.
SELECT id, key, kind, subject, title, detail, error, fix, count, revision, began_at, opened_at, escalated_at,
       clear_since, coalesce(informed, '{}'), coalesce(addressed, '{}'),
       (SELECT count(*) FROM gateway.incidents AS earlier
        WHERE key = incidents.key AND resolved_at > incidents.opened_at - interval '1 day')
FROM gateway.incidents, LATERAL (
    SELECT array_agg(DISTINCT channel) FILTER (
               WHERE sent_at IS NULL OR sent_at > now() - make_interval(secs => $1)) AS informed,
           array_agg(DISTINCT channel) AS addressed
    FROM gateway.alerts WHERE incident = incidents.id
) AS told
WHERE resolved_at IS NULL ORDER BY id;

-- name: read_suspicions
SELECT key, since FROM gateway.suspicions;

-- name: change_suspicions
WITH cleared AS (DELETE FROM gateway.suspicions WHERE key = ANY ($2::text[]))
INSERT INTO gateway.suspicions (key, since) SELECT unnest($1::text[]), $3;

-- name: open_incident
INSERT INTO gateway.incidents (key, kind, subject, title, detail, error, fix, count, began_at, opened_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING id;

-- name: describe_incident
UPDATE gateway.incidents SET title = $2, detail = $3, error = $4, fix = $5, count = $6, clear_since = $7
WHERE id = $1;

-- name: resolved_since
SELECT EXISTS (SELECT FROM gateway.incidents WHERE key = $1 AND resolved_at > $2);

-- name: write_journal
-- An entry of kind $2. The kinds that change the incident do so here, and move its revision on.
-- If $5 is given and is no longer the revision, nothing is written and no row comes back.
WITH changed AS (
    UPDATE gateway.incidents
    SET revision = revision + ($2 IN ('action', 'escalated', 'resolved'))::int,
        escalated_at = CASE WHEN $2 = 'escalated' THEN now() ELSE escalated_at END,
        resolved_at = CASE WHEN $2 = 'resolved' THEN now() ELSE resolved_at END,
        error = CASE WHEN $2 <> 'resolved' THEN error END
    WHERE id = $1 AND revision = coalesce($5, revision)
    RETURNING revision
)
INSERT INTO gateway.journal (incident, revision, kind, text, at)
SELECT $1, revision, $2, $3, coalesce($4, clock_timestamp()) FROM changed RETURNING revision;

-- name: prune_incidents
-- What ended over $1 seconds ago, and at least a week ago, so that reports and daily caps stay whole.
WITH horizon AS (
    SELECT now() - greatest(make_interval(secs => $1), interval '8 days') AS at
), incidents AS (
    DELETE FROM gateway.incidents WHERE resolved_at < (SELECT at FROM horizon)
), alerts AS (
    DELETE FROM gateway.alerts WHERE incident IS NULL AND created_at < (SELECT at FROM horizon)
)
DELETE FROM gateway.reports AS old
WHERE due_at < (SELECT at FROM horizon) AND due_at < (SELECT max(due_at) FROM gateway.reports WHERE name = old.name);

-- name: queue_alerts
INSERT INTO gateway.alerts (channel, incident, subject, body) SELECT unnest($1::text[]), $2, $3, $4;

-- name: take_alerts
-- Take channel $1's next message for $2 seconds, or up to $4 if more than $3 are due.
-- The messages about one incident go in order, and one that the channel refuses holds up no other.
WITH due AS MATERIALIZED (
    SELECT id FROM gateway.alerts
    WHERE channel = $1 AND sent_at IS NULL AND due_at <= now() AND NOT EXISTS (
        SELECT FROM gateway.alerts AS earlier
        WHERE incident = alerts.incident AND channel = $1 AND id < alerts.id AND sent_at IS NULL
    )
    ORDER BY id LIMIT $4 FOR UPDATE SKIP LOCKED
)
UPDATE gateway.alerts SET due_at = now() + make_interval(secs => $2)
WHERE id = ANY (ARRAY(
    SELECT id FROM due ORDER BY id LIMIT CASE WHEN (SELECT count(*) FROM due) > $3 THEN $4 ELSE 1 END
))
RETURNING id, subject, body, failures;

-- name: alerts_were_sent
WITH sent AS (
    UPDATE gateway.alerts SET sent_at = now(), body = '', problem = $2 WHERE id = ANY ($1::bigint[])
    RETURNING incident, channel, subject
)
INSERT INTO gateway.journal (incident, revision, kind, text)
SELECT incident, revision, 'alerted', channel || ' took "' || sent.subject || '"' || coalesce('. ' || $2, '')
FROM sent JOIN gateway.incidents ON id = incident;

-- name: alerts_were_not_sent
-- Only a message's first failure goes in the journal.
WITH unsent AS (
    UPDATE gateway.alerts SET failures = failures + 1, problem = $2, due_at = now() + make_interval(secs => $3)
    WHERE id = ANY ($1::bigint[]) RETURNING incident, channel, failures
)
INSERT INTO gateway.journal (incident, revision, kind, text)
SELECT incident, revision, 'undelivered', channel || ' did not take the alert, which will be sent again. ' || $2
FROM unsent JOIN gateway.incidents ON id = incident WHERE failures = 1;
