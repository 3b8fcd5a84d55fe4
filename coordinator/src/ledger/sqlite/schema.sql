-- One row for each chain. Everything but `id` can be rebuilt from the events.
CREATE TABLE chains (
    key     INTEGER PRIMARY KEY,
    id      BLOB NOT NULL UNIQUE,
    length  INTEGER NOT NULL,
    head    BLOB NOT NULL,
    epoch   INTEGER NOT NULL,
    owner   INTEGER,
    caller  TEXT,
    plan    TEXT,
    context TEXT,
    dedupe  BLOB UNIQUE,
    content BLOB,
    state   TEXT,
    updated INTEGER
);
CREATE INDEX chains_by_owner ON chains (owner) WHERE owner IS NOT NULL;
CREATE INDEX chains_by_context ON chains (context) WHERE context IS NOT NULL;
CREATE INDEX chains_by_update ON chains (updated);

-- The registry's chain.
INSERT INTO chains (key, id, length, head, epoch) VALUES (0, zeroblob(16), 0, zeroblob(32), 0);

CREATE TABLE events (
    chain   INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    body    TEXT NOT NULL,
    payload INTEGER,
    digest  BLOB,
    hash    BLOB NOT NULL,
    PRIMARY KEY (chain, seq)
) WITHOUT ROWID;

CREATE TABLE payloads (
    id      INTEGER PRIMARY KEY,
    salt    BLOB NOT NULL,
    content TEXT NOT NULL
);

CREATE TABLE inbox (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    chain INTEGER NOT NULL,
    body  TEXT NOT NULL
);

CREATE TRIGGER events_no_update BEFORE UPDATE ON events
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
CREATE TRIGGER events_no_delete BEFORE DELETE ON events
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
CREATE TRIGGER payloads_no_update BEFORE UPDATE ON payloads
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
CREATE TRIGGER payloads_no_delete BEFORE DELETE ON payloads
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;

-- REPLACE deletes a row without firing the triggers above.
CREATE TRIGGER events_no_replace BEFORE INSERT ON events
    WHEN EXISTS (SELECT 1 FROM events WHERE chain = NEW.chain AND seq = NEW.seq)
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
CREATE TRIGGER payloads_no_replace BEFORE INSERT ON payloads
    WHEN NEW.id > 0 AND EXISTS (SELECT 1 FROM payloads WHERE id = NEW.id)
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
