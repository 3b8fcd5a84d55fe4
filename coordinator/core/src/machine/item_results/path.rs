//! Checks that a path such as `each.size` names a step of a task's plan.

use crate::plan::{Body, Program, Step, Work};
use muster_base::did_you_mean;

/// An error says what is wrong, and offers the nearest path.
pub fn check_step_path(program: &Program, step_path: &str) -> Result<(), String> {
    let mut body = Some(&program.root.body);
    let mut prefix = String::new();
    for name in step_path.split('.') {
        let steps = body.map_or(&[][..], |body| &body.steps);
        let Some(step) = steps.iter().find(|step| step.name.as_str() == name) else {
            return Err(format!(
                "plan `{}` has no step `{step_path:.200}`; {}",
                program.root.name,
                hint(program, steps, &prefix, name)
            ));
        };
        body = steps_inside(program, step);
        prefix = format!("{prefix}{name}.");
    }
    Ok(())
}

/// A goal has none, because its steps are not in the plan.
fn steps_inside<'a>(program: &'a Program, step: &'a Step) -> Option<&'a Body> {
    match &step.work {
        Work::Group(body, _) => Some(body),
        Work::Plan(name, ..) => Some(&program.plan(name).body),
        Work::Repeat(round, _) => steps_inside(program, round.steps.first()?),
        _ => None,
    }
}

/// `steps` are those that `wrong` was looked for among, and `prefix` is the path to them.
fn hint(program: &Program, steps: &[Step], prefix: &str, wrong: &str) -> String {
    if steps.is_empty() {
        return format!("`{}` has no steps inside it", prefix.trim_end_matches('.'));
    }
    let holds_it = |step: &&Step| {
        let inner = steps_inside(program, step).map_or(&[][..], |body| &body.steps);
        inner.iter().any(|inner| inner.name.as_str() == wrong)
    };
    match steps.iter().find(holds_it) {
        Some(group) => format!("did you mean `{prefix}{}.{wrong}`?", group.name),
        None => {
            let paths = steps.iter().map(|step| format!("{prefix}{}", step.name));
            let paths: Vec<_> = paths.collect();
            did_you_mean(
                &format!("{prefix}{wrong}"),
                paths.iter().map(String::as_str),
            )
        }
    }
}
