//! The schemas of what a plan takes and gives, for its card.

use super::{Combine, Expect, OnFailure, Plan, PlanName, Work};
use serde_json::Value;

/// Which end of a plan a media type describes.
#[derive(Clone, Copy)]
pub enum End {
    Input,
    Output,
}

impl End {
    /// What the media types of all plans start with.
    pub(crate) const FAMILY: &str = "application/vnd.muster.";
    pub fn media_type(self, plan: &PlanName) -> String {
        let end = if matches!(self, Self::Input) {
            "input"
        } else {
            "output"
        };
        format!(
            "{}{}.{end}+json",
            Self::FAMILY,
            plan.as_str().to_ascii_lowercase()
        )
    }
}

impl Plan {
    /// The output has a schema where it is the result of one step, which has been held to that schema.
    pub fn schema_of(&self, end: End) -> Option<&Value> {
        if matches!(end, End::Input) {
            return self.document.get("input");
        }
        let expression = self.document["output"]
            .as_str()?
            .trim()
            .strip_prefix("${{")?
            .strip_suffix("}}")?;
        let name = expression
            .trim()
            .strip_prefix("steps.")?
            .strip_suffix(".result")?;
        // A step that waits for one that may fail can be skipped, and its result is then null.
        let always_runs = self
            .body
            .steps
            .iter()
            .all(|step| step.on_failure == OnFailure::Fail || !self.leads_to(step, name));
        let step = self
            .body
            .steps
            .iter()
            .find(|step| step.name.as_str() == name)
            .filter(|_| always_runs)?;
        let is_one_value = match &step.work {
            Work::Call(call) => {
                matches!(call.combine, Combine::First { .. } | Combine::Vote { .. })
            }
            _ => true,
        };
        let is_held = matches!(step.expect, Expect::Schema(_))
            && step.for_each.is_none()
            && step.condition.is_none();
        (is_one_value && is_held).then(|| &self.document["steps"][name]["expect"])
    }

    /// Whether the step of this name is `earlier`, or waits for it however indirectly.
    fn leads_to(&self, earlier: &super::Step, name: &str) -> bool {
        let (mut reached, mut next) = (vec![&earlier.name], 0);
        while let Some(&one) = reached.get(next) {
            let later = self
                .body
                .steps
                .iter()
                .filter(|step| step.after.iter().any(|before| before.step == *one));
            let new: Vec<_> = later
                .map(|step| &step.name)
                .filter(|later| !reached.contains(later))
                .collect();
            reached.extend(new);
            next += 1;
        }
        reached.iter().any(|step| step.as_str() == name)
    }
}
