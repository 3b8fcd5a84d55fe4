//! Writes `docs/commands.md` from the commands themselves, and so holds them to what has been released.

use crate::cli::commands::Cli;
use clap::{Arg, Command};
use std::fmt::Write;

const HEAD: &str = "# Commands

This page is made from the commands' own `--help`. `ID` stands for the id of a task, a context or an approval.
[Errors](errors.md) has the exit statuses, and [Configuration](configuration.md) the variables. Every command takes these:
";

fn row(arg: &Arg) -> String {
    let named = arg.get_value_names().map_or_else(
        || arg.get_id().as_str().to_uppercase(),
        |names| names.join(" "),
    );
    let many = if matches!(arg.get_action(), clap::ArgAction::Append) {
        "…"
    } else {
        ""
    };
    let written = match arg.get_long() {
        Some(long) if arg.get_action().takes_values() => format!("--{long} {named}{many}"),
        Some(long) => format!("--{long}"),
        None if arg.is_last_set() => format!("-- {named}{many}"),
        None if arg.is_required_set() => format!("{named}{many}"),
        None => format!("[{named}]{many}"),
    };
    let choices: Vec<_> = arg
        .get_possible_values()
        .iter()
        .map(|value| format!("`{}`", value.get_name()))
        .collect();
    let remarks = [
        arg.get_help().map(ToString::to_string),
        (arg.is_required_set() && !arg.is_positional()).then(|| "Required".into()),
        (arg.get_action().takes_values() && !choices.is_empty())
            .then(|| format!("One of {}", choices.join(", "))),
        arg.get_default_values()
            .first()
            .map(|value| format!("The default is `{}`", value.display())),
        arg.get_env()
            .map(|name| format!("Also `{}`", name.display())),
    ];
    assert!(remarks[0].is_some(), "{written} has no help");
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    format!(
        "| `{}` | {} |\n",
        written.replace('|', "\\|"),
        remarks.join(". ").replace('|', "\\|")
    )
}

fn table(command: &Command) -> String {
    let rows: String = command.get_arguments().map(row).collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
    }
}

fn describe(command: &Command, path: &str, page: &mut String) {
    for inner in command.get_subcommands() {
        let path = format!("{path} {}", inner.get_name());
        let level = "#".repeat(path.split(' ').count());
        write!(
            page,
            "\n{level} {path}\n\n{}.\n",
            inner.get_about().unwrap()
        )
        .unwrap();
        if !inner.has_subcommands() {
            let lines: String = super::of(&path).map(|line| format!("{line}\n")).collect();
            assert!(!lines.is_empty(), "`{path}` has no line in examples.txt");
            write!(page, "\n```sh\n{lines}```\n{}", table(inner)).unwrap();
        }
        describe(inner, &path, page);
    }
}

#[test]
fn the_commands_match_their_snapshot() {
    let (root, file) = (
        Cli::described(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md"),
    );
    let mut page = format!("{HEAD}{}", table(&root));
    describe(&root, "muster", &mut page);
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        std::fs::write(file, &page).unwrap();
    }
    let kept = std::fs::read_to_string(file).unwrap();
    let first = page
        .lines()
        .zip(kept.lines())
        .find(|(now, then)| now != then);
    assert!(
        page == kept,
        "the commands have changed, first at {first:?}; CONTRIBUTING.md says what may change"
    );
}
