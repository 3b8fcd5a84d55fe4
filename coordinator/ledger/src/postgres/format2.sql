-- Format 2 has new events. A node reads the format only when it starts, so its lease now names its format too.
-- That keeps out an older node which was frozen or cut off during a migration, and comes back after it.
ALTER TABLE muster.nodes ADD format bigint NOT NULL DEFAULT 1;

CREATE FUNCTION muster.refuse_other_format() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.format <> (SELECT max(format) FROM muster.settings) THEN
        RAISE EXCEPTION 'the ledger has been migrated to a newer format than this node''s; upgrade it';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER same_format BEFORE INSERT ON muster.nodes FOR EACH ROW EXECUTE FUNCTION muster.refuse_other_format();

-- ANALYZE copies sample values into `pg_stats`, where no erasure reaches. So it must pass over users' content.
-- Giving a column the type that it has drops the statistics that are there, and rewrites no row.
DO $$
DECLARE
    one record;
BEGIN
    FOR one IN
        SELECT attrelid::regclass AS relation, attname, atttypid::regtype AS kind, attcompression = 'l' AS has_lz4
        FROM pg_attribute JOIN (VALUES
            ('muster.records'::regclass, '{digest, salt, body, payload}'::name[]),
            ('muster.chains', '{dedupe, content, context}'),
            ('muster.inbox', '{body}'),
            ('muster.webhooks', '{id, shown, secret}'),
            ('muster.settings', '{signing_key}')
        ) AS private (relation, names) ON attrelid = relation AND attname = ANY (names)
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 0', one.relation, one.attname);
        EXECUTE format('ALTER TABLE %s ALTER %I TYPE %s', one.relation, one.attname, one.kind);
        IF one.has_lz4 THEN
            EXECUTE format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', one.relation, one.attname);
        END IF;
    END LOOP;
END $$;

-- A damaged task may be erased while approvals of its own are pending.
CREATE FUNCTION muster.drop_marks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM muster.marks WHERE chain = NEW.key;
    RETURN NULL;
END $$;
CREATE TRIGGER erased_marks AFTER UPDATE OF erased ON muster.chains FOR EACH ROW EXECUTE FUNCTION muster.drop_marks();
