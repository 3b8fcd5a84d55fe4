//! Callers who keep servers busy, an agent that counts its runs, and an audit of the promises afterwards.

use crate::support::harness::*;
use a2a_server::{Host, Job};
use a2a_types::Part;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) const PLAN: &str = r#"
steps:
  read: { agent: counter, for_each: [1, 2], send: "read ${{ input }} ${{ item }}", expect: text, idempotent: true }
  pay: { agent: counter, for_each: [1, 2], send: "pay ${{ input }} ${{ item }}", expect: text, retry: 2, needs: read, on_failure: continue, require: any }
  ship: { agent: counter, send: "ship ${{ input }}", expect: text, retry: 2, needs: pay }"#;
const CALLERS: usize = 4;

/// How often the agent has begun each piece of work, by the text that it was sent.
pub(crate) type Runs = Arc<Mutex<BTreeMap<String, usize>>>;

pub(crate) struct Traffic {
    pub muster: Muster,
    pub runs: Runs,
    next: AtomicUsize,
    /// The task of each request that got an answer, and the requests that got none.
    acknowledged: Mutex<BTreeMap<usize, Value>>,
    unanswered: Mutex<Vec<usize>>,
}

impl Traffic {
    pub(crate) fn new(muster: Muster) -> Self {
        let runs = Runs::default();
        let counts = Arc::clone(&runs);
        let work = move |job: Job| {
            *counts
                .lock()
                .unwrap()
                .entry(job.message().text())
                .or_default() += 1;
            async move {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..100))).await;
                Ok(vec![Part::text(job.message().text())])
            }
        };
        let card = |origin: &str| {
            agent_card::AgentCard::new(
                "Counter",
                "Counts its runs",
                "1.0.0",
                &format!("{origin}/a2a"),
            )
        };
        Self::at_agent(
            muster,
            &host(|origin| a2a_server::router(&card(origin), Host::new(work))),
            runs,
            PLAN,
        )
    }

    /// For an agent that answers with the text that it is sent, and whose runs are counted in `runs`.
    pub(crate) fn at_agent(muster: Muster, url: &str, runs: Runs, plan: &str) -> Self {
        muster.add_agent("counter", url);
        muster.add_plan("p", plan);
        Self {
            muster,
            runs,
            next: 0.into(),
            acknowledged: Mutex::default(),
            unanswered: Mutex::default(),
        }
    }

    /// Sends one request, which is one that got no answer if there is any. Gives the refusal, if it is refused.
    pub(crate) fn call(&self, server: &str) -> Option<String> {
        let number = self
            .unanswered
            .lock()
            .unwrap()
            .pop()
            .unwrap_or_else(|| self.next.fetch_add(1, SeqCst));
        let request = envelope(
            "SendMessage",
            without_waiting(message(&number.to_string(), json!(number))),
        );
        let reply = try_post(&format!("{server}/a2a"), &[], request)
            .map_or_else(|error| error.to_string(), |(_, body)| body);
        match reply
            .parse()
            .map(|mut reply: Value| reply["result"]["task"]["id"].take())
        {
            Ok(id) if id.is_string() => self
                .acknowledged
                .lock()
                .unwrap()
                .insert(number, id)
                .map(|_| unreachable!()),
            _ => {
                self.unanswered.lock().unwrap().push(number);
                Some(reply)
            }
        }
    }

    /// Sends one new request to every node at the same moment.
    pub(crate) fn call_all_at_once(&self, nodes: &[Server]) {
        let (number, start) = (
            self.next.fetch_add(1, SeqCst),
            std::sync::Barrier::new(nodes.len()),
        );
        let send = |node: &Server| {
            start.wait();
            node.call(
                "SendMessage",
                without_waiting(message(&number.to_string(), json!(number))),
            )["task"]["id"]
                .take()
        };
        let ids: Vec<_> = std::thread::scope(|scope| {
            let calls: Vec<_> = nodes
                .iter()
                .map(|node| scope.spawn(move || send(node)))
                .collect();
            calls.into_iter().map(|call| call.join().unwrap()).collect()
        });
        assert!(
            ids.iter().all(|id| id.is_string() && *id == ids[0]),
            "{ids:?}"
        );
        self.acknowledged
            .lock()
            .unwrap()
            .insert(number, ids[0].clone());
    }

    /// Keeps these servers busy until `during` returns, with requests still under way then. It may change the list.
    pub(crate) fn load(&self, urls: Vec<String>, during: impl FnOnce(&Mutex<Vec<String>>)) {
        /// The callers stop even if `during` fails.
        struct Ending<'a>(&'a Mutex<Vec<String>>);
        impl Drop for Ending<'_> {
            fn drop(&mut self) {
                self.0.lock().unwrap().clear();
            }
        }
        let (servers, urls) = (urls.len(), &Mutex::new(urls));
        std::thread::scope(|scope| {
            for caller in 0..CALLERS.next_multiple_of(servers) {
                scope.spawn(move || {
                    for url in
                        std::iter::from_fn(|| urls.lock().unwrap().get(caller % servers).cloned())
                    {
                        self.call(&url);
                        // This sets the rate of the load.
                        std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
                    }
                });
            }
            let _ending = Ending(urls);
            during(urls);
        });
    }

    /// Waits until the agent has begun some more work.
    pub(crate) fn let_run(&self) {
        let before = self.runs.lock().unwrap().len();
        until(|| self.runs.lock().unwrap().len() >= before + 150);
    }

    /// The audit, for when nothing may have been in doubt.
    pub(crate) fn audit_spotless(&self, server: &Server) {
        assert_eq!(
            self.audit(server, &self.muster.token())
                .into_keys()
                .collect::<Vec<_>>(),
            ["accepted"]
        );
        assert!(self.runs.lock().unwrap().values().all(|count| *count == 1));
    }

    /// Lets every task settle, checks the promises, and counts the children by outcome.
    pub(crate) fn audit(&self, server: &Server, token: &str) -> BTreeMap<String, u64> {
        while !self.unanswered.lock().unwrap().is_empty() {
            assert_eq!(self.call(&server.url), None);
        }
        let bearer = format!("Bearer {token}");
        let get = |path: &str| {
            server
                .get(&format!("/api/v1{path}"), &[("authorization", &bearer)])
                .1
                .parse::<Value>()
                .unwrap()
        };
        let (acknowledged, mut outcomes) = (self.acknowledged.lock().unwrap(), BTreeMap::new());
        for (number, id) in acknowledged.iter() {
            let task = eventually(|| {
                let task = get(&format!("/tasks/{}", id.as_str().unwrap()));
                assert_eq!(task["id"], *id, "request {number} is lost: {task}");
                Some(task).filter(|task| task["report"]["settled"] == true)
            });
            for child in task["children"].as_array().unwrap() {
                *outcomes
                    .entry(child["outcome"].as_str().unwrap().to_owned())
                    .or_default() += 1;
                let item = child
                    .get("item")
                    .map(|item| format!(" {item}"))
                    .unwrap_or_default();
                let work = format!("{} {number}{item}", child["step"].as_str().unwrap());
                // An agent in another process may tell of its run after it has answered.
                until(|| {
                    child["outcome"] != "accepted" || self.runs.lock().unwrap().contains_key(&work)
                });
                if child["outcome"] == "unknown" && self.runs.lock().unwrap().contains_key(&work) {
                    *outcomes
                        .entry("unknown, and had run".to_owned())
                        .or_default() += 1;
                }
            }
        }
        assert_eq!(
            get("/tasks")["total"],
            acknowledged.len(),
            "a request that was sent again made a second task"
        );
        let runs = self.runs.lock().unwrap();
        assert_eq!(
            runs.iter()
                .find(|(work, count)| **count > 1 && !work.starts_with("read")),
            None
        );
        assert_eq!(get("/ledger/verify")["faults"], json!([]));
        let repeats = runs.values().filter(|count| **count > 1).count();
        println!(
            "{} tasks; children {outcomes:?}; {repeats} idempotent calls ran more than once",
            acknowledged.len()
        );
        outcomes
    }
}
