//! Describes a plan as a graph of its steps, for the console, and draws that graph as a Mermaid
//! flowchart.

use super::{Agents, Body, Call, Combine, Plan, Program, Step, Template, Work};
use muster_base::{PlanName, StepName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt::Write;

const MAX_LABEL_LINE_CHARS: usize = 80;

/// A step, as it is drawn.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Node")]
pub struct GraphNode {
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
    steps: Vec<GraphNode>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NodeKind {
    Call,
    Value,
    Group,
    Plan,
    Goal,
    Sleep,
    Signal,
    Ask,
    Fail,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Edge {
    step: StepName,
    in_condition: bool,
}

impl Plan {
    /// The plan's own steps. A stored plan or a goal is one node, with no steps inside.
    pub fn graph(&self) -> Vec<GraphNode> {
        nodes(&self.body, "", &|_, _| None)
    }

    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        draw(&self.graph(), "s", 1, &mut lines);
        lines.join("\n")
    }
}

impl Program {
    /// The graph of a task. It also has the steps of each stored plan whose step `has_run`, and of
    /// the plan that was `proposed` for each goal. Both callbacks take a step's full name, such as
    /// `review.draft`.
    pub fn graph<'p>(
        &'p self,
        has_run: &dyn Fn(&str) -> bool,
        proposed: &dyn Fn(&str) -> Option<&'p Plan>,
    ) -> Vec<GraphNode> {
        nodes(&self.root.body, "", &|full_name, stored_plan| {
            let plan = match stored_plan {
                Some(name) => has_run(full_name).then(|| self.plan(name)),
                None => proposed(full_name),
            };
            plan.map(|plan| &plan.body)
        })
    }
}

/// Gives the steps to show inside a step, if any. It takes the step's full name, and the name of
/// the stored plan that the step runs, which is `None` for a goal.
type Expand<'f, 'p> = &'f dyn Fn(&str, Option<&PlanName>) -> Option<&'p Body>;

fn nodes(body: &Body, prefix: &str, expand: Expand<'_, '_>) -> Vec<GraphNode> {
    body.steps
        .iter()
        .map(|step| node(step, prefix, expand))
        .collect()
}

fn node(step: &Step, prefix: &str, expand: Expand<'_, '_>) -> GraphNode {
    let full_name = format!("{prefix}{}", step.name);
    // A step with `repeat` is drawn as the step that it repeats.
    let drawn = match &step.work {
        Work::Repeat(round, _) => &round.steps[0],
        _ => step,
    };
    let mut words = Vec::new();
    let mut inner_body = None;
    let kind = match &drawn.work {
        Work::Group(body, _) => {
            inner_body = Some(body);
            NodeKind::Group
        }
        Work::Plan(name, ..) => {
            words.push(format!("plan {name}"));
            inner_body = expand(&full_name, Some(name));
            NodeKind::Plan
        }
        Work::Call(call) => {
            words.push(describe_callees(call));
            NodeKind::Call
        }
        Work::Goal(round, _) => {
            let model = round.steps[0]
                .call()
                .map(describe_callees)
                .unwrap_or_default();
            words.push(format!("goal for {model}"));
            inner_body = expand(&full_name, None);
            NodeKind::Goal
        }
        Work::Sleep(time) => {
            words.push(format!("sleep {}", time.describe()));
            NodeKind::Sleep
        }
        Work::Signal(signal) => {
            words.push(format!("signal {}", signal.name));
            if let Some(deadline) = &signal.deadline {
                words.push(format!("deadline {}", deadline.describe()));
            }
            NodeKind::Signal
        }
        Work::Ask(ask) => {
            words.push("ask the caller".into());
            if let Some(deadline) = &ask.deadline {
                words.push(format!("deadline {}", deadline.describe()));
            }
            NodeKind::Ask
        }
        Work::Fail(_) => {
            words.push("fail".into());
            NodeKind::Fail
        }
        Work::Value(_) | Work::Repeat(..) | Work::Proposed => NodeKind::Value,
    };
    words.extend(describe_control_flow(step));
    let edges = step.dependencies.iter().map(|dependency| Edge {
        step: dependency.step.clone(),
        in_condition: dependency.in_condition,
    });
    GraphNode {
        name: step.name.clone(),
        kind,
        words,
        after: edges.collect(),
        undo: drawn.undo().and_then(Step::call).map(describe_callees),
        needs_approval: drawn.call().is_some_and(|call| call.approval.is_some()),
        steps: inner_body.map_or_else(Vec::new, |body| {
            nodes(body, &format!("{full_name}."), expand)
        }),
    }
}

/// A line for each of the step's `for_each`, `if` and `repeat`.
fn describe_control_flow(step: &Step) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(list) = &step.for_each {
        lines.push(format!("for each of {}", list.source().unwrap_or("a list")));
    }
    if let Some(condition) = step.condition.as_ref().and_then(Template::source) {
        lines.push(format!("if {condition}"));
    }
    if let Work::Repeat(_, repeat) = &step.work {
        lines.push(match repeat.until.as_ref().and_then(Template::source) {
            Some(until) => format!("up to {} rounds, until {until}", repeat.max),
            None => format!("up to {} rounds", repeat.max),
        });
        if let Some(delay) = &repeat.delay {
            lines.push(format!("delay {}", delay.describe()));
        }
    }
    lines
}

fn describe_callees(call: &Call) -> String {
    let names: Vec<_> = call
        .references()
        .iter()
        .map(|reference| reference.name.as_str())
        .collect();
    let names = names.join(", ");
    let skill = call.skill.as_deref().unwrap_or_default();
    let callees = match call.agents {
        Agents::Listed(_) if call.kind == muster_base::CalleeKind::Tools => {
            format!("{names}/{skill}")
        }
        Agents::Listed(_) => names,
        Agents::Chosen(..) => format!("chosen among {names}"),
        Agents::Offering => format!("all that offer {skill}"),
        Agents::Same => "the same agent".to_owned(),
    };
    match call.combine {
        Combine::First { hedge: None } => callees,
        Combine::First { .. } => format!("hedge: {callees}"),
        Combine::Collect => format!("collect: {callees}"),
        Combine::Vote { .. } => format!("vote: {callees}"),
        Combine::Merge => format!("merge: {callees}"),
    }
}

/// Appends the Mermaid lines for these nodes and the edges between them. A node's id is its
/// position and not its name, because a step may be called `end`, which is a keyword in Mermaid.
fn draw(nodes: &[GraphNode], id_prefix: &str, depth: usize, lines: &mut Vec<String>) {
    let indent = "    ".repeat(depth);
    let id_at = |position: usize| format!("{id_prefix}_{position}");
    for (position, node) in nodes.iter().enumerate() {
        let id = id_at(position);
        let words = [&[node.name.to_string()], &node.words[..]].concat();
        let separator = match node.kind {
            NodeKind::Group => ", ",
            _ => "<br/>",
        };
        let text = label(&words, separator);
        match node.kind {
            NodeKind::Group => {
                lines.push(format!("{indent}subgraph {id}[\"{text}\"]"));
                draw(&node.steps, &id, depth + 1, lines);
                lines.push(format!("{indent}end"));
            }
            NodeKind::Plan | NodeKind::Goal => lines.push(format!("{indent}{id}[[\"{text}\"]]")),
            NodeKind::Sleep | NodeKind::Signal | NodeKind::Ask => {
                lines.push(format!("{indent}{id}{{{{\"{text}\"}}}}"));
            }
            NodeKind::Fail => lines.push(format!("{indent}{id}>\"{text}\"]")),
            NodeKind::Call => lines.push(format!("{indent}{id}[\"{text}\"]")),
            NodeKind::Value => lines.push(format!("{indent}{id}([\"{text}\"])")),
        }
        if let Some(undo) = &node.undo {
            let text = label(&["undo".into(), undo.clone()], "<br/>");
            lines.push(format!("{indent}{id} -.- {id}_undo[/\"{text}\"/]"));
        }
    }
    for (to, node) in nodes.iter().enumerate() {
        for edge in &node.after {
            if let Some(from) = nodes.iter().position(|other| other.name == edge.step) {
                let arrow = if edge.in_condition { "-.->" } else { "-->" };
                lines.push(format!("{indent}{} {arrow} {}", id_at(from), id_at(to)));
            }
        }
    }
}

fn label(lines: &[String], separator: &str) -> String {
    let escaped: Vec<_> = lines
        .iter()
        .map(|line| escape(&muster_base::clip(line, MAX_LABEL_LINE_CHARS)))
        .collect();
    escaped.join(separator)
}

/// Writes every character that could be syntax in Mermaid, Markdown or HTML as an entity.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_alphanumeric() || " .,:_-=!?()+/'…".contains(c) {
            escaped.push(c);
        } else {
            let _ = write!(escaped, "#{};", c as u32);
        }
    }
    escaped
}
