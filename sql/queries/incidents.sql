-- name: list_incidents
-- The open incidents and the $1 latest resolved ones, or only incident $2. Open ones come first.
SELECT id, kind, subject, title, detail, error, fix, count, revision, began_at, opened_at, escalated_at, resolved_at
FROM (
    SELECT * FROM gateway.incidents WHERE $2::bigint IS NULL AND resolved_at IS NULL
    UNION ALL
    (SELECT * FROM gateway.incidents WHERE $2 IS NULL AND resolved_at IS NOT NULL ORDER BY resolved_at DESC LIMIT $1)
    UNION ALL
    SELECT * FROM gateway.incidents WHERE id = $2
) AS incidents
ORDER BY resolved_at DESC NULLS FIRST, id DESC;

-- name: read_journals
-- The latest $2 entries of each incident in $1, oldest first.
SELECT incident, at, revision, kind, text
FROM unnest($1::bigint[]) AS wanted, LATERAL (
    SELECT * FROM gateway.journal WHERE incident = wanted ORDER BY id DESC LIMIT $2
) AS entries
ORDER BY incident, id;

-- name: note_by_hand
-- Write $3 in the journal of open incident $1, or of those about the consumers in $2.
-- The revision moves on, which drops any action that was planned before.
WITH moved AS (
    UPDATE gateway.incidents SET revision = revision + 1
    WHERE resolved_at IS NULL AND (id = $1 OR subject = ANY ($2::text[]) AND kind IN ('failure', 'stalled', 'blocked'))
    RETURNING id, revision
)
INSERT INTO gateway.journal (incident, revision, kind, text) SELECT id, revision, 'by_hand', $3 FROM moved
RETURNING incident;
