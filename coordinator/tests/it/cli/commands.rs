//! The demo, `run`, and the commands about tasks.

use crate::support::harness::*;
use serde_json::{Value, json};

#[test]
fn the_demo_computes_the_papers_figures_and_keeps_nothing() {
    let mut muster = Muster::new();
    // The demo's temporary files go here, so that the test can see that none is left.
    let folder = muster.folder.path().display().to_string();
    muster.env.push(("TMPDIR", folder));
    let task = muster.run("demo --json").exits(0).json();
    let result = &task["result"];
    assert_eq!(result["waci"], 163.59);
    assert_eq!(result["coverage"], 0.8);
    assert_eq!(
        column(&result["contributions"], "intensity"),
        json!([45.47, 28.99, 439.94])
    );
    assert_eq!(result["contributions"][2]["company"], "Micron");
    assert_eq!(result["contributions"][2]["share"], 0.84);
    assert_eq!(
        task["report"]["counts"],
        json!({"accepted": 4, "failed": 1})
    );
    let missing = &task["report"]["exceptions"][0];
    assert_eq!(missing["item"]["company"], "TSMC");
    assert_eq!(missing["detail"], "no revenue for 2023");
    muster
        .run("demo")
        .exits(0)
        .stdout_has("intensity is 163.59")
        .stdout_has("└─ [3] TSMC");
    assert_eq!(std::fs::read_dir(muster.folder.path()).unwrap().count(), 0);
}

#[test]
fn the_examples_run_on_the_served_samples() {
    let muster = Muster::new();
    std::os::unix::fs::symlink(repository().join("examples"), muster.path("examples")).unwrap();
    // Start the samples, kill them, and start them on another port, as a user might. Registering
    // them the second time must work too.
    muster
        .start("samples --register --json --listen 127.0.0.1:0")
        .first_line();
    let mut samples = muster.start("samples --register --json --listen 127.0.0.1:0");
    samples.first_line();

    let portfolio = muster.run(
        "run examples/carbon-intensity/plan.yaml --input examples/carbon-intensity/portfolio.json",
    );
    assert_eq!(portfolio.exits(4).stdout_has("TSMC").json()["waci"], 163.59);
    let text = "The cat sat.\nOn the mat.";
    let words = muster.run_args(&["run", "examples/word-count.yaml", "--text", text]);
    assert_eq!(words.exits(0).json(), json!({"lines": 2, "words": 6}));
    let faults = muster
        .run("run examples/faults.yaml --json")
        .exits(4)
        .json();
    assert_eq!(
        column(&faults["children"], "outcome"),
        json!([
            "accepted",
            "accepted",
            "failed",
            "invalid",
            "timed_out",
            "timed_out",
            "accepted"
        ])
    );
}

#[test]
fn a_streamed_artifact_is_assembled_and_a_text_result_is_printed_bare() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "say",
        "steps: { s: { agent: text, expect: text, artifact: summary } }\n\
         output: ${{ steps.s.result }}",
    );
    assert_eq!(
        muster.run("run say --text b,a,b").exits(0).stdout,
        "3 words, 2 distinct. The commonest is \"b\".\n"
    );
}

#[test]
fn commands_behave_alike_alone_beside_a_server_and_through_a_url() {
    let (muster, _) = Muster::with_samples();
    muster.add_plan(
        "ask",
        "input: { required: [mode] }\nsteps: { s: { agent: chaos, expect: any } }",
    );
    muster
        .write(
            "ok.json",
            "\u{feff}{\"mode\": \"ok\",\r\n \"value\": 9007199254740993}",
        )
        .write("fail.json", r#"{"mode": "fail"}"#)
        .write("empty.json", "{}");
    // Runs the same commands from `client` with these flags, one of whose tasks fails. Returns how
    // many tasks have failed so far.
    let run_commands = |client: &Muster, flags: &str| {
        let run = |input_file: &str| {
            let input = muster.path(input_file).display().to_string();
            let mut args = vec!["run", "ask", "--json"];
            args.extend(flags.split_whitespace());
            args.extend(["--input", &input]);
            client.run_args(&args)
        };
        let task = run("ok.json").exits(0).json();
        assert_eq!(
            task["result"],
            json!({"s": {"ok": true, "value": 9007199254740993u64}})
        );
        let id = task_id(&task);
        let mut shown = client
            .run(&format!("tasks show {id} --json {flags}"))
            .json();
        let input = shown.as_object_mut().unwrap().remove("input");
        let sent = json!({"mode": "ok", "value": 9007199254740993u64});
        assert_eq!(input, Some(sent));
        assert_eq!(shown, task);
        client
            .run(&format!("tasks watch {id} {flags}"))
            .exits(0)
            .stdout_has("s (chaos) accepted")
            .stdout_has("task settled");
        client
            .run(&format!("tasks cancel {id} {flags}"))
            .exits(1)
            .stderr_has("already completed");
        client
            .run(&format!("ledger show {id} {flags}"))
            .exits(0)
            .stdout_has("operator asked for plan `ask`");
        assert_eq!(
            run("fail.json").exits(1).json()["report"]["reason"],
            "step_failed"
        );
        run("empty.json").exits(2).stderr_has("input/mode");
        run("absent.json").exits(2).stderr_has("absent.json");
        client
            .run(&format!("run asc {flags}"))
            .exits(2)
            .stderr_has("did you mean `ask`?");
        let failed = client
            .run(&format!("tasks list --json --state failed {flags}"))
            .json();
        failed.as_array().unwrap().len()
    };
    assert_eq!(run_commands(&muster, ""), 1);
    let server = muster.serve("");
    assert_eq!(run_commands(&muster, ""), 2);

    let mut remote = Muster::new();
    let flags = format!("--server {}", server.url);
    remote
        .run(&format!("tasks list {flags}"))
        .exits(2)
        .stderr_has("MUSTER_TOKEN");
    remote.env.push(("MUSTER_TOKEN", muster.operator_token()));
    assert_eq!(run_commands(&remote, &flags), 3);
    // A client of a remote server stores nothing locally.
    assert_eq!(std::fs::read_dir(remote.folder.path()).unwrap().count(), 0);
}

#[test]
fn the_same_id_attaches_and_other_content_is_refused() {
    let muster = Muster::new();
    muster.add_plan("echo", "steps: { s: { value: '${{ message.parts }}' } }");
    muster.write("note.txt", "hi");
    let run = |text| {
        muster.run(&format!(
            "run echo --json --id k1 --file note.txt --text {text}"
        ))
    };
    let first = run("a").exits(0).json();
    assert_eq!(
        first["result"]["s"],
        json!([{"text": "a"}, {"raw": "aGk=", "filename": "note.txt", "mediaType": "text/plain"}])
    );
    run("b").exits(2).stderr_has("`--id` was used for task");
    muster.run("plans remove echo").exits(0);
    assert_eq!(run("a").exits(0).stderr_has("made before").json(), first);
}

#[test]
fn ctrl_c_and_a_cancel_from_another_process_both_stop_the_children() {
    for by_signal in [true, false] {
        let (muster, samples) = Muster::with_samples();
        muster.add_plan(
            "slow",
            "steps: { s: { agent: chaos, expect: any, for_each: [1, 2], send: { mode: slow, \
             ms: 600000 } } }",
        );
        let run = muster.start("run slow --json --settle 2m");
        let id = muster.wait_for_newest_task(has_remote_tasks(2))["id"].take();
        if by_signal {
            run.signal("INT");
        } else {
            muster
                .run(&format!(
                    "tasks cancel {} --settle 2m",
                    id.as_str().unwrap()
                ))
                .exits(0)
                .stdout_has("cancel confirmed");
        }
        let task = run.finish().exits(1).json();
        assert_eq!(task["state"], "canceled");
        assert_eq!(
            column(&task["children"], "cancel"),
            json!(["confirmed", "confirmed"])
        );
        assert_eq!(
            muster.events(&id, "claimed"),
            [Value::Null; 0],
            "the run kept its task throughout"
        );
        let filter = json!({"status": "TASK_STATE_CANCELED"});
        let at_the_agent = call(&format!("{samples}/chaos/a2a"), "ListTasks", filter);
        assert_eq!(at_the_agent["totalSize"], 2);
    }
}

#[test]
fn a_goal_without_a_model_is_refused() {
    Muster::with_database(None)
        .run("run --goal x")
        .exits(2)
        .stderr_has("required arguments were not provided:\n  --model");
}

#[test]
fn ledger_verify_with_no_ledger_is_refused() {
    Muster::with_database(None)
        .run("ledger verify")
        .exits(2)
        .stderr_has("there is no ledger in .muster; give the right `--data`");
}
