//! Finds steps by their paths, as reports write them: `review.score` is the step `score` in the
//! group or the stored plan `review`. The steps that a goal's model proposes have none here.

use crate::plan::{Body, Call, Program, Step, Work};

/// Plans that each run the next one twice have more paths than could ever be listed.
const MAX_LISTED_STEPS: usize = 10_000;

/// The key that shows that a call changes something, if it has one.
pub(super) fn guard_of(call: &Call) -> Option<&'static str> {
    if call.approval.is_some() {
        Some("approval")
    } else {
        call.undo.as_ref().map(|_| "compensate")
    }
}

pub(super) fn step_at<'a>(program: &'a Program, path: &str) -> Option<&'a Step> {
    let mut body = Some(&program.root.body);
    let mut found = None;
    for name in path.split('.') {
        let step = body?.steps.iter().find(|step| step.name.as_str() == name)?;
        let step = without_repeat(step);
        body = inner_steps(program, step);
        found = Some(step);
    }
    found
}

/// Each call, with its path, the outermost first.
pub(super) fn call_steps(program: &Program) -> Vec<(String, &Call)> {
    let with_path = |outer: &str, step| {
        let step = without_repeat(step);
        (format!("{outer}{}", step.name), step)
    };
    let top = program.root.body.steps.iter();
    let mut steps: Vec<_> = top.map(|step| with_path("", step)).collect();
    let mut next = 0;
    while next < steps.len() && steps.len() < MAX_LISTED_STEPS {
        let (path, step) = &steps[next];
        if let Some(body) = inner_steps(program, step) {
            let outer = format!("{path}.");
            steps.extend(body.steps.iter().map(|inner| with_path(&outer, inner)));
        }
        next += 1;
    }
    let steps = steps.into_iter();
    steps
        .filter_map(|(path, step)| Some((path, step.call()?)))
        .collect()
}

/// A step with `repeat` compiles to two, of which the inner one does the work.
fn without_repeat(step: &Step) -> &Step {
    match &step.work {
        Work::Repeat(round, _) => &round.steps[0],
        _ => step,
    }
}

fn inner_steps<'a>(program: &'a Program, step: &'a Step) -> Option<&'a Body> {
    match &step.work {
        Work::Group(body, _) => Some(body),
        Work::Plan(name, ..) => Some(&program.plan(name).body),
        _ => None,
    }
}
