//! Compiles a step's `retry`.

use super::Compiler;
use crate::plan::Template;
use crate::plan::document::{KnownKeys, RetryDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use muster_base::StepName;
use serde_json::{Value, json};
use std::time::Duration;

const MAX_RETRIES: usize = 100;

/// A step's retry policy, for attempts whose result was not accepted. The default never retries.
#[derive(Default)]
pub struct Retry {
    /// How many attempts may follow the first.
    pub max: usize,
    /// The shortest wait before the first retry.
    pub delay: Option<Duration>,
    pub max_delay: Option<Duration>,
    /// The `if`. When it is false, there is no retry.
    pub condition: Option<Template>,
}

impl Compiler<'_> {
    pub(super) fn retry(
        &mut self,
        value: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Retry> {
        // `retry: 3` is short for `retry: { max: 3 }`.
        let max_path = if value.is_object() {
            path.join("max")
        } else {
            path.clone()
        };
        let policy = match value {
            Value::Object(_) => value,
            count if count.is_u64() => json!({"max": count}),
            _ => {
                let help = "write a whole number, or a map such as `{ max: 3, delay: 1m }`";
                return self.fail(Problem::about(path, "has a wrong `retry`").help(help));
            }
        };
        let document: RetryDocument = self.read_map(&policy, path, &KnownKeys::retry())?;
        let delay = self.duration(document.delay, &path.join("delay"));
        let max_delay = self.duration(document.max_delay, &path.join("max_delay"));
        if max_delay.is_some() && max_delay < delay {
            let problem = Problem::about(
                &path.join("max_delay"),
                "has a `max_delay` that is less than its `delay`",
            );
            self.problems.push(problem.help("raise it, or remove it"));
        }
        let variables = [variables, &[Variable::Error]].concat();
        let condition = document.condition.and_then(|condition| {
            self.condition(condition, &path.join("if"), &variables, referenced)
        });
        let max = self.bounded(Some(document.max), &max_path, 0..=MAX_RETRIES)?;
        Some(Retry {
            max,
            delay,
            max_delay,
            condition,
        })
    }
}
