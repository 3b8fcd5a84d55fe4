//! The real binary under load, while it is killed, stopped, or left without room.

use crate::harness::*;
use a2a_server::{Host, Job};
use a2a_types::Part;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const PLAN: &str = r#"
steps:
  read: { agent: counter, for_each: [1, 2], send: "read ${{ input }} ${{ item }}", expect: text, idempotent: true }
  pay: { agent: counter, for_each: [1, 2], send: "pay ${{ input }} ${{ item }}", expect: text, retry: 2, needs: read, on_failure: continue, require: any }
  ship: { agent: counter, send: "ship ${{ input }}", expect: text, retry: 2, needs: pay }"#;
const CALLERS: usize = 4;

struct Bench {
    muster: Muster,
    /// How often the agent has begun each piece of work, by the text that it was sent.
    runs: Arc<Mutex<BTreeMap<String, usize>>>,
    next: AtomicUsize,
    /// The task of each request that got an answer, and the requests that got none.
    acknowledged: Mutex<BTreeMap<usize, Value>>,
    unanswered: Mutex<Vec<usize>>,
}

impl Bench {
    fn new() -> Self {
        let runs = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let counts = Arc::clone(&runs);
        let work = move |job: Job| {
            *counts.lock().unwrap().entry(job.message().text()).or_default() += 1;
            async move {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..100))).await;
                Ok(vec![Part::text(job.message().text())])
            }
        };
        let card =
            |origin: &str| agent_card::AgentCard::new("Counter", "Counts its runs", "1.0.0", &format!("{origin}/a2a"));
        let muster = Muster::new();
        muster.add_agent("counter", &host(|origin| a2a_server::router(&card(origin), Host::new(work))));
        muster.add_plan("p", PLAN);
        Self { muster, runs, next: 0.into(), acknowledged: Mutex::default(), unanswered: Mutex::default() }
    }

    /// Sends one request, which is one that got no answer if there is any. Gives the refusal, if it is refused.
    fn call(&self, server: &str) -> Option<String> {
        let number = self.unanswered.lock().unwrap().pop().unwrap_or_else(|| self.next.fetch_add(1, SeqCst));
        let request = envelope("SendMessage", without_waiting(message(&number.to_string(), json!(number))));
        let reply =
            try_post(&format!("{server}/a2a"), &[], request).map_or_else(|error| error.to_string(), |(_, body)| body);
        match reply.parse().map(|mut reply: Value| reply["result"]["task"]["id"].take()) {
            Ok(id) if id.is_string() => self.acknowledged.lock().unwrap().insert(number, id).map(|_| unreachable!()),
            _ => {
                self.unanswered.lock().unwrap().push(number);
                Some(reply)
            }
        }
    }

    /// Keeps the server busy until `wait` returns, and then signals it with requests still under way.
    fn load(&self, server: &Server, signal: &str, wait: impl FnOnce()) {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for _ in 0..CALLERS {
                scope.spawn(|| {
                    while !is_over.load(SeqCst) {
                        self.call(&server.url);
                        // This sets the rate of the load.
                        std::thread::sleep(Duration::from_millis(fastrand::u64(..100)));
                    }
                });
            }
            wait();
            is_over.store(true, SeqCst);
            server.process.signal(signal);
        });
    }

    /// Lets every task settle, checks the promises, and counts the children by outcome.
    fn audit(&self, server: &Server, token: &str) -> BTreeMap<String, u64> {
        while !self.unanswered.lock().unwrap().is_empty() {
            assert_eq!(self.call(&server.url), None);
        }
        let bearer = format!("Bearer {token}");
        let get = |path: &str| {
            server.get(&format!("/api/v1{path}"), &[("authorization", &bearer)]).1.parse::<Value>().unwrap()
        };
        let (acknowledged, mut outcomes) = (self.acknowledged.lock().unwrap(), BTreeMap::new());
        for (number, id) in acknowledged.iter() {
            let task = eventually(|| {
                let task = get(&format!("/tasks/{}", id.as_str().unwrap()));
                assert_eq!(task["id"], *id, "request {number} is lost: {task}");
                Some(task).filter(|task| task["report"]["settled"] == true)
            });
            for child in task["children"].as_array().unwrap() {
                *outcomes.entry(child["outcome"].as_str().unwrap().to_owned()).or_default() += 1;
                let item = child.get("item").map(|item| format!(" {item}")).unwrap_or_default();
                let work = format!("{} {number}{item}", child["step"].as_str().unwrap());
                assert!(
                    child["outcome"] != "accepted" || self.runs.lock().unwrap().contains_key(&work),
                    "`{work}` never ran"
                );
                if child["outcome"] == "unknown" && self.runs.lock().unwrap().contains_key(&work) {
                    *outcomes.entry("unknown, and had run".to_owned()).or_default() += 1;
                }
            }
        }
        assert_eq!(get("/tasks")["total"], acknowledged.len(), "a request that was sent again made a second task");
        let runs = self.runs.lock().unwrap();
        assert_eq!(runs.iter().find(|(work, count)| **count > 1 && !work.starts_with("read")), None);
        assert_eq!(get("/ledger/verify")["faults"], json!([]));
        let repeats = runs.values().filter(|count| **count > 1).count();
        println!("{} tasks; children {outcomes:?}; {repeats} idempotent calls ran more than once", acknowledged.len());
        outcomes
    }
}

/// `MUSTER_KILLS` sets how many.
#[test]
fn kills_at_random_moments_lose_no_task_and_repeat_no_work() {
    let bench = Bench::new();
    let pause = |most| std::thread::sleep(Duration::from_millis(fastrand::u64(..most)));
    let doubts = || bench.muster.run("ledger export").stdout.matches("send_doubted").count();
    let (least, mut kill) = (std::env::var("MUSTER_KILLS").map_or(15, |count| count.parse().unwrap()), 0);
    // Kills that never met an open send would prove little.
    while kill < least || doubts() == 0 {
        if kill % 5 == 4 {
            // This one dies while it starts, or while it takes the tasks over.
            let _starting = bench.muster.start("serve --listen 127.0.0.1:0");
            pause(100);
        } else {
            bench.load(&bench.muster.serve(""), "KILL", || pause(1000));
        }
        kill += 1;
    }
    let outcomes = bench.audit(&bench.muster.serve(""), &bench.muster.token());
    println!("{kill} kills put {} sends in doubt", doubts());
    assert!(outcomes["accepted"] > 0);
}

#[test]
fn sigterm_under_load_leaves_nothing_unknown() {
    let bench = Bench::new();
    for round in 1..=3 {
        let server = bench.muster.serve("");
        bench.load(&server, "TERM", || until(|| bench.runs.lock().unwrap().len() >= 150 * round));
        server.process.finish().exits(0);
    }
    let outcomes = bench.audit(&bench.muster.serve(""), &bench.muster.token());
    assert_eq!(outcomes.into_keys().collect::<Vec<_>>(), ["accepted"]);
    assert!(bench.runs.lock().unwrap().values().all(|count| *count == 1));
}

#[test]
#[ignore = "mounts a small disk, which needs Linux and `unshare -rm`: add `-- --include-ignored`"]
fn a_full_disk_is_a_clear_error_and_work_resumes_when_there_is_room() {
    let (bench, folder) = (Bench::new(), "small");
    let mount = format!(
        "mkdir {folder} && mount -t tmpfs -o size=32m,mode=700 none {folder} && cp -p .muster/* {folder}; exec \"$@\""
    );
    let serve = [env!("CARGO_BIN_EXE_muster"), "serve", "--json", "--listen", "127.0.0.1:0", "--data", folder];
    let server =
        Server::of(bench.muster.start_program("unshare", &[&["-rm", "sh", "-c", &mount, "sh"], &serve[..]].concat()));
    (0..20).for_each(|_| assert_eq!(bench.call(&server.url), None));

    let filler = format!("/proc/{}/cwd/{folder}/filler", server.process.id());
    assert_eq!(std::fs::write(&filler, vec![1; 32 << 20]).unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    let refusal = eventually(|| bench.call(&server.url));
    assert!(refusal.contains("disk is full") && refusal.contains("free some space"), "{refusal}");

    std::fs::remove_file(filler).unwrap();
    assert!(bench.audit(&server, &bench.muster.token())["accepted"] >= 40);
}
