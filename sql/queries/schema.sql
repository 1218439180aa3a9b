-- name: inspect_server
SELECT pg_backend_pid() AS pid, current_setting('server_version_num')::int AS version,
       current_setting('fsync') AS fsync, current_setting('synchronous_commit') AS synchronous_commit,
       current_setting('server_encoding') AS encoding, current_setting('default_transaction_isolation') AS isolation,
       to_regclass('gateway.migrations') IS NOT NULL AS has_schema;

-- name: applied_migrations
SELECT name FROM gateway.migrations;

-- name: begin_migrating
-- Concurrent runs take turns on the lock. A migration that cannot get a table soon gives up,
-- because acknowledgements would queue behind it.
SELECT pg_advisory_xact_lock(hashtext('gateway.migrations'));
SET LOCAL lock_timeout = '5s';
DO $$ BEGIN
    IF to_regnamespace('gateway') IS NULL THEN CREATE SCHEMA gateway; END IF;
END $$;
CREATE TABLE IF NOT EXISTS gateway.migrations (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());

-- name: record_migration
INSERT INTO gateway.migrations (name) VALUES ($1);

-- name: mention_array_types
-- Every array type that the queries pass or return, so that asyncpg looks them up at once.
SELECT '{}'::bigint[], '{}'::int[], '{}'::boolean[], '{}'::bytea[], '{}'::float8[], '{}'::uuid[],
       '{}'::timestamptz[];
