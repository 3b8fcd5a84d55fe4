//! Compiles `sleep`, `signal`, and the `delay` of a `repeat`.

use super::Compiler;
use crate::plan::document::{KnownKeys, SignalDocument, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{Signal, Template, WaitTime, Work, check_signal_name, json, signal_key};
use muster_base::StepName;
use serde_json::Value;

impl Compiler<'_> {
    pub(super) fn sleep(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let time = document.sleep.take()?;
        self.wait_time(time, &path.join("sleep"), variables, referenced)
            .map(Work::Sleep)
    }

    pub(super) fn signal(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Work> {
        let deadline = self.deadline_of_wait(document, path, variables, referenced);

        let path = path.join("signal");
        let written = document.signal.take()?;
        if let Some(problem) = missing_key(&written, &path) {
            return self.fail(problem);
        }
        let SignalDocument { name, key } = self.read_map(&written, &path, &KnownKeys::signal())?;
        if let Err(why) = check_signal_name(&name) {
            let problem = Problem::invalid_value(&path.join("name"), why);
            self.problems
                .push(problem.help("the name is a constant; what varies goes in `key`"));
        }
        let key_path = path.join("key");
        let is_computed = key.as_str().is_some_and(|text| text.contains("${{"));
        if !is_computed && let Err(why) = signal_key(&key) {
            return self.fail(Problem::invalid_value(&key_path, why));
        }
        let key = self.template(key, &key_path, variables, referenced)?;
        Some(Work::Signal(Box::new(Signal {
            name,
            key,
            deadline,
        })))
    }

    /// The `deadline` of a step that waits for a signal or a reply.
    pub(super) fn deadline_of_wait(
        &mut self,
        document: &mut StepDocument,
        step_path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<WaitTime> {
        let path = step_path.join("deadline");
        let deadline = self.wait_time(document.deadline.take()?, &path, variables, referenced)?;
        if deadline.fixed().is_some_and(|duration| duration.is_zero()) {
            let what = "is left no time; give 1ms or more";
            self.problems.push(Problem::about(&path, what));
        }
        Some(deadline)
    }

    /// A duration, a timestamp, or text with expressions that gives either.
    pub(super) fn wait_time(
        &mut self,
        value: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<WaitTime> {
        let text = json::to_text(&value);
        if value.is_string() && text.contains("${{") {
            return self
                .template(value, path, variables, referenced)
                .map(WaitTime::Computed);
        }
        if text.parse::<jiff::Timestamp>().is_ok() {
            return Some(WaitTime::Computed(Template::Literal(value)));
        }
        self.duration_or_zero(Some(value), path)
            .map(WaitTime::Fixed)
    }
}

/// The problem with a `signal` that has a name and nothing else, as in `signal: payment`.
fn missing_key(signal: &Value, path: &KeyPath) -> Option<Problem> {
    let name = match signal {
        Value::String(name) => name,
        Value::Object(fields) => {
            let has_only_name = fields
                .iter()
                .all(|(key, value)| key == "name" || value.is_null());
            fields.get("name").filter(|_| has_only_name)?.as_str()?
        }
        _ => return None,
    };
    let what = "waits for a signal with no `key`, which says which signal is meant for this task";
    let help = format!(
        "write `signal: {{ name: {name:.64}, key: \"${{{{ input.order }}}}\" }}`, with what the \
         sender will give as `--key`; if any signal of this name will do, use a constant"
    );
    Some(Problem::about(path, what).on_key().help(help))
}
