//! What only a store with many nodes has to get right.

use crate::tests::{Place, append, new_task};
use crate::{Append, Bid, Delivered, Filter, Hold, LedgerError, Sign, Target, Webhook};
use futures::future::{join_all, try_join_all};
use muster_base::{Digest, Moment};

/// A database keeps the tables and the functions that it was made with, so any change to them needs a migration.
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
    let place = Place::database();
    let nodes = try_join_all((0..6).map(|_| place.open())).await.unwrap();
    // Each goes through the keys in an order of its own.
    let keys = |node: usize| (0..40).map(move |key| Some(((key * (2 * node + 1)) % 41) as u8));
    let appends = nodes.iter().enumerate().flat_map(|(number, node)| {
        keys(number).map(|key| node.append(append(new_task(key), 1, 1)))
    });
    let outcomes = join_all(appends).await;
    assert!(
        outcomes
            .iter()
            .all(|outcome| matches!(outcome, Ok(_) | Err(LedgerError::Duplicate(..))))
    );
    nodes[0].leave().await;
    let total = nodes[1]
        .list(Filter::default(), None, 1)
        .await
        .unwrap()
        .total;
    assert_eq!((outcomes.iter().flatten().count(), total), (41, 41));
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_node_that_was_given_up_commits_nothing_though_nobody_has_claimed_its_task() {
    let place = Place::database();
    let node = place.open().await.unwrap();
    let (tenure, first) = (
        node.lease.tenure(),
        node.append(append(new_task(None), 1, 1)).await.unwrap(),
    );
    place
        .execute("SELECT give_up(id) FROM nodes", false)
        .unwrap();
    let late = async || {
        node.append_as(tenure.owner, append(Target::After(first), 1, 1))
            .await
    };
    assert!(late().await.is_err());

    tenure.ended.cancelled().await;
    while node.lease.check().is_err() {
        tokio::task::yield_now().await;
    }
    assert!(late().await.is_err() && node.lease.me() != tenure.owner);
    assert_eq!(
        (
            node.orphans().await.unwrap(),
            node.verify().await.unwrap().records
        ),
        (vec![first.chain], 1)
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_node_keeps_its_lease_while_its_workers_are_busy_but_not_once_they_are_stuck() {
    let place = Place::database();
    let node = place.open().await.unwrap();
    let hold_the_one_worker_until = |condition: &str| {
        let wait = format!(
            "DO $$ DECLARE first timestamptz := (SELECT expires FROM nodes); BEGIN \
                 WHILE clock_timestamp() < now() + interval '2 min' LOOP \
                     IF (SELECT {condition} FROM nodes) THEN RETURN; END IF; PERFORM pg_sleep(0.05); \
                 END LOOP; RAISE 'the condition never held'; END $$"
        );
        place.execute(&wait, false).unwrap();
    };
    hold_the_one_worker_until("clock_timestamp() BETWEEN first AND expires");
    hold_the_one_worker_until("clock_timestamp() > expires");
    assert!(node.lease.check().is_err());
    node.append_as(node.lease.me(), append(new_task(None), 1, 1))
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_webhook_and_an_agents_places_are_one_nodes_until_it_lets_go() {
    let place = Place::database();
    let (one, other) = (place.open().await.unwrap(), place.open().await.unwrap());
    let bid = |holds, asked| Bid {
        most: 5,
        holds,
        asked,
        wants: 5,
        ..Bid::default()
    };
    let mut given = Vec::new();
    for (node, bid) in [
        (&one, bid(0, 4)),
        (&other, bid(0, 4)),
        (&one, bid(3, 2)),
        (&other, bid(1, 4)),
    ] {
        given.push(
            node.cluster()
                .unwrap()
                .allot("agent", bid)
                .await
                .unwrap()
                .places,
        );
    }
    assert_eq!(given, [4, 1, 2, 2]);

    let at = one.append(append(new_task(None), 1, 1)).await.unwrap();
    one.put_webhook(
        at,
        Webhook {
            id: "w".into(),
            shown: "".into(),
            secret: "s".into(),
            first: 1,
        },
        1,
    )
    .await
    .unwrap();
    let key = one.due_webhooks(Moment(9), 5, &[]).await.unwrap()[0].key;
    other
        .note_delivery(key, "s", Delivered::Finally)
        .await
        .unwrap();
    assert!(
        other
            .due_webhooks(Moment(9), 5, &[])
            .await
            .unwrap()
            .is_empty()
            && other.delivery(key, Moment(9)).await.unwrap().is_none()
    );
    one.leave().await;
    assert!(other.delivery(key, Moment(9)).await.unwrap().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
async fn a_node_is_shown_the_signs_of_what_is_there_for_it_and_no_others() {
    let place = Place::database();
    let (node, other) = (place.open().await.unwrap(), place.open().await.unwrap());
    let shown = async || {
        let mut polls = node.cluster().unwrap().shared.signs.subscribe();
        // The first may have begun too early.
        for _ in 0..2 {
            polls.changed().await.unwrap();
        }
        let signs = *polls.borrow();
        [
            Sign::Mail { registry: 0 },
            Sign::Mail { registry: 1 },
            Sign::Orphan,
            Sign::DueWebhook,
            Sign::Stirring,
        ]
        .map(|one| signs.show(one))
    };
    let (mine, theirs) = (
        node.append(append(new_task(None), 1, 1)),
        other.append(append(new_task(None), 1, 1)),
    );
    let (mine, theirs) = (mine.await.unwrap(), theirs.await.unwrap());
    node.post(theirs, "{}".into()).await.unwrap();
    assert_eq!(shown().await, [false, true, false, false, false]);

    other.post(mine, "{}".into()).await.unwrap();
    assert_eq!(shown().await, [true, true, false, false, false]);
    other
        .append(Append {
            hold: Hold::HandedOver,
            ..append(Target::After(theirs), 0, 1)
        })
        .await
        .unwrap();
    assert_eq!(shown().await, [true, true, true, false, false]);
    let webhook = Webhook {
        id: "w".into(),
        shown: "{}".into(),
        secret: "s".into(),
        first: 0,
    };
    other.put_webhook(mine, webhook, 1).await.unwrap();
    let park = |target, wake| {
        other.append(Append {
            hold: Hold::Parked(Moment(wake)),
            ..append(target, 1, 1)
        })
    };
    let parked = park(new_task(None), 9).await.unwrap();
    assert_eq!(shown().await, [true; 5]);
    let parked = park(Target::After(parked), i64::MAX).await.unwrap();
    assert_eq!(shown().await, [true, true, true, true, false]);
    node.post(parked, "{}".into()).await.unwrap();
    assert_eq!(shown().await, [true; 5]);
}
