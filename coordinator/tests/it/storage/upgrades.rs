//! Migrating a ledger of format 1. `recorded.rs` shows that its content comes through whole.

use crate::storage::recorded::{recorded, recorded_database};
use crate::support::harness::*;

#[test]
fn a_data_directory_is_not_migrated_while_an_older_process_has_it_open() {
    let muster = Muster::on(None);
    muster.write(
        ".muster/ledger.db",
        std::fs::read(recorded("ledger.db")).unwrap(),
    );
    muster.write(".muster/owners/older.lock", "");
    let older =
        std::fs::File::open(muster.folder.path().join(".muster/owners/older.lock")).unwrap();
    older.lock().unwrap();
    muster
        .run("tasks list")
        .exits(1)
        .stderr_has("an older Muster is using")
        .stderr_has("stop that first");
    assert_eq!(muster.sql("PRAGMA user_version"), "1");

    drop(older);
    muster.run("ledger verify").exits(0);
    assert_eq!(muster.sql("PRAGMA user_version"), "2");
}

#[test]
fn a_kill_at_any_moment_of_a_migration_leaves_a_ledger_that_opens_whole() {
    for wait in (0..60).step_by(4) {
        let muster = Muster::on(None);
        muster.write(
            ".muster/ledger.db",
            std::fs::read(recorded("ledger.db")).unwrap(),
        );
        let migrating = muster.start("tasks list");
        std::thread::sleep(std::time::Duration::from_millis(wait));
        drop(migrating);
        muster
            .run("ledger verify")
            .exits(0)
            .stdout_has("10 tasks, of which 1 erased");
    }
}

const FORMAT: &str = "SELECT format FROM settings";

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_database_is_not_migrated_under_an_older_node_and_none_joins_afterwards() {
    let muster = Muster::on(Some(recorded_database()));
    muster.sql("UPDATE nodes SET expires = now() + interval '1 hour'");
    muster
        .run("tasks list")
        .exits(1)
        .stderr_has("holds 1 lease")
        .stderr_has("stop every older node");
    assert_eq!(muster.sql(FORMAT), "1");

    muster.sql("UPDATE nodes SET expires = now()");
    muster.run("ledger verify").exits(0);
    assert_eq!(muster.sql(FORMAT), "2");
    let as_format_1_joins =
        "INSERT INTO muster.nodes VALUES (7, now() + interval '5 s') ON CONFLICT DO NOTHING";
    let refusal =
        scratch_postgres::sql(muster.database.as_ref().unwrap(), as_format_1_joins).unwrap_err();
    assert!(refusal.contains("upgrade it"), "{refusal}");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_migration_that_is_killed_halfway_leaves_the_database_as_it_was() {
    let muster = Muster::on(Some(recorded_database()));
    // The last statement of a migration sets the format. This holds it there while the table `gate` has a row.
    muster.sql(
        "CREATE TABLE gate AS SELECT 1 AS shut;
         CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             WHILE EXISTS (SELECT FROM muster.gate) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW; END $$;
         CREATE TRIGGER wait BEFORE UPDATE ON settings FOR EACH ROW EXECUTE FUNCTION wait()",
    );
    let migrations = "SELECT count(*) FROM pg_stat_activity \
                      WHERE datname = current_database() AND query LIKE 'UPDATE muster.settings%'";
    let migrating = muster.start("tasks list");
    until(|| muster.sql(migrations) == "1");
    drop(migrating);
    muster.sql("DELETE FROM gate");
    until(|| muster.sql(migrations) == "0");

    let added = "SELECT count(*) FROM pg_proc WHERE proname = 'refuse_other_format'";
    assert_eq!([FORMAT, added].map(|query| muster.sql(query)), ["1", "0"]);
    muster
        .run("ledger verify")
        .exits(0)
        .stdout_has("10 tasks, of which 1 erased");
    assert_eq!([FORMAT, added].map(|query| muster.sql(query)), ["2", "1"]);
}
