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
