//! Runs every command and plan that the manual shows. What they take for granted is set up by [`sandbox`].

mod sandbox;

use crate::support::harness::*;
use sandbox::Stage;
use std::path::PathBuf;

/// These build or test Muster itself, which a test cannot do from inside.
const BUILDERS: [&str; 5] = [
    "cargo ",
    "bench/run",
    "scripts/",
    "conformance/peers/",
    "coordinator/tests/",
];

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let others = [
        "README.md",
        "examples/README.md",
        "examples/library/README.md",
    ]
    .map(|page| repository().join(page));
    docs.chain(others)
        .filter(|page| page.extension().is_some_and(|ending| ending == "md"))
        .collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
}

/// Each command, and the comment after it. A request's body may take several lines.
fn commands(block: &str) -> Vec<(String, &str)> {
    let (mut all, mut open) = (Vec::new(), String::new());
    for line in block.lines().filter(|line| !line.is_empty()) {
        let (words, comment) = line.split_once(" # ").unwrap_or((line, ""));
        open += words;
        if !open.contains(" -d '") || open.ends_with('\'') {
            all.push((std::mem::take(&mut open).trim().to_owned(), comment));
        }
    }
    assert_eq!(open, "");
    all
}

fn exit_of(command: &str, comment: &str) -> i32 {
    match () {
        () if comment.starts_with("refused") => 2,
        () if comment.starts_with("held") => 3,
        () if ["carbon-intensity/plan.yaml", "faults.yaml"]
            .iter()
            .any(|plan| command.contains(plan)) =>
        {
            4
        }
        // The scripted model does not answer its questions.
        () if command.contains("score.py") => 1,
        () => 0,
    }
}

fn run_commands(stage: &mut Stage, block: &str) {
    for (command, comment) in commands(block) {
        println!("$ {command}");
        let program = command
            .split(' ')
            .find(|word| !word.contains('='))
            .unwrap_or_default();
        if BUILDERS
            .iter()
            .any(|builder| format!("{program} ").starts_with(builder))
        {
            assert!(program == "cargo" || repository().join(program).is_file());
        } else if ["muster serve", "muster samples", "demo --serve"]
            .iter()
            .any(|server| command.contains(server))
        {
            stage.serve(&command);
        } else {
            let output = stage.run(&command).exits(exit_of(&command, comment));
            assert!(
                !output.stdout.contains(r#""error":{"code""#),
                "{}",
                output.stdout
            );
        }
    }
}

/// A fragment is given what it lacks to be a whole plan.
fn run_plan(stage: &mut Stage, text: &str) {
    let is_a_step = !text.contains("steps:");
    let plan = match text.lines().find_map(|line| line.strip_prefix("name: ")) {
        Some(_) => text.to_owned(),
        None if is_a_step => {
            let check = "check: { agent: compliance, send: '${{ input }}', expect: any }";
            format!(
                "name: shown\nsteps:\n  {check}\n  {}",
                text.replace('\n', "\n  ")
            )
        }
        None => format!("name: shown\n{text}"),
    };
    let file = format!(
        "{}.yaml",
        plan.lines()
            .find_map(|line| line.strip_prefix("name: "))
            .unwrap()
    );
    stage
        .muster
        .write(&file, &plan)
        .write("trade.json", r#"{"company": "Micron", "amount": 10}"#);
    let (input, exit) = match () {
        () if text.contains("input.holdings") => ("--input portfolio.json", 4),
        () if text.contains("input.texts") => ("--input starter/input.json", 0),
        () if is_a_step => ("--input trade.json", 3),
        () if text.contains("on_failure: continue") => ("", 4),
        () => ("--text Good", 0),
    };
    stage.provide_for(text);
    stage.run(&format!("muster run {file} {input}")).exits(exit);
}

fn run_block(stage: &mut Stage, language: &str, text: &str) {
    match language {
        "sh" => run_commands(stage, text),
        "toml" => {
            stage.muster.write("shown.toml", stage.localised(text));
            stage.serve("muster serve --config shown.toml");
        }
        // That one is Prometheus's.
        "yaml" if text.contains("scrape_configs:") => {}
        "yaml" if text.starts_with("card:") => {
            stage.provide_for(text);
            stage
                .muster
                .write("shown/agents/stock.yaml", stage.localised(text));
            ["", "--env prod"]
                .iter()
                .for_each(|flag| drop(stage.run(&format!("muster apply shown {flag}")).exits(0)));
        }
        "yaml" if text.contains("\ntests:") => {
            stage.muster.write("handoff.test.yaml", text);
            stage
                .run("cp examples/handoff.yaml . && muster plans test handoff.yaml")
                .exits(0);
        }
        "yaml" => run_plan(stage, text),
        "python" => {
            let example =
                std::fs::read_to_string(repository().join("examples/exactly-once/agent.py"))
                    .unwrap();
            for line in text.lines() {
                assert!(
                    example.contains(line.trim()),
                    "the example has no line {line}"
                );
            }
        }
        other => panic!("nothing runs a block of `{other}`"),
    }
}

#[test]
#[ignore = "needs curl, PostgreSQL's server and the official SDKs: add `-- --include-ignored`"]
fn every_command_and_plan_in_the_manual_runs() {
    let mut count = 0;
    for page in pages() {
        let (text, mut stage) = (std::fs::read_to_string(&page).unwrap(), None);
        for (language, block) in
            blocks(&text).filter(|(language, _)| !["", "json"].contains(language))
        {
            println!("# {}", page.display());
            // The README is one walk. Any other block must stand by itself.
            stage.take_if(|_| page != repository().join("README.md"));
            run_block(stage.get_or_insert_with(Stage::new), language, block);
            count += 1;
        }
    }
    assert!(count > 80, "only {count} blocks were found");
}

#[test]
fn the_readme_is_short_and_every_link_in_the_manual_leads_somewhere() {
    let read = |page: &PathBuf| std::fs::read_to_string(page).unwrap_or_default();
    assert!(read(&repository().join("README.md")).lines().count() <= 160);
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
            .replace(' ', "-")
    };
    let others = ["CONTRIBUTING.md", "deploy/README.md"].map(|page| repository().join(page));
    for page in pages().into_iter().chain(others) {
        let text = read(&page);
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|to| !to.contains("://"))
        {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let is_there = read(&target)
                .lines()
                .any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == part);
            assert!(
                target.exists() && (part.is_empty() || is_there),
                "{link} in {}",
                page.display()
            );
        }
    }
}
