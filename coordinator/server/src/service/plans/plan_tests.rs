//! Runs a plan's tests.

use crate::service::audit::describe;
use crate::service::{Code, Failure};
use muster_base::{clip, counted, spell_duration};
use muster_core::machine::{Event, State};
use muster_core::plan::test_file::TrialFile;
use muster_core::plan::{Program, Source};
use muster_core::simulation::{Verdict, rehearse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_EVENTS_TOLD: usize = 60;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestPlan {
    pub plan: Source,
    /// The plans that it runs.
    #[serde(default)]
    pub nested: Vec<Source>,
    /// What to call the file of tests in messages, and its text.
    pub file: String,
    pub tests: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TestResult")]
pub struct Tried {
    pub file: String,
    pub name: String,
    pub passed: bool,
    pub faults: Vec<String>,
    pub virtual_ms: u64,
    /// The end of the task's story, if it failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub story: Vec<String>,
}

impl TestPlan {
    /// It blocks, and calls nobody.
    pub fn run(&self) -> Result<Vec<Tried>, Failure> {
        let file = TrialFile::read(&self.file, &self.tests)?;
        let nested = self
            .nested
            .iter()
            .map(|source| source.compile().map(|(plan, _)| (plan.name.clone(), plan)));
        let shelf = nested.collect::<Result<BTreeMap<_, _>, _>>()?;
        let program = Program::link(self.plan.compile()?.0, &shelf).map_err(|problem| {
            let help = format!(
                "list the file of each nested plan under `plans` in {}",
                self.file
            );
            Code::BadPlan.because(format!("{}: {}; {help}", self.plan.file, problem.message))
        })?;
        let (trials, pins) = file.compile(&program)?;
        let each = trials.into_iter().map(|trial| {
            let Verdict {
                faults,
                took,
                record,
            } = rehearse(&program, &pins, &trial);
            let record = record.filter(|_| !faults.is_empty());
            let story = record
                .and_then(|(id, events)| tell(State::begin(id, events.first()?).ok()?, &events))
                .unwrap_or_default();
            Tried {
                file: self.file.clone(),
                name: trial.name,
                passed: faults.is_empty(),
                faults,
                virtual_ms: took.as_millis() as u64,
                story,
            }
        });
        Ok(each.collect())
    }
}

/// The end of the task's story.
fn tell(mut state: State, events: &[Event]) -> Option<Vec<String>> {
    let skipped = (events.len() - 1).saturating_sub(MAX_EVENTS_TOLD);
    let mut lines = vec![if skipped > 0 {
        format!("what happened, after {}:", counted(skipped, "event"))
    } else {
        "what happened:".into()
    }];
    for (position, event) in events[1..].iter().enumerate() {
        state.apply(event).ok()?;
        if position >= skipped {
            lines.push(format!(
                "  {:>10}  {}",
                spell_duration(event.at.since(state.created)),
                clip(&describe::event(&state, event), 300)
            ));
        }
    }
    Some(lines)
}
