//! Draws a plan as a Mermaid flowchart.

use super::{Agents, Body, Call, Combine, Plan, Step, Work};
use std::fmt::Write;

impl Plan {
    pub(crate) fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        draw(&self.body, "s", 1, &mut lines);
        lines.join("\n")
    }
}

/// Nodes are named by position, because a step may be called `end`, which is a word of Mermaid's.
fn draw(body: &Body, prefix: &str, depth: usize, lines: &mut Vec<String>) {
    let indent = "    ".repeat(depth);
    let node = |position: usize| format!("{prefix}_{position}");
    for (position, step) in body.steps.iter().enumerate() {
        let (id, mut words) = (node(position), vec![step.name.to_string()]);
        words.extend(step.for_each.as_ref().map(|list| format!("for each of {}", list.source().unwrap_or("a list"))));
        words.extend(step.condition.as_ref().and_then(|test| Some(format!("if {}", test.source()?))));
        let mut work = &step.work;
        if let Work::Repeat(round, repeat) = work {
            let until = repeat.until.as_ref().and_then(|test| Some(format!(", until {}", test.source()?)));
            words.push(format!("up to {} rounds{}", repeat.max, until.unwrap_or_default()));
            work = &round.steps[0].work;
        }
        match work {
            Work::Group(inner, _) => {
                lines.push(format!("{indent}subgraph {id}[\"{}\"]", label(&words, ", ")));
                draw(inner, &id, depth + 1, lines);
                lines.push(format!("{indent}end"));
            }
            Work::Plan(name, ..) => {
                words.insert(1, format!("plan {name}"));
                lines.push(format!("{indent}{id}[[\"{}\"]]", label(&words, "<br/>")));
            }
            Work::Call(call) => {
                words.insert(1, callees(call));
                lines.push(format!("{indent}{id}[\"{}\"]", label(&words, "<br/>")));
                if let Some(undo) = call.undo.as_ref().and_then(Step::call) {
                    let words = label(&["undo".into(), callees(undo)], "<br/>");
                    lines.push(format!("{indent}{id} -.- {id}_undo[/\"{words}\"/]"));
                }
            }
            Work::Value(_) | Work::Repeat(..) => lines.push(format!("{indent}{id}([\"{}\"])", label(&words, "<br/>"))),
        }
    }
    for (position, step) in body.steps.iter().enumerate() {
        for dependency in &step.after {
            let arrow = if dependency.in_condition { "-.->" } else { "-->" };
            let from = body.steps.iter().position(|other| other.name == dependency.step);
            lines.extend(from.map(|from| format!("{indent}{} {arrow} {}", node(from), node(position))));
        }
    }
}

fn callees(call: &Call) -> String {
    let names = call.references().iter().map(|one| one.name.as_str()).collect::<Vec<_>>().join(", ");
    let who = match call.agents {
        Agents::Listed(_) => names,
        Agents::Chosen(..) => format!("chosen among {names}"),
        Agents::Offering => format!("all that offer {}", call.skill.as_deref().unwrap_or_default()),
        Agents::Same => "the same agent".to_owned(),
    };
    match call.combine {
        Combine::First { hedge: None } => who,
        Combine::First { .. } => format!("hedge: {who}"),
        Combine::Collect => format!("collect: {who}"),
        Combine::Vote { .. } => format!("vote: {who}"),
        Combine::Merge => format!("merge: {who}"),
    }
}

/// Whatever Mermaid, Markdown or HTML could take for its own is written as an entity.
fn label(words: &[String], between: &str) -> String {
    let escape = |words: &String| {
        crate::base::clip(words, 80).chars().fold(String::new(), |mut text, c| {
            if c.is_alphanumeric() || " .,:_-=!?()+/'…".contains(c) {
                text.push(c);
            } else {
                let _ = write!(text, "#{};", c as u32);
            }
            text
        })
    };
    words.iter().map(escape).collect::<Vec<_>>().join(between)
}
