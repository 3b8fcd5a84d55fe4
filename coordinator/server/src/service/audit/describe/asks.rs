//! The questions of `ask` steps, and the replies to them.

use super::by_whom;
use muster_core::machine::{Event, EventKind, Outcome, State, WaitKind, WaitNo};

pub(super) fn is_ask(state: &State, number: WaitNo) -> bool {
    state.step_waits().get(number).kind == WaitKind::Question
}

pub(super) fn describe(state: &State, event: &Event, number: WaitNo) -> String {
    let question = state.reports().question(number);
    let step = format!("`{}`", question.step_path);
    match &event.kind {
        EventKind::ReplyAccepted { by, .. } => {
            format!("{step} is given a reply{}", by_whom(by.as_ref()))
        }
        EventKind::ReplyRejected { by, .. } => {
            format!("{step} rejected a reply{}", by_whom(by.as_ref()))
        }
        EventKind::WaitEnded { outcome, .. } => match outcome {
            Outcome::Accepted => format!("{step} has its answer"),
            _ => format!("{step} {outcome}"),
        },
        EventKind::CallerAsked { earlier: None, .. } => format!("{step} asks: {}", question.text),
        _ => format!("{step} keeps its reply from earlier"),
    }
}
