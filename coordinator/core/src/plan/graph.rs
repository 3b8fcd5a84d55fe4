//! A plan as a graph of its steps, and that as a Mermaid flowchart.

use super::{Agents, Body, Call, Combine, Plan, Program, Step, Work};
use muster_base::{PlanName, StepName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt::Write;

/// A step, as it is drawn.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    name: StepName,
    kind: NodeKind,
    /// Whom it calls, and how often.
    words: Vec<String>,
    /// The steps beside it that it waits for.
    after: Vec<Edge>,
    /// Whom its `compensate` calls.
    undo: Option<String>,
    needs_approval: bool,
    /// A group's own.
    steps: Vec<Node>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NodeKind {
    Call,
    Value,
    Group,
    Plan,
    Goal,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Edge {
    step: StepName,
    in_condition: bool,
}

impl Plan {
    pub fn graph(&self) -> Vec<Node> {
        nodes(&self.body, "", &|_, _| None)
    }

    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        draw(&self.graph(), "s", 1, &mut lines);
        lines.join("\n")
    }
}

impl Program {
    /// With the steps of each stored plan whose step `has_run`, and of what was `proposed` for each goal.
    /// Both take a step's name with those around it.
    pub fn graph<'p>(
        &'p self,
        has_run: &dyn Fn(&str) -> bool,
        proposed: &dyn Fn(&str) -> Option<&'p Plan>,
    ) -> Vec<Node> {
        let inner = |step: &str, plan: Option<&PlanName>| {
            plan.map_or_else(
                || proposed(step),
                |plan| has_run(step).then(|| self.plan(plan)),
            )
        };
        nodes(&self.root.body, "", &|step, plan| {
            inner(step, plan).map(|plan| &plan.body)
        })
    }
}

fn nodes<'p>(
    body: &Body,
    prefix: &str,
    open: &dyn Fn(&str, Option<&PlanName>) -> Option<&'p Body>,
) -> Vec<Node> {
    let node = |step: &Step| {
        let whole_name = format!("{prefix}{}", step.name);
        let within = |inner: &Body| nodes(inner, &format!("{whole_name}."), open);
        let mut words = Vec::from_iter(
            step.for_each
                .as_ref()
                .map(|list| format!("for each of {}", list.source().unwrap_or("a list"))),
        );
        words.extend(
            step.condition
                .as_ref()
                .and_then(|test| Some(format!("if {}", test.source()?))),
        );
        let mut worker = step;
        if let Work::Repeat(round, repeat) = &step.work {
            let until = repeat
                .until
                .as_ref()
                .and_then(|test| Some(format!(", until {}", test.source()?)));
            words.push(format!(
                "up to {} rounds{}",
                repeat.max,
                until.unwrap_or_default()
            ));
            worker = &round.steps[0];
        }
        let (kind, who, steps) = match &worker.work {
            Work::Group(inner, _) => (NodeKind::Group, None, within(inner)),
            Work::Plan(name, ..) => (
                NodeKind::Plan,
                Some(format!("plan {name}")),
                open(&whole_name, Some(name))
                    .map(within)
                    .unwrap_or_default(),
            ),
            Work::Call(call) => (NodeKind::Call, Some(callees(call)), Vec::new()),
            Work::Goal(round, _) => {
                let model = round.steps[0].call().map(callees).unwrap_or_default();
                (
                    NodeKind::Goal,
                    Some(format!("goal for {model}")),
                    open(&whole_name, None).map(within).unwrap_or_default(),
                )
            }
            Work::Value(_) | Work::Repeat(..) | Work::Proposed => {
                (NodeKind::Value, None, Vec::new())
            }
        };
        Node {
            name: step.name.clone(),
            kind,
            words: who.into_iter().chain(words).collect(),
            after: step
                .after
                .iter()
                .map(|one| Edge {
                    step: one.step.clone(),
                    in_condition: one.in_condition,
                })
                .collect(),
            undo: worker
                .call()
                .and_then(|call| call.undo.as_ref()?.call())
                .map(callees),
            needs_approval: worker.call().is_some_and(|call| call.approval.is_some()),
            steps,
        }
    };
    body.steps.iter().map(node).collect()
}

/// Nodes are named by position, because a step may be called `end`, which is a word of Mermaid's.
fn draw(nodes: &[Node], prefix: &str, depth: usize, lines: &mut Vec<String>) {
    let indent = "    ".repeat(depth);
    let name = |position: usize| format!("{prefix}_{position}");
    for (position, node) in nodes.iter().enumerate() {
        let (id, words) = (
            name(position),
            [&[node.name.to_string()], &node.words[..]].concat(),
        );
        match node.kind {
            NodeKind::Group => {
                lines.push(format!(
                    "{indent}subgraph {id}[\"{}\"]",
                    label(&words, ", ")
                ));
                draw(&node.steps, &id, depth + 1, lines);
                lines.push(format!("{indent}end"));
            }
            NodeKind::Plan | NodeKind::Goal => {
                lines.push(format!("{indent}{id}[[\"{}\"]]", label(&words, "<br/>")))
            }
            NodeKind::Call => lines.push(format!("{indent}{id}[\"{}\"]", label(&words, "<br/>"))),
            NodeKind::Value => {
                lines.push(format!("{indent}{id}([\"{}\"])", label(&words, "<br/>")))
            }
        }
        if let Some(undo) = &node.undo {
            let words = label(&["undo".into(), undo.clone()], "<br/>");
            lines.push(format!("{indent}{id} -.- {id}_undo[/\"{words}\"/]"));
        }
    }
    for (position, node) in nodes.iter().enumerate() {
        for edge in &node.after {
            let arrow = if edge.in_condition { "-.->" } else { "-->" };
            let from = nodes.iter().position(|other| other.name == edge.step);
            lines.extend(
                from.map(|from| format!("{indent}{} {arrow} {}", name(from), name(position))),
            );
        }
    }
}

fn callees(call: &Call) -> String {
    let names = call
        .references()
        .iter()
        .map(|one| one.name.as_str())
        .collect::<Vec<_>>()
        .join(", ");
    let who = match call.agents {
        Agents::Listed(_) if call.kind == muster_base::Kind::Tools => {
            format!("{names}/{}", call.skill.as_deref().unwrap_or_default())
        }
        Agents::Listed(_) => names,
        Agents::Chosen(..) => format!("chosen among {names}"),
        Agents::Offering => format!(
            "all that offer {}",
            call.skill.as_deref().unwrap_or_default()
        ),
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
        muster_base::clip(words, 80)
            .chars()
            .fold(String::new(), |mut text, c| {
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
