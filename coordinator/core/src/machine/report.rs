//! What happened to a task's children.

use super::state::child::{Attempt, Phase};
use super::state::panel::Disagreement;
use super::{
    AttemptId, Cancel, Child, Fate, Outcome, PlanRef, Reason, State, StepPath, TaskEnd, Wait,
};
use a2a_types::{MessageId, Metadata, Part};
use muster_base::{AgentName, clip, json_schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_LISTED: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    pub plan: PlanRef,
    pub complete: bool,
    pub settled: bool,
    pub reason: Option<Reason>,
    pub counts: BTreeMap<Outcome, usize>,
    pub exceptions: Vec<Exception>,
    pub conflicts: Vec<Conflict>,
    pub questions: Vec<Question>,
    /// Those that are pending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<super::Awaited>,
    /// The agents that children wait for.
    #[serde(default, rename = "waitingFor", skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<super::AgentWait>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<super::Pause>,
    pub compensations: Vec<Compensation>,
    pub unresolved: Vec<Exception>,
    /// The task was open in a backup that has been restored, so its original may have done more than this says.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Exception {
    #[serde(flatten)]
    pub place: StepPath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    pub agent: AgentName,
    pub outcome: Outcome,
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancel: Option<Cancel>,
    /// The work was done after all, too late to count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub completed_late: bool,
    /// These three are given for unresolved work, which someone has to look into.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<String>,
    /// The attempt that a resolution names, which is the child's last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub remote_task_id: Option<a2a_types::TaskId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    #[serde(flatten)]
    pub place: StepPath,
    #[serde(flatten)]
    pub over: Disagreement,
}

/// Something that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    /// A reply can name it by this. A wait for a resolution has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub id: Option<MessageId>,
    pub child: String,
    pub attempt: usize,
    #[serde(flatten)]
    pub place: StepPath,
    pub agent: AgentName,
    pub awaits: Wait,
    pub text: String,
    /// The agent's own, whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<json_schemas::Part>")]
    pub parts: Vec<Part>,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    #[schemars(with = "json_schemas::Object")]
    pub metadata: Metadata,
}

/// One undo. It has no outcome while it is under way.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Compensation {
    #[serde(flatten)]
    pub place: StepPath,
    /// The child whose work it undoes, and which attempt of it.
    pub child: String,
    pub attempt: usize,
    pub agent: AgentName,
    pub outcome: Option<Outcome>,
    pub detail: Option<String>,
}

impl State {
    pub fn question(&self, id: AttemptId) -> Question {
        let child = self.child(id.child);
        let (asked, remark) = (
            self.asked(id).map(|(asked, _)| asked),
            self.remark(id).map(|remark| format!(" ({remark})")),
        );
        let text = match asked {
            Some(asked) => clip(&asked.words(), 2000) + &remark.unwrap_or_default(),
            None => format!(
                "Nothing shows whether {} ran at `{}`: {}. An operator can say, with `muster tasks resolve`.",
                self.label(child),
                child.agent,
                child.last_error.as_deref().unwrap_or_default()
            ),
        };
        let message = asked
            .and_then(|asked| asked.status.message.clone())
            .unwrap_or_default();
        Question {
            id: self.question_id(id),
            child: self.child_id(id.child),
            attempt: id.number,
            place: self.place_of(child),
            agent: child.agent.clone(),
            awaits: self.wait_of(id),
            text,
            parts: message.parts,
            metadata: message.metadata,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.ending
            .as_ref()
            .is_some_and(|ending| ending.state == TaskEnd::Completed)
            && self.shortfalls.is_empty()
            && self
                .runs
                .iter()
                .all(|run| run.unfilled == 0 && !run.blocks || run.recheck_for.is_some())
    }

    pub fn report(&self) -> Report {
        let exception = |child: &Child| {
            let is_partial = self.shortfalls.contains_key(&child.number);
            let verdict = child
                .ending()
                .filter(|verdict| verdict.outcome != Outcome::Accepted || is_partial)?;
            let cancel = child.attempts.last().and_then(|attempt| attempt.cancel);
            Some(Exception {
                cancel,
                completed_late: child.late > 0,
                ..self.exception(child, verdict.outcome, verdict.detail.clone())
            })
        };
        let conflict = |(run, slot, over): &(_, usize, Disagreement)| Conflict {
            place: self.place(self.run(*run), Some(*slot)),
            over: over.clone(),
        };
        Report {
            plan: self.plan.clone(),
            complete: self.is_complete(),
            settled: self.settled,
            reason: self.ending.as_ref().and_then(|ending| ending.reason),
            counts: self.counts.clone(),
            exceptions: self
                .workers()
                .filter_map(exception)
                .take(MAX_LISTED)
                .collect(),
            conflicts: self
                .conflicts
                .iter()
                .take(MAX_LISTED)
                .map(conflict)
                .collect(),
            questions: self
                .waits
                .iter()
                .take(MAX_LISTED)
                .map(|id| self.question(id))
                .collect(),
            approvals: self.awaited().take(MAX_LISTED).collect(),
            waiting_for: self.agent_waits(),
            paused: self.pause.clone(),
            compensations: self
                .children
                .iter()
                .filter_map(|child| self.compensation(child))
                .collect(),
            unresolved: self
                .children
                .iter()
                .flat_map(|child| self.unresolved(child))
                .collect(),
            restored: self.is_restored(),
        }
    }

    fn exception(&self, child: &Child, outcome: Outcome, detail: Option<String>) -> Exception {
        let (place, item, agent) = (
            self.place_of(child),
            self.small_item_of(child).cloned(),
            child.agent.clone(),
        );
        Exception {
            place,
            item,
            agent,
            outcome,
            detail,
            cancel: None,
            completed_late: false,
            child: None,
            attempt: None,
            remote_task_id: None,
        }
    }

    fn compensation(&self, undo: &Child) -> Option<Compensation> {
        let AttemptId {
            child: work,
            number: attempt,
        } = undo.undoes?;
        let (outcome, detail) = match undo.cleared {
            Some((true, _)) => (
                Some(Outcome::Accepted),
                Some("an operator says that it happened".to_owned()),
            ),
            _ => (
                undo.ending().map(|ending| ending.outcome),
                undo.ending().and_then(|ending| ending.detail.clone()),
            ),
        };
        let (place, child) = (self.place_of(undo), self.child_id(work));
        Some(Compensation {
            place,
            child,
            attempt,
            agent: undo.agent.clone(),
            outcome,
            detail,
        })
    }

    pub(crate) fn is_unresolved(&self, child: &Child) -> bool {
        !self.unresolved(child).is_empty()
    }

    /// What the child may have done that nobody has confirmed, or that it was to undo and did not.
    fn unresolved(&self, child: &Child) -> Vec<Exception> {
        let entry = |outcome, detail, attempt: Option<&Attempt>| Exception {
            cancel: attempt.and_then(|attempt| attempt.cancel),
            child: Some(self.child_id(child.number)),
            attempt: Some(child.attempts.len()),
            remote_task_id: attempt.and_then(|attempt| attempt.remote.clone()),
            ..self.exception(child, outcome, Some(detail))
        };
        if let Some(AttemptId { child: _, number }) = child.undoes {
            let failure = child
                .ending()
                .filter(|_| !child.is_accepted() && child.cleared.is_none());
            let failed = failure.map(|ending| {
                let how = match ending.outcome {
                    Outcome::Invalid => "gave an answer that does not pass",
                    _ if child.late > 0 => "completed too late to be checked",
                    Outcome::Failed => "failed",
                    _ if child.is_withheld() => "was withheld",
                    _ => "may not have run to its end",
                };
                let why = ending.detail.as_deref().unwrap_or_default();
                entry(
                    ending.outcome,
                    format!("the undo of attempt {number} {how}: {why}"),
                    child.attempts.last(),
                )
            });
            return failed.into_iter().collect();
        }
        // Only an idempotent child tries again after doubt, and its accepted attempt confirms the one effect there is.
        let is_confirmed = child.is_accepted()
            && child
                .attempts
                .last()
                .is_some_and(|last| last.undo.is_none());
        let loose = child
            .attempts
            .iter()
            .zip(1..)
            .filter_map(|(attempt, number)| {
                let (outcome, what) = match attempt.phase {
                    Phase::Closed(Fate::StillRunning) => (
                        attempt.outcome?,
                        "was asked to stop, and was not seen to end",
                    ),
                    Phase::Closed(Fate::InDoubt) if is_confirmed => return None,
                    Phase::Closed(Fate::InDoubt) if attempt.remote.is_some() => (
                        attempt.outcome?,
                        "was taken on, and its agent cannot say what became of it",
                    ),
                    Phase::Closed(Fate::InDoubt) if attempt.outcome == Some(Outcome::Invalid) => (
                        Outcome::Invalid,
                        "got a reply that could not be read, and may still run",
                    ),
                    Phase::Closed(Fate::InDoubt) => {
                        (Outcome::Unknown, "may have arrived, and may still run")
                    }
                    _ => return None,
                };
                Some(entry(
                    outcome,
                    format!("attempt {number} {what}"),
                    Some(attempt),
                ))
            });
        loose.collect()
    }
}
