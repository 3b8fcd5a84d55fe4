//! What SQLite's file and its log hold, byte for byte, after content has been erased.
//!
//! A row leaves a stale copy only as pages are split and merged. So these tests store thousands of
//! rows of many sizes, and remove them in an order that has nothing to do with their places.

use super::signals::{address_of, new_signal};
use super::{metadata, new_chain_id, one_record, status};
use crate::signal::now;
use crate::{
    Append, AppendTarget, ChainPosition, Dedupe, Erasure, Ledger, ListFilter, ListedStatus,
    NewSignal, SendOutcome, SignalAddress, SignalLimits, SignalQuota, SqliteStore, TaskMetadata,
    WaitChange,
};
use futures::future::join_all;
use muster_base::{Caller, Digest, Label, Moment};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

const ORDERS: usize = 3000;
/// How much of a value is searched for. A label's digest has this size.
const NEEDLE_BYTES: usize = 16;
const NO_LIMIT: SignalQuota = SignalQuota {
    signals: u32::MAX,
    bytes: u32::MAX,
};
const DAY: Duration = Duration::from_secs(24 * 3600);

/// All that is private about one order.
#[derive(Clone, Copy)]
struct Order(usize);

impl Order {
    /// The orders, shuffled in a way that depends on `seed`.
    fn shuffled(seed: &str) -> Vec<Self> {
        let mut orders: Vec<_> = (0..ORDERS).map(Self).collect();
        orders.sort_by_cached_key(|order| order.digest(seed).0);
        orders
    }

    fn is_kept(self) -> bool {
        self.0.is_multiple_of(3)
    }

    fn digest(self, subject: &str) -> Digest {
        Digest::of(format!("{subject} {}", self.0).as_bytes())
    }

    /// A text that repeats one needle, up to `max_repeats` times.
    fn text(self, subject: &str, max_repeats: usize) -> String {
        let repeats = 1 + usize::from(self.digest(subject).0[0]) % max_repeats;
        format!("{subject:_<8}{:08}", self.0).repeat(repeats)
    }

    fn label(self) -> Label {
        Label::new("order", &self.text("label", 4)).unwrap()
    }

    fn address(self) -> SignalAddress {
        address_of("p/s", "ann", &self.text("key", 8))
    }

    fn signal(self) -> NewSignal {
        // Some bodies are larger than a page.
        let max_repeats = if self.0.is_multiple_of(50) { 10 } else { 1 };
        let body = self.text("body", 200).repeat(max_repeats);
        NewSignal {
            idempotency_key: Some(self.text("id", 8)),
            content: self.digest("content"),
            ..new_signal(self.address(), &body)
        }
    }

    fn signal_needles(self) -> Vec<Vec<u8>> {
        vec![
            self.text("key", 1).into(),
            self.text("id", 1).into(),
            self.text("body", 1).into(),
            self.digest("content").first_half().into(),
        ]
    }

    fn task_needles(self) -> Vec<Vec<u8>> {
        vec![
            self.text("label", 1).into(),
            self.text("reply", 1).into(),
            self.label().digest().into(),
            self.address().digest().into(),
            self.digest("request").first_half().into(),
        ]
    }

    async fn send_signal(self, ledger: &Ledger, expires_at: Moment) {
        let signal = NewSignal {
            expires_at,
            ..self.signal()
        };
        let limits = SignalLimits {
            per_caller: NO_LIMIT,
            all_callers: NO_LIMIT,
        };
        let outcome = ledger.send_signal(signal, limits).await.unwrap();
        assert!(matches!(outcome, SendOutcome::Stored(_)));
    }

    /// Starts a labelled task with two waits for the order's signal, and a reply in its inbox.
    async fn start_task(self, ledger: &Ledger) -> ChainPosition {
        let dedupe = Dedupe {
            key: self.digest("message id").first_half(),
            content: self.digest("request"),
        };
        let target = AppendTarget::New {
            chain: new_chain_id(),
            metadata: TaskMetadata {
                labels: [self.label()].into_iter().collect(),
                dedupe: Some(dedupe),
                ..metadata(None)
            },
            webhook: None,
        };
        let open = |wait| WaitChange::Open {
            wait,
            address: self.address(),
        };
        let append = Append {
            waits: vec![open(0), open(1)],
            ..labelled(target, "")
        };
        let task = ledger.append(append).await.unwrap();
        let reply = self.text("reply", 255);
        ledger.post_to_inbox(task, reply).await.unwrap();
        task
    }

    async fn use_signal(self, ledger: &Ledger, task: ChainPosition) -> ChainPosition {
        let offer = ledger.offers(task, 0, 1).await.unwrap().remove(0);
        assert_eq!(offer.body, self.signal().body);
        let used = WaitChange::Use {
            wait: offer.wait,
            signal: offer.signal,
        };
        let append = Append {
            waits: vec![used],
            ..labelled(AppendTarget::After(task), &self.text("spent", 20))
        };
        ledger.append(append).await.unwrap()
    }
}

/// `spent` changes the size of the task's row.
fn labelled(target: AppendTarget, spent: &str) -> Append {
    let status = ListedStatus {
        has_labels: true,
        spent: Some(spent.into()),
        ..status("working", now())
    };
    Append {
        status: Some(status),
        ..one_record(target)
    }
}

/// Fails unless the file and its log have each needle of the kept orders, and none of the others'.
async fn assert_only_kept_orders_remain(
    ledger: &Ledger,
    folder: &Path,
    needles_of: impl Fn(Order) -> Vec<Vec<u8>>,
) {
    assert!(ledger.purge_old_pages().await.unwrap());
    let file = SqliteStore::file(folder);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes.extend(std::fs::read(file.with_extension("db-wal")).unwrap());

    let mut needles = HashMap::new();
    for order in (0..ORDERS).map(Order) {
        needles.extend(needles_of(order).into_iter().map(|needle| (needle, order)));
    }
    // A look at the first two bytes rules out most places, which keeps a debug build quick.
    let start_of = |bytes: &[u8]| usize::from(bytes[0]) << 8 | usize::from(bytes[1]);
    let mut is_start = vec![false; 1 << 16];
    for needle in needles.keys() {
        is_start[start_of(needle)] = true;
    }
    let found: HashSet<_> = bytes
        .windows(NEEDLE_BYTES)
        .filter(|window| is_start[start_of(window)] && needles.contains_key(*window))
        .collect();
    for (needle, order) in &needles {
        let shown = needle.escape_ascii();
        assert_eq!(found.contains(&needle[..]), order.is_kept(), "{shown}");
    }
}

#[tokio::test]
async fn erased_tasks_leave_no_text_or_digest_of_their_signals_labels_replies_and_requests() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = &Ledger::open(folder.path()).unwrap();
    let sends = Order::shuffled("send").into_iter();
    join_all(sends.map(|order| order.send_signal(ledger, now() + DAY))).await;
    let tasks = join_all((0..ORDERS).map(|number| Order(number).start_task(ledger))).await;
    let uses = Order::shuffled("use").into_iter().map(|order| {
        let task = tasks[order.0];
        async move {
            if order.is_kept() {
                return;
            }
            let task = order.use_signal(ledger, task).await;
            let erased_by = Caller::Operator;
            let erasure = Erasure { erased_by };
            ledger.erase(task, &erasure, now()).await.unwrap();
        }
    });
    join_all(uses).await;

    let needles_of = |order: Order| [order.signal_needles(), order.task_needles()].concat();
    assert_only_kept_orders_remain(ledger, folder.path(), needles_of).await;
    for order in (0..ORDERS).map(Order) {
        let filter = ListFilter {
            labels: vec![order.label()],
            ..ListFilter::default()
        };
        let page = ledger.list(filter, None, 2).await.unwrap();
        assert_eq!(page.total, u32::from(order.is_kept()));
    }
}

#[tokio::test]
async fn expired_signals_leave_nothing_and_their_room_is_used_again() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = &Ledger::open(folder.path()).unwrap();
    let mut file_sizes = Vec::new();
    for round in 0..3 {
        let start = now();
        let orders = Order::shuffled(&round.to_string()).into_iter();
        let orders = orders.filter(|order| round == 0 || !order.is_kept());
        let sends = orders.map(|order| {
            let days = if order.is_kept() { 9 } else { order.0 % 5 };
            order.send_signal(ledger, start + DAY * days as u32)
        });
        join_all(sends).await;
        for day in 0..7 {
            let time = start + DAY * day;
            ledger.expire_signals(time, time - DAY).await.unwrap();
        }
        assert_only_kept_orders_remain(ledger, folder.path(), Order::signal_needles).await;
        let file = std::fs::metadata(SqliteStore::file(folder.path()));
        file_sizes.push(file.unwrap().len());
    }
    assert!(file_sizes[2] < file_sizes[0] * 21 / 20, "{file_sizes:?}");
}

#[tokio::test]
async fn deleted_inputs_of_schedules_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = &Ledger::open(folder.path()).unwrap();
    let put = |number| ledger.put_schedule_input(Order(number).text("input", 255), now());
    let digests = join_all((0..ORDERS).map(put)).await;
    let unused = Order::shuffled("delete").into_iter();
    let unused = unused.filter(|order| !order.is_kept());
    let digests = unused.map(|order| digests[order.0].clone().unwrap());
    for deleted in join_all(digests.map(|digest| ledger.delete_schedule_input(digest))).await {
        deleted.unwrap();
    }
    let needles_of = |order: Order| vec![order.text("input", 1).into()];
    assert_only_kept_orders_remain(ledger, folder.path(), needles_of).await;
}
