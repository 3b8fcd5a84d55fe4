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
        let deadline_path = path.join("deadline");
        let deadline = document
            .deadline
            .take()
            .and_then(|time| self.wait_time(time, &deadline_path, variables, referenced));
        if matches!(deadline, Some(WaitTime::Fixed(duration)) if duration.is_zero()) {
            let what = "is left no time; give 1ms or more";
            self.problems.push(Problem::about(&deadline_path, what));
        }

        let path = path.join("signal");
        let SignalDocument { name, key } =
            self.read_map(&document.signal.take()?, &path, &KnownKeys::signal())?;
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
