-- A selection is read in two steps, so that a search can stop at any time and go on later. One of the
-- candidates_* queries lists up to $2 events before event $1 from an index, newest first. Then
-- match_events applies every filter to some of them.

-- name: candidates_named
SELECT ARRAY(
    SELECT id FROM (SELECT id FROM gateway.events WHERE id_hash = ANY ($3::bigint[])
                    UNION SELECT unnest($4::bigint[])) AS named
    WHERE id < $1 ORDER BY id DESC LIMIT $2
);

-- name: candidates_by_state
-- `+ 0` keeps the planner from walking the primary key, through all finished jobs, for its order.
SELECT ARRAY(
    SELECT DISTINCT event FROM (
        SELECT event, consumer, error_step, error_kind FROM gateway.jobs WHERE 'failed' = ANY ($3::text[]) AND state = 'failed'
        UNION ALL
        SELECT event, consumer, error_step, error_kind FROM gateway.jobs WHERE 'cancelled' = ANY ($3) AND state = 'cancelled'
        UNION ALL
        SELECT event, consumer, error_step, error_kind FROM gateway.jobs
        WHERE 'retrying' = ANY ($3) AND error_kind IS NOT NULL AND finished_at IS NULL
        UNION ALL
        SELECT event + 0, consumer, error_step, error_kind FROM gateway.jobs
        WHERE 'waiting' = ANY ($3) AND state = 'waiting' AND admitted
        UNION ALL
        SELECT event + 0, consumer, error_step, error_kind FROM gateway.jobs
        WHERE 'waiting' = ANY ($3) AND state = 'waiting' AND NOT admitted
        UNION ALL
        SELECT event + 0, consumer, error_step, error_kind FROM gateway.jobs
        WHERE 'running' = ANY ($3) AND lease_until IS NOT NULL
    ) AS job
    WHERE event < $1 AND ($4::text IS NULL OR consumer = $4) AND ($5::text IS NULL OR error_step = $5)
      AND ($6::text IS NULL OR error_kind = $6)
    ORDER BY event DESC LIMIT $2
);

-- name: candidates_in_backlog
-- Those among the newest $5 jobs before event $1 that are in the states $3, if they fill the page, else null.
-- No index has waiting jobs in order, so this spares sorting a long backlog for each page of it.
SELECT CASE WHEN cardinality(events) = $2 THEN events END FROM (
    SELECT ARRAY(
        SELECT DISTINCT event FROM (
            SELECT event, consumer, state FROM gateway.jobs WHERE event < $1 ORDER BY event DESC LIMIT $5
        ) AS newest
        WHERE state = ANY ($3::text[]) AND ($4::text IS NULL OR consumer = $4) ORDER BY event DESC LIMIT $2::int
    ) AS events OFFSET 0
) AS found;

-- name: candidates_by_source
SELECT ARRAY(
    SELECT id FROM gateway.events WHERE NOT pruned AND (source, id) < ($3, $1) AND source >= $3
    ORDER BY source DESC, id DESC LIMIT $2
);

-- name: candidates_by_consumer
-- No index leads from a consumer to its finished jobs, so this reads $4 events' worth of the primary key.
-- `floor` is where that stretch ends, if any job lies beyond it.
WITH stretch AS MATERIALIZED (SELECT max(event) - $4 AS floor FROM gateway.jobs WHERE event < $1)
SELECT ARRAY(SELECT event FROM gateway.jobs
             WHERE event < $1 AND event >= (TABLE stretch) AND consumer = $3 ORDER BY event DESC LIMIT $2),
       (SELECT floor FROM stretch WHERE floor > (SELECT min(event) FROM gateway.jobs));

-- name: candidates_by_time
-- Go on before event $1, which was received at $3, down to the time $4.
SELECT ARRAY(
    SELECT id FROM gateway.events
    WHERE NOT pruned AND (received_at, id) < (coalesce($3::timestamptz, 'infinity'), $1)
      AND received_at >= coalesce($4::timestamptz, '-infinity')
    ORDER BY received_at DESC, id DESC LIMIT $2
);

-- name: time_of_event
-- The event may have been pruned since, and then the one before it stands in.
SELECT received_at FROM gateway.events WHERE id <= $1 ORDER BY id DESC LIMIT 1;

-- name: newest_event
SELECT coalesce(max(id), 0) FROM gateway.events;

-- name: match_events
-- Those of the events $1 that pass the filters, in the order given, each with its jobs that pass.
-- `IS TRUE` and `|| ''` keep the planner to the primary keys, whatever its statistics say.
-- $2 to $10 filter events and $11 to $15 jobs. With $16, an event needs such a job; with $17, to have none.
SELECT id, received_at, erased_at IS NOT NULL AS erased, consumers, states
FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted (number, position), LATERAL (
    SELECT id, received_at, erased_at FROM gateway.events
    WHERE id = number AND ($2::text IS NULL OR source = $2) AND source IS DISTINCT FROM $3::text
      AND ($4::text IS NULL OR type LIKE $4) AND (cardinality($5::text[]) = 0 AND NOT pruned OR event_id = ANY ($5))
      AND (cardinality($6::bigint[]) = 0 OR id = ANY ($6)) AND ($7::bigint IS NULL OR id <= $7)
      AND ($8::timestamptz IS NULL OR (received_at >= $8) IS TRUE)
      AND ($9::timestamptz IS NULL OR (received_at < $9) IS TRUE)
      AND (cardinality($10::bytea[]) = 0 OR EXISTS (SELECT FROM unnest($10) AS needle WHERE position(needle IN body) > 0))
    LIMIT 1
) AS event, LATERAL (
    SELECT array_agg(consumer) AS consumers,
           array_agg(CASE WHEN state = 'waiting' AND error_kind IS NOT NULL AND due_at > now() THEN 'backed_off'
                          ELSE state END) AS states
    FROM gateway.jobs
    WHERE jobs.event = id AND ($11::text IS NULL OR consumer = $11)
      AND (cardinality($12::text[]) = 0 OR state || '' = ANY ($12)
           OR 'retrying' = ANY ($12) AND error_kind || '' IS NOT NULL AND state || '' IN ('waiting', 'running'))
      AND ($13::text IS NULL OR error_step = $13) AND ($14::text IS NULL OR error_kind = $14)
      AND ($15::text IS NULL OR strpos(lower(concat(error_kind, ': ', error)), lower($15)) > 0)
) AS jobs
WHERE CASE WHEN $16 THEN consumers IS NOT NULL WHEN $17 THEN consumers IS NULL ELSE true END
ORDER BY position;
