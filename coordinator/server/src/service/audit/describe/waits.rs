//! Sleeps, the delays between rounds, and waits for signals.

use muster_base::clip;
use muster_core::machine::{Event, EventKind, Outcome, State, WaitKind, WaitNo};

const MAX_WAITS_NAMED: usize = 3;
const MAX_REJECTION_CHARS: usize = 200;

pub(super) fn describe(state: &State, event: &Event, number: WaitNo) -> String {
    let wait = state.step_waits().get(number);
    let described = state.step_waits().describe(wait);
    let step = format!("`{}`", described.step_path);
    match &event.kind {
        EventKind::SignalRejected { signal, by, .. } => {
            format!("{step} rejected the signal {signal} from {by}, and goes on waiting")
        }
        EventKind::WaitEnded {
            signal: Some(signal),
            by: Some(by),
            ..
        } => format!("{step} got the signal {signal} from {by}"),
        EventKind::WaitEnded { outcome, .. } => match outcome {
            Outcome::Accepted => format!("{step} woke up"),
            _ => format!("{step} {outcome}"),
        },
        _ if !wait.is_reused => described.to_string(),
        _ if wait.kind == WaitKind::Signal => format!("{step} keeps its signal from earlier"),
        _ => format!("{step} has slept already, in the earlier task"),
    }
}

/// What the oldest of the open waits are for, and until when. `None` if there are none.
pub(super) fn summary(state: &State) -> Option<String> {
    let open = state.step_waits().open();
    let unnamed = open.len().saturating_sub(MAX_WAITS_NAMED);
    let mut clauses = Vec::new();
    for wait in open.take(MAX_WAITS_NAMED) {
        let wait = state.step_waits().describe(wait);
        clauses.push(match &wait.last_rejection {
            Some(why) => format!(
                "{wait} (one was rejected, because {})",
                clip(why, MAX_REJECTION_CHARS)
            ),
            None => wait.to_string(),
        });
    }
    if unnamed > 0 {
        clauses.push(format!("and {unnamed} more"));
    }
    (!clauses.is_empty()).then(|| clauses.join("; "))
}
