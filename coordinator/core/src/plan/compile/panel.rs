//! Compiles who works on a slot, and how several agents fill one.

use super::Compiler;
use super::step::one_or_many;
use crate::plan::document::{CombineMode, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{AgentRef, Template};
use muster_base::StepName;
use serde_json::Value;
use std::time::Duration;

const MAX_AGENTS: usize = 100;

pub enum Agents {
    Listed(Vec<AgentRef>),
    /// An expression that gives one or more of these.
    Chosen(Template, Vec<AgentRef>),
    /// Every enabled agent that offers the step's skill when the task starts.
    Offering,
    /// For an undo: the one that did the work.
    Same,
}

pub enum Combine {
    First { hedge: Option<Duration> },
    Collect,
    Vote { by: Option<Template> },
    Merge,
}

impl Compiler<'_> {
    pub(crate) fn agents(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Agents> {
        let is_expression = document
            .agent
            .as_ref()
            .and_then(Value::as_str)
            .is_some_and(|text| text.contains("${{"));
        let (key, what, help) = match (document.agent.take(), document.among.take()) {
            (None, None) => return Some(Agents::Offering),
            (Some(listed), None) if !is_expression => {
                return self
                    .references(listed, &path.join("agent"))
                    .map(Agents::Listed);
            }
            (Some(choice), Some(among)) if is_expression => {
                let choice = self.template(choice, &path.join("agent"), variables, referenced);
                return Some(Agents::Chosen(
                    choice?,
                    self.references(among, &path.join("among"))?,
                ));
            }
            (_, None) => (
                "agent",
                "chooses its agent by an expression, with no `among`",
                "add `among: [a, b]`, the agents that it may give",
            ),
            _ => (
                "among",
                "has `among`, but no expression in `agent`",
                "list the agents in `agent` itself",
            ),
        };
        self.ok_or_report(Err(Problem::new(
            &path.join(key),
            format!("{} {what}", path.subject()),
        )
        .help(help)))
    }

    pub(crate) fn references(&mut self, names: Value, path: &KeyPath) -> Option<Vec<AgentRef>> {
        let names = one_or_many(Some(names), path);
        if !(1..=MAX_AGENTS).contains(&names.len()) {
            return self.ok_or_report(Err(Problem::new(
                path,
                format!("{} needs from 1 to {MAX_AGENTS} agents", path.subject()),
            )));
        }
        self.ok_or_report(
            names
                .into_iter()
                .map(|(path, name)| AgentRef::read(&name, path))
                .collect(),
        )
    }

    pub(crate) fn combine(
        &mut self,
        document: &mut StepDocument,
        agents: &Agents,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Combine> {
        let word = document.combine.unwrap_or_default();
        let listed = if let Agents::Listed(listed) = agents {
            listed.len()
        } else {
            MAX_AGENTS
        };
        let fault = if document.hedge.is_some() && (word != CombineMode::First || listed == 1) {
            Some((
                "hedge",
                "has `hedge`, but no next agent to start".into(),
                "it goes with `combine: first` and several agents",
            ))
        } else if document.hedge.is_some() && document.idempotent != Some(true) {
            Some((
                "hedge",
                "has `hedge`, which has the work done twice".into(),
                "add `idempotent: true`, if that is harmless",
            ))
        } else if document.by.is_some() && word != CombineMode::Vote {
            Some(("by", "has `by`, but no vote".into(), "add `combine: vote`"))
        } else if document.quorum.is_some() && word == CombineMode::First {
            Some((
                "quorum",
                "has `quorum`, but takes the first result".into(),
                "set `combine` to `collect`, `vote` or `merge`",
            ))
        } else if document
            .quorum
            .is_some_and(|quorum| !(1..=listed).contains(&quorum))
        {
            Some((
                "quorum",
                format!("needs a `quorum` from 1 to {listed}"),
                "it cannot pass the number of agents",
            ))
        } else {
            None
        };
        if let Some((key, what, help)) = fault {
            return self.ok_or_report(Err(Problem::new(
                &path.join(key),
                format!("{} {what}", path.subject()),
            )
            .on_key()
            .help(help)));
        }
        Some(match word {
            CombineMode::First => Combine::First {
                hedge: self.duration_or_zero(document.hedge.take(), &path.join("hedge")),
            },
            CombineMode::Collect => Combine::Collect,
            CombineMode::Merge => Combine::Merge,
            CombineMode::Vote => {
                let variables = [variables, &[Variable::Result]].concat();
                Combine::Vote {
                    by: document.by.take().and_then(|by| {
                        self.expression(by, &path.join("by"), &variables, referenced)
                    }),
                }
            }
        })
    }
}
