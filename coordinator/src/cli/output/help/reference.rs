//! Generates `docs/commands.md` from the commands' definitions, and fails if it differs from the
//! file. So no released command or flag can change unnoticed. `MUSTER_UPDATE=1` rewrites the file.

use super::examples_of;
use crate::cli::commands::Cli;
use clap::{Arg, ArgAction, Command};

const INTRODUCTION: &str = "# Commands

This page is made from the commands' own `--help`. \
`ID` stands for the id of a task, a context or an approval.
[Errors](errors.md) has the exit statuses, and [Configuration](configuration.md) the variables. \
Every command takes these:
";

/// How the argument is written on a command line, such as `--file PATH…`.
fn syntax(arg: &Arg) -> String {
    let value = match arg.get_value_names() {
        Some(names) => names.join(" "),
        None => arg.get_id().as_str().to_uppercase(),
    };
    let ellipsis = match arg.get_action() {
        ArgAction::Append => "…",
        _ => "",
    };
    match arg.get_long() {
        Some(long) if arg.get_action().takes_values() => format!("--{long} {value}{ellipsis}"),
        Some(long) => format!("--{long}"),
        None if arg.is_last_set() => format!("-- {value}{ellipsis}"),
        None if arg.is_required_set() => format!("{value}{ellipsis}"),
        None => format!("[{value}]{ellipsis}"),
    }
}

fn meaning(arg: &Arg) -> String {
    let Some(help) = arg.get_help() else {
        panic!("{} has no help", syntax(arg));
    };
    let mut sentences = vec![help.to_string()];
    if arg.is_required_set() && !arg.is_positional() {
        sentences.push("Required".into());
    }
    let choices: Vec<_> = arg
        .get_possible_values()
        .iter()
        .map(|value| format!("`{}`", value.get_name()))
        .collect();
    if arg.get_action().takes_values() && !choices.is_empty() {
        sentences.push(format!("One of {}", choices.join(", ")));
    }
    if let Some(default) = arg.get_default_values().first() {
        sentences.push(format!("The default is `{}`", default.display()));
    }
    if let Some(variable) = arg.get_env() {
        sentences.push(format!("Also `{}`", variable.display()));
    }
    sentences.join(". ")
}

/// A Markdown table of the command's arguments, or nothing if it has none.
fn arguments_table(command: &Command) -> String {
    let mut rows = String::new();
    for arg in command.get_arguments() {
        let syntax = syntax(arg).replace('|', "\\|");
        let meaning = meaning(arg).replace('|', "\\|");
        rows += &format!("| `{syntax}` | {meaning} |\n");
    }
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

/// Appends a section for each command beneath `parent`, at any depth.
fn append_sections(parent: &Command, parent_path: &str, page: &mut String) {
    for command in parent.get_subcommands() {
        let path = format!("{parent_path} {}", command.get_name());
        let hashes = "#".repeat(path.split(' ').count());
        let about = command.get_about().unwrap();
        page.push_str(&format!("\n{hashes} {path}\n\n{about}.\n"));

        if !command.has_subcommands() {
            let examples: String = examples_of(&path).map(|line| format!("{line}\n")).collect();
            assert!(!examples.is_empty(), "`{path}` has no line in examples.txt");
            page.push_str(&format!("\n```sh\n{examples}```\n"));
            page.push_str(&arguments_table(command));
        }
        append_sections(command, &path, page);
    }
}

#[test]
fn the_commands_match_their_snapshot() {
    let root = Cli::command_with_examples();
    let mut page = format!("{INTRODUCTION}{}", arguments_table(&root));
    append_sections(&root, "muster", &mut page);

    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
    if std::env::var_os("MUSTER_UPDATE").is_some() {
        std::fs::write(file, &page).unwrap();
    }
    let snapshot = std::fs::read_to_string(file).unwrap();
    let first_difference = page
        .lines()
        .zip(snapshot.lines())
        .find(|(actual, expected)| actual != expected);
    assert!(
        page == snapshot,
        "the commands have changed, first at {first_difference:?}; CONTRIBUTING.md says what may \
         change"
    );
}
