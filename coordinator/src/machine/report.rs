//! What happened to a task's children.

use super::panel::Disagreement;
use super::state::Phase;
use super::{AttemptId, Cancel, Child, Fate, Outcome, PlanRef, Reason, State, TaskEnd};
use crate::base::{AgentName, StepName};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_EXCEPTIONS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub plan: PlanRef,
    pub complete: bool,
    pub settled: bool,
    pub reason: Option<Reason>,
    pub counts: BTreeMap<Outcome, usize>,
    pub exceptions: Vec<Exception>,
    pub conflicts: Vec<Conflict>,
    pub questions: Vec<Question>,
    /// No plan key can fill this yet. It is here so that the report's shape stays as it is when one does.
    compensations: Vec<Value>,
    pub unresolved: Vec<Exception>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Exception {
    pub step: StepName,
    pub index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    pub agent: AgentName,
    pub outcome: Outcome,
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel: Option<Cancel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_task_id: Option<a2a_types::TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Conflict {
    pub step: StepName,
    pub index: Option<usize>,
    #[serde(flatten)]
    pub over: Disagreement,
}

/// Something that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Question {
    pub child: String,
    pub step: StepName,
    pub index: Option<usize>,
    pub agent: AgentName,
    pub text: String,
}

impl State {
    pub(crate) fn question(&self, id: AttemptId) -> Question {
        let child = self.child(id.0);
        let text = format!(
            "Nothing shows whether {} ran at `{}`: {}. An operator can say, with `muster tasks resolve`.",
            self.label(child),
            child.agent,
            child.last_error.as_deref().unwrap_or_default()
        );
        let (step, agent) = (self.run(child.run).step.clone(), child.agent.clone());
        Question { child: self.child_id(id.0), step, index: self.index_of(child), agent, text }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.state == TaskEnd::Completed)
            && self.runs.iter().all(|run| run.unfilled == 0 && !run.blocks)
    }

    pub(crate) fn report(&self) -> Report {
        let exception = |child: &Child| {
            let verdict = child.ending().filter(|verdict| verdict.outcome != Outcome::Accepted)?;
            let cancel = child.attempts.last().and_then(|attempt| attempt.cancel);
            Some(Exception { cancel, ..self.exception(child, verdict.outcome, verdict.detail.clone()) })
        };
        let conflict = |(run, slot, over): &(_, usize, Disagreement)| {
            let run = self.run(*run);
            Conflict { step: run.step.clone(), index: run.items.as_ref().map(|_| *slot), over: over.clone() }
        };
        Report {
            plan: self.plan.clone(),
            complete: self.is_complete(),
            settled: self.settled,
            reason: self.ending.as_ref().and_then(|ending| ending.reason),
            counts: self.counts.clone(),
            exceptions: self.children.iter().filter_map(exception).take(MAX_EXCEPTIONS).collect(),
            conflicts: self.conflicts.iter().take(MAX_EXCEPTIONS).map(conflict).collect(),
            questions: self.escalations.iter().map(|id| self.question(*id)).collect(),
            compensations: Vec::new(),
            unresolved: self.children.iter().flat_map(|child| self.unresolved(child)).collect(),
        }
    }

    fn exception(&self, child: &Child, outcome: Outcome, detail: Option<String>) -> Exception {
        let (step, agent) = (self.run(child.run).step.clone(), child.agent.clone());
        let (index, item) = (self.index_of(child), self.small_item_of(child).cloned());
        Exception { step, index, item, agent, outcome, detail, cancel: None, remote_task_id: None }
    }

    /// The child's attempts that may have had an effect which nobody has confirmed.
    fn unresolved<'a>(&'a self, child: &'a Child) -> impl Iterator<Item = Exception> {
        // Only an idempotent child tries again after doubt, and its accepted attempt confirms the one effect there is.
        let confirmed = child.verdict.as_ref().is_some_and(|verdict| verdict.outcome == Outcome::Accepted);
        child.attempts.iter().zip(1..).filter_map(move |(attempt, number)| {
            let (outcome, what) = match attempt.phase {
                Phase::Closed(Fate::StillRunning) => (attempt.outcome?, "was asked to stop, and was not seen to end"),
                Phase::Closed(Fate::InDoubt) if confirmed => return None,
                Phase::Closed(Fate::InDoubt) if attempt.remote.is_some() => {
                    (attempt.outcome?, "was taken on, and then forgotten")
                }
                Phase::Closed(Fate::InDoubt) if attempt.outcome == Some(Outcome::Invalid) => {
                    (Outcome::Invalid, "got a reply that could not be read, and may still run")
                }
                Phase::Closed(Fate::InDoubt) => (Outcome::Unknown, "may have arrived, and may still run"),
                _ => return None,
            };
            let exception = self.exception(child, outcome, Some(format!("attempt {number} {what}")));
            Some(Exception { cancel: attempt.cancel, remote_task_id: attempt.remote.clone(), ..exception })
        })
    }
}
