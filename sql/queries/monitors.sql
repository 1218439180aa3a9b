-- name: read_monitors
-- The monitors named in $1. One that is new appears from the next call on, and those not named are forgotten.
WITH forgotten AS (
    DELETE FROM gateway.monitors WHERE name <> ALL ($1::text[])
), added AS (
    INSERT INTO gateway.monitors (name) SELECT unnest($1) ON CONFLICT DO NOTHING
)
SELECT name, next_at, checked_at, problem, action_at, action_revision, verify_at, given_up_on, taken_until
FROM gateway.monitors WHERE name = ANY ($1) ORDER BY name;

-- name: take_monitors
-- For $1 seconds, or with null give them back.
UPDATE gateway.monitors SET taken_until = now() + make_interval(secs => $1);

-- name: save_monitor
UPDATE gateway.monitors
SET next_at = $2, checked_at = $3, problem = $4, action_at = $5, action_revision = $6, verify_at = $7, given_up_on = $8
WHERE name = $1;

-- name: count_actions
-- The actions taken in incident $2, and in the last day in any incident of key $1.
SELECT count(*) FILTER (WHERE incident = $2) AS in_incident,
       count(*) FILTER (WHERE at > now() - interval '1 day') AS in_a_day, max(at) AS last_at
FROM gateway.incidents JOIN gateway.journal ON incident = incidents.id
WHERE key = $1 AND journal.kind = 'action';
