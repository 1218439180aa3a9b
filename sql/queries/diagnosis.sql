-- name: find_hindrances
-- What keeps vacuum from removing finished jobs' old rows: for over $1 seconds or $2 transactions.
-- An unprivileged user sees the horizon of another user's session, but not when it began.
-- Queries' texts are never read, because they may hold secrets.
SELECT 'transaction' AS kind, pid::text AS name, date_part('epoch', now() - xact_start) AS seconds,
       greatest(age(backend_xid), age(backend_xmin))::bigint AS transactions,
       concat_ws(', ', 'user ' || usename, 'application ' || nullif(application_name, ''), state) AS about
FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND usename IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend'
  AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL AND datname = current_database())
  AND (xact_start < now() - make_interval(secs => $1)
       OR xact_start IS NULL AND greatest(age(backend_xid), age(backend_xmin)) > $2
       OR xact_start < now() - interval '5 seconds' AND greatest(age(backend_xid), age(backend_xmin)) > $2)
UNION ALL
SELECT 'prepared', gid, date_part('epoch', now() - prepared), age(transaction), 'user ' || owner
FROM pg_prepared_xacts WHERE prepared < now() - make_interval(secs => $1)
UNION ALL
SELECT 'slot', slot_name, NULL, age(xmin), CASE WHEN active THEN 'active' ELSE 'inactive' END
FROM pg_replication_slots WHERE age(xmin) > $2
UNION ALL
SELECT 'standby', application_name, NULL, age(backend_xmin), 'hot_standby_feedback is on'
FROM pg_stat_replication WHERE age(backend_xmin) > $2
UNION ALL
-- Sessions of others on whose locks the gateway's have been waiting.
SELECT DISTINCT 'lock', blocker.pid::text, date_part('epoch', now() - blocker.xact_start), NULL::bigint,
       concat_ws(', ', 'user ' || blocker.usename, 'application ' || nullif(blocker.application_name, ''), blocker.state)
FROM pg_stat_activity AS waiter JOIN pg_stat_activity AS blocker ON blocker.pid = ANY (pg_blocking_pids(waiter.pid))
WHERE waiter.datname = current_database() AND waiter.wait_event_type = 'Lock'
  AND waiter.application_name = current_setting('application_name')
  AND blocker.xact_start < now() - interval '1 second' AND blocker.wait_event_type IS DISTINCT FROM 'Lock'
UNION ALL
-- A session that keeps even readers out of one of the gateway's tables, and with them the views.
SELECT DISTINCT 'table', pid::text, date_part('epoch', now() - xact_start), NULL::bigint,
       concat_ws(', ', 'user ' || usename, 'application ' || nullif(application_name, ''), state)
FROM pg_locks JOIN pg_stat_activity USING (pid) JOIN pg_class ON pg_class.oid = relation
WHERE mode = 'AccessExclusiveLock' AND granted AND relnamespace = to_regnamespace('gateway')
  AND datname = current_database() AND coalesce(backend_type, 'client backend') = 'client backend'
  AND (xact_start > now() - interval '1 second') IS NOT TRUE
ORDER BY transactions DESC LIMIT 5;

-- name: inspect_durability
-- The gateway pins synchronous_commit in its own sessions, so reset_val is what the server would have given.
SELECT current_setting('server_version') AS version,
       (SELECT reset_val FROM pg_settings WHERE name = 'synchronous_commit') AS synchronous_commit,
       current_setting('full_page_writes')::boolean AS full_page_writes,
       current_setting('synchronous_standby_names') <> '' AS names_standbys,
       (SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'
                                                AND query_start < now() - interval '1 second') AS stuck_commits,
       (SELECT count(*) FROM pg_stat_replication) AS standbys,
       pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean AS read_only,
       current_setting('autovacuum')::boolean AS autovacuum,
       current_setting('max_connections')::int AS max_connections,
       (SELECT count(*) FROM pg_stat_activity WHERE datname IS NOT NULL) AS connections,
       ARRAY(SELECT relname::text FROM pg_class
             WHERE relnamespace = to_regnamespace('gateway') AND relkind = 'r' AND relpersistence = 'u'
             ORDER BY 1) AS unlogged,
       ARRAY(SELECT relname::text FROM pg_class
             WHERE relnamespace = to_regnamespace('gateway') AND relkind = 'r'
               AND NOT (has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT')
                        AND has_table_privilege(oid, 'UPDATE') AND has_table_privilege(oid, 'DELETE'))
               AND relname <> 'migrations'
             ORDER BY 1) AS forbidden;
