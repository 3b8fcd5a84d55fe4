-- Chains and records as PostgreSQL keeps them, for one connection to copy from or to.

-- No owner comes along.
CREATE TEMP VIEW flat_chains AS
SELECT key, length, epoch, min(owner, 1) AS owner, wake, updated, erased, id, head, dedupe, content, context, caller, plan, state,
    needs, spent
FROM chains LEFT JOIN kinds USING (kind);

CREATE TEMP TRIGGER add_chain INSTEAD OF INSERT ON flat_chains BEGIN
    INSERT INTO kinds (caller, plan, state, tasks) SELECT NEW.caller, NEW.plan, NEW.state, 1 WHERE NEW.state IS NOT NULL
    ON CONFLICT (caller, plan, state) DO UPDATE SET tasks = tasks + 1;
    INSERT INTO chains (key, length, epoch, owner, wake, updated, erased, id, head, dedupe, content, context, needs, spent, kind)
    VALUES (NEW.key, NEW.length, NEW.epoch, NEW.owner, NEW.wake, NEW.updated, NEW.erased, NEW.id, NEW.head, NEW.dedupe,
            NEW.content, NEW.context, NEW.needs, NEW.spent, (SELECT kind FROM kinds WHERE (caller, plan, state) = (NEW.caller, NEW.plan, NEW.state)));
END;

-- An erased payload is a blob of zeros here, and null there.
CREATE TEMP VIEW flat_records AS
SELECT chain, seq, at, hash, digest, body,
       iif(salt = zeroblob(16), NULL, salt) AS salt, iif(salt = zeroblob(16), NULL, payload) AS payload
FROM records;

CREATE TEMP TRIGGER add_record INSTEAD OF INSERT ON flat_records BEGIN
    INSERT INTO records (chain, seq, at, hash, digest, salt, body, payload)
    VALUES (NEW.chain, NEW.seq, NEW.at, NEW.hash, NEW.digest, NEW.salt, NEW.body, NEW.payload);
END;
