//! Events about the task as a whole, and about the agents that it uses.

use super::{UNREADABLE_COMMAND, by_whom, time_until};
use muster_core::machine::{Event, EventKind, State, TaskEnd};

pub(super) fn describe_task(state: &State, event: &Event) -> String {
    match &event.kind {
        EventKind::TaskCreated {
            plan,
            caller,
            deadline,
            ..
        } => {
            let caller = caller.as_str();
            let digest = plan.digest.to_string();
            let origin = describe_origin(state);
            let due = time_until(event, state.deadline().min(*deadline));
            format!(
                "{caller} asked for plan `{}` ({digest:.19}…){origin}, due in {due}",
                plan.name
            )
        }
        EventKind::TaskPaused { by } => format!("{by} paused the task"),
        EventKind::TaskResumed { by } => format!("{by} resumed the task"),
        EventKind::CommandUnreadable { .. } => format!(
            "the task is paused, because {UNREADABLE_COMMAND}; `muster tasks resume {}` lets it go \
             on",
            state.id
        ),
        EventKind::Claimed { epoch, .. } => format!("resumed by a new owner, in epoch {epoch}"),
        EventKind::LookEnded => {
            "its children have been looked at, so deadlines count again".to_owned()
        }
        EventKind::Restored => {
            "restored from a backup, so what was done after the copy is not known".to_owned()
        }
        EventKind::ReplyTurnedAway { by } => format!(
            "a reply{} was turned away, since it may have been for a withdrawn question",
            by_whom(by.as_ref())
        ),
        EventKind::TaskEnded {
            state: end, reason, ..
        } => match reason {
            Some(reason) if *end != TaskEnd::Canceled => format!("task {end} ({reason})"),
            _ => format!("task {end}"),
        },
        EventKind::Superseded {
            redrive,
            wholly,
            children,
        } => {
            let unresolved = muster_base::counted(children.len(), "child");
            let settled = format!("has settled the unresolved work of {unresolved}");
            let completed = "has completed in this task's place";
            match (wholly, children.is_empty()) {
                (true, true) => format!("the redrive {redrive} {completed}"),
                (true, false) => format!("the redrive {redrive} {completed}, and {settled}"),
                (false, _) => format!("the redrive {redrive} {settled}"),
            }
        }
        EventKind::TaskSettled => "task settled".to_owned(),
        _ => unreachable!("the event is not about the task as a whole"),
    }
}

/// Clauses that say whether the task is a redrive, and in which version of A2A it was asked for.
fn describe_origin(state: &State) -> String {
    let mut clauses = String::new();
    if let Some(old) = state.redrive().earlier_task() {
        let by = by_whom(state.redrive().requesters().last());
        clauses += &format!(", as a redrive of {old}{by}");
        if state.redrive().has_new_input() {
            clauses += ", with a new input";
        }
    }
    if let Some(version) = state.request.protocol {
        clauses += &format!(", over A2A {version}");
    }
    clauses
}

pub(super) fn describe_agent(event: &Event) -> String {
    match &event.kind {
        EventKind::AgentHeld { agent, until, .. } => match until {
            None => format!("work for `{agent}` is held"),
            Some(until) => format!(
                "work for `{agent}` is held from {:.0} until {:.0}",
                event.at.timestamp(),
                until.timestamp()
            ),
        },
        EventKind::AgentReleased { agent } => format!("work for `{agent}` goes on"),
        EventKind::AgentRepinned { agent, pin } => {
            format!(
                "work for `{agent}` goes on, under the pin of registry record {}",
                pin.0
            )
        }
        EventKind::AgentRefusesContexts { agent, .. } => {
            format!("`{agent}` takes no `contextId`, so later messages go without one")
        }
        _ => unreachable!("the event is not about an agent"),
    }
}
