-- Binds each token to the first content seen with it, and returns the positions of those with other content.
-- As a function it can run inside the insert of events, and costs nothing where no event has a token.
CREATE FUNCTION gateway.bind_nonces(tokens bytea[], digests bytea[], keep_for float8[]) RETURNS SETOF bigint
LANGUAGE plpgsql AS $$ BEGIN
    RETURN QUERY
    WITH offered AS MATERIALIZED (
        SELECT * FROM unnest(tokens, digests, keep_for) WITH ORDINALITY AS each (token, digest, seconds, position)
        WHERE token IS NOT NULL
    ), bound AS (
        INSERT INTO gateway.nonces AS earlier (token, digest, expires_at)
        SELECT DISTINCT ON (token) token, digest, now() + make_interval(secs => seconds)
        FROM offered ORDER BY token, position
        ON CONFLICT (token) DO UPDATE SET digest = earlier.digest
        RETURNING token || digest
    )
    SELECT position FROM offered WHERE (token || digest IN (TABLE bound)) IS NOT TRUE;
END $$;
