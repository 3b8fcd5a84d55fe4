//! The examples in `--help`. Each line of `examples.txt` is shown for the command that it runs.

#[cfg(test)]
mod reference;

use clap::Command;

const EXAMPLES: &str = include_str!("examples.txt");

/// A command with subcommands shows only the first few of their examples.
const MAX_EXAMPLES_OF_GROUP: usize = 3;

/// The examples of the command that `path` names, such as `muster agents add`, and of its
/// subcommands.
fn examples_of(path: &str) -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(move |line| runs(line, path))
}

/// Whether `path` occurs in `line`, and ends there at the end of a word.
fn runs(line: &str, path: &str) -> bool {
    line.match_indices(path).any(|(start, _)| {
        let rest = &line[start + path.len()..];
        rest.is_empty() || rest.starts_with(' ')
    })
}

/// Adds examples to the help of `command`, which `path` names, and of all its subcommands.
pub(crate) fn add_examples(command: Command, path: &str) -> Command {
    let limit = if command.has_subcommands() {
        MAX_EXAMPLES_OF_GROUP
    } else {
        usize::MAX
    };
    let examples: String = examples_of(path)
        .take(limit)
        .map(|line| format!("\n  {line}"))
        .collect();
    command
        .after_help(format!("Examples:{examples}"))
        .mut_subcommands(|subcommand| {
            let path = format!("{path} {}", subcommand.get_name());
            add_examples(subcommand, &path)
        })
}
