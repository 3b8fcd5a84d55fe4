//! Files as people save them: with byte order marks, other line ends and encodings, and comments.

use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use serde_json::json;

const PLAN: &str = "name: p\ndeadline: 90s\nsteps:\n  s:\n    agent: a\n    send: |\n      \
                    one\n      two\n    expect: my schemas/one.json\n";

/// The text as three editors would save it.
fn saved_variants(text: &str) -> [Vec<u8>; 3] {
    let with_blank_lines = format!("\n\n{text}\n \n");
    // UTF-8 with a byte order mark, and CRLF.
    let notepad = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    // The same in UTF-16.
    let powershell = notepad.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [with_blank_lines.into(), notepad.into(), powershell]
}

#[test]
fn byte_order_marks_line_ends_blank_lines_and_spaces_in_paths_change_nothing() {
    let muster = Muster::new();
    let agent = Mock::answering();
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
    let digests = [0, 1, 2].map(|variant| {
        for (name, text) in &files {
            muster.write(name, &saved_variants(text)[variant]);
        }
        let run = |args: &[&str]| muster.run_args(args).exits(0);
        run(&["agents", "add", "a", "my card.json", "--replace"]);
        let pin = run(&["agents", "show", "a", "--json"]).json();
        assert!(pin["digest"].is_string());

        let args = [
            "run",
            "my plans/p.yaml",
            "--input",
            "my input.json",
            "--json",
        ];
        let task = run(&args).json();
        assert_eq!(task["result"], json!({"s": 1}));

        let mut args = vec!["serve", "--json", "--listen", "127.0.0.1:0"];
        args.extend(["--config", "my settings.toml"]);
        let server = Server::from_process(muster.start_args(&args));
        let card = server.get_body("/.well-known/agent-card.json");
        assert!(card.contains("http://muster.test/a2a"));
        assert_eq!(agent.calls("Send")[variant].subject(), "one\ntwo\n");
        json!({"card": pin["digest"], "plan": task["report"]["plan"]["digest"]})
    });
    assert_eq!(digests[1], digests[0]);
    assert_eq!(digests[2], digests[0]);
}

#[test]
fn the_sample_counts_a_word_once_however_its_accents_are_stored() {
    let (muster, _) = Muster::with_samples();
    for word in ["r\u{e9}sum\u{e9}s", "re\u{301}sume\u{301}s"] {
        let task = muster
            .run_step(&format!("agent: text, send: {word}, expect: any"))
            .json();
        assert_eq!(task["result"]["s"]["words"], 1);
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

    // A schema may be YAML, where `#` begins a comment. An input and a card must be JSON.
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

    // As YAML these would parse, with the comment as part of a key or a value.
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

    // These only look like comments.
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
        .stderr_has("line 1 is not UTF-8; save the file as that");
    for (line, expected) in [
        ("drain = 25", "\"25s\""),
        ("drain = '25'", "a number and a unit"),
        ("retention = '6M'", "minutes or months"),
        ("drain\u{a0}= '1s'", "non-breaking"),
    ] {
        muster
            .write("c.toml", line)
            .run("serve --listen 127.0.0.1:0 --config c.toml")
            .exits(2)
            .stderr_has(expected);
    }
}
