//! Compiles a step's `retry`.

use super::Compiler;
use crate::plan::Template;
use crate::plan::document::{KnownKeys, RetryDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use muster_base::StepName;
use serde_json::{Value, json};
use std::time::Duration;

const MAX_RETRY: usize = 100;

/// When an attempt that was not accepted is followed by another.
#[derive(Default)]
pub struct Retry {
    pub max: usize,
    /// The least that the first retry waits.
    pub delay: Option<Duration>,
    pub max_delay: Option<Duration>,
    pub condition: Option<Template>,
}

impl Compiler<'_> {
    pub(crate) fn retry(
        &mut self,
        document: Value,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Retry> {
        let (policy, path_of_max) = match document {
            Value::Object(_) => (document, path.join("max")),
            count if count.is_u64() => (json!({"max": count}), path.clone()),
            _ => {
                let problem = Problem::about(path, "has a wrong `retry`");
                return self.ok_or_report(Err(
                    problem.help("write a whole number, or a map such as `{ max: 3, delay: 1m }`")
                ));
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
        let condition = document
            .condition
            .and_then(|test| self.condition(test, &path.join("if"), &variables, referenced));
        let max = self.bounded(Some(document.max), &path_of_max, 0, MAX_RETRY)?;
        Some(Retry {
            max,
            delay,
            max_delay,
            condition,
        })
    }
}
