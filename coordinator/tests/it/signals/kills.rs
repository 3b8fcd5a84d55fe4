//! No signal is lost or used twice, although servers are killed and deadlines pass.

use super::{add_order_plan, amount_paid, pay, signal_states, start_order};
use crate::support::harness::*;
use jiff::{SignedDuration, Timestamp};
use muster_ledger::{Database, Ledger, NewSignal, SignalAddress, SignalLimits, SignalQuota};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Stores a signal as a process would that is killed just after it has acknowledged that.
fn store_unannounced(muster: &Muster, key: &str, amount: i64, sent_at: Timestamp) {
    let quota = SignalQuota {
        signals: 100,
        bytes: 10_000,
    };
    let limits = SignalLimits {
        per_caller: quota,
        all_callers: quota,
    };
    let signal = NewSignal {
        id: uuid::Uuid::now_v7(),
        address: SignalAddress {
            topic: "order/payment".into(),
            caller: None,
            key: key.into(),
        },
        sender: muster_base::Caller::Operator,
        idempotency_key: None,
        content: muster_base::Digest::default(),
        body: json!({"amount": amount}).to_string(),
        sent_at: sent_at.into(),
        expires_at: (sent_at + SignedDuration::from_hours(1)).into(),
        may_be_early: true,
    };
    RUNTIME.block_on(async {
        let ledger = match &muster.database {
            Some(url) => Ledger::join(&Database::parse(url, None).unwrap()).await,
            None => Ledger::open(&muster.path(".muster")),
        };
        let ledger = ledger.unwrap();
        ledger.send_signal(signal, limits).await.unwrap();
        ledger.leave().await;
    });
}

#[test]
fn after_downtime_a_signal_counts_only_if_it_was_sent_before_the_deadline() {
    let muster = Muster::new();
    add_order_plan(
        &muster,
        "check: '${{ result.amount > 0 }}'\n    deadline: 20s",
    );
    let server = muster.serve("");
    let before_the_waits = Timestamp::now();
    let in_time = start_order(&muster, &server, "in-time");
    let too_late = start_order(&muster, &server, "too-late");
    let after_the_deadlines = Timestamp::now() + SignedDuration::from_secs(20);
    wait_until(|| muster.sql("SELECT count(*) FROM chains WHERE owner = 0") == "2");
    drop(server);

    // The good one is offered only once the two before it have been rejected.
    for amount in [0, -1, 5] {
        store_unannounced(&muster, "in-time", amount, before_the_waits);
    }
    wait_until(|| Timestamp::now() > after_the_deadlines);
    pay(&muster, 6, "--key too-late")
        .exits(0)
        .stdout_has("is pending");
    assert_eq!(muster.show_task(&too_late)["state"], "failed");

    let _server = muster.serve("");
    assert_eq!(amount_paid(&muster, &in_time), 5);
    assert_eq!(
        signal_states(&muster),
        json!(["pending", "used", "rejected", "rejected"])
    );
}

const KEYS: usize = 120;
const CLIENTS: usize = 4;
/// A node is killed each time that this many more keys are done.
const KEYS_BETWEEN_KILLS: usize = 25;

/// Two nodes, either of which may be down. A request is tried at each in turn until it is answered.
struct Cluster {
    urls: Mutex<[String; 2]>,
    token: String,
    turn: AtomicUsize,
}

impl Cluster {
    fn post(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Value {
        eventually(|| {
            let node = self.turn.fetch_add(1, SeqCst) % 2;
            let url = format!("{}{path}", self.urls.lock().unwrap()[node]);
            let (status, reply) = try_post(&url, headers, body.into()).ok()?;
            assert!([200, 503].contains(&status), "{status}: {reply}");
            let reply: Value = reply.parse().unwrap();
            reply.get("error").is_none().then_some(reply)
        })
    }

    /// Starts a task that waits for `patience`, and returns its id.
    fn start_task(&self, name: &str, key: usize, patience: &str) -> String {
        let input = json!({"order": key, "patience": patience});
        let params = without_waiting(message(&format!("{name}-{key}"), input));
        let reply = self.post("/a2a", &[], &rpc_request("SendMessage", params));
        task_id(&reply["result"]["task"]).to_owned()
    }

    /// Sends the key's one signal, whose amount is the key.
    fn pay(&self, key: usize) {
        let path = format!("/api/v1/signals/order/payment?key={key}&id={key}");
        let bearer = format!("Bearer {}", self.token);
        let body = json!({"amount": key}).to_string();
        self.post(&path, &[("authorization", &bearer)], &body);
    }

    /// Gives a key its signal and two tasks. Only one of the tasks may get the signal.
    fn run_key(&self, key: usize) -> [String; 2] {
        let is_early = key.is_multiple_of(3);
        if is_early {
            self.pay(key);
        }
        // The signal comes during a long wait, or races a time-out of 1 to 400 ms.
        let patience = match key % 3 {
            1 => "1h".to_owned(),
            _ => format!("{}ms", 1 + key * key % 400),
        };
        let first = self.start_task("first", key, &patience);
        if !is_early {
            self.pay(key);
        }
        [first, self.start_task("second", key, "1h")]
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn on_a_cluster_under_kills_each_signal_is_used_exactly_once() {
    let muster = Muster::with_database(Some(scratch_postgres::SHARED.create_database()));
    add_order_plan(&muster, "deadline: '${{ input.patience }}'");
    let mut nodes = [muster.serve(""), muster.serve("")];
    let cluster = Cluster {
        urls: Mutex::new([0, 1].map(|node| nodes[node].url.clone())),
        token: muster.operator_token(),
        turn: AtomicUsize::new(0),
    };
    let tasks_by_key = Mutex::new(HashMap::new());
    std::thread::scope(|scope| {
        for client in 0..CLIENTS {
            let cluster = &cluster;
            let tasks_by_key = &tasks_by_key;
            scope.spawn(move || {
                for key in (client..KEYS).step_by(CLIENTS) {
                    let tasks = cluster.run_key(key);
                    tasks_by_key.lock().unwrap().insert(key, tasks);
                }
            });
        }
        for kill in 1..=KEYS / KEYS_BETWEEN_KILLS {
            wait_until(|| tasks_by_key.lock().unwrap().len() >= kill * KEYS_BETWEEN_KILLS);
            let node = kill % 2;
            nodes[node].process.signal("KILL");
            nodes[node] = muster.serve("");
            cluster.urls.lock().unwrap()[node] = nodes[node].url.clone();
        }
    });

    wait_until(|| muster.sql("SELECT count(*) FROM signals WHERE state <> 'used'") == "0");
    let signals = muster.run("signals list --limit 1000 --json").json();
    assert_eq!(signals.as_array().unwrap().len(), KEYS);
    let tasks_by_key = tasks_by_key.into_inner().unwrap();
    for signal in signals.as_array().unwrap() {
        let key: usize = signal["idempotencyKey"].as_str().unwrap().parse().unwrap();
        let [first, second] = &tasks_by_key[&key];
        let read = |id: &str| nodes[0].read_api(&cluster.token, &format!("/tasks/{id}"));
        let user = signal["task"].as_str().unwrap();
        let used = eventually(|| Some(read(user)).filter(has_ended));
        assert_eq!(used["result"]["amount"], key);
        if user == first {
            assert_eq!(read(second)["state"], "working", "{key}");
        } else {
            assert_eq!(
                key % 3,
                2,
                "only a signal that races a time-out may miss its wait"
            );
            assert_eq!(user, second);
            assert_eq!(read(first)["state"], "failed", "{key}");
        }
    }
    muster.run("ledger verify").exits(0);
}
