-- One row for each chain. Everything but `id` can be rebuilt from the records.
CREATE TABLE chains (
    key     INTEGER PRIMARY KEY,
    id      BLOB NOT NULL UNIQUE,
    length  INTEGER NOT NULL,
    head    BLOB NOT NULL,
    epoch   INTEGER NOT NULL,
    -- Null once the task has settled, and 0 while it is parked until `wake`.
    owner   INTEGER,
    wake    INTEGER,
    context TEXT,
    dedupe  BLOB UNIQUE,
    content BLOB,
    kind    INTEGER,
    updated INTEGER,
    erased  INTEGER NOT NULL DEFAULT 0,
    -- What it needs of people, as bits, and what it has spent at each agent, as JSON.
    needs   INTEGER,
    spent   TEXT
);
CREATE INDEX chains_by_needs ON chains (needs, updated, kind) WHERE needs IS NOT NULL;
CREATE INDEX chains_by_owner ON chains (owner, wake) WHERE owner IS NOT NULL;
CREATE INDEX chains_by_context ON chains (context) WHERE context IS NOT NULL;
CREATE INDEX chains_by_kind ON chains (kind, updated);

-- What lists filter on, with a count, so that no list has to go through the tasks.
CREATE TABLE kinds (
    kind   INTEGER PRIMARY KEY,
    caller TEXT NOT NULL,
    plan   TEXT NOT NULL,
    state  TEXT NOT NULL,
    tasks  INTEGER NOT NULL,
    UNIQUE (caller, plan, state)
);

-- The registry's chain.
INSERT INTO chains (key, id, length, head, epoch) VALUES (0, zeroblob(16), 0, zeroblob(32), 0);

CREATE TABLE records (
    id      INTEGER PRIMARY KEY,
    chain   INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    hash    BLOB NOT NULL,
    digest  BLOB,
    salt    BLOB,
    body    TEXT NOT NULL,
    payload TEXT,
    UNIQUE (chain, seq)
);

CREATE TABLE inbox (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    chain INTEGER NOT NULL,
    body  TEXT NOT NULL
);
CREATE INDEX inbox_by_chain ON inbox (chain);

-- The outbox. `first` and `last` are ids of events as callers are told them.
CREATE TABLE webhooks (
    key      INTEGER PRIMARY KEY AUTOINCREMENT,
    chain    INTEGER NOT NULL,
    id       TEXT NOT NULL,
    shown    TEXT NOT NULL,
    -- Null once nothing is left to send.
    secret   TEXT,
    first    INTEGER NOT NULL,
    last     INTEGER,
    failures INTEGER NOT NULL DEFAULT 0,
    -- Null while it has taken all that there is.
    due      INTEGER,
    UNIQUE (chain, id)
);
CREATE INDEX webhooks_by_due ON webhooks (due) WHERE due IS NOT NULL;

-- Pending approvals, by the role that they wait for. `told` is set once the approvers' webhook has heard of one.
CREATE TABLE marks (
    chain  INTEGER NOT NULL,
    number INTEGER NOT NULL,
    label  TEXT NOT NULL,
    told   INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (chain, number)
) WITHOUT ROWID;
CREATE INDEX marks_untold ON marks (chain) WHERE NOT told;

-- The one change allowed is to zero a payload and its salt, in a chain that has been marked as erased.
CREATE TRIGGER records_no_update BEFORE UPDATE ON records
    WHEN (NEW.id, NEW.chain, NEW.seq, NEW.at, NEW.hash, NEW.digest, NEW.body, NEW.salt, NEW.payload) IS NOT
         (OLD.id, OLD.chain, OLD.seq, OLD.at, OLD.hash, OLD.digest, OLD.body, zeroblob(16), zeroblob(length(NEW.payload)))
        OR NOT EXISTS (SELECT 1 FROM chains WHERE key = OLD.chain AND erased)
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
CREATE TRIGGER records_no_delete BEFORE DELETE ON records
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;

-- REPLACE deletes a row without firing the trigger above.
CREATE TRIGGER records_no_replace BEFORE INSERT ON records
    WHEN EXISTS (SELECT 1 FROM records WHERE chain = NEW.chain AND seq = NEW.seq)
        OR NEW.id > 0 AND EXISTS (SELECT 1 FROM records WHERE id = NEW.id)
    BEGIN SELECT RAISE(FAIL, 'the ledger is append-only'); END;
