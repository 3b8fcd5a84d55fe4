//! The rule on the questions of `ask` steps.

use super::RuleResult;
use crate::machine::{EventKind, Outcome, WaitNo};
use crate::simulation::seeded::chaos::ChaosWorld;
use crate::simulation::seeded::plans::{GeneratedPlan, N_LIMIT, data_of};
use muster_base::Moment;
use serde_json::Value;
use std::collections::BTreeMap;

/// What the events so far show of an open question.
struct Asked<'a> {
    /// When the plan says that it times out.
    deadline: Option<Moment>,
    replies: usize,
    accepted: Option<&'a Value>,
}

/// A reply is recorded once, by the question that it was for. It is accepted exactly if it is
/// valid, and is then the result. No question times out early, takes a late reply, or outlasts its
/// task.
pub(super) fn check(plan: &GeneratedPlan, world: &ChaosWorld<'_>) -> RuleResult {
    let mut open = BTreeMap::<WaitNo, Asked<'_>>::new();
    for event in &world.ledger {
        match &event.kind {
            EventKind::CallerAsked {
                wait,
                run,
                earlier: None,
                ..
            } => {
                let spec = &plan.waits[world.state.run(*run).step.as_str()];
                let asked = Asked {
                    deadline: spec.signal_deadline.map(|length| event.at + length),
                    replies: 0,
                    accepted: None,
                };
                open.insert(*wait, asked);
            }
            EventKind::ReplyAccepted { wait, payload, .. }
            | EventKind::ReplyRejected { wait, payload, .. } => {
                let asked = open.get_mut(wait).ok_or("a closed question got a reply")?;
                let reply = payload.reply.as_deref().ok_or("a reply was not stored")?;
                let is_in_time = asked.deadline.is_none_or(|time| event.at < time);
                ensure!(is_in_time, "{wait:?} took a reply after its deadline");
                asked.replies += 1;
                let id = reply.message_id.as_str();
                let question = format!("{}.{}.", wait.0, asked.replies);
                ensure!(id.starts_with(&question), "{id} answered {question}");

                let is_valid = data_of(reply)["n"].as_u64().is_some_and(|n| n < N_LIMIT);
                let is_accepted = matches!(event.kind, EventKind::ReplyAccepted { .. });
                ensure!(is_valid == is_accepted, "{id} was misjudged");
                asked.accepted = is_valid.then(|| data_of(reply));
            }
            EventKind::WaitEnded {
                wait,
                outcome,
                payload,
                ..
            } => {
                let Some(asked) = open.remove(wait) else {
                    continue;
                };
                ensure!(
                    payload.result.as_deref() == asked.accepted
                        && (*outcome == Outcome::Accepted) == asked.accepted.is_some(),
                    "{wait:?} ended with {payload:?}, after the reply {:?}",
                    asked.accepted
                );
                let detail = payload.detail.as_deref().unwrap_or_default();
                let is_due = asked.deadline.is_some_and(|time| time <= event.at);
                ensure!(
                    is_due || !detail.starts_with("no reply"),
                    "{wait:?} timed out early"
                );
            }
            EventKind::TaskEnded { .. } => {
                ensure!(open.is_empty(), "{:?} outlasted the task", open.keys());
            }
            _ => {}
        }
    }
    Ok(())
}
