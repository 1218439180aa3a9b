-- name: insert_events
-- Store events with their jobs, envelopes and nonces, all or none. Returns, in the order given, each event's
-- new id, null for a duplicate, or 0 where its nonce is bound to other content. Ids follow that order, while
-- nonces and then events go in sorted by their keys, so that two ingresses cannot deadlock.
-- `IN … IS TRUE` makes each test a hash lookup, not a join.
-- The bodies come joined in $24 and are cut apart after the sort, so Postgres copies each only once.
WITH numbered AS MATERIALIZED (
    SELECT ARRAY(
        SELECT CASE WHEN $26::bytea[] <> '{}' AND position IN (SELECT gateway.bind_nonces($26, $27, $28)) THEN 0
                    ELSE nextval('gateway.events_id_seq') END
        FROM generate_subscripts($1::bigint[], 1) AS position
    ) AS ids
), inserted AS (
    INSERT INTO gateway.events (id, id_hash, dedupe_key, source, event_id, type, headers, query, body, checksum,
                                dedupe_until, origin, envelope, place, parent, received_at)
    SELECT id, id_hash, dedupe_key, source, event_id, type, headers, query,
           substr($24::bytea, body_end - body_size + 1, body_size), checksum,
           now() + make_interval(secs => dedupe_for), origin, envelope, place, parent,
           least(to_timestamp(received_at), now())
    FROM (
        SELECT * FROM unnest((SELECT ids FROM numbered), $1::bigint[], $2::bytea[], $3::text[], $4::text[],
                             $5::text[], $6::text[], $7::text[], $8::int[], $9::bigint[], $10::float8[],
                             $11::text[], $12::uuid[], $13::text[], $14::bigint[], $15::float8[], $25::int[])
                      AS new (id, id_hash, dedupe_key, source, event_id, type, headers, query, body_size, checksum,
                              dedupe_for, origin, envelope, place, parent, received_at, body_end)
        WHERE id <> 0 ORDER BY id_hash, dedupe_key, id
    ) AS sorted
    ON CONFLICT (id_hash, dedupe_key) DO NOTHING
    RETURNING id, envelope
), jobs AS (
    INSERT INTO gateway.jobs (event, consumer, order_key, version, admitted, state, published_at, finished_at,
                              error_step, error_kind, error)
    SELECT ids[position], consumer, order_key, version::numeric, order_key IS NULL,
           CASE WHEN error IS NULL THEN 'waiting' ELSE 'failed' END,
           CASE WHEN $23 AND order_key IS NULL THEN now() END,
           CASE WHEN error IS NOT NULL THEN now() END,
           CASE WHEN error IS NOT NULL THEN 'routing' END,
           CASE WHEN error IS NOT NULL THEN 'ExpressionError' END,
           error
    FROM numbered, unnest($16::int[], $17::text[], $18::uuid[], $19::text[], $20::text[])
                   AS new (position, consumer, order_key, version, error)
    WHERE (ids[position] IN (SELECT id FROM inserted)) IS TRUE
), envelopes AS (
    INSERT INTO gateway.envelopes (id, body)
    SELECT id, body FROM unnest($21::uuid[], $22::bytea[]) AS new (id, body)
    WHERE (id IN (SELECT envelope FROM inserted)) IS TRUE
    ON CONFLICT DO NOTHING
)
SELECT ARRAY(SELECT CASE WHEN id = 0 OR id IN (SELECT id FROM inserted) THEN id END FROM unnest(ids) AS id)
FROM numbered;

-- name: count_duplicates
-- Count deliveries that met a stored event, and describe that event. This is a statement of its own
-- because the insert cannot see a winner that committed while it waited. A key past its time is
-- released and gets no row, so that the caller inserts again.
WITH found AS MATERIALIZED (
    SELECT new.position, stored.id, stored.pruned,
           stored.checksum <> new.checksum AND stored.origin <> 'backfill' AS conflict,  -- An API lays JSON out its own way.
           stored.dedupe_until < now() AS expired, new.wants_result
    FROM unnest($1::int[], $2::bigint[], $3::bytea[], $4::bigint[], $5::boolean[])
         AS new (position, id_hash, dedupe_key, checksum, wants_result)
    JOIN gateway.events AS stored USING (id_hash, dedupe_key)
), released AS (
    UPDATE gateway.events SET dedupe_key = NULL WHERE id = ANY (ARRAY(SELECT id FROM found WHERE expired))
), counted AS (
    INSERT INTO gateway.duplicates AS earlier (event, count, conflicts, times)
    SELECT id, count(*), count(*) FILTER (WHERE conflict), (array_agg(now()))[:10]
    FROM found WHERE $6 AND NOT expired AND NOT pruned GROUP BY id ORDER BY id
    ON CONFLICT (event) DO UPDATE
    SET count = earlier.count + excluded.count, conflicts = earlier.conflicts + excluded.conflicts,
        times = (excluded.times || earlier.times)[:10]
)
SELECT position, conflict, CASE WHEN pruned THEN 'done' ELSE gateway.event_status(states) END AS status,
       consumers, results
FROM found, LATERAL (
    SELECT array_agg(state) AS states, array_agg(consumer) FILTER (WHERE wants_result) AS consumers,
           array_agg(result) FILTER (WHERE wants_result) AS results
    FROM gateway.jobs WHERE event = found.id
) AS jobs
WHERE NOT expired;

-- name: read_envelope
-- The place '@' marks the only item of an array, whose envelope has no row.
SELECT coalesce(envelopes.body, '['::bytea || events.body || ']'::bytea) AS body, place
FROM gateway.events LEFT JOIN gateway.envelopes ON envelopes.id = events.envelope
WHERE events.id = $1 AND (envelopes.id IS NOT NULL OR place = '@');
