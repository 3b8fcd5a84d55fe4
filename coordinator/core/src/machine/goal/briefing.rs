//! Builds the briefing, which is the message that a goal's model gets in each round.

use super::GoalRound;
use crate::machine::event::FrameNo;
use crate::machine::{Run, StepEnd};
use crate::plan::PinSnapshot;
use muster_base::{AgentName, CalleeKind, clip, to_json};
use serde_json::{Value, json};

/// The model sees this much of a value. Its plans get the whole value.
const MAX_SHOWN_CHARS: usize = 8000;
/// How many of a step's items without a result the model is told about.
const MAX_GAPS_SHOWN: usize = 20;

/// The value itself, or the start of its JSON text if it is too long to show.
fn abridged(value: &Value) -> Value {
    let text = to_json(value);
    if text.chars().count() > MAX_SHOWN_CHARS {
        format!("(JSON, cut short) {}", clip(&text, MAX_SHOWN_CHARS)).into()
    } else {
        value.clone()
    }
}

/// Describes one thing that the model may call: a tool, an agent's skill, or a whole agent.
fn catalogue_entry(name: &AgentName, pin: &PinSnapshot, skill: Option<&str>) -> Value {
    let mut entry = match skill {
        Some(tool) if pin.kind == Some(CalleeKind::Tools) => {
            json!({"tool": format!("{name}/{tool}")})
        }
        Some(skill) if pin.skills.len() > 1 => json!({"agent": name, "skill": skill}),
        _ => json!({"agent": name}),
    };
    let description = pin.descriptions.get(skill.unwrap_or_default());
    entry["does"] = description.map(String::as_str).into();

    if let Some(contracts) = &pin.contracts {
        let [input_schema, output_schema] = contracts.schema_texts(skill);
        for (key, text) in [("takes", input_schema), ("gives", output_schema)] {
            if let Some(schema) = text.and_then(|text| text.parse::<Value>().ok()) {
                entry[key] = abridged(&schema);
            }
        }
    }
    entry
}

impl GoalRound<'_> {
    /// All that the model is told. It is JSON, so that no text from an agent can pass for another
    /// part of the briefing.
    pub(in crate::machine) fn briefing(&self) -> Value {
        json!({
            "goal": self.text,
            "input": abridged(&self.input),
            "catalogue": self.describe_catalogue(),
            "progress": self.describe_progress(),
            "proposals_left": self.proposals_left(),
        })
    }

    fn describe_catalogue(&self) -> Vec<Value> {
        let mut entries = Vec::new();
        for (name, pin) in self.catalogue() {
            for skill in &pin.skills {
                entries.push(catalogue_entry(&name, &pin, Some(skill)));
            }
            // An agent can be called without a skill, but a tool server cannot.
            if pin.skills.is_empty() && pin.kind != Some(CalleeKind::Tools) {
                entries.push(catalogue_entry(&name, &pin, None));
            }
        }
        entries
    }

    /// One entry for each step of the earlier rounds' plans, in the order in which they started.
    fn describe_progress(&self) -> Vec<Value> {
        let state = self.state;
        let mut runs: Vec<_> = state
            .goals()
            .plans_run_before(self.frame)
            .flat_map(|plan| state.frame(plan).runs.values())
            .map(|run| state.run(*run))
            .collect();
        runs.sort_by_key(|run| run.number);
        runs.into_iter().map(|run| self.describe_run(run)).collect()
    }

    fn describe_run(&self, run: &Run) -> Value {
        let plan = self.state.goals().proposed_document(run.frame);
        let definition = plan.map(|plan| abridged(&plan["steps"][run.step.as_str()]));
        let step_state = self.state.tree().step_state(run).name;
        let mut entry = json!({"step": run.step, "was": definition, "state": step_state});

        if run.ended_as() == Some(StepEnd::Completed) {
            entry["result"] = abridged(self.state.results().result_of(run));
        } else {
            // A run that was stopped with its plan has no detail of its own.
            let why = run.detail.as_deref().or(self.failure_of(run.frame));
            entry["why"] = why.into();
        }
        let gaps = self.describe_gaps(run);
        if !gaps.is_empty() {
            entry["missing"] = gaps.into();
        }
        entry
    }

    fn failure_of(&self, plan: FrameNo) -> Option<&str> {
        self.state.frame(plan).verdict.as_ref()?.detail.as_deref()
    }

    /// The `for_each` items of the run that got no result.
    fn describe_gaps(&self, run: &Run) -> Vec<Value> {
        let gaps = self.state.tree().unfilled_slots(run).take(MAX_GAPS_SHOWN);
        gaps.filter_map(|(slot, gap)| {
            let item = run.items.as_ref()?.get(slot)?;
            Some(json!({"item": abridged(item), "outcome": gap.outcome, "why": gap.detail}))
        })
        .collect()
    }
}
