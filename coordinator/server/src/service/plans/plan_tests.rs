//! `muster plans test`: runs a plan's tests in a simulation, with virtual time and modelled agents.

use super::input_files::refused_input;
use crate::service::audit::describe;
use crate::service::{ErrorCode, ServiceError};
use muster_base::{TaskId, clip, counted, format_duration};
use muster_core::input::{InputFormat, InputText};
use muster_core::machine::{Event, State};
use muster_core::plan::test_file::{PlanTest, PlanTestFile};
use muster_core::plan::{PlanSide, Program, Source};
use muster_core::simulation::{PlanTestOutcome, run_plan_test};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_EVENTS_SHOWN: usize = 60;
const MAX_EVENT_CHARS: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestPlan {
    pub plan: Source,
    /// The plans that `plan` runs as steps.
    #[serde(default)]
    pub nested: Vec<Source>,
    /// What to call the file of tests in messages.
    pub file: String,
    /// The text of that file.
    pub tests: String,
    /// The text of each file that a test names as its `input_file`, by that name.
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TestResult")]
pub struct PlanTestResult {
    pub file: String,
    pub name: String,
    pub passed: bool,
    pub faults: Vec<String>,
    pub virtual_ms: u64,
    /// If the test failed: the task's last events, in words.
    #[serde(rename = "story", skip_serializing_if = "Vec::is_empty")]
    pub last_events: Vec<String>,
}

impl TestPlan {
    /// It blocks the thread, and contacts no agent.
    pub fn run(&self) -> Result<Vec<PlanTestResult>, ServiceError> {
        let test_file = PlanTestFile::read(&self.file, &self.tests)?;
        let program = self.link()?;
        let (tests, pins) = test_file.compile(&program)?;
        let mut results = Vec::new();
        for mut test in tests {
            if let Some(input) = self.read_input_file(&test, &program)? {
                test.input = Some(input);
            }
            let verdict = run_plan_test(&program, &pins, &test);
            results.push(self.result_of(test.name, verdict));
        }
        Ok(results)
    }

    /// `None` if the test has no `input_file`.
    fn read_input_file(
        &self,
        test: &PlanTest,
        program: &Program,
    ) -> Result<Option<Value>, ServiceError> {
        let Some(name) = &test.input_file else {
            return Ok(None);
        };
        let Some(text) = self.inputs.get(name) else {
            let why = format!("`inputs` lacks `{name:.200}`, which a test takes its input from");
            return Err(ErrorCode::Invalid.because(why));
        };
        let parsed = InputFormat::of_file(name).and_then(|format| {
            let file = InputText {
                text: text.clone(),
                format,
                decimal: test.input_decimal,
            };
            file.read(program.root.schema_of(PlanSide::Input))
        });
        let parsed = parsed.map_err(|error| refused_input(name, error))?;
        Ok(Some(parsed.value))
    }

    /// Links the plan with `nested`, and not with the stored plans.
    fn link(&self) -> Result<Program, ServiceError> {
        let mut nested_plans = BTreeMap::new();
        for source in &self.nested {
            let (plan, _warnings) = source.compile()?;
            nested_plans.insert(plan.name.clone(), plan);
        }
        let (plan, _warnings) = self.plan.compile()?;
        Program::link(plan, &nested_plans).map_err(|problem| {
            ErrorCode::BadPlan.because(format!(
                "{}: {}; list the file of each nested plan under `plans` in {}",
                self.plan.file, problem.message, self.file
            ))
        })
    }

    fn result_of(&self, name: String, verdict: PlanTestOutcome) -> PlanTestResult {
        let passed = verdict.faults.is_empty();
        let last_events = match &verdict.record {
            Some((id, events)) if !passed => describe_last_events(*id, events),
            _ => None,
        };
        PlanTestResult {
            file: self.file.clone(),
            name,
            passed,
            faults: verdict.faults,
            virtual_ms: verdict.took.as_millis() as u64,
            last_events: last_events.unwrap_or_default(),
        }
    }
}

/// A heading, and a line for each of the task's last events. `None` if they cannot be folded.
fn describe_last_events(id: TaskId, events: &[Event]) -> Option<Vec<String>> {
    let (creation, later) = events.split_first()?;
    let mut state = State::begin(id, creation).ok()?;
    let skipped = later.len().saturating_sub(MAX_EVENTS_SHOWN);
    let heading = match skipped {
        0 => "what happened:".into(),
        _ => format!("what happened, after {}:", counted(skipped, "event")),
    };
    let mut lines = vec![heading];
    for (position, event) in later.iter().enumerate() {
        state.apply(event).ok()?;
        if position >= skipped {
            let elapsed = format_duration(event.at.since(state.created));
            let words = clip(&describe::event(&state, event), MAX_EVENT_CHARS);
            lines.push(format!("  {elapsed:>10}  {words}"));
        }
    }
    Some(lines)
}
