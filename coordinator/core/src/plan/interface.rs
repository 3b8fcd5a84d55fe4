//! The schemas and media types of a plan's input and output, which Muster's card publishes.

use super::{Combine, Expect, OnFailure, Plan, PlanName, Step, Work};
use serde_json::Value;

/// Selects a plan's input or its output.
#[derive(Clone, Copy)]
pub enum PlanSide {
    Input,
    Output,
}

impl PlanSide {
    /// What the media types of all plans start with.
    pub(crate) const MEDIA_TYPE_PREFIX: &str = "application/vnd.muster.";

    /// For example, `application/vnd.muster.review.input+json`.
    pub fn media_type(self, plan: &PlanName) -> String {
        let side = match self {
            Self::Input => "input",
            Self::Output => "output",
        };
        let plan = plan.as_str().to_ascii_lowercase();
        format!("{}{plan}.{side}+json", Self::MEDIA_TYPE_PREFIX)
    }
}

impl Plan {
    /// The JSON Schema of the plan's input or output, if it has one.
    pub fn schema_of(&self, side: PlanSide) -> Option<&Value> {
        match side {
            PlanSide::Input => self.document.get("input"),
            PlanSide::Output => self.output_schema(),
        }
    }

    /// A plan does not declare a schema for its output. The output has one only if it is always the
    /// result of one step, and that result was checked against a schema.
    fn output_schema(&self) -> Option<&Value> {
        let name = self.output_step_name()?;
        let steps = &self.body.steps;
        let step = steps.iter().find(|step| step.name.as_str() == name)?;
        // A step that waits for one that may fail can be skipped, and its result is then null.
        let may_be_skipped = step.condition.is_some()
            || steps
                .iter()
                .any(|other| other.on_failure != OnFailure::Fail && self.leads_to(other, name));
        let combines_results = match &step.work {
            Work::Call(call) => matches!(call.combine, Combine::Collect | Combine::Merge),
            _ => false,
        };
        let is_one_value = step.for_each.is_none() && !combines_results;
        let has_schema = matches!(step.expect, Expect::Schema(_));
        (has_schema && is_one_value && !may_be_skipped)
            .then(|| &self.document["steps"][name]["expect"])
    }

    /// The `NAME`, if the plan's `output` has the form `${{ steps.NAME.result }}`.
    fn output_step_name(&self) -> Option<&str> {
        let output = self.document["output"].as_str()?.trim();
        let expression = output.strip_prefix("${{")?.strip_suffix("}}")?.trim();
        expression.strip_prefix("steps.")?.strip_suffix(".result")
    }

    /// Whether the step called `name` is `earlier`, or waits for it directly or indirectly.
    fn leads_to(&self, earlier: &Step, name: &str) -> bool {
        let mut reached = vec![&earlier.name];
        let mut next = 0;
        while let Some(&current) = reached.get(next) {
            for step in &self.body.steps {
                let waits = step
                    .dependencies
                    .iter()
                    .any(|dependency| dependency.step == *current);
                if waits && !reached.contains(&&step.name) {
                    reached.push(&step.name);
                }
            }
            next += 1;
        }
        reached.iter().any(|step| step.as_str() == name)
    }
}
