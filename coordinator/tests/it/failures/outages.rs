//! Three nodes under load, while they or their database fail.

use crate::server::traffic::Traffic;
use crate::support::harness::*;
use crate::support::relay::{Cut, Relay};
use scratch_postgres::{Postgres, SHARED};
use serde_json::json;

/// Three nodes on one database. The first is the one that the tests harm.
struct Cluster {
    traffic: Traffic,
    nodes: Vec<Server>,
    /// The proxy through which only the first node reaches the database.
    relay: Relay,
    /// The first node's id in the `nodes` table.
    first_id: String,
}

impl Cluster {
    fn on(postgres: &Postgres) -> Self {
        let url = postgres.create_database();
        let relay = Relay::to(&url);
        let traffic = Traffic::new(Muster::with_database(Some(url)));
        let muster = &traffic.muster;
        // The first node has a data directory of its own, with the same operator's token.
        muster.write("first/operator.token", muster.operator_token());
        let first = muster.serve(&format!("--data first --database {}", relay.url));
        let first_id = muster.sql("SELECT id FROM nodes");
        let nodes = vec![first, muster.serve(""), muster.serve("")];
        Self {
            traffic,
            nodes,
            relay,
            first_id,
        }
    }

    fn sql(&self, statements: &str) -> String {
        self.traffic.muster.sql(statements)
    }

    /// Runs `fault` while callers keep every node busy. Some work runs before it, and some after.
    fn under_load(&self, fault: impl FnOnce()) {
        let urls = self.nodes.iter().map(|node| node.url.clone()).collect();
        self.traffic.load(urls, |_| {
            self.traffic.wait_for_more_work();
            fault();
            self.traffic.wait_for_more_work();
        });
    }

    /// Halts the first node at a moment when it owns several tasks, and waits until the other nodes
    /// have finished those. The node is left halted.
    ///
    /// `set_halted` starts and ends the fault. Returns a query that counts those tasks' records.
    fn lose_first_node(&self, set_halted: impl Fn(bool)) -> String {
        let id = &self.first_id;
        let owned = format!("SELECT string_agg(key::text, ',') FROM chains WHERE owner = {id}");
        let keys = eventually(|| {
            set_halted(true);
            let keys = self.sql(&owned);
            let owns_several = keys.contains(',');
            if !owns_several {
                set_halted(false);
                return None;
            }
            Some(keys)
        });
        let still_owned = format!("SELECT count(owner) FROM chains WHERE key IN ({keys})");
        wait_until(|| self.sql(&still_owned) == "0");
        let leases = format!("SELECT count(*) FROM nodes WHERE id = {id}");
        wait_until(|| self.sql(&leases) == "0");
        let taken_over = format!("SELECT count(*) FROM chains WHERE key IN ({keys}) AND epoch > 1");
        assert_ne!(self.sql(&taken_over), "0");
        format!("SELECT count(*) FROM records WHERE chain IN ({keys})")
    }

    fn set_first_node_frozen(&self, is_frozen: bool) {
        let signal = if is_frozen { "STOP" } else { "CONT" };
        self.nodes[0].process.signal(signal);
    }

    fn wait_until_all_ready(&self) {
        wait_until(|| {
            self.nodes
                .iter()
                .all(|node| node.get_status("/readyz") == 200)
        });
    }

    /// Checks through one node that no task was lost, and no work was repeated without consent.
    fn audit_through(&self, node: usize) {
        let token = self.traffic.muster.operator_token();
        let outcomes = self.traffic.audit(&self.nodes[node], &token);
        assert!(outcomes["accepted"] > 0);
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_is_killed() {
    let cluster = Cluster::on(&SHARED);
    cluster.under_load(|| {
        let has_tasks = format!(
            "SELECT count(*) > 1 FROM chains WHERE owner = {}",
            cluster.first_id
        );
        wait_until(|| cluster.sql(&has_tasks) == "t");
        cluster.nodes[0].process.signal("KILL");
        wait_until(|| cluster.sql("SELECT count(*) FROM nodes") == "2");
    });
    cluster.audit_through(1);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_that_was_frozen_past_its_lease_commits_nothing_to_its_old_tasks() {
    let cluster = Cluster::on(&SHARED);
    let mut count_records = String::new();
    let mut records_before_thaw = String::new();
    cluster.under_load(|| {
        count_records = cluster.lose_first_node(|frozen| cluster.set_first_node_frozen(frozen));
        records_before_thaw = cluster.sql(&count_records);
        cluster.set_first_node_frozen(false);
        cluster.wait_until_all_ready();
    });
    cluster.audit_through(0);
    assert_eq!(cluster.sql(&count_records), records_before_thaw);
    // The node has rejoined under a new id.
    let others = format!(
        "SELECT count(*) FROM nodes WHERE id <> {}",
        cluster.first_id
    );
    assert_eq!(cluster.sql(&others), "3");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_that_is_cut_off_is_unready_refuses_work_and_comes_back() {
    let cluster = Cluster::on(&SHARED);
    let node = &cluster.nodes[0];
    let set_silent = |is_silent| {
        cluster.relay.is_silent.send_replace(is_silent);
    };
    cluster.under_load(|| {
        cluster.lose_first_node(set_silent);
        assert_eq!(node.get_status("/readyz"), 503);
        assert_eq!(node.get_status("/healthz"), 200);
        let request = rpc_request("SendMessage", message("m", json!({})));
        let (status, body) = post(&node.a2a_url(), &[], request);
        assert_eq!(status, 503, "{status} {body}");
        assert!(body.contains("database"), "{status} {body}");
        set_silent(false);
        cluster.wait_until_all_ready();
    });
    cluster.audit_through(0);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_restart_and_a_crash_of_the_database_leave_nothing_in_doubt() {
    let postgres = Postgres::start(&std::env::temp_dir(), "fsync = off");
    let cluster = Cluster::on(&postgres);
    cluster.under_load(|| {
        // To `pg_ctl`, `fast` is a clean shutdown, and `immediate` is like a crash.
        for mode in ["fast", "immediate"] {
            postgres.pg_ctl("stop", mode).unwrap();
            wait_until(|| {
                cluster
                    .nodes
                    .iter()
                    .all(|node| node.get_status("/readyz") == 503)
            });
            postgres.pg_ctl("start", mode).unwrap();
            cluster.wait_until_all_ready();
            cluster.traffic.wait_for_more_work();
        }
    });
    cluster.traffic.audit_strictly(&cluster.nodes[0]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn connections_that_are_cut_during_commits_leave_nothing_in_doubt() {
    let cluster = Cluster::on(&SHARED);
    cluster.under_load(|| {
        for cut in [Cut::BeforeItArrives, Cut::WhileItRuns, Cut::BeforeItsAnswer].repeat(6) {
            *cluster.relay.next_cut.lock().unwrap() = Some(cut);
            wait_until(|| cluster.relay.next_cut.lock().unwrap().is_none());
        }
    });
    cluster.wait_until_all_ready();
    cluster.traffic.audit_strictly(&cluster.nodes[1]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn all_nodes_are_drained_and_restarted_in_turn_and_nothing_is_unknown() {
    let Cluster {
        traffic, mut nodes, ..
    } = Cluster::on(&SHARED);
    let urls = nodes.iter().map(|node| node.url.clone()).collect();
    traffic.load(urls, |urls| {
        for index in 0..3 {
            traffic.wait_for_more_work();
            let old = nodes.remove(0);
            old.process.signal("TERM");
            old.process.finish().exits(0);
            // A drained node gives up its lease, so nobody has to wait for that to expire.
            assert_eq!(traffic.muster.sql("SELECT count(*) FROM nodes"), "2");
            nodes.push(traffic.muster.serve(""));
            urls.lock().unwrap()[index] = nodes[2].url.clone();
        }
    });
    traffic.audit_strictly(&nodes[0]);
    let handed_over = "SELECT count(*) FROM chains WHERE epoch > 1";
    assert_ne!(traffic.muster.sql(handed_over), "0");
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn the_same_message_at_all_nodes_at_once_is_one_task() {
    let cluster = Cluster::on(&SHARED);
    cluster.under_load(|| {
        for _ in 0..40 {
            cluster.traffic.call_all_at_once(&cluster.nodes);
        }
    });
    cluster.traffic.audit_strictly(&cluster.nodes[0]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_that_can_renew_its_lease_but_not_commit_hands_its_tasks_over() {
    let cluster = Cluster::on(&SHARED);
    let serving = "SELECT count(*) FROM nodes WHERE serving";
    let set_commits_cut = |is_cut| {
        cluster.relay.cuts_commits.send_replace(is_cut);
    };
    cluster.under_load(|| {
        cluster.lose_first_node(set_commits_cut);
        assert_eq!(cluster.sql(serving), "2");
        set_commits_cut(false);
        wait_until(|| cluster.sql(serving) == "3");
    });
    cluster.wait_until_all_ready();
    cluster.audit_through(0);
}
