-- A whole batch is one statement, so it takes one round trip, and a node that freezes holds no lock.

-- One append. `key` is null for a new chain.
CREATE TYPE muster.change AS (
    key bigint, from_epoch bigint, from_length bigint,
    length bigint, head bytea, epoch bigint, owner bigint, wake bigint, state text, updated bigint, needs bigint, spent text,
    id uuid, caller bytea, plan bytea, context bytea, dedupe bytea, content bytea,
    webhook muster.webhooks, marks muster.marks[], consumed bigint[], erases boolean
);

-- One that is given again as it was goes on from where it is. False if the chain has `most` others.
CREATE FUNCTION muster.put_webhook(me bigint, chain_key bigint, given muster.webhooks, most bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM muster.chains WHERE key = chain_key FOR UPDATE;
    INSERT INTO muster.webhooks AS had (chain, id, shown, secret, first, due, courier)
    SELECT chain_key, given.id, given.shown, given.secret, given.first, 0, me
    WHERE (SELECT count(*) FROM muster.webhooks WHERE chain = chain_key AND id <> given.id) < most
    ON CONFLICT (chain, id) DO UPDATE SET shown = given.shown, secret = given.secret, failures = 0, due = 0,
        first = CASE WHEN had.shown = given.shown THEN had.first ELSE given.first END,
        last = CASE WHEN had.shown = given.shown THEN had.last END;
    RETURN FOUND;
END $$;

-- Gives each change's key, or null for one that is refused; and null as a whole if the node has been given up.
-- The arrays hold the records, and `places` says whose each is. The same `batch` again is answered, and not redone.
-- Plans are kept, and must not come to scan a table because it was small when they were made.
CREATE FUNCTION muster.append(
    me bigint, this_batch bigint, changes text,
    places bigint[], seqs bigint[], ats bigint[], hashes bytea[], digests bytea[], salts bytea[], bodies bytea[],
    payloads bytea[]
) RETURNS bigint[] LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    receipt  muster.receipts;
    c        muster.change;
    was      record;
    written  bigint;
    outcomes bigint[] := '{}';
    grown    bigint[] := '{}';
    settled  bigint[] := '{}';
    answered bigint[] := '{}';
    shifts   muster.tallies[] := '{}';
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- The lock waits out an earlier try that is still running, and keeps the node from being given up halfway.
    SELECT * INTO receipt FROM muster.receipts WHERE node = me FOR UPDATE;
    IF NOT FOUND OR receipt.batch > this_batch THEN
        RETURN NULL;
    ELSIF receipt.batch = this_batch THEN
        RETURN receipt.keys;
    ELSIF NOT EXISTS (SELECT FROM muster.nodes WHERE id = me AND expires > clock_timestamp()) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this node''s lease has lapsed';
    END IF;

    FOR c IN SELECT * FROM json_populate_recordset(NULL::muster.change, changes::json) LOOP
        IF c.key IS NULL THEN
            INSERT INTO muster.chains (id, length, head, epoch, owner, wake, state, updated, caller, plan, context, dedupe, content, needs, spent)
            VALUES (c.id, c.length, c.head, c.epoch, c.owner, c.wake, c.state, c.updated, c.caller, c.plan, c.context, c.dedupe, c.content, c.needs, c.spent)
            ON CONFLICT (dedupe) DO NOTHING RETURNING key, caller, plan, NULL::text COLLATE "C" AS state INTO was;
        ELSE
            UPDATE muster.chains AS next
            SET length = c.length, head = c.head, epoch = c.epoch, owner = c.owner, wake = c.wake, state = c.state, updated = c.updated, needs = c.needs, spent = c.spent
            WHERE key = c.key AND epoch = c.from_epoch AND length = c.from_length
            -- The subquery sees the row as it was.
            RETURNING key, caller, plan, (SELECT state FROM muster.chains WHERE key = next.key) AS state INTO was;
        END IF;
        written := was.key;
        outcomes := outcomes || written;
        CONTINUE WHEN written IS NULL;

        IF was.state IS DISTINCT FROM c.state THEN
            shifts := shifts || ROW(me, was.caller, was.plan, was.state, -1)::muster.tallies;
            shifts := shifts || ROW(me, was.caller, was.plan, c.state, 1)::muster.tallies;
        END IF;
        IF c.length > c.from_length THEN
            grown := grown || written;
        END IF;
        IF c.owner IS NULL THEN
            settled := settled || written;
        END IF;
        answered := answered || c.consumed;
        IF (c.webhook).id IS NOT NULL THEN
            PERFORM muster.put_webhook(me, written, c.webhook, 1);
        END IF;
        FOR n IN 1 .. coalesce(cardinality(c.marks), 0) LOOP
            IF c.marks[n].label IS NULL THEN
                DELETE FROM muster.marks WHERE chain = written AND number = c.marks[n].number;
            ELSE
                INSERT INTO muster.marks (chain, number, label) VALUES (written, c.marks[n].number, c.marks[n].label);
            END IF;
        END LOOP;
        IF c.erases THEN
            UPDATE muster.chains SET erased = true, context = NULL, content = NULL, caller = NULL, plan = NULL WHERE key = written;
            UPDATE muster.records SET salt = NULL, payload = NULL WHERE chain = written AND payload IS NOT NULL;
            DELETE FROM muster.webhooks WHERE chain = written;
        END IF;
    END LOOP;

    INSERT INTO muster.records (chain, seq, at, hash, digest, salt, body, payload)
    SELECT outcomes[place], seq, at, hash, digest, salt, body, payload
    FROM unnest(places, seqs, ats, hashes, digests, salts, bodies, payloads) AS r (place, seq, at, hash, digest, salt, body, payload)
    WHERE outcomes[place] IS NOT NULL;
    IF grown <> '{}' THEN
        UPDATE muster.webhooks SET due = ats[1] WHERE chain = ANY (grown) AND due IS NULL AND secret IS NOT NULL;
    END IF;
    IF settled <> '{}' OR answered <> '{}' THEN
        -- `format2.sql` replaces this statement.
        DELETE FROM muster.inbox WHERE chain = ANY (settled) OR id = ANY (answered);
    END IF;
    IF shifts <> '{}' THEN
        INSERT INTO muster.tallies AS had
        SELECT me, caller, plan, state, sum(tasks) FROM unnest(shifts) WHERE state IS NOT NULL GROUP BY caller, plan, state
        ON CONFLICT (caller, plan, state, node) DO UPDATE SET tasks = had.tasks + excluded.tasks;
    END IF;
    UPDATE muster.receipts SET batch = this_batch, keys = outcomes WHERE node = me;
    RETURN outcomes;
END $$;
