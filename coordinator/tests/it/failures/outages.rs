//! Three nodes under load, while they or their database fail.

use crate::server::traffic::Traffic;
use crate::support::harness::*;
use crate::support::relay::{Cut, Relay};
use scratch_postgres::{Postgres, SHARED};
use serde_json::json;

struct Cluster {
    traffic: Traffic,
    nodes: Vec<Server>,
    /// The first node's way to the database, and its id there.
    relay: Relay,
    first: String,
}

impl Cluster {
    fn on(postgres: &Postgres) -> Self {
        let url = postgres.database();
        let (relay, traffic) = (Relay::to(&url), Traffic::new(Muster::on(Some(url))));
        traffic
            .muster
            .write("first/operator.token", traffic.muster.token());
        let mut nodes = vec![
            traffic
                .muster
                .serve(&format!("--data first --database {}", relay.url)),
        ];
        let first = traffic.muster.sql("SELECT id FROM nodes");
        nodes.extend([(); 2].map(|()| traffic.muster.serve("")));
        Self {
            traffic,
            nodes,
            relay,
            first,
        }
    }

    fn load(&self, during: impl FnOnce()) {
        self.traffic.load(
            self.nodes.iter().map(|node| node.url.clone()).collect(),
            |_| {
                self.traffic.let_run();
                during();
                self.traffic.let_run();
            },
        );
    }

    /// Halts the first node at a moment when it has tasks, and waits until the others have finished those.
    /// Gives a query for how many records they have.
    fn lose_the_first(&self, halt: impl Fn(bool)) -> String {
        let sql = |text: &str| self.traffic.muster.sql(text);
        let owned = format!(
            "SELECT string_agg(key::text, ',') FROM chains WHERE owner = {}",
            self.first
        );
        let keys = eventually(|| {
            halt(true);
            let keys = Some(sql(&owned)).filter(|keys| keys.contains(','));
            keys.or_else(|| {
                halt(false);
                None
            })
        });
        until(|| {
            sql(&format!(
                "SELECT count(owner) FROM chains WHERE key IN ({keys})"
            )) == "0"
        });
        until(|| {
            sql(&format!(
                "SELECT count(*) FROM nodes WHERE id = {}",
                self.first
            )) == "0"
        });
        assert_ne!(
            sql(&format!(
                "SELECT count(*) FROM chains WHERE key IN ({keys}) AND epoch > 1"
            )),
            "0"
        );
        format!("SELECT count(*) FROM records WHERE chain IN ({keys})")
    }

    fn freeze_the_first(&self, is_frozen: bool) {
        self.nodes[0]
            .process
            .signal(if is_frozen { "STOP" } else { "CONT" });
    }

    fn await_all_ready(&self) {
        until(|| {
            self.nodes
                .iter()
                .all(|node| node.get("/readyz", &[]).0 == 200)
        });
    }

    fn audit(&self, node: usize) {
        assert!(
            self.traffic
                .audit(&self.nodes[node], &self.traffic.muster.token())["accepted"]
                > 0
        );
    }
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_is_killed() {
    let cluster = Cluster::on(&SHARED);
    cluster.load(|| {
        let has_tasks = format!(
            "SELECT count(*) > 1 FROM chains WHERE owner = {}",
            cluster.first
        );
        until(|| cluster.traffic.muster.sql(&has_tasks) == "t");
        cluster.nodes[0].process.signal("KILL");
        until(|| cluster.traffic.muster.sql("SELECT count(*) FROM nodes") == "2");
    });
    cluster.audit(1);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_that_was_frozen_past_its_lease_commits_nothing_to_its_old_tasks() {
    let (cluster, mut before) = (Cluster::on(&SHARED), Default::default());
    let muster = &cluster.traffic.muster;
    cluster.load(|| {
        let records = cluster.lose_the_first(|is_frozen| cluster.freeze_the_first(is_frozen));
        before = (muster.sql(&records), records);
        cluster.freeze_the_first(false);
        cluster.await_all_ready();
    });
    cluster.audit(0);
    assert_eq!(muster.sql(&before.1), before.0);
    assert_eq!(
        muster.sql(&format!(
            "SELECT count(*) FROM nodes WHERE id <> {}",
            cluster.first
        )),
        "3"
    );
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_that_is_cut_off_is_unready_refuses_work_and_comes_back() {
    let cluster = Cluster::on(&SHARED);
    let (node, silence) = (&cluster.nodes[0], |is_silent| {
        cluster.relay.is_silent.send_modify(|now| *now = is_silent)
    });
    cluster.load(|| {
        cluster.lose_the_first(silence);
        assert_eq!(
            [node.get("/readyz", &[]).0, node.get("/healthz", &[]).0],
            [503, 200]
        );
        let (status, body) = post(
            &format!("{}/a2a", node.url),
            &[],
            envelope("SendMessage", message("m", json!({}))),
        );
        assert!(
            status == 503 && body.contains("database"),
            "{status} {body}"
        );
        silence(false);
        cluster.await_all_ready();
    });
    cluster.audit(0);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_restart_and_a_crash_of_the_database_leave_nothing_in_doubt() {
    let postgres = Postgres::start(&std::env::temp_dir(), "fsync = off");
    let cluster = Cluster::on(&postgres);
    cluster.load(|| {
        for mode in ["fast", "immediate"] {
            postgres.control("stop", mode).unwrap();
            until(|| {
                cluster
                    .nodes
                    .iter()
                    .all(|node| node.get("/readyz", &[]).0 == 503)
            });
            postgres.control("start", mode).unwrap();
            cluster.await_all_ready();
            cluster.traffic.let_run();
        }
    });
    cluster.traffic.audit_spotless(&cluster.nodes[0]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn connections_that_are_cut_during_commits_leave_nothing_in_doubt() {
    let cluster = Cluster::on(&SHARED);
    cluster.load(|| {
        for cut in [Cut::BeforeItArrives, Cut::WhileItRuns, Cut::BeforeItsAnswer].repeat(6) {
            *cluster.relay.cut.lock().unwrap() = Some(cut);
            until(|| cluster.relay.cut.lock().unwrap().is_none());
        }
    });
    cluster.await_all_ready();
    cluster.traffic.audit_spotless(&cluster.nodes[1]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn all_nodes_are_drained_and_restarted_in_turn_and_nothing_is_unknown() {
    let Cluster {
        traffic, mut nodes, ..
    } = Cluster::on(&SHARED);
    traffic.load(
        nodes.iter().map(|node| node.url.clone()).collect(),
        |urls| {
            for place in 0..3 {
                traffic.let_run();
                let old = nodes.remove(0);
                old.process.signal("TERM");
                old.process.finish().exits(0);
                // No lease of its is left to run out.
                assert_eq!(traffic.muster.sql("SELECT count(*) FROM nodes"), "2");
                nodes.push(traffic.muster.serve(""));
                urls.lock().unwrap()[place] = nodes[2].url.clone();
            }
        },
    );
    traffic.audit_spotless(&nodes[0]);
    assert_ne!(
        traffic
            .muster
            .sql("SELECT count(*) FROM chains WHERE epoch > 1"),
        "0"
    );
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn the_same_message_at_all_nodes_at_once_is_one_task() {
    let cluster = Cluster::on(&SHARED);
    cluster.load(|| (0..40).for_each(|_| cluster.traffic.call_all_at_once(&cluster.nodes)));
    cluster.traffic.audit_spotless(&cluster.nodes[0]);
}

#[test]
#[ignore = "needs PostgreSQL's server: add `-- --include-ignored`"]
fn a_node_that_can_renew_its_lease_but_not_commit_hands_its_tasks_over() {
    let cluster = Cluster::on(&SHARED);
    cluster.load(|| {
        cluster.lose_the_first(|is_cut| _ = cluster.relay.cuts_commits.send_replace(is_cut));
        assert_eq!(
            cluster
                .traffic
                .muster
                .sql("SELECT count(*) FROM nodes WHERE serving"),
            "2"
        );
        cluster.relay.cuts_commits.send_replace(false);
        until(|| {
            cluster
                .traffic
                .muster
                .sql("SELECT count(*) FROM nodes WHERE serving")
                == "3"
        });
    });
    cluster.await_all_ready();
    cluster.audit(0);
}
