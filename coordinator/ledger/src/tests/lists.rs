//! Finding tasks: by a list's filter, by their wake time, and by their marks.

use super::{TestStore, many_records, new_chain_id, new_task, one_record, status};
use crate::{
    Append, AppendTarget, ApprovalMark, ListFilter, ListedStatus, MarkId, Ownership, TaskMetadata,
    Webhook,
};
use muster_base::{Labels, Moment};

on_both_stores!(
    lists_count_and_page_tasks_as_their_states_change,
    unfinished_tasks_are_counted_by_their_versions,
    any_text_can_be_stored_and_searched_for,
    parked_tasks_are_found_by_their_time_and_marks_by_their_label,
);

async fn lists_count_and_page_tasks_as_their_states_change(store: TestStore) {
    let ledger = store.open().await.unwrap();
    // Nine tasks, last updated at 100 down to 92, which take the states and the needs in turn.
    let mut newest_first = Vec::new();
    for index in 0..9 {
        let task = ledger.append(one_record(new_task(None))).await.unwrap();
        let set_status = |status| Append {
            status: Some(status),
            ..one_record(AppendTarget::After(task))
        };
        let state = ["completed", "failed", "working"][index % 3];
        let next = ListedStatus {
            needs: index as u8 % 4,
            ..status(state, Moment(100 - index as i64))
        };
        ledger.append(set_status(next)).await.unwrap();
        // This append is fenced, and must change no count.
        let stale = set_status(status("canceled", Moment(0)));
        ledger.append(stale).await.unwrap_err();
        newest_first.push(task.chain);
    }

    let first = ledger.list(ListFilter::default(), None, 5).await.unwrap();
    let second = ledger
        .list(ListFilter::default(), first.next, 5)
        .await
        .unwrap();
    let tasks = first.tasks.iter().chain(&second.tasks);
    let chains: Vec<_> = tasks.map(|task| task.chain).collect();
    assert_eq!(chains, newest_first);
    assert_eq!(first.total, 9);

    let total = async |state: &str, updated_since| {
        let filter = ListFilter {
            states: vec![state.into()],
            updated_since,
            ..ListFilter::default()
        };
        ledger.list(filter, None, 1).await.unwrap().total
    };
    assert_eq!(total("working", None).await, 3);
    assert_eq!(total("failed", Some(Moment(96))).await, 2);
    assert_eq!(total("canceled", None).await, 0);

    let by_needs = ListFilter {
        needs: Some(0b10),
        oldest_first: true,
        ..ListFilter::default()
    };
    let without_total = ListFilter {
        skip_total: true,
        ..by_needs.clone()
    };
    let first = ledger.list(by_needs, None, 3).await.unwrap();
    let second = ledger.list(without_total, first.next, 3).await.unwrap();
    assert_eq!(first.total, 4);
    assert_eq!(second.total, 0);
    let tasks = first.tasks.iter().chain(&second.tasks);
    let needs_and_spent: Vec<_> = tasks
        .map(|task| (task.needs, task.spent.as_deref().unwrap()))
        .collect();
    assert_eq!(
        needs_and_spent,
        [(3, "93"), (2, "94"), (3, "97"), (2, "98")]
    );

    let counts = ledger.count_by_needs().await.unwrap();
    let mut counts_by_needs: Vec<_> = counts
        .iter()
        .map(|count| (count.needs, count.tasks))
        .collect();
    counts_by_needs.sort();
    assert_eq!(counts_by_needs, [(1, 2), (2, 2), (3, 2)]);
}

async fn unfinished_tasks_are_counted_by_their_versions(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let add = async |spent: Option<&str>, ownership, needs| {
        let status = ListedStatus {
            spent: spent.map(str::to_owned),
            needs,
            ..status("working", Moment(1))
        };
        let append = Append {
            status: Some(status),
            ownership,
            ..one_record(new_task(None))
        };
        ledger.append(append).await.unwrap()
    };
    let counts = async || {
        let counts = ledger.count_by_versions().await.unwrap().into_iter();
        let mut counts: Vec<_> = counts
            .map(|count| {
                (
                    count.versions.unwrap_or_default(),
                    count.settled,
                    count.tasks,
                )
            })
            .collect();
        counts.sort();
        counts
    };
    let on_one = r#"{"@":[[18446744073709551615],[1]]}"#;
    add(Some(on_one), Ownership::Mine, 0).await;
    add(Some(on_one), Ownership::Parked(Moment(9)), 1).await;
    add(Some(on_one), Ownership::Released, 0).await;
    add(Some(r#"{"@":[2],"a":[]}"#), Ownership::Released, 4).await;
    let unchanged = add(None, Ownership::HandedOver, 0).await;
    let grown = add(Some(r#"{"a":[1]}"#), Ownership::Mine, 0).await;
    assert_eq!(ledger.lacking_versions().await.unwrap().len(), 2);

    let commit = one_record(AppendTarget::After(grown));
    ledger.append(commit).await.unwrap();
    for task in [unchanged, grown] {
        ledger.replace_spent(task, on_one.into()).await.unwrap();
    }
    let expected = [
        (String::new(), false, 1),
        ("[2]".into(), true, 1),
        ("[[18446744073709551615],[1]]".into(), false, 3),
    ];
    assert_eq!(counts().await, expected);
}

async fn any_text_can_be_stored_and_searched_for(store: TestStore) {
    const ODD: &str = "a\0'\\x00\"%\u{1F600}";
    let ledger = store.open().await.unwrap();
    let chain = new_chain_id();
    let metadata = TaskMetadata {
        caller: ODD.into(),
        plan: ODD.into(),
        context: Some(ODD.into()),
        dedupe: None,
        labels: Labels::default(),
    };
    let webhook = Webhook {
        id: ODD.into(),
        public_view: ODD.into(),
        secret: ODD.into(),
        first_event: 1,
    };
    let mark = ApprovalMark {
        number: 1,
        label: Some(ODD.into()),
    };
    let append = Append {
        marks: vec![mark],
        ..one_record(AppendTarget::New {
            chain,
            metadata,
            webhook: Some(webhook.into()),
        })
    };
    let task = ledger.append(append).await.unwrap();
    ledger.post_to_inbox(task, ODD.into()).await.unwrap();

    let find = async |filter| ledger.list(filter, None, 5).await.unwrap().tasks.pop();
    let by_all_text = ListFilter {
        caller: Some(ODD.into()),
        plan: Some(ODD.into()),
        context: Some(ODD.into()),
        ..ListFilter::default()
    };
    let listed = find(by_all_text).await.unwrap();
    assert_eq!(
        [listed.caller, listed.plan, listed.context.unwrap()],
        [ODD; 3]
    );
    let by_state = ListFilter {
        states: vec![ODD.into()],
        ..ListFilter::default()
    };
    assert!(find(by_state).await.is_none());
    let by_text_before_the_nul = ListFilter {
        context: Some("a".into()),
        ..ListFilter::default()
    };
    assert!(find(by_text_before_the_nul).await.is_none());

    let counts = ledger.count_by_state(Some(ODD.into())).await.unwrap();
    assert_eq!(counts, [("working".to_owned(), 1)]);
    assert_eq!(ledger.inbox_of_chain(task).await.unwrap()[0].body, ODD);
    let marked = ledger
        .chains_with_marks(Some(vec![ODD.into()]), None)
        .await
        .unwrap();
    assert_eq!(marked, [chain]);
    assert_eq!(ledger.webhooks(task).await.unwrap(), [ODD]);
    ledger.delete_webhook(task, ODD.into()).await.unwrap();
    assert!(ledger.webhooks(task).await.unwrap().is_empty());
}

async fn parked_tasks_are_found_by_their_time_and_marks_by_their_label(store: TestStore) {
    const APPROVAL: u32 = 4;
    let ledger = store.open().await.unwrap();
    let park = async |wake, label: &str| {
        let mark = ApprovalMark {
            number: APPROVAL,
            label: Some(label.into()),
        };
        let append = Append {
            ownership: Ownership::Parked(Moment(wake)),
            marks: vec![mark],
            ..one_record(new_task(None))
        };
        ledger.append(append).await.unwrap()
    };
    let late = park(30, "a").await;
    let early = park(10, "b").await;
    let middle = park(20, "a").await;

    let now = Moment(25);
    let first = ledger.parked(now, None, 1).await.unwrap()[0];
    assert_eq!(first.chain, early.chain);
    let rest = ledger.parked(now, Some(first), 5).await.unwrap();
    assert_eq!(rest.len(), 1);
    assert_eq!(rest[0].chain, middle.chain);
    assert!(ledger.orphans().await.unwrap().is_empty());

    let labels = Some(vec!["a".into()]);
    let marked = ledger
        .chains_with_marks(labels, Some(late.chain))
        .await
        .unwrap();
    assert_eq!(marked, [middle.chain]);

    // One mark is notified and one is removed, which leaves one to notify.
    ledger.set_notified(late.chain, APPROVAL).await.unwrap();
    let removal = ApprovalMark {
        number: APPROVAL,
        label: None,
    };
    let hand_over = Append {
        marks: vec![removal],
        ownership: Ownership::HandedOver,
        ..many_records(AppendTarget::After(early), 0)
    };
    ledger.append(hand_over).await.unwrap();
    assert_eq!(
        ledger.unnotified_marks().await.unwrap(),
        [MarkId {
            chain: middle.chain,
            number: APPROVAL
        }]
    );
    assert_eq!(ledger.chains_with_marks(None, None).await.unwrap().len(), 2);
    assert_eq!(ledger.orphans().await.unwrap(), [early.chain]);
}
