//! Log lines about tasks. They hold ids and outcomes, and nothing that a caller or an agent wrote.

use muster_core::machine::{AttemptId, Cancel, Event, EventKind, Outcome, State, TaskEnd};
use tracing::field::display;

pub(super) fn tell(state: &State, Event { kind: fact, .. }: &Event) {
    let (task, plan) = (display(state.id), state.plan.name.as_str());
    let about = |AttemptId {
                     child,
                     number: attempt,
                 }: AttemptId,
                 outcome: Option<&str>,
                 words: &str| {
        let (step, agent) = (
            state.label(state.child(child)),
            state.child(child).agent.as_str(),
        );
        tracing::info!(task, child = %state.child_id(child), step, agent, attempt, outcome, "{words}");
    };
    match *fact {
        EventKind::AttemptEnded {
            attempt,
            outcome,
            escalated: true,
            ..
        } => about(
            attempt,
            Some(outcome.into_str()),
            "a child waits for an operator",
        ),
        EventKind::AttemptEnded {
            attempt, outcome, ..
        } if ![Outcome::Accepted, Outcome::Canceled].contains(&outcome) => about(
            attempt,
            Some(outcome.into_str()),
            "an attempt was not accepted",
        ),
        EventKind::CancelAnswered {
            attempt,
            cancel: Cancel::Refused,
            ..
        } => about(attempt, None, "an agent refused a cancel"),
        EventKind::WatchEnded { attempt, .. } if state.is_resolvable(attempt) => {
            about(attempt, None, "work is unresolved")
        }
        EventKind::CommandUnreadable { .. } => {
            tracing::error!(
                task,
                plan,
                "a task is paused, because a command in its inbox cannot be read"
            )
        }
        EventKind::TaskEnded {
            state: TaskEnd::Failed,
            reason,
            ..
        } => {
            tracing::info!(
                task,
                plan,
                reason = reason.map(|reason| reason.into_str()),
                "a task failed"
            )
        }
        _ => tracing::debug!(
            task,
            child = fact.child().map(|child| display(state.child_id(child))),
            "{}",
            serde_json::json!(fact)["type"].as_str().unwrap_or_default()
        ),
    }
}
