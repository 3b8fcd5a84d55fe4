-- Format 2 has new events. Its number keeps out a Muster that cannot read them.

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
