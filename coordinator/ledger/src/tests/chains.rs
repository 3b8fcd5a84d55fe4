//! Appending to chains, and reading them back.

use super::{RECORD_TIME, TestStore, many_records, metadata, new_task, one_record};
use crate::store::PAGE_BYTES;
use crate::{Append, AppendTarget, ChainPosition, LedgerError, NewRecord, Ownership, Record};
use muster_base::Digest;

on_both_stores!(
    what_was_appended_is_there_after_reopening,
    a_stale_owner_and_a_repeated_key_are_refused_without_failing_their_batch,
    an_inbox_entry_is_deleted_with_the_records_that_answer_it,
    a_chain_is_not_released_while_its_inbox_has_an_unanswered_entry,
    a_post_that_races_with_a_release_stays_with_the_owner_or_its_sender,
    a_page_of_records_ends_at_its_size,
);

async fn what_was_appended_is_there_after_reopening(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let append = many_records(new_task(None), 1500);
    let written = ledger.append(append).await.unwrap();

    // The task is no orphan while its owner has the ledger open.
    let other = store.open().await.unwrap();
    assert!(other.orphans().await.unwrap().is_empty());
    drop(other);
    ledger.leave().await;
    drop(ledger);

    let ledger = store.open().await.unwrap();
    let position = ledger.position(written.chain).await.unwrap().unwrap();
    assert!(!ledger.is_alive(position.owner.unwrap()));
    assert_eq!(ledger.orphans().await.unwrap(), [written.chain]);

    let last = ledger.records(written, 1499).await.unwrap().remove(0);
    assert_eq!(last.hash, written.head.hash);
    assert_eq!(last.payload.unwrap().content, "\"text \0 1499\"");

    let report = ledger.verify().await.unwrap();
    assert!(report.ok);
    assert_eq!(report.tasks, 1);
    assert_eq!(report.records, 1500);
}

async fn a_stale_owner_and_a_repeated_key_are_refused_without_failing_their_batch(
    store: TestStore,
) {
    let ledger = store.open().await.unwrap();
    let first = ledger.append(one_record(new_task(Some(1)))).await.unwrap();
    let claim = Append {
        epoch: 2,
        ..one_record(AppendTarget::After(first))
    };
    ledger.append(claim).await.unwrap();

    let same_chain_id = AppendTarget::New {
        chain: first.chain,
        metadata: metadata(None),
        webhook: None,
    };
    let (stale, repeated, colliding, valid) = tokio::join!(
        ledger.append(one_record(AppendTarget::After(first))),
        ledger.append(one_record(new_task(Some(1)))),
        ledger.append(one_record(same_chain_id)),
        ledger.append(one_record(new_task(Some(2)))),
    );
    assert!(matches!(stale, Err(LedgerError::Fenced)));
    let Err(LedgerError::Duplicate {
        first: original,
        first_content: its_digest,
    }) = repeated
    else {
        panic!("the repeated key was not refused: {repeated:?}");
    };
    assert_eq!(original, first.chain);
    assert_eq!(its_digest, Digest::of(&[1]));
    assert!(matches!(colliding, Err(LedgerError::Store(_))));
    valid.unwrap();
    assert_eq!(ledger.verify().await.unwrap().records, 3);
}

async fn an_inbox_entry_is_deleted_with_the_records_that_answer_it(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let me = ledger.lease.me();
    let task = ledger.append(one_record(new_task(None))).await.unwrap();
    ledger.post_to_inbox(task, "stop".into()).await.unwrap();

    let entries = ledger.inbox_of_owner(me).await.unwrap();
    let answer = Append {
        consumed: vec![entries[0].id],
        ownership: Ownership::Released,
        ..one_record(AppendTarget::After(task))
    };
    let settled = ledger.append(answer).await.unwrap();
    let post = ledger.post_to_inbox(settled, "too late".into());
    assert!(!post.await.unwrap());
    assert!(ledger.inbox().await.unwrap().is_empty());
}

fn release(task: ChainPosition) -> Append {
    Append {
        ownership: Ownership::Released,
        ..one_record(AppendTarget::After(task))
    }
}

async fn a_chain_is_not_released_while_its_inbox_has_an_unanswered_entry(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let me = ledger.lease.me();
    let task = ledger.append(one_record(new_task(None))).await.unwrap();
    assert!(ledger.post_to_inbox(task, "late".into()).await.unwrap());

    let kept = ledger.append(release(task)).await.unwrap();
    assert_eq!(kept.owner, Some(me));
    let entries = ledger.inbox_of_owner(me).await.unwrap();
    assert_eq!(entries[0].to.head.length, 2);

    let answer = Append {
        consumed: vec![entries[0].id],
        ..release(kept)
    };
    assert_eq!(ledger.append(answer).await.unwrap().owner, None);
    assert!(ledger.unsettled().await.unwrap().is_empty());
}

async fn a_post_that_races_with_a_release_stays_with_the_owner_or_its_sender(store: TestStore) {
    let owner = store.open().await.unwrap();
    let sender = store.open().await.unwrap();
    for _ in 0..50 {
        let task = owner.append(one_record(new_task(None))).await.unwrap();
        let (after, is_stored) = tokio::try_join!(
            owner.append(release(task)),
            sender.post_to_inbox(task, "resolve".into()),
        )
        .unwrap();
        assert_eq!(after.owner.is_some(), is_stored);
        let entries = owner.inbox_of_chain(task).await.unwrap();
        assert_eq!(entries.len(), usize::from(is_stored));
    }
}

async fn a_page_of_records_ends_at_its_size(store: TestStore) {
    let ledger = store.open().await.unwrap();
    let half_a_page = NewRecord {
        at: RECORD_TIME,
        body: "{}".into(),
        payload: Some("x".repeat(PAGE_BYTES / 2)),
    };
    let append = Append {
        records: vec![half_a_page; 5],
        ..one_record(new_task(None))
    };
    let task = ledger.append(append).await.unwrap();

    let seqs = |records: Vec<Record>| records.iter().map(|record| record.seq).collect::<Vec<_>>();
    assert_eq!(seqs(ledger.records(task, 1).await.unwrap()), [2, 3]);
    let (_, last_page) = ledger
        .position_and_records(task.chain, 4)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(seqs(last_page), [5]);
    let (_, past_the_end) = ledger
        .position_and_records(task.chain, 5)
        .await
        .unwrap()
        .unwrap();
    assert!(past_the_end.is_empty());
}
