-- Format 2 has new events and tables. Its number keeps out a Muster that cannot read them.

-- Schedules; see `schedules.rs`. The registry's chain defines them.
CREATE TABLE schedules (
    -- The number of the registry's record that added the schedule.
    id       INTEGER PRIMARY KEY,
    version  INTEGER NOT NULL,
    progress TEXT NOT NULL
);
CREATE TABLE schedule_inputs (
    digest  BLOB NOT NULL PRIMARY KEY,
    stored  INTEGER NOT NULL,
    salt    BLOB NOT NULL,
    content TEXT NOT NULL
);

-- Signals, and the waits for them. See `signal.rs`.

CREATE TABLE signals (
    number          INTEGER PRIMARY KEY AUTOINCREMENT,
    id              BLOB NOT NULL UNIQUE,
    -- PLAN/NAME, and whose tasks it is for. The caller is empty if the sender named none.
    topic           TEXT NOT NULL,
    caller          TEXT NOT NULL,
    sender          TEXT NOT NULL,
    idempotency_key TEXT,
    content         BLOB NOT NULL,
    state           TEXT NOT NULL,
    sent            INTEGER NOT NULL,
    expires         INTEGER NOT NULL,
    -- When it was used, was rejected or expired.
    ended           INTEGER,
    -- The task that it is offered to, or that has used or rejected it.
    chain           INTEGER,
    -- A digest of the topic, the caller and the key. It and the body are null once the signal has ended.
    address         BLOB,
    key             TEXT,
    body            TEXT
);
CREATE UNIQUE INDEX signals_by_idempotency_key ON signals (topic, caller, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX signals_by_address ON signals (address) WHERE state = 'pending';
CREATE INDEX signals_by_expiry ON signals (expires) WHERE state = 'pending';
CREATE INDEX signals_by_end ON signals (ended) WHERE ended IS NOT NULL;
CREATE INDEX signals_by_chain ON signals (chain) WHERE chain IS NOT NULL;

CREATE TABLE signal_waits (
    id      INTEGER PRIMARY KEY,
    chain   INTEGER NOT NULL,
    number  INTEGER NOT NULL,
    topic   TEXT NOT NULL,
    caller  TEXT NOT NULL,
    address BLOB NOT NULL,
    -- The number of the signal that is offered to it, and the inbox entry that says so.
    offer   INTEGER,
    notice  INTEGER,
    UNIQUE (chain, number)
);
CREATE INDEX signal_waits_free ON signal_waits (address) WHERE offer IS NULL;
CREATE INDEX signal_waits_offered ON signal_waits (offer) WHERE offer IS NOT NULL;

-- How many signals still have their bodies. The caller `*` stands for all callers together.
CREATE TABLE signal_counts (
    topic   TEXT NOT NULL,
    caller  TEXT NOT NULL,
    signals INTEGER NOT NULL,
    bytes   INTEGER NOT NULL,
    PRIMARY KEY (topic, caller)
) WITHOUT ROWID;

CREATE TRIGGER signals_count_in AFTER INSERT ON signals WHEN NEW.body IS NOT NULL BEGIN
    INSERT INTO signal_counts VALUES (NEW.topic, NEW.caller, 1, octet_length(NEW.body)), (NEW.topic, '*', 1, octet_length(NEW.body))
    ON CONFLICT (topic, caller) DO UPDATE SET signals = signals + 1, bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER signals_count_out AFTER UPDATE OF body ON signals WHEN OLD.body IS NOT NULL AND NEW.body IS NULL BEGIN
    UPDATE signal_counts SET signals = signals - 1, bytes = bytes - octet_length(OLD.body)
    WHERE topic = OLD.topic AND caller IN (OLD.caller, '*');
    DELETE FROM signal_counts WHERE topic = OLD.topic AND caller IN (OLD.caller, '*') AND signals = 0;
END;

-- Labels, and finding tasks. See `labels.rs` and `list.rs`.

-- A task's labels, as a JSON object. Rows are only added at the end and overwritten in place, so SQLite never moves one.
CREATE TABLE labels (
    chain INTEGER PRIMARY KEY,
    body  TEXT NOT NULL
);

-- A row for each label of each task. `kind` and `updated` are its chain's, so that a page is read in the order of a list.
CREATE TABLE label_index (
    chain   INTEGER NOT NULL,
    digest  BLOB NOT NULL,
    kind    INTEGER,
    updated INTEGER,
    PRIMARY KEY (chain, digest)
) WITHOUT ROWID;
CREATE INDEX label_index_by_digest ON label_index (digest, kind, updated, chain);

-- The last 8 digits of an id are random. Ordered by those alone, each new task would rewrite a page of its own.
-- So the index is in blocks of chains: new tasks share the few pages of the last block, and a search looks in each block.
CREATE INDEX chains_by_short_id ON chains (key / 4096, substr(id, 13));

-- A completed task may be partial if a step failed, or if anything was not accepted. See `COMPLETED_OR_PARTIAL`.
INSERT INTO kinds (caller, plan, state, tasks) SELECT caller, plan, 'completed_or_partial', 0 FROM kinds WHERE state = 'completed';
UPDATE chains
SET kind = (SELECT next.kind FROM kinds AS was JOIN kinds AS next USING (caller, plan)
            WHERE was.kind = chains.kind AND next.state = 'completed_or_partial')
WHERE owner IS NULL AND kind IN (SELECT kind FROM kinds WHERE state = 'completed') AND EXISTS (
    SELECT 1 FROM records
    WHERE chain = key AND (instr(body, '"step_failed"') OR instr(replace(body, '"outcome":"accepted"', ''), '"outcome":')));
UPDATE kinds SET tasks = (SELECT count(*) FROM chains WHERE kind = kinds.kind) WHERE state IN ('completed', 'completed_or_partial');
