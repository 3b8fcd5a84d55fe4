//! Exports and seals, and what tampering with them or with the store comes to.

use crate::support::harness::*;
use crate::support::mock::Mock;
use serde_json::{Value, json};

/// A ledger with two finished tasks, of several records each. Gives their ids.
fn two_tasks(muster: Muster) -> (Muster, [String; 2]) {
    muster.add_agent("a", &Mock::answering().url);
    muster.add_plan("p", "steps: { s: { agent: a, expect: any }, t: { needs: s, agent: a, send: two, expect: any } }");
    let ids = [(); 2].map(|()| {
        muster.run("run p --text hello --json").exits(0).json()["id"]
            .as_str()
            .unwrap()
            .into()
    });
    (muster, ids)
}

fn export(muster: &Muster, words: &str) -> Vec<String> {
    muster
        .run(&format!("ledger export {words}"))
        .exits(0)
        .stdout
        .lines()
        .map(Into::into)
        .collect()
}

/// Checks the lines in a folder that has no database. Gives the first fault.
fn fault_in(lines: &[String], seal: Option<&str>) -> Value {
    let elsewhere = Muster::new();
    elsewhere
        .write("export.jsonl", lines.join("\n"))
        .write("seal", seal.unwrap_or_default());
    let found = elsewhere.run(&format!(
        "ledger verify export.jsonl --json {}",
        seal.map_or("", |_| "--seal seal")
    ));
    let fault = found.json()["faults"][0].clone();
    assert!(
        found.code == i32::from(!fault.is_null())
            && !elsewhere.folder.path().join(".muster").exists()
    );
    fault
}

fn field(line: &str, key: &str) -> Value {
    line.parse::<Value>().unwrap()[key].take()
}

#[test]
fn any_change_to_any_record_of_an_export_is_found_and_placed() {
    let (muster, _) = two_tasks(Muster::new());
    let lines = export(&muster, "");
    assert_eq!(fault_in(&lines, None), Value::Null);
    for (at, line) in lines.iter().enumerate() {
        let (task, seq) = (field(line, "task"), field(line, "seq").as_u64().unwrap());
        let expect = |seq: u64, change: &dyn Fn(&mut Vec<String>)| {
            let mut changed = lines.clone();
            change(&mut changed);
            assert_ne!(changed, lines);
            let fault = fault_in(&changed, None);
            assert_eq!(
                (&fault["task"], &fault["seq"]),
                (&task, &json!(seq)),
                "{fault}"
            );
        };
        for (old, new) in [
            ("\"type\":\"", "\"type\":\"x"),
            ("\"payload\":{", "\"payload\":{\"x\":1,"),
            ("\"at\":\"2", "\"at\":\"3"),
        ] {
            expect(seq, &|lines| lines[at] = line.replacen(old, new, 1));
        }
        expect(seq, &|lines| {
            let mut bare: Value = line.parse().unwrap();
            bare.as_object_mut().unwrap().shift_remove("payload");
            lines[at] = bare.to_string();
        });
        expect(seq, &|lines| drop(lines.remove(at)));
        expect(seq + 1, &|lines| lines.insert(at, line.clone()));
        if field(line, "of") != seq {
            expect(seq, &|lines| lines.swap(at, at + 1));
        }
    }
}

#[test]
fn an_export_is_of_one_task_or_of_a_period_and_may_be_saved_as_editors_do() {
    let (muster, [first, second]) = two_tasks(Muster::new());
    let tasks_in = |words: &str| {
        let lines = export(&muster, words);
        assert_eq!(fault_in(&lines, None), Value::Null);
        lines
            .iter()
            .filter(|line| field(line, "seq") == 1)
            .map(|line| field(line, "task"))
            .collect::<Value>()
    };
    let between = muster.show(&json!(first))["endedAt"].take();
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

#[test]
fn a_seal_finds_a_cut_tail_a_deleted_task_and_a_chain_that_was_rewritten_whole() {
    let (muster, [first, _]) = two_tasks(Muster::on(None));
    muster.run("ledger seal kept.seal").exits(0);
    let seal = std::fs::read_to_string(muster.folder.path().join("kept.seal")).unwrap();
    muster.run("run p").exits(0);
    muster.run("ledger verify --seal kept.seal").exits(0);

    let of_first = format!(
        "(SELECT key FROM chains WHERE id = unhex('{}'))",
        first.replace('-', "")
    );
    let head = format!(
        "UPDATE chains SET (length, head) = (SELECT seq, hash FROM records WHERE chain = key ORDER BY seq DESC) WHERE key = {of_first}"
    );
    type Tamper<'a> = &'a dyn Fn(&rusqlite::Connection);
    let cases: [(Tamper<'_>, &str); 3] = [
        (
            &|db| {
                db.execute_batch(&format!(
                    "DELETE FROM records WHERE chain = {of_first} AND seq > 2; {head}"
                ))
                .unwrap()
            },
            "record 3: the seal covers this record",
        ),
        (
            &|db| rewrite(db, &first, &of_first, &head),
            "the chain was rewritten",
        ),
        (
            &|db| {
                db.execute_batch(&format!(
                    "DELETE FROM records WHERE chain = {of_first}; DELETE FROM chains WHERE key = {of_first}"
                ))
                .unwrap()
            },
            "the seal lists this chain",
        ),
    ];
    for (tamper, words) in cases {
        let mut copy = Muster::new();
        let database = copy.database.take();
        for file in [".muster/ledger.db", ".muster/signing.key", "kept.seal"] {
            copy.write(
                file,
                std::fs::read(muster.folder.path().join(file)).unwrap(),
            );
        }
        let db = rusqlite::Connection::open(copy.folder.path().join(".muster/ledger.db")).unwrap();
        db.set_db_config(
            rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER,
            false,
        )
        .unwrap();
        tamper(&db);
        database
            .iter()
            .for_each(|url| drop(copy.run(&format!("ledger move --database {url}")).exits(0)));
        copy.database = database;
        copy.run("ledger verify").exits(0).stdout_has("Not checked");
        copy.run("ledger verify --seal kept.seal")
            .exits(1)
            .stdout_has(&format!("task {first}"))
            .stdout_has(words);
        assert_eq!(fault_in(&export(&copy, ""), None), Value::Null);
        assert_eq!(fault_in(&export(&copy, ""), Some(&seal))["task"], first);
    }
}

/// Moves a task's times, and hashes its chain again by the recipe in the manual.
fn rewrite(db: &rusqlite::Connection, task: &str, chain: &str, head: &str) {
    use sha2::{Digest, Sha256};
    let mut query = db
        .prepare(&format!(
            "SELECT seq, at, body, digest FROM records WHERE chain = {chain} ORDER BY seq"
        ))
        .unwrap();
    let rows = query
        .query_map([], |row| {
            <(i64, i64, String, Option<Vec<u8>>)>::try_from(row)
        })
        .unwrap();
    let (mut hash, id) = (vec![0; 32], task.parse::<uuid::Uuid>().unwrap());
    for (seq, at, body, digest) in rows.collect::<Result<Vec<_>, _>>().unwrap() {
        let fields: [&[u8]; 6] = [
            &hash,
            id.as_bytes(),
            &seq.to_be_bytes(),
            &(at - 1).to_be_bytes(),
            body.as_bytes(),
            &digest.unwrap_or_default(),
        ];
        hash = Sha256::digest(
            fields
                .map(|field| [&(field.len() as u64).to_be_bytes(), field].concat())
                .concat(),
        )
        .to_vec();
        db.execute(
            &format!("UPDATE records SET at = at - 1, hash = ? WHERE chain = {chain} AND seq = ?"),
            (&hash, seq),
        )
        .unwrap();
    }
    db.execute_batch(head).unwrap();
}

#[test]
fn a_seal_that_was_altered_cut_or_signed_by_another_is_refused() {
    let (muster, [first, _]) = two_tasks(Muster::new());
    let seal = muster.run("ledger seal").exits(0).stdout;
    let without = |words: &str| {
        seal.lines()
            .filter(|line| !line.contains(words))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let (other, _) = two_tasks(Muster::new());
    for (text, words) in [
        (without(&first), "does not match its signature"),
        (without("\"seal\""), "cut short"),
        (other.run("ledger seal").stdout, "no trusted key"),
    ] {
        muster
            .write("seal", text)
            .run("ledger verify --seal seal")
            .exits(1)
            .stderr_has(words);
    }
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
