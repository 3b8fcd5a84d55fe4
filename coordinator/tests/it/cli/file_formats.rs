//! Files as people save them.

use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use serde_json::json;

const PLAN: &str = "name: p\ndeadline: 90s\nsteps:\n  s:\n    agent: a\n    send: |\n      one\n      two\n    expect: my schemas/one.json\n";

/// With blank lines, as Notepad saves it, and as PowerShell does.
fn savings(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [format!("\n\n{text}\n \n").into(), windows.into(), wide]
}

#[test]
fn marks_line_ends_blank_lines_and_spaces_in_paths_change_nothing() {
    let (muster, agent) = (Muster::new(), Mock::answering());
    let files = [
        ("my plans/p.yaml", PLAN.to_owned()),
        ("my plans/my schemas/one.json", "{\n\"const\": 1\n}".into()),
        ("my input.json", "{\n\"a\": 1\n}".into()),
        (
            "my card.json",
            format!("{:#}", mock::card(&agent.url, &json!({}))),
        ),
        (
            "my settings.toml",
            "# why\npublic_url = 'http://muster.test'\ndrain = '1 min' # and why".into(),
        ),
    ];
    let outcomes = [0, 1, 2].map(|way| {
        files
            .iter()
            .for_each(|(name, text)| _ = muster.write(name, &savings(text)[way]));
        let run = |args: &[&str]| muster.start_with(args).finish().exits(0);
        run(&["agents", "add", "a", "my card.json", "--replace"]);
        let pin = run(&["agents", "show", "a", "--json"]).json()["digest"].take();
        assert!(pin.is_string());
        let task = run(&[
            "run",
            "my plans/p.yaml",
            "--input",
            "my input.json",
            "--json",
        ])
        .json();
        let server = Server::of(muster.start_with(&[
            "serve",
            "--json",
            "--listen",
            "127.0.0.1:0",
            "--config",
            "my settings.toml",
        ]));
        assert!(
            server
                .get("/.well-known/agent-card.json", &[])
                .1
                .contains("http://muster.test/a2a")
        );
        assert_eq!(agent.calls("Send")[way].subject(), "one\ntwo\n");
        (
            pin,
            task["result"].clone(),
            task["report"]["plan"]["digest"].clone(),
        )
    });
    assert!(
        outcomes
            .iter()
            .all(|outcome| *outcome == outcomes[0] && outcome.1 == json!({"s": 1})),
        "{outcomes:?}"
    );
}

#[test]
fn the_sample_counts_a_word_once_however_its_accents_are_stored() {
    let (muster, _) = Muster::with_samples();
    for word in ["r\u{e9}sum\u{e9}s", "re\u{301}sume\u{301}s"] {
        assert_eq!(
            muster
                .run_step(&format!("agent: text, send: {word}, expect: any"))
                .json()["result"]["s"]["words"],
            1
        );
    }
}

#[test]
fn a_comment_in_json_is_named_and_turns_no_check_off() {
    let muster = Muster::new();
    muster.write(
        "p.yaml",
        "name: p\nsteps: { s: { value: 1, expect: c.json } }",
    );
    muster.write("any.yaml", "name: p\nsteps: { s: { value: 1 } }");
    for text in [
        "{\n// words\n\"type\": \"string\"}",
        "{\n\"const\": 1 // one\n}",
        "{\n/* a */}",
    ] {
        muster.write("c.json", text);
        muster
            .run("plans check p.yaml")
            .exits(1)
            .stderr_has("c.json:2")
            .stderr_has("a comment");
        muster
            .run("plans check c.json")
            .exits(1)
            .stderr_has("c.json:2")
            .stderr_has("a comment");
        muster
            .run("run any.yaml --input c.json")
            .exits(2)
            .stderr_has("line 2 has a comment");
        muster
            .run("card check c.json")
            .exits(1)
            .stderr_has("line 2 has a comment");
    }
    muster
        .write("c.json", "{\n# words\n\"const\": 1}")
        .run("plans check p.yaml")
        .exits(0);
    muster
        .run("run any.yaml --input c.json")
        .exits(2)
        .stderr_has("line 2 has a comment");
    muster
        .run("card check c.json")
        .exits(1)
        .stderr_has("line 2 has a comment");
    muster
        .write("c.json", "{\n// words\ntype: string }")
        .run("plans check p.yaml")
        .exits(1)
        .stderr_has("a comment");
    for text in [
        "title: a\n// type: string",
        "title: a\n/* why */ type: string",
        "{\"enum\": [1,], \"default\": 1 // why\n}",
        "# why\n{\"properties\": { /*why*/ \"a\": {\"type\": \"string\"}}}",
    ] {
        muster
            .write("c.json", text)
            .run("plans check p.yaml")
            .exits(1)
            .stderr_has("as a comment");
    }
    muster
        .write("c.json", "{ enum: [image/*, https://example.com/a] }")
        .write("any.yaml", "name: a\nsteps: { s: { value: a // b } }");
    muster.run("plans check p.yaml").exits(0);
    muster.run("plans check any.yaml").exits(0);
}

#[test]
fn what_cannot_be_read_is_named() {
    let muster = Muster::new();
    muster
        .write("p.yaml", PLAN.replacen(": ", ":\u{a0}", 1))
        .run("plans check p.yaml")
        .exits(1)
        .stderr_has("p.yaml:1")
        .stderr_has("non-breaking space");
    muster
        .write("p.yaml", b"name: caf\xe9")
        .run("plans check p.yaml")
        .exits(2)
        .stderr_has("not UTF-8");
    for (line, words) in [
        ("drain = 25", "\"25s\""),
        ("drain = '25'", "a number and a unit"),
        ("retention = '6M'", "minutes or months"),
        ("drain\u{a0}= '1s'", "non-breaking"),
    ] {
        muster
            .write("c.toml", line)
            .run("serve --listen 127.0.0.1:0 --config c.toml")
            .exits(2)
            .stderr_has(words);
    }
}
