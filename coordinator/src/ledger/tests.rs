//! The store's contract.

use super::*;
use crate::base::TaskId;
use tempfile::TempDir;

fn open() -> (Ledger, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    (Ledger::open(directory.path()).unwrap(), directory)
}

fn new_task(dedupe: Option<u8>) -> Target {
    let dedupe = dedupe.map(|key| Dedupe { key: [key; 16], content: Digest::of(&[key]) });
    Target::New(
        TaskId(uuid::Uuid::now_v7()).into(),
        Listing { caller: "c".into(), plan: "p".into(), context: None, dedupe },
        None,
    )
}

fn append(target: Target, events: usize, epoch: u32) -> Append {
    let draft = |n| Draft { at: Moment(5), body: format!("{{\"n\":{n}}}"), payload: Some(format!("\"text \0 {n}\"")) };
    Append {
        target,
        drafts: (0..events).map(draft).collect(),
        epoch,
        hold: Hold::Mine,
        status: Some(("working", Moment(5))),
        consumed: Vec::new(),
        marks: Vec::new(),
    }
}

#[tokio::test]
async fn what_was_appended_is_there_after_reopening() {
    let (ledger, directory) = open();
    let written = ledger.append(append(new_task(None), 1500, 1)).await.unwrap();
    let owner = ledger.me();
    assert!(Ledger::open(directory.path()).unwrap().is_alive(owner));
    drop(ledger);

    let ledger = Ledger::open(directory.path()).unwrap();
    assert!(!ledger.is_alive(owner));
    assert_eq!(ledger.owned_by(owner).await.unwrap(), [written.chain]);
    let last = ledger.records(written, 1499).await.unwrap().remove(0);
    assert_eq!((last.hash, last.payload.unwrap().content.as_str()), (written.head.hash, "\"text \0 1499\""));
    let found = ledger.verify().await.unwrap();
    assert_eq!((found.ok, found.tasks, found.records), (true, 1, 1500));
}

#[tokio::test]
async fn a_stale_owner_and_a_repeated_key_are_refused_without_failing_their_batch() {
    let (ledger, _directory) = open();
    let first = ledger.append(append(new_task(Some(1)), 1, 1)).await.unwrap();
    ledger.append(append(Target::After(first), 1, 2)).await.unwrap();
    let (stale, repeated, colliding, sound) = tokio::join!(
        ledger.append(append(Target::After(first), 1, 1)),
        ledger.append(append(new_task(Some(1)), 1, 1)),
        ledger.append(append(
            Target::New(
                first.chain,
                Listing { caller: "c".into(), plan: "p".into(), context: None, dedupe: None },
                None
            ),
            1,
            1
        )),
        ledger.append(append(new_task(Some(2)), 1, 1)),
    );
    assert!(matches!(stale, Err(LedgerError::Fenced)));
    assert!(
        matches!(repeated, Err(LedgerError::Duplicate(chain, content)) if chain == first.chain && content == Digest::of(&[1]))
    );
    assert!(matches!(colliding, Err(LedgerError::Store(_))));
    sound.unwrap();
    assert_eq!(ledger.verify().await.unwrap().records, 3);
}

#[tokio::test]
async fn a_letter_leaves_the_inbox_with_the_events_that_answer_it() {
    let (ledger, _directory) = open();
    let position = ledger.append(append(new_task(None), 1, 1)).await.unwrap();
    ledger.post(position, "stop".into()).await.unwrap();
    let consumed = vec![ledger.letters().await.unwrap()[0].id];
    let position = ledger
        .append(Append { consumed, hold: Hold::Released, ..append(Target::After(position), 1, 1) })
        .await
        .unwrap();
    ledger.post(position, "too late".into()).await.unwrap();
    assert!(ledger.letters().await.unwrap().is_empty());
}

#[tokio::test]
async fn the_database_refuses_changes_and_verify_finds_those_that_are_forced() {
    let cases = [
        ("UPDATE records SET body = '{}' WHERE seq = 2", 2, "altered"),
        ("UPDATE records SET at = 6 WHERE seq = 3", 3, "altered"),
        ("UPDATE records SET hash = 7 WHERE seq = 1", 1, "altered"),
        (
            "REPLACE INTO records SELECT 9, chain, 2, at, hash, digest, salt, body, payload FROM records WHERE seq = 3",
            2,
            "altered",
        ),
        ("UPDATE records SET payload = 'x' WHERE seq = 2", 2, "payload does not match"),
        ("REPLACE INTO records VALUES (2, 7, 7, 0, x'00', NULL, NULL, 'x', NULL)", 2, "missing"),
        ("UPDATE records SET payload = NULL WHERE seq = 3", 3, "payload is missing"),
        ("DELETE FROM records WHERE seq = 2", 2, "missing"),
        ("DELETE FROM records WHERE seq = 3", 3, "missing from the end"),
        ("UPDATE records SET seq = 4 WHERE seq = 3; UPDATE chains SET length = 2 WHERE key = 1", 2, "recorded head"),
    ];
    for (sql, seq, problem) in cases {
        let (ledger, directory) = open();
        let chain = ledger.append(append(new_task(None), 3, 1)).await.unwrap().chain;
        let db = rusqlite::Connection::open(Ledger::file(directory.path())).unwrap();
        assert!(db.execute_batch(sql).unwrap_err().to_string().contains("append-only"), "{sql}");
        db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false).unwrap();
        db.execute_batch(sql).unwrap();
        let fault = ledger.verify().await.unwrap().faults.remove(0);
        assert!(
            fault.task == chain.to_string() && fault.seq == seq && fault.problem.contains(problem),
            "{sql}: {}",
            fault.problem
        );
    }
}

#[tokio::test]
async fn lists_count_and_page_tasks_as_their_states_change() {
    let (ledger, _directory) = open();
    let mut done = Vec::new();
    for number in 0..9 {
        let position = ledger.append(append(new_task(None), 1, 1)).await.unwrap();
        let status = Some((["completed", "failed", "working"][number % 3], Moment(100 - number as i64)));
        ledger.append(Append { status, ..append(Target::After(position), 1, 1) }).await.unwrap();
        ledger
            .append(Append { status: Some(("canceled", Moment(0))), ..append(Target::After(position), 1, 1) })
            .await
            .unwrap_err();
        done.push(position.chain);
    }
    let first = ledger.list(Filter::default(), None, 5).await.unwrap();
    let rest = ledger.list(Filter::default(), first.next, 5).await.unwrap();
    assert_eq!(first.tasks.iter().chain(&rest.tasks).map(|task| task.chain).collect::<Vec<_>>(), done);
    let total = async |state: &str, updated_since| {
        ledger
            .list(Filter { state: Some(state.into()), updated_since, ..Filter::default() }, None, 1)
            .await
            .unwrap()
            .total
    };
    let totals = [total("working", None).await, total("failed", Some(Moment(96))).await, total("canceled", None).await];
    assert_eq!((first.total, totals), (9, [3, 2, 0]));
}

#[test]
fn a_newer_format_is_refused() {
    let (ledger, directory) = open();
    drop(ledger);
    rusqlite::Connection::open(Ledger::file(directory.path())).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert!(Ledger::open(directory.path()).err().unwrap().to_string().contains("upgrade"));
}

#[tokio::test]
async fn a_resting_webhook_misses_no_record_and_a_stale_note_does_not_touch_its_successor() {
    let (ledger, _directory) = open();
    let webhook =
        |secret: &str| Webhook { id: "w".into(), shown: secret.to_uppercase(), secret: secret.into(), first: 7 };
    let Target::New(chain, listing, _) = new_task(None) else { panic!() };
    let first = ledger.append(append(Target::New(chain, listing, Some(webhook("a").into())), 1, 1)).await.unwrap();
    let due = async || ledger.due_webhooks(Moment(9), 5).await.unwrap().pop();
    let key = due().await.unwrap();

    // This record comes while the webhook is being served, and the next while it rests.
    let second = ledger.append(append(Target::After(first), 1, 1)).await.unwrap();
    for (records, is_due) in [(1, true), (2, false)] {
        ledger.note_delivery(key, "a", Delivered::AllOf { records }).await.unwrap();
        assert_eq!(due().await.is_some(), is_due);
    }
    let third = ledger.append(append(Target::After(second), 1, 1)).await.unwrap();
    assert!(due().await.is_some());

    ledger.note_delivery(key, "a", Delivered::Event(12)).await.unwrap();
    for (secret, last) in [("a", Some(12)), ("b", None)] {
        assert!(ledger.put_webhook(third, webhook(secret), 1).await.unwrap());
        assert_eq!(ledger.delivery(key, Moment(9)).await.unwrap().unwrap().last, last);
    }
    ledger.note_delivery(key, "a", Delivered::Finally).await.unwrap();
    assert!(due().await.is_some());
    ledger.note_delivery(key, "b", Delivered::Finally).await.unwrap();
    ledger.append(append(Target::After(third), 1, 1)).await.unwrap();
    assert!(due().await.is_none() && ledger.webhooks(third).await.unwrap() == ["B"]);
}
