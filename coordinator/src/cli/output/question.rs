//! Describes a question that waits for a person, and the command that answers it.

use muster_base::{TaskId, clip};
use muster_core::machine::{Question, Wait};

const MAX_SCHEMA_CHARS: usize = 400;

/// The step that asks, with its agent if it has one.
pub(crate) fn asker(question: &Question) -> String {
    match &question.agent {
        Some(agent) => format!("{} ({agent})", question.step_path),
        None => question.step_path.to_string(),
    }
}

/// An indented line with the schema that the reply must pass, if that is known.
pub(crate) fn schema_line(question: &Question) -> Option<String> {
    let schema = question.schema.as_ref()?.to_string();
    Some(format!("  expects {}", clip(&schema, MAX_SCHEMA_CHARS)))
}

/// What is asked, what is expected, and the command to run.
pub(super) fn action_lines(task: TaskId, question: &Question) -> Vec<String> {
    let (command, arguments) = match question.awaits {
        Wait::Resolution => ("resolve", "--happened JSON | --did-not-happen"),
        Wait::Input | Wait::Authorization => ("reply", "TEXT"),
    };
    let mut lines = vec![format!(
        "{} needs {}: {}",
        asker(question),
        question.awaits,
        question.text
    )];
    lines.extend(schema_line(question));
    lines.push(format!(
        "  muster tasks {command} {task} {} {arguments}",
        choosing_flag(question)
    ));
    lines
}

/// The flag that picks this question among the task's others.
fn choosing_flag(question: &Question) -> String {
    // A child's id has the form `TASK.3`, and that of a step's question `TASK.q3.1`.
    let short_form = |id: &str| id.split('.').nth(1).unwrap_or_default().to_owned();
    match (&question.child, &question.id) {
        (Some(child), _) => format!("--child {}", short_form(child)),
        (None, Some(id)) => format!("--question {}", short_form(id.as_str())),
        (None, None) => String::new(),
    }
}
