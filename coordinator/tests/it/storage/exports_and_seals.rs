//! Exports and seals, and how they reveal changes to themselves or to the store.

use crate::support::harness::*;
use crate::support::mock::Mock;
use rusqlite::Connection;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Runs two tasks to their end, each of several records. Returns their ids too.
fn with_two_tasks(muster: Muster) -> (Muster, [String; 2]) {
    muster.add_agent("a", &Mock::answering().url);
    muster.add_plan(
        "p",
        "steps: { s: { agent: a, expect: any }, \
         t: { needs: s, agent: a, send: two, expect: any } }",
    );
    let run_task = || {
        let task = muster.run("run p --text hello --json").exits(0).json();
        task["id"].as_str().unwrap().to_owned()
    };
    let ids = [run_task(), run_task()];
    (muster, ids)
}

/// The lines that `ledger export ARGS` prints, one for each record.
fn export(muster: &Muster, args: &str) -> Vec<String> {
    let output = muster.run(&format!("ledger export {args}")).exits(0);
    output.stdout.lines().map(Into::into).collect()
}

/// Verifies an export, against `seal` if there is one, in a folder that has no ledger. Returns the
/// first fault, or null if there is none.
fn first_fault(lines: &[String], seal: Option<&str>) -> Value {
    let elsewhere = Muster::new();
    elsewhere
        .write("export.jsonl", lines.join("\n"))
        .write("seal", seal.unwrap_or_default());
    let seal_flag = if seal.is_some() { "--seal seal" } else { "" };
    let output = elsewhere.run(&format!("ledger verify export.jsonl --json {seal_flag}"));
    let fault = output.json()["faults"][0].clone();
    let expected_code = if fault.is_null() { 0 } else { 1 };
    assert_eq!(output.code, expected_code);
    assert!(!elsewhere.folder.path().join(".muster").exists());
    fault
}

/// One field of a line of an export.
fn field(line: &str, key: &str) -> Value {
    line.parse::<Value>().unwrap()[key].take()
}

#[test]
fn any_change_to_any_record_of_an_export_is_found_and_placed() {
    let (muster, _) = with_two_tasks(Muster::new());
    let lines = export(&muster, "");
    assert_eq!(first_fault(&lines, None), Value::Null);
    for (index, line) in lines.iter().enumerate() {
        let task = field(line, "task");
        let seq = field(line, "seq").as_u64().unwrap();
        // Makes the change to a copy of the export, and asserts that the fault is placed at `seq`.
        let assert_found_at = |seq: u64, change: &dyn Fn(&mut Vec<String>)| {
            let mut changed = lines.clone();
            change(&mut changed);
            assert_ne!(changed, lines);
            let fault = first_fault(&changed, None);
            assert_eq!(fault["task"], task, "{fault}");
            assert_eq!(fault["seq"], seq, "{fault}");
        };
        for (old, new) in [
            ("\"type\":\"", "\"type\":\"x"),
            ("\"payload\":{", "\"payload\":{\"x\":1,"),
            ("\"at\":\"2", "\"at\":\"3"),
        ] {
            assert_found_at(seq, &|lines| lines[index] = line.replacen(old, new, 1));
        }
        assert_found_at(seq, &|lines| {
            let mut record: Value = line.parse().unwrap();
            record.as_object_mut().unwrap().shift_remove("payload");
            lines[index] = record.to_string();
        });
        assert_found_at(seq, &|lines| drop(lines.remove(index)));
        assert_found_at(seq + 1, &|lines| lines.insert(index, line.clone()));
        // `of` is the chain's length. Its last record has no successor to swap with.
        if field(line, "of") != seq {
            assert_found_at(seq, &|lines| lines.swap(index, index + 1));
        }
    }
}

#[test]
fn an_export_is_of_one_task_or_of_a_period_and_may_be_saved_as_editors_do() {
    let (muster, [first, second]) = with_two_tasks(Muster::new());
    let tasks_in = |args: &str| {
        let lines = export(&muster, args);
        assert_eq!(first_fault(&lines, None), Value::Null);
        lines
            .iter()
            .filter(|line| field(line, "seq") == 1)
            .map(|line| field(line, "task"))
            .collect::<Value>()
    };
    let between = muster.show_task(&json!(first))["endedAt"].take();
    let between = between.as_str().unwrap();
    assert_eq!(tasks_in(&second), json!([second]));
    assert_eq!(
        tasks_in(&format!("--until {between}")),
        json!(["registry", first])
    );
    assert_eq!(
        tasks_in(&format!("--since {between}")),
        json!(["registry", second])
    );
    assert_eq!(tasks_in("--since 1h"), json!(["registry", first, second]));
    // An editor may add a byte order mark, CRLF and an empty last line.
    muster.write(
        "saved.jsonl",
        format!("\u{feff}{}\r\n\r\n", export(&muster, "").join("\r\n")),
    );
    muster
        .run("ledger verify saved.jsonl")
        .exits(0)
        .stdout_has("2 tasks");
    muster
        .write("empty.jsonl", "")
        .run("ledger verify empty.jsonl")
        .exits(2)
        .stderr_has("no records");
}

/// Ways to alter one task's chain in a SQLite ledger that leave the ledger consistent in itself.
struct Tampering<'a> {
    task_id: &'a str,
}

impl Tampering<'_> {
    /// An SQL expression for the key of the task's chain.
    fn chain_key(&self) -> String {
        let hex_id = self.task_id.replace('-', "");
        format!("(SELECT key FROM chains WHERE id = unhex('{hex_id}'))")
    }

    /// Makes the chain's length and head agree with its last record.
    fn update_head(&self, db: &Connection) {
        let chain = self.chain_key();
        let update = format!(
            "UPDATE chains SET (length, head) = \
             (SELECT seq, hash FROM records WHERE chain = key ORDER BY seq DESC) \
             WHERE key = {chain}"
        );
        db.execute_batch(&update).unwrap();
    }

    /// Deletes all but the first two records.
    fn cut_tail(&self, db: &Connection) {
        let chain = self.chain_key();
        let delete = format!("DELETE FROM records WHERE chain = {chain} AND seq > 2");
        db.execute_batch(&delete).unwrap();
        self.update_head(db);
    }

    fn delete_task(&self, db: &Connection) {
        let chain = self.chain_key();
        let delete = format!(
            "DELETE FROM records WHERE chain = {chain}; DELETE FROM chains WHERE key = {chain}"
        );
        db.execute_batch(&delete).unwrap();
    }

    /// Moves every record's time back, and hashes the chain again by the recipe in the manual.
    fn rewrite_chain(&self, db: &Connection) {
        let chain = self.chain_key();
        let select =
            format!("SELECT seq, at, body, digest FROM records WHERE chain = {chain} ORDER BY seq");
        let update =
            format!("UPDATE records SET at = at - 1, hash = ? WHERE chain = {chain} AND seq = ?");
        let mut query = db.prepare(&select).unwrap();
        let rows = query
            .query_map([], |row| {
                <(i64, i64, String, Option<Vec<u8>>)>::try_from(row)
            })
            .unwrap();
        let id = self.task_id.parse::<uuid::Uuid>().unwrap();
        let mut hash = vec![0; 32];
        for (seq, at, body, digest) in rows.collect::<Result<Vec<_>, _>>().unwrap() {
            hash = hash_fields(&[
                &hash,
                id.as_bytes(),
                &seq.to_be_bytes(),
                &(at - 1).to_be_bytes(),
                body.as_bytes(),
                &digest.unwrap_or_default(),
            ]);
            db.execute(&update, (&hash, seq)).unwrap();
        }
        self.update_head(db);
    }
}

/// SHA-256 of the fields, each preceded by its length as eight big-endian bytes.
fn hash_fields(fields: &[&[u8]]) -> Vec<u8> {
    let mut hasher = Sha256::new();
    for field in fields {
        hasher.update((field.len() as u64).to_be_bytes());
        hasher.update(field);
    }
    hasher.finalize().to_vec()
}
#[test]
fn a_seal_finds_a_cut_tail_a_deleted_task_and_a_chain_that_was_rewritten_whole() {
    let (muster, [first, _]) = with_two_tasks(Muster::with_database(None));
    muster.run("ledger seal kept.seal").exits(0);
    let seal = std::fs::read_to_string(muster.folder.path().join("kept.seal")).unwrap();
    muster.run("run p").exits(0);
    muster.run("ledger verify --seal kept.seal").exits(0);

    let tampering = Tampering { task_id: &first };
    type Tamper<'a> = &'a dyn Fn(&Connection);
    let cases: [(Tamper<'_>, &str); 3] = [
        (
            &|db| tampering.cut_tail(db),
            "record 3: the seal covers this record",
        ),
        (&|db| tampering.rewrite_chain(db), "the chain was rewritten"),
        (&|db| tampering.delete_task(db), "the seal lists this chain"),
    ];
    for (tamper, expected_error) in cases {
        // The copy is altered in SQLite. If the tests run on PostgreSQL, it is moved there
        // afterwards.
        let mut copy = Muster::new();
        let database = copy.database.take();
        for file in [".muster/ledger.db", ".muster/signing.key", "kept.seal"] {
            copy.write(
                file,
                std::fs::read(muster.folder.path().join(file)).unwrap(),
            );
        }
        let db = Connection::open(copy.folder.path().join(".muster/ledger.db")).unwrap();
        // The ledger's triggers refuse changes to records.
        db.set_db_config(
            rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER,
            false,
        )
        .unwrap();
        tamper(&db);
        if let Some(url) = &database {
            copy.run(&format!("ledger move --database {url}")).exits(0);
        }
        copy.database = database;
        // Without the seal, nothing is found.
        copy.run("ledger verify").exits(0).stdout_has("Not checked");
        copy.run("ledger verify --seal kept.seal")
            .exits(1)
            .stdout_has(&format!("task {first}"))
            .stdout_has(expected_error);
        assert_eq!(first_fault(&export(&copy, ""), None), Value::Null);
        assert_eq!(first_fault(&export(&copy, ""), Some(&seal))["task"], first);
    }
}

#[test]
fn a_seal_that_was_altered_cut_or_signed_by_another_is_refused() {
    let (muster, [first, _]) = with_two_tasks(Muster::new());
    let seal = muster.run("ledger seal").exits(0).stdout;
    let without_lines = |text: &str| {
        seal.lines()
            .filter(|line| !line.contains(text))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let (other, _) = with_two_tasks(Muster::new());
    for (text, expected_error) in [
        (without_lines(&first), "does not match its signature"),
        (without_lines("\"seal\""), "cut short"),
        (other.run("ledger seal").stdout, "no trusted key"),
    ] {
        muster
            .write("seal", text)
            .run("ledger verify --seal seal")
            .exits(1)
            .stderr_has(expected_error);
    }
    // An export of one task verifies against the whole seal only with `--partial`.
    muster
        .write("seal", seal.replace('\n', "\r\n"))
        .write("one.jsonl", export(&muster, &first).join("\n"));
    muster
        .write("ours.json", muster.run("keys public").stdout)
        .write("theirs.json", other.run("keys public").stdout);
    muster
        .run("ledger verify one.jsonl --seal seal --partial --trust-key ours.json")
        .exits(0);
    muster
        .run("ledger verify one.jsonl --seal seal --partial --trust-key theirs.json")
        .exits(1)
        .stderr_has("no trusted key");
    muster
        .run("ledger verify one.jsonl --seal seal --trust-key ours.json")
        .exits(1)
        .stdout_has("it is gone");
}
