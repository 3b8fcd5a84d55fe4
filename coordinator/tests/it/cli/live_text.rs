//! Drafts, as `muster run` and `muster tasks watch` print them.

use crate::support::harness::*;
use crate::support::mock::{self, Mock, rpc_result, sse};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use tokio::sync::Semaphore;

const PLAN: &str = "steps: { s: { agent: a, stream: true, expect: text, retry: 1 } }\n\
                    output: ${{ steps.s.result }}";

/// One attempt of the agent. It sends `opening`, waits to be released, and then sends `rest` and
/// ends in `state`.
struct Attempt {
    opening: Value,
    rest: &'static str,
    state: &'static str,
}

fn story() -> Attempt {
    Attempt {
        opening: json!([{"text": "Once upon "}]),
        rest: "a time.",
        state: "COMPLETED",
    }
}

/// A Muster with the plan `p`. Each permit that is added to the semaphore releases one attempt.
fn with_attempts(attempts: Vec<Attempt>) -> (Muster, Arc<Semaphore>) {
    let release = Arc::new(Semaphore::new(0));
    let permits = Arc::clone(&release);
    let agent = Mock::streaming(move |call| {
        if !call.is_send() {
            return mock::reply(call, mock::task(call.subject(), "WORKING"));
        }
        let attempt = &attempts[call.nth % attempts.len()];
        let id = format!("t{}", call.nth);
        let chunk = |parts: &Value, append: bool| {
            let artifact = json!({"artifactId": "out", "parts": parts});
            let update =
                json!({"taskId": id, "contextId": "c", "artifact": artifact, "append": append});
            json!({"artifactUpdate": update})
        };
        let status = json!({"state": format!("TASK_STATE_{}", attempt.state)});
        let opening = [
            json!({"task": mock::task(&id, "WORKING")}),
            chunk(&attempt.opening, false),
        ];
        let rest = [
            chunk(&json!([{"text": attempt.rest}]), true),
            json!({"statusUpdate": {"taskId": id, "contextId": "c", "status": status}}),
        ];
        let permits = Arc::clone(&permits);
        let released = stream::once(async move {
            permits.acquire().await.unwrap().forget();
            stream::iter(rest)
        });
        let events = stream::iter(opening).chain(released.flatten());
        sse(events.map(rpc_result))
    });
    let muster = Muster::new();
    muster.add_agent("a", &agent.url);
    muster.add_plan("p", PLAN);
    (muster, release)
}

/// A command at a terminal, and what it has shown so far.
struct Screen {
    process: Process,
    terminal: File,
    shown: Vec<u8>,
}

impl Screen {
    fn of(muster: &Muster, command_line: &str) -> Self {
        let (process, terminal) = muster.start_at_terminal(command_line, "");
        Self {
            process,
            terminal,
            shown: Vec::new(),
        }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.shown).replace("\r\n", "\n")
    }

    fn read_until(&mut self, expected: &str) {
        let mut buffer = [0; 4096];
        wait_until(|| {
            let length = self.terminal.read(&mut buffer).unwrap_or(0);
            assert!(length > 0, "no `{expected}` in {}", self.text());
            self.shown.extend(&buffer[..length]);
            self.text().contains(expected)
        });
    }

    /// Waits for the command to succeed, and returns all that it has shown.
    fn finish(mut self) -> String {
        let _ = self.terminal.read_to_end(&mut self.shown);
        let text = self.text();
        assert_eq!(self.process.finish().code, 0, "{text}");
        text
    }
}

#[test]
fn a_terminal_shows_the_text_before_the_agent_has_finished_and_only_once() {
    let (muster, release) = with_attempts(vec![story()]);
    let mut screen = Screen::of(&muster, "run p");
    screen.read_until("Once upon ");
    release.add_permits(1);
    let text = screen.finish();
    assert!(text.contains("Once upon a time.\n"), "{text:?}");
    assert_eq!(text.matches("Once upon").count(), 1, "{text:?}");
}

#[test]
fn attached_text_takes_the_place_of_a_null_result() {
    let (muster, release) = with_attempts(vec![story()]);
    let plan = "steps: { s: { agent: a, stream: true, expect: parts } }\n\
                output: null\nattach: ${{ steps.s.result }}";
    muster.add_plan("p", plan);
    let mut screen = Screen::of(&muster, "run p");
    screen.read_until("Once upon ");
    release.add_permits(2);
    let text = screen.finish();
    assert_eq!(text.matches("Once upon a time.").count(), 1, "{text:?}");
    assert!(!text.contains("null"), "{text:?}");
    assert_eq!(muster.run("run p").exits(0).stdout, "Once upon a time.\n");
}

#[test]
fn a_withdrawn_draft_is_marked_and_its_controls_and_files_are_harmless() {
    let failing = Attempt {
        opening: json!([{"text": "Wrong\u{1b}[2J"}, {"raw": "aGk=", "filename": "a\nb.txt"}]),
        rest: "",
        state: "FAILED",
    };
    let (muster, release) = with_attempts(vec![failing, story()]);
    let mut screen = Screen::of(&muster, "run p");
    screen.read_until("[File: a_b.txt (2 B)]\n");
    release.add_permits(1);
    screen.read_until("Once upon ");
    release.add_permits(1);

    let text = screen.finish();
    let (before, after) = text.split_once("[The draft above is withdrawn").unwrap();
    assert!(before.contains("Wrong\\u001b[2J\n"), "{text:?}");
    assert!(after.contains("Once upon a time.\n"), "{text:?}");
    assert!(!after.contains("withdrawn"), "{text:?}");
}

#[test]
fn watch_shows_the_text_so_far_and_a_pipe_gets_exactly_the_result() {
    let (muster, release) = with_attempts(vec![story()]);
    let _server = muster.serve("");
    let plain = muster.start("run p --id same");
    let task = muster.wait_for_newest_task(has_remote_tasks(1));
    let as_json = muster.start("run p --id same --json");
    let mut screen = Screen::of(&muster, &format!("tasks watch {}", task_id(&task)));
    screen.read_until("Once upon ");
    release.add_permits(1);

    let text = screen.finish();
    assert_eq!(text.matches("Once upon").count(), 1, "{text:?}");
    assert!(text.contains("a time.\n"), "{text:?}");
    assert!(text.contains("accepted"), "{text:?}");
    assert_eq!(plain.finish().exits(0).stdout, "Once upon a time.\n");
    let as_json = as_json.finish().exits(0);
    assert_eq!(as_json.json()["result"], "Once upon a time.");
    assert!(!as_json.stderr.contains("Once upon"), "{as_json:?}");
}

#[test]
fn the_draft_goes_to_stderr_and_stdout_still_gets_the_result() {
    let (muster, release) = with_attempts(vec![story()]);
    let command = format!("exec '{}' run p 2> log", env!("CARGO_BIN_EXE_muster"));
    let run = muster.start_program("/bin/sh", &["-c", &command]);
    let log = || std::fs::read_to_string(muster.path("log")).unwrap_or_default();
    wait_until(|| log().contains("Once upon "));
    release.add_permits(1);
    assert_eq!(run.finish().exits(0).stdout, "Once upon a time.\n");
    assert!(log().contains("Once upon a time.\n"), "{}", log());
}
