//! Load for the tests of crashes and outages, and a check of the guarantees afterwards. This module
//! has no tests of its own.
//!
//! A test makes a [`Traffic`], which registers an agent that counts its runs. It breaks things
//! inside [`Traffic::load`], while several callers send requests. It ends with [`Traffic::audit`],
//! which checks that no acknowledged task was lost, that no request made two tasks, and that only
//! idempotent work ran twice.

use crate::support::harness::*;
use a2a_server::{Host, Job};
use a2a_types::Part;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Five children, of which only the two of `read` are idempotent. Each is sent a text that no other
/// child of any task gets: its step, the number of the request, and any item.
pub(crate) const PLAN: &str = r#"
steps:
  read: { agent: counter, for_each: [1, 2], send: "read ${{ input }} ${{ item }}", expect: text, idempotent: true }
  pay: { agent: counter, for_each: [1, 2], send: "pay ${{ input }} ${{ item }}", expect: text, retry: 2, needs: read, on_failure: continue, require: any }
  ship: { agent: counter, send: "ship ${{ input }}", expect: text, retry: 2, needs: pay }"#;
/// The least number of threads that send requests. It is rounded up to give each server as many.
const CALLERS: usize = 4;

/// How often the agent has begun each piece of work, by the text that it was sent.
pub(crate) type RunCounts = Arc<Mutex<BTreeMap<String, usize>>>;

/// Numbered requests for [`PLAN`], and what became of each.
pub(crate) struct Traffic {
    pub muster: Muster,
    pub runs: RunCounts,
    /// The number of the next new request, which is both its message id and its input.
    next_request: AtomicUsize,
    /// The task id that each answered request got, by the request's number.
    acknowledged: Mutex<BTreeMap<usize, Value>>,
    /// The requests that got no task id, and must be sent again.
    unanswered: Mutex<Vec<usize>>,
}

/// The parameters of `SendMessage` for the request with this number.
fn numbered_request(number: usize) -> Value {
    without_waiting(message(&number.to_string(), json!(number)))
}

impl Traffic {
    /// With an agent in this process, which answers within 100 ms and does not dedupe.
    pub(crate) fn new(muster: Muster) -> Self {
        let runs = RunCounts::default();
        let counts = Arc::clone(&runs);
        let work = move |job: Job| {
            let text = job.message().text();
            *counts.lock().unwrap().entry(text).or_default() += 1;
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
        let url = spawn_http_server(|origin| a2a_server::router(&card(origin), Host::new(work)));
        Self::with_agent_at(muster, &url, runs, PLAN)
    }

    /// With the agent at `url`, which must answer with the text that it is sent. The caller counts
    /// its runs in `runs`.
    pub(crate) fn with_agent_at(muster: Muster, url: &str, runs: RunCounts, plan: &str) -> Self {
        muster.add_agent("counter", url);
        muster.add_plan("p", plan);
        Self {
            muster,
            runs,
            next_request: 0.into(),
            acknowledged: Mutex::default(),
            unanswered: Mutex::default(),
        }
    }

    /// Sends one request to the server at this URL: an unanswered one if there is any, or else a
    /// new one. Returns `None` if it got a task, and otherwise the refusal or the connection's
    /// error.
    pub(crate) fn send_request(&self, server_url: &str) -> Option<String> {
        let unanswered = self.unanswered.lock().unwrap().pop();
        let number = unanswered.unwrap_or_else(|| self.next_request.fetch_add(1, SeqCst));
        let request = rpc_request("SendMessage", numbered_request(number));
        let reply = match try_post(&format!("{server_url}/a2a"), &[], request) {
            Ok((_, body)) => body,
            Err(error) => error.to_string(),
        };
        let parsed: Value = reply.parse().unwrap_or_default();
        let id = &parsed["result"]["task"]["id"];
        if !id.is_string() {
            self.unanswered.lock().unwrap().push(number);
            return Some(reply);
        }
        let earlier = self.acknowledged.lock().unwrap().insert(number, id.clone());
        assert_eq!(earlier, None, "request {number} was acknowledged twice");
        None
    }

    /// Sends one new request to every node at the same moment. All must answer with the same task.
    pub(crate) fn call_all_at_once(&self, nodes: &[Server]) {
        let number = self.next_request.fetch_add(1, SeqCst);
        let start = std::sync::Barrier::new(nodes.len());
        let send = |node: &Server| {
            start.wait();
            node.call("SendMessage", numbered_request(number))["task"]["id"].take()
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

    /// Keeps the servers at these URLs busy until `during` returns. Requests may still be under way
    /// at that moment. `during` gets the list of URLs, and may change it.
    pub(crate) fn load(&self, urls: Vec<String>, during: impl FnOnce(&Mutex<Vec<String>>)) {
        /// Empties the list when it is dropped, which stops the callers even if `during` panics.
        struct StopCallers<'a>(&'a Mutex<Vec<String>>);
        impl Drop for StopCallers<'_> {
            fn drop(&mut self) {
                self.0.lock().unwrap().clear();
            }
        }
        let server_count = urls.len();
        let urls = &Mutex::new(urls);
        std::thread::scope(|scope| {
            for caller in 0..CALLERS.next_multiple_of(server_count) {
                // This releases the lock before it returns, so no call is made with the lock held.
                let current_url = move || urls.lock().unwrap().get(caller % server_count).cloned();
                scope.spawn(move || {
                    while let Some(url) = current_url() {
                        self.send_request(&url);
                        // This sets the rate of the load.
                        std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
                    }
                });
            }
            let _stop_callers = StopCallers(urls);
            during(urls);
        });
    }

    /// Waits until the agent has begun 150 more pieces of work, which is about 30 tasks.
    pub(crate) fn wait_for_more_work(&self) {
        let before = self.runs.lock().unwrap().len();
        wait_until(|| self.runs.lock().unwrap().len() >= before + 150);
    }

    /// A stricter [`Self::audit`], for a test in which nothing may have been in doubt: every child
    /// is accepted, and even idempotent work ran only once.
    pub(crate) fn audit_strictly(&self, server: &Server) {
        let outcomes = self.audit(server, &self.muster.operator_token());
        assert_eq!(outcomes.into_keys().collect::<Vec<_>>(), ["accepted"]);
        assert!(self.runs.lock().unwrap().values().all(|count| *count == 1));
    }

    /// Sends the unanswered requests again, waits for every task to settle, and checks the
    /// guarantees. Returns how many children had each outcome.
    pub(crate) fn audit(&self, server: &Server, token: &str) -> BTreeMap<String, u64> {
        while !self.unanswered.lock().unwrap().is_empty() {
            assert_eq!(self.send_request(&server.url), None);
        }
        let bearer = format!("Bearer {token}");
        let get = |path: &str| {
            let (_, body) = server.get(&format!("/api/v1{path}"), &[("authorization", &bearer)]);
            body.parse::<Value>().unwrap()
        };
        let acknowledged = self.acknowledged.lock().unwrap();
        let mut outcomes = BTreeMap::new();
        for (number, id) in acknowledged.iter() {
            let task = eventually(|| {
                let task = get(&format!("/tasks/{}", id.as_str().unwrap()));
                assert_eq!(task["id"], *id, "request {number} is lost: {task}");
                (task["report"]["settled"] == true).then_some(task)
            });
            for child in task["children"].as_array().unwrap() {
                self.audit_child(*number, child, &mut outcomes);
            }
        }
        assert_eq!(
            get("/tasks")["total"],
            acknowledged.len(),
            "a request that was sent again made a second task"
        );
        let runs = self.runs.lock().unwrap();
        let repeated_without_consent = runs
            .iter()
            .find(|(work, count)| **count > 1 && !work.starts_with("read"));
        assert_eq!(repeated_without_consent, None);
        assert_eq!(get("/ledger/verify")["faults"], json!([]));
        let repeats = runs.values().filter(|count| **count > 1).count();
        println!(
            "{} tasks; children {outcomes:?}; {repeats} idempotent calls ran more than once",
            acknowledged.len()
        );
        outcomes
    }

    /// Adds a settled child to `outcomes`, and checks that it really ran if it was accepted.
    fn audit_child(&self, request: usize, child: &Value, outcomes: &mut BTreeMap<String, u64>) {
        let outcome = child["outcome"].as_str().unwrap();
        *outcomes.entry(outcome.to_owned()).or_default() += 1;

        // The text that the child was sent.
        let step = child["step"].as_str().unwrap();
        let work = match child.get("item") {
            Some(item) => format!("{step} {request} {item}"),
            None => format!("{step} {request}"),
        };
        let has_run = || self.runs.lock().unwrap().contains_key(&work);
        if outcome == "accepted" {
            // An agent in another process may report its run after it has answered.
            wait_until(has_run);
        } else if outcome == "unknown" && has_run() {
            *outcomes
                .entry("unknown, and had run".to_owned())
                .or_default() += 1;
        }
    }
}
