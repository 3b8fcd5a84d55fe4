//! Events about approvals.

use super::{child_name, time_until};
use muster_core::machine::{ApprovalId, ApprovalNo, Event, EventKind, State};

pub(super) fn describe(state: &State, event: &Event, number: ApprovalNo) -> String {
    let id = ApprovalId(state.id, number);
    let child = child_name(state, state.approval(number).child);
    let approval = format!("approval {id} of {child}");
    match &event.kind {
        EventKind::ApprovalRequested { role, expires, .. } => {
            let due = time_until(event, *expires);
            format!("{approval} is asked of the role `{role}`, due in {due}")
        }
        EventKind::ApprovalGranted { by, .. } => format!("{by} granted {approval}"),
        EventKind::ApprovalDenied { by, .. } => format!("{by} denied {approval}"),
        EventKind::ApprovalExpired { .. } => format!("{approval} has expired"),
        EventKind::ApprovalCanceled { .. } => format!("{approval} is canceled"),
        EventKind::ApprovalSuperseded { .. } => format!("{approval} is superseded"),
        _ => unreachable!("the event is not about an approval"),
    }
}
