//! The examples in `--help`. Each line of `examples.txt` goes to the command that it runs.

#[cfg(test)]
mod reference;

use clap::Command;

const EXAMPLES: &str = include_str!("examples.txt");

/// The examples of the command that `path` names, such as `muster agents add`, and of those beneath it.
pub(crate) fn of(path: &str) -> impl Iterator<Item = &'static str> {
    let is_its = move |line: &&str| {
        line.match_indices(path).any(|(at, _)| {
            line[at + path.len()..]
                .chars()
                .next()
                .is_none_or(|next| next == ' ')
        })
    };
    EXAMPLES.lines().filter(is_its)
}

pub(crate) fn attach(command: Command, path: &str) -> Command {
    let most = if command.has_subcommands() {
        3
    } else {
        usize::MAX
    };
    let lines: String = of(path)
        .take(most)
        .map(|line| format!("\n  {line}"))
        .collect();
    command
        .after_help(format!("Examples:{lines}"))
        .mut_subcommands(|inner| {
            let path = format!("{path} {}", inner.get_name());
            attach(inner, &path)
        })
}
