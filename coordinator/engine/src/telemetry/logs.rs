//! Log lines about tasks. They hold ids and outcomes, and nothing that a caller or an agent wrote.

use muster_core::machine::{AttemptId, Cancel, Event, EventKind, Outcome, State, TaskEnd};
use tracing::field::display;

/// Logs what an operator may need to act on at `info` or above, and any other event at `debug`.
pub(super) fn log_event(state: &State, event: &Event) {
    let task = display(state.id);
    let plan = state.plan.name.as_str();
    match event.kind {
        EventKind::AttemptEnded {
            attempt,
            outcome,
            escalated: true,
            ..
        } => {
            let message = "a child waits for an operator";
            log_attempt(state, attempt, Some(outcome), message);
        }
        EventKind::AttemptEnded {
            attempt, outcome, ..
        } if !matches!(outcome, Outcome::Accepted | Outcome::Canceled) => {
            log_attempt(state, attempt, Some(outcome), "an attempt was not accepted");
        }
        EventKind::CancelAnswered {
            attempt,
            cancel: Cancel::Refused,
            ..
        } => log_attempt(state, attempt, None, "an agent refused a cancel"),
        EventKind::WatchEnded { attempt, .. } if state.resolutions().is_resolvable(attempt) => {
            log_attempt(state, attempt, None, "work is unresolved");
        }
        EventKind::CommandUnreadable { .. } => {
            let message = "a task is paused, because a command in its inbox cannot be read";
            tracing::error!(task, plan, "{message}");
        }
        EventKind::TaskEnded {
            state: TaskEnd::Failed,
            reason,
            ..
        } => {
            let reason = reason.map(|reason| reason.into_str());
            tracing::info!(task, plan, reason, "a task failed");
        }
        // The macro evaluates these arguments only if the level is enabled.
        _ => tracing::debug!(
            task,
            child = event
                .kind
                .child()
                .map(|no| display(state.ids().child_id(no))),
            "{}",
            stored_name(&event.kind)
        ),
    }
}

fn log_attempt(state: &State, id: AttemptId, outcome: Option<Outcome>, message: &str) {
    let child = state.child(id.child);
    tracing::info!(
        task = %state.id,
        child = %state.ids().child_id(id.child),
        step = state.paths().label(child),
        agent = child.agent.as_str(),
        attempt = id.number,
        outcome = outcome.map(|outcome| outcome.into_str()),
        "{message}"
    );
}

/// The event's name in the ledger, such as `attempt_started`.
fn stored_name(kind: &EventKind) -> String {
    let json = serde_json::json!(kind);
    json["type"].as_str().unwrap_or_default().to_owned()
}
