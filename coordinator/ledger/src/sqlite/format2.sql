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
