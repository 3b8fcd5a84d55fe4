//! The stores' contract.

use crate::*;
use muster_base::TaskId;
use tempfile::TempDir;

pub(super) enum Place {
    Folder(TempDir),
    Database(String),
}

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Place::Folder(tempfile::tempdir().unwrap())).await;
            })*
        }
        mod on_postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
            async fn $test() {
                super::$test(super::Place::database()).await;
            })*
        }
    };
}

on_both_stores!(
    what_was_appended_is_there_after_reopening,
    a_stale_owner_and_a_repeated_key_are_refused_without_failing_their_batch,
    a_letter_leaves_the_inbox_with_the_events_that_answer_it,
    the_database_refuses_changes_and_verify_finds_those_that_are_forced,
    lists_count_and_page_tasks_as_their_states_change,
    a_newer_format_is_refused,
    a_resting_webhook_misses_no_record_and_a_stale_note_does_not_touch_its_successor,
    any_text_is_kept_and_found_by,
    parked_tasks_come_by_their_time_and_marks_by_their_label,
    an_erased_task_verifies_and_is_in_no_list,
    a_page_of_records_ends_at_its_size,
);

impl Place {
    pub(super) fn database() -> Self {
        Self::Database(scratch_postgres::SHARED.database())
    }

    pub(super) async fn open(&self) -> Result<Ledger, LedgerError> {
        match self {
            Self::Folder(folder) => Ledger::open(folder.path()),
            Self::Database(url) => Ledger::join(&Database::parse(url, None).unwrap()).await,
        }
    }

    /// `is_forced` turns the guards off first.
    pub(super) fn execute(&self, sql: &str, is_forced: bool) -> Result<(), String> {
        match self {
            Self::Folder(folder) => {
                let db = rusqlite::Connection::open(Sqlite::file(folder.path())).unwrap();
                db.set_db_config(
                    rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER,
                    !is_forced,
                )
                .unwrap();
                db.execute_batch(sql).map_err(|error| error.to_string())
            }
            Self::Database(url) => {
                let force = if is_forced {
                    "ALTER TABLE records DISABLE TRIGGER ALL;"
                } else {
                    ""
                };
                scratch_postgres::sql(url, &format!("SET search_path = muster; {force} {sql}"))
                    .map(drop)
            }
        }
    }

    fn another(&self) -> Self {
        if let Self::Folder(_) = self {
            Self::Folder(tempfile::tempdir().unwrap())
        } else {
            Self::database()
        }
    }
}

pub(super) fn new_task(dedupe: Option<u8>) -> Target {
    let dedupe = dedupe.map(|key| Dedupe {
        key: [key; 16],
        content: Digest::of(&[key]),
    });
    Target::New(
        TaskId(uuid::Uuid::now_v7()).into(),
        Listing {
            caller: "c".into(),
            plan: "p".into(),
            context: None,
            dedupe,
        },
        None,
    )
}

fn status(state: &'static str, at: i64, needs: u8) -> Option<crate::Status> {
    Some(crate::Status {
        state,
        updated: Moment(at),
        needs,
        spent: Some(at.to_string()),
    })
}

pub(super) fn append(target: Target, events: usize, epoch: u32) -> Append {
    let draft = |n| Draft {
        at: Moment(5),
        body: format!("{{\"n\":{n}}}"),
        payload: Some(format!("\"text \0 {n}\"")),
    };
    let drafts = (0..events).map(draft).collect();
    Append {
        drafts,
        status: status("working", 5, 0),
        ..Append::bare(target, epoch, Hold::Mine)
    }
}

async fn what_was_appended_is_there_after_reopening(place: Place) {
    let ledger = place.open().await.unwrap();
    let written = ledger
        .append(append(new_task(None), 1500, 1))
        .await
        .unwrap();
    assert!(
        place
            .open()
            .await
            .unwrap()
            .orphans()
            .await
            .unwrap()
            .is_empty()
    );
    ledger.leave().await;
    drop(ledger);

    let ledger = place.open().await.unwrap();
    assert!(
        !ledger.is_alive(
            ledger
                .position(written.chain)
                .await
                .unwrap()
                .unwrap()
                .owner
                .unwrap()
        )
    );
    assert_eq!(ledger.orphans().await.unwrap(), [written.chain]);
    let last = ledger.records(written, 1499).await.unwrap().remove(0);
    assert_eq!(
        (last.hash, last.payload.unwrap().content.as_str()),
        (written.head.hash, "\"text \0 1499\"")
    );
    let found = ledger.verify().await.unwrap();
    assert_eq!((found.ok, found.tasks, found.records), (true, 1, 1500));
}

async fn a_stale_owner_and_a_repeated_key_are_refused_without_failing_their_batch(place: Place) {
    let ledger = place.open().await.unwrap();
    let first = ledger
        .append(append(new_task(Some(1)), 1, 1))
        .await
        .unwrap();
    ledger
        .append(append(Target::After(first), 1, 2))
        .await
        .unwrap();
    let (stale, repeated, colliding, sound) = tokio::join!(
        ledger.append(append(Target::After(first), 1, 1)),
        ledger.append(append(new_task(Some(1)), 1, 1)),
        ledger.append(append(
            Target::New(
                first.chain,
                Listing {
                    caller: "c".into(),
                    plan: "p".into(),
                    context: None,
                    dedupe: None
                },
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

async fn a_letter_leaves_the_inbox_with_the_events_that_answer_it(place: Place) {
    let ledger = place.open().await.unwrap();
    let position = ledger.append(append(new_task(None), 1, 1)).await.unwrap();
    ledger.post(position, "stop".into()).await.unwrap();
    let consumed = vec![ledger.letters(ledger.lease.me()).await.unwrap()[0].id];
    let position = ledger
        .append(Append {
            consumed,
            hold: Hold::Released,
            ..append(Target::After(position), 1, 1)
        })
        .await
        .unwrap();
    ledger.post(position, "too late".into()).await.unwrap();
    assert!(ledger.letters(ledger.lease.me()).await.unwrap().is_empty());
}

async fn the_database_refuses_changes_and_verify_finds_those_that_are_forced(place: Place) {
    let cases = [
        ("UPDATE records SET body = '{}' WHERE seq = 2", 2, "altered"),
        ("UPDATE records SET at = 6 WHERE seq = 3", 3, "altered"),
        ("UPDATE records SET hash = '7' WHERE seq = 1", 1, "altered"),
        (
            "UPDATE records SET payload = 'x' WHERE seq = 2",
            2,
            "payload does not match",
        ),
        (
            "UPDATE records SET payload = NULL, salt = NULL WHERE seq = 3",
            3,
            "payload is missing",
        ),
        ("DELETE FROM records WHERE seq = 2", 2, "missing"),
        (
            "DELETE FROM records WHERE seq = 3",
            3,
            "missing from the end",
        ),
        (
            "UPDATE records SET seq = 4 WHERE seq = 3; UPDATE chains SET length = 2 WHERE key = 1",
            2,
            "recorded head",
        ),
    ];
    let its_own = match place {
        Place::Folder(_) => [
            (
                "REPLACE INTO records SELECT 9, chain, 2, at, hash, digest, salt, body, payload FROM records WHERE seq = 3",
                2,
                "altered",
            ),
            (
                "REPLACE INTO records VALUES (2, 7, 7, 0, x'00', NULL, NULL, 'x', NULL)",
                2,
                "missing",
            ),
        ],
        Place::Database(_) => [
            (
                "SET session_replication_role = replica; TRUNCATE records",
                1,
                "missing",
            ),
            (
                "INSERT INTO records VALUES (1, 2, 0, '', '', '', '') ON CONFLICT (chain, seq) DO UPDATE SET at = 0",
                2,
                "altered",
            ),
        ],
    };
    for (sql, seq, problem) in cases.into_iter().chain(its_own) {
        let place = place.another();
        let ledger = place.open().await.unwrap();
        let chain = ledger
            .append(append(new_task(None), 3, 1))
            .await
            .unwrap()
            .chain;
        assert!(
            place
                .execute(sql, false)
                .unwrap_err()
                .contains("append-only"),
            "{sql}"
        );
        place.execute(sql, true).unwrap();
        let fault = ledger.verify().await.unwrap().faults.remove(0);
        assert!(
            fault.task == chain.to_string() && fault.seq == seq && fault.problem.contains(problem),
            "{sql}: {}",
            fault.problem
        );
    }
}

async fn lists_count_and_page_tasks_as_their_states_change(place: Place) {
    let ledger = place.open().await.unwrap();
    let mut done = Vec::new();
    for number in 0..9 {
        let position = ledger.append(append(new_task(None), 1, 1)).await.unwrap();
        let next = status(
            ["completed", "failed", "working"][number % 3],
            100 - number as i64,
            number as u8 % 4,
        );
        ledger
            .append(Append {
                status: next,
                ..append(Target::After(position), 1, 1)
            })
            .await
            .unwrap();
        ledger
            .append(Append {
                status: status("canceled", 0, 0),
                ..append(Target::After(position), 1, 1)
            })
            .await
            .unwrap_err();
        done.push(position.chain);
    }
    let first = ledger.list(Filter::default(), None, 5).await.unwrap();
    let rest = ledger.list(Filter::default(), first.next, 5).await.unwrap();
    assert_eq!(
        first
            .tasks
            .iter()
            .chain(&rest.tasks)
            .map(|task| task.chain)
            .collect::<Vec<_>>(),
        done
    );
    let total = async |state: &str, updated_since| {
        ledger
            .list(
                Filter {
                    state: Some(state.into()),
                    updated_since,
                    ..Filter::default()
                },
                None,
                1,
            )
            .await
            .unwrap()
            .total
    };
    let totals = [
        total("working", None).await,
        total("failed", Some(Moment(96))).await,
        total("canceled", None).await,
    ];
    assert_eq!((first.total, totals), (9, [3, 2, 0]));

    let needy = Filter {
        needs: Some(2),
        oldest_first: true,
        ..Filter::default()
    };
    let first = ledger.list(needy.clone(), None, 3).await.unwrap();
    let rest = ledger
        .list(
            Filter {
                uncounted: true,
                ..needy
            },
            first.next,
            3,
        )
        .await
        .unwrap();
    let rows: Vec<_> = first
        .tasks
        .iter()
        .chain(&rest.tasks)
        .map(|task| (task.needs, task.spent.as_deref().unwrap()))
        .collect();
    assert_eq!(
        (first.total, rest.total, rows),
        (4, 0, vec![(3, "93"), (2, "94"), (3, "97"), (2, "98")])
    );
    let mut sets = ledger.needy().await.unwrap();
    sets.sort();
    assert_eq!(sets, [(1, 2), (2, 2), (3, 2)]);
}

async fn a_newer_format_is_refused(place: Place) {
    drop(place.open().await.unwrap());
    let sql = if let Place::Folder(_) = place {
        "PRAGMA user_version = 99"
    } else {
        "UPDATE settings SET format = 99"
    };
    place.execute(sql, false).unwrap();
    assert!(
        place
            .open()
            .await
            .err()
            .unwrap()
            .to_string()
            .contains("upgrade")
    );
}

async fn a_resting_webhook_misses_no_record_and_a_stale_note_does_not_touch_its_successor(
    place: Place,
) {
    let ledger = place.open().await.unwrap();
    let webhook = |secret: &str| Webhook {
        id: "w".into(),
        shown: secret.to_uppercase(),
        secret: secret.into(),
        first: 7,
    };
    let Target::New(chain, listing, _) = new_task(None) else {
        panic!()
    };
    let first = ledger
        .append(append(
            Target::New(chain, listing, Some(webhook("a").into())),
            1,
            1,
        ))
        .await
        .unwrap();
    let due = async || {
        ledger
            .due_webhooks(Moment(9), 5, &[])
            .await
            .unwrap()
            .pop()
            .map(|due| due.key)
    };
    let key = due().await.unwrap();
    assert!(
        !ledger
            .put_webhook(
                first,
                Webhook {
                    id: "one too many".into(),
                    ..webhook("c")
                },
                1
            )
            .await
            .unwrap()
    );

    // This record comes while the webhook is being served, and the next while it rests.
    let second = ledger
        .append(append(Target::After(first), 1, 1))
        .await
        .unwrap();
    for (records, is_due) in [(1, true), (2, false)] {
        ledger
            .note_delivery(key, "a", Delivered::AllOf { records })
            .await
            .unwrap();
        assert_eq!(due().await.is_some(), is_due);
    }
    let third = ledger
        .append(append(Target::After(second), 1, 1))
        .await
        .unwrap();
    assert!(due().await.is_some());

    ledger
        .note_delivery(key, "a", Delivered::Event(12))
        .await
        .unwrap();
    for (secret, last) in [("a", Some(12)), ("b", None)] {
        assert!(ledger.put_webhook(third, webhook(secret), 1).await.unwrap());
        assert_eq!(
            ledger.delivery(key, Moment(9)).await.unwrap().unwrap().last,
            last
        );
    }
    ledger
        .note_delivery(key, "a", Delivered::Finally)
        .await
        .unwrap();
    assert!(due().await.is_some());
    ledger
        .note_delivery(key, "b", Delivered::Finally)
        .await
        .unwrap();
    ledger
        .append(append(Target::After(third), 1, 1))
        .await
        .unwrap();
    assert!(due().await.is_none() && ledger.webhooks(third).await.unwrap() == ["B"]);
}

async fn any_text_is_kept_and_found_by(place: Place) {
    let (ledger, odd) = (place.open().await.unwrap(), "a\0'\\x00\"%\u{1F600}");
    let Target::New(chain, ..) = new_task(None) else {
        panic!()
    };
    let listing = Listing {
        caller: odd.into(),
        plan: odd.into(),
        context: Some(odd.into()),
        dedupe: None,
    };
    let webhook = Webhook {
        id: odd.into(),
        shown: odd.into(),
        secret: odd.into(),
        first: 1,
    };
    let marks = vec![Mark {
        number: 1,
        label: Some(odd.into()),
    }];
    let at = ledger
        .append(Append {
            marks,
            ..append(Target::New(chain, listing, Some(webhook.into())), 1, 1)
        })
        .await
        .unwrap();
    ledger.post(at, odd.into()).await.unwrap();

    let found = async |filter| ledger.list(filter, None, 5).await.unwrap().tasks.pop();
    let [caller, plan, context, state] = [(); 4].map(|()| Some(odd.to_owned()));
    let task = found(Filter {
        caller,
        plan,
        context,
        ..Filter::default()
    })
    .await
    .unwrap();
    assert_eq!([task.caller, task.plan, task.context.unwrap()], [odd; 3]);
    assert!(
        found(Filter {
            state,
            ..Filter::default()
        })
        .await
        .is_none()
    );
    assert!(
        found(Filter {
            context: Some("a".into()),
            ..Filter::default()
        })
        .await
        .is_none()
    );
    assert_eq!(
        ledger.tally(Some(odd.into())).await.unwrap(),
        [("working".to_owned(), 1)]
    );
    assert_eq!(ledger.letters_to(at).await.unwrap()[0].body, odd);
    assert_eq!(
        ledger.marked(Some(vec![odd.into()]), None).await.unwrap(),
        [chain]
    );
    assert_eq!(ledger.webhooks(at).await.unwrap(), [odd]);
    ledger.delete_webhook(at, odd.into()).await.unwrap();
    assert!(ledger.webhooks(at).await.unwrap().is_empty());
}

async fn parked_tasks_come_by_their_time_and_marks_by_their_label(place: Place) {
    let (ledger, mut all) = (place.open().await.unwrap(), Vec::new());
    for (wake, label) in [(30, "a"), (10, "b"), (20, "a")] {
        let (hold, marks) = (
            Hold::Parked(Moment(wake)),
            vec![Mark {
                number: 4,
                label: Some(label.into()),
            }],
        );
        all.push(
            ledger
                .append(Append {
                    hold,
                    marks,
                    ..append(new_task(None), 1, 1)
                })
                .await
                .unwrap(),
        );
    }
    let first = ledger.parked(Moment(25), None, 1).await.unwrap()[0];
    let rest = ledger.parked(Moment(25), Some(first), 5).await.unwrap();
    assert_eq!(
        (first.chain, rest.len(), rest[0].chain),
        (all[1].chain, 1, all[2].chain)
    );
    assert!(ledger.orphans().await.unwrap().is_empty());

    assert_eq!(
        ledger
            .marked(Some(vec!["a".into()]), Some(all[0].chain))
            .await
            .unwrap(),
        [all[2].chain]
    );
    ledger.note_told(all[0].chain, 4).await.unwrap();
    let marks = vec![Mark {
        number: 4,
        label: None,
    }];
    ledger
        .append(Append {
            marks,
            hold: Hold::HandedOver,
            ..append(Target::After(all[1]), 0, 1)
        })
        .await
        .unwrap();
    assert_eq!(ledger.untold().await.unwrap(), [(all[2].chain, 4)]);
    assert_eq!(
        (
            ledger.marked(None, None).await.unwrap().len(),
            ledger.orphans().await.unwrap()
        ),
        (2, vec![all[1].chain])
    );
}

async fn an_erased_task_verifies_and_is_in_no_list(place: Place) {
    let ledger = place.open().await.unwrap();
    ledger.append(append(new_task(None), 1, 1)).await.unwrap();
    let settled = ledger
        .append(Append {
            hold: Hold::Released,
            ..append(new_task(Some(1)), 2, 1)
        })
        .await
        .unwrap();
    assert!(ledger.older_than(Moment(5), 9).await.unwrap().is_empty());
    let [old] = ledger.older_than(Moment(6), 9).await.unwrap()[..] else {
        panic!()
    };
    ledger
        .erase(
            old,
            &Erasure {
                erased_by: muster_base::Caller::Operator,
            },
            Moment(7),
        )
        .await
        .unwrap();

    let (now, records) = ledger.news(settled.chain, 0).await.unwrap().unwrap();
    assert!(
        now.erased && records.len() == 3 && records.iter().all(|record| record.payload.is_none())
    );
    assert_eq!(
        ledger.deduped([1; 16]).await.unwrap(),
        Some((settled.chain, Digest::default()))
    );
    let (found, page) = (
        ledger.verify().await.unwrap(),
        ledger.list(Filter::default(), None, 5).await.unwrap(),
    );
    assert_eq!(
        (found.ok, found.erased, page.total, page.tasks.len()),
        (true, 1, 1, 1)
    );
    assert!(ledger.older_than(Moment(99), 9).await.unwrap().is_empty());
}

async fn a_page_of_records_ends_at_its_size(place: Place) {
    let ledger = place.open().await.unwrap();
    let drafts = (0..5).map(|_| Draft {
        at: Moment(5),
        body: "{}".into(),
        payload: Some("x".repeat(PAGE_BYTES / 2)),
    });
    let at = ledger
        .append(Append {
            drafts: drafts.collect(),
            ..append(new_task(None), 0, 1)
        })
        .await
        .unwrap();
    let numbers =
        |records: Vec<Record>| records.iter().map(|record| record.seq).collect::<Vec<_>>();
    assert_eq!(numbers(ledger.records(at, 1).await.unwrap()), [2, 3]);
    assert_eq!(
        numbers(ledger.news(at.chain, 4).await.unwrap().unwrap().1),
        [5]
    );
    assert!(
        ledger
            .news(at.chain, 5)
            .await
            .unwrap()
            .unwrap()
            .1
            .is_empty()
    );
}
