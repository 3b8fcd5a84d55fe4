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

-- Erased labels are a blob of zeros here, and have no row there.
CREATE TEMP VIEW flat_labels AS SELECT chain, body FROM labels WHERE typeof(body) = 'text';

CREATE TEMP TRIGGER add_labels INSTEAD OF INSERT ON flat_labels BEGIN
    INSERT INTO labels (chain, body) VALUES (NEW.chain, NEW.body);
END;

CREATE TEMP VIEW flat_label_index AS
SELECT chain, label AS digest, caller, plan, state, updated
FROM label_index JOIN kinds USING (kind);

CREATE TEMP TRIGGER add_to_label_index INSTEAD OF INSERT ON flat_label_index BEGIN
    INSERT INTO label_index (chain, label, updated, kind)
    VALUES (NEW.chain, NEW.digest, NEW.updated, (SELECT kind FROM kinds WHERE (caller, plan, state) = (NEW.caller, NEW.plan, NEW.state)));
END;

CREATE TEMP VIEW flat_inbox AS SELECT id, chain, coalesce(command, body) AS body FROM inbox;

CREATE TEMP TRIGGER add_to_inbox INSTEAD OF INSERT ON flat_inbox BEGIN
    INSERT INTO inbox (id, chain, body, command) VALUES (NEW.id, NEW.chain, '', NEW.body);
END;
