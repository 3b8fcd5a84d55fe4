//! What only a store with many nodes has to get right.

use crate::tests::{TestStore, many_records, new_task, one_record};
use crate::{
    Append, AppendTarget, DeliveryOutcome, Ledger, LedgerError, ListFilter, Ownership,
    QuotaRequest, Wakeup, Webhook,
};
use futures::future::{join_all, try_join_all};
use muster_base::{Digest, Moment};

/// A database keeps the tables and the functions that it was created with, so any change to them
/// needs a migration.
#[test]
fn the_first_schema_is_that_of_format_1() {
    let statements = super::prepare::SCHEMA
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("--"));
    let digest = Digest::of(statements.collect::<Vec<_>>().join("\n").as_bytes());
    assert_eq!(
        digest.to_string(),
        "sha256:40c175847a3a43c909fef301f374fe123092a18f6b1c1d9241846a3c299019d8"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn nodes_that_start_together_share_one_schema_and_one_task_for_each_key() {
    const KEYS: usize = 41;
    let store = TestStore::postgres();
    let nodes = try_join_all((0..6).map(|_| store.open())).await.unwrap();
    let mut appends = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        // `KEYS` is prime, so each stride goes through the keys in an order of its own.
        let stride = 2 * index + 1;
        for step in 0..KEYS - 1 {
            let key = (step * stride % KEYS) as u8;
            appends.push(node.append(one_record(new_task(Some(key)))));
        }
    }
    let results = join_all(appends).await;
    for result in &results {
        assert!(matches!(result, Ok(_) | Err(LedgerError::Duplicate { .. })));
    }
    assert_eq!(results.iter().flatten().count(), KEYS);

    // The tasks of a node that has left are still counted.
    nodes[0].leave().await;
    let page = nodes[1].list(ListFilter::default(), None, 1).await.unwrap();
    assert_eq!(page.total as usize, KEYS);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn an_evicted_node_commits_nothing_though_nobody_has_claimed_its_task() {
    let store = TestStore::postgres();
    let node = store.open().await.unwrap();
    let tenure = node.lease.tenure();
    let task = node.append(one_record(new_task(None))).await.unwrap();
    let append_as_old_owner = async || {
        let append = one_record(AppendTarget::After(task));
        node.append_as(tenure.owner, append).await
    };

    store.execute("SELECT give_up(id) FROM nodes").unwrap();
    assert!(append_as_old_owner().await.is_err());

    // The old id stays useless after the node has joined again.
    tenure.ended.cancelled().await;
    while node.lease.check().is_err() {
        tokio::task::yield_now().await;
    }
    assert!(append_as_old_owner().await.is_err());
    assert_ne!(node.lease.me(), tenure.owner);
    assert_eq!(node.orphans().await.unwrap(), [task.chain]);
    assert_eq!(node.verify().await.unwrap().records, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_node_keeps_its_lease_while_its_workers_are_busy_but_not_once_they_are_stuck() {
    let store = TestStore::postgres();
    let node = store.open().await.unwrap();
    // `execute` blocks this test's only worker. `first` is the lease's expiry as the wait begins.
    let block_the_worker_until = |condition: &str| {
        let wait = format!(
            "DO $$ DECLARE first timestamptz := (SELECT expires FROM nodes); BEGIN \
                 WHILE clock_timestamp() < now() + interval '2 min' LOOP \
                     IF (SELECT {condition} FROM nodes) THEN RETURN; END IF; \
                     PERFORM pg_sleep(0.05); \
                 END LOOP; RAISE 'the condition never held'; END $$"
        );
        store.execute(&wait).unwrap();
    };
    // At first the lease is renewed past its expiry, and in the end it lapses.
    block_the_worker_until("clock_timestamp() BETWEEN first AND expires");
    block_the_worker_until("clock_timestamp() > expires");
    assert!(node.lease.check().is_err());

    // Nobody has evicted the node, so it carries on once its worker is free.
    let append = one_record(new_task(None));
    node.append_as(node.lease.me(), append).await.unwrap();
}

/// Syncs a node's quota for an agent whose limit is 5, and returns the permits that it is granted.
async fn granted_permits(node: &Ledger, permits_in_use: u64, permits_requested: u64) -> u64 {
    let request = QuotaRequest {
        limit: 5,
        in_use: permits_in_use,
        requested: permits_requested,
        demand: 5,
        ..QuotaRequest::default()
    };
    let grant = node
        .cluster()
        .unwrap()
        .request_quota("agent", request)
        .await;
    grant.unwrap().permits
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_node_is_not_granted_the_permits_that_another_has_or_still_uses() {
    let store = TestStore::postgres();
    let one = store.open().await.unwrap();
    let other = store.open().await.unwrap();
    assert_eq!(granted_permits(&one, 0, 4).await, 4);
    assert_eq!(granted_permits(&other, 0, 4).await, 1);
    // The first node now requests only 2, but its 3 permits in use still count.
    assert_eq!(granted_permits(&one, 3, 2).await, 2);
    assert_eq!(granted_permits(&other, 1, 4).await, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_webhook_belongs_to_one_node_until_that_node_leaves() {
    let store = TestStore::postgres();
    let one = store.open().await.unwrap();
    let other = store.open().await.unwrap();
    let now = Moment(9);
    let task = one.append(one_record(new_task(None))).await.unwrap();
    let webhook = Webhook {
        id: "w".into(),
        public_view: "".into(),
        secret: "s".into(),
        first_event: 1,
    };
    one.put_webhook(task, webhook, 1).await.unwrap();
    let key = one.due_webhooks(now, 5, &[]).await.unwrap()[0].key;

    // The other node cannot finish the webhook, see it or claim it.
    other
        .record_delivery(key, "s", DeliveryOutcome::Finished)
        .await
        .unwrap();
    assert!(other.due_webhooks(now, 5, &[]).await.unwrap().is_empty());
    assert!(other.claim_delivery(key, now).await.unwrap().is_none());

    one.leave().await;
    assert!(other.claim_delivery(key, now).await.unwrap().is_some());
}

/// The names of the wake-ups that a fresh poll triggers on this node.
async fn triggered_wakeups(node: &Ledger) -> Vec<&'static str> {
    let mut polls = node.cluster().unwrap().node.latest_poll.subscribe();
    // The first poll may have begun before the test's last write.
    for _ in 0..2 {
        polls.changed().await.unwrap();
    }
    let poll = *polls.borrow();
    let wakeups = [
        // The registry is empty, so only an inbox entry triggers the first, and the second is
        // always triggered.
        ("inbox", Wakeup::InboxOrRegistry { registry: 0 }),
        ("registry", Wakeup::InboxOrRegistry { registry: 1 }),
        ("orphan", Wakeup::Orphan),
        ("webhook", Wakeup::DueWebhook),
        ("parked", Wakeup::ParkedDue),
    ];
    wakeups
        .into_iter()
        .filter(|(_, wakeup)| poll.triggers(*wakeup))
        .map(|(name, _)| name)
        .collect()
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_node_is_woken_for_the_work_that_is_there_for_it_and_for_no_other() {
    let store = TestStore::postgres();
    let node = store.open().await.unwrap();
    let other = store.open().await.unwrap();
    let mine = node.append(one_record(new_task(None))).await.unwrap();
    let theirs = other.append(one_record(new_task(None))).await.unwrap();

    node.post_to_inbox(theirs, "{}".into()).await.unwrap();
    assert_eq!(triggered_wakeups(&node).await, ["registry"]);

    other.post_to_inbox(mine, "{}".into()).await.unwrap();
    assert_eq!(triggered_wakeups(&node).await, ["inbox", "registry"]);

    let hand_over = Append {
        ownership: Ownership::HandedOver,
        ..many_records(AppendTarget::After(theirs), 0)
    };
    other.append(hand_over).await.unwrap();
    assert_eq!(
        triggered_wakeups(&node).await,
        ["inbox", "registry", "orphan"]
    );

    let webhook = Webhook {
        id: "w".into(),
        public_view: "{}".into(),
        secret: "s".into(),
        first_event: 0,
    };
    other.put_webhook(mine, webhook, 1).await.unwrap();
    let park_until = |target, wake| {
        other.append(Append {
            ownership: Ownership::Parked(Moment(wake)),
            ..one_record(target)
        })
    };
    let all = ["inbox", "registry", "orphan", "webhook", "parked"];
    let parked = park_until(new_task(None), 9).await.unwrap();
    assert_eq!(triggered_wakeups(&node).await, all);

    // A parked task whose time has not come is due only once it has an inbox entry.
    let parked = park_until(AppendTarget::After(parked), i64::MAX)
        .await
        .unwrap();
    assert_eq!(
        triggered_wakeups(&node).await,
        ["inbox", "registry", "orphan", "webhook"]
    );
    node.post_to_inbox(parked, "{}".into()).await.unwrap();
    assert_eq!(triggered_wakeups(&node).await, all);
}
