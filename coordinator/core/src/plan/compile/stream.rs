//! Passes a group's `stream` on to the steps inside it.

use crate::plan::{Expect, Step, Work};
use muster_base::CalleeKind;

/// Gives `stream` to the steps of a group, at any depth, that do not have the key themselves. A
/// step that expects a schema is left out, since its answer is not meant for people.
pub(super) fn pass_on(stream: bool, work: &mut Work) {
    let (Work::Group(body, _) | Work::Repeat(body, _)) = work else {
        return;
    };
    for step in &mut body.steps {
        if step.stream.is_none() && speaks_to_people(step) {
            step.stream = Some(stream);
            pass_on(stream, &mut step.work);
        }
    }
}

fn speaks_to_people(step: &Step) -> bool {
    match &step.work {
        Work::Call(call) => {
            call.kind != CalleeKind::Tools && !matches!(step.expect, Expect::Schema(_))
        }
        Work::Group(..) | Work::Repeat(..) | Work::Plan(..) => true,
        Work::Sleep(_) | Work::Signal(_) | Work::Ask(_) => false,
        Work::Value(_) | Work::Fail(_) | Work::Goal(..) | Work::Proposed => false,
    }
}
