//! Compiles who works on a slot, and how several agents fill one.

use super::Compiler;
use super::step::one_or_many;
use crate::plan::document::{CombineWord, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{Path, Problem};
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
        written: &mut StepDocument,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Agents> {
        let is_expression = written
            .agent
            .as_ref()
            .and_then(Value::as_str)
            .is_some_and(|text| text.contains("${{"));
        let (key, what, help) = match (written.agent.take(), written.among.take()) {
            (None, None) => return Some(Agents::Offering),
            (Some(listed), None) if !is_expression => {
                return self
                    .references(listed, &path.join("agent"))
                    .map(Agents::Listed);
            }
            (Some(choice), Some(among)) if is_expression => {
                let choice = self.template(choice, &path.join("agent"), variables, named);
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
        self.keep(Err(Problem::new(
            &path.join(key),
            format!("{} {what}", path.subject()),
        )
        .help(help)))
    }

    pub(crate) fn references(&mut self, names: Value, path: &Path) -> Option<Vec<AgentRef>> {
        let names = one_or_many(Some(names), path);
        if !(1..=MAX_AGENTS).contains(&names.len()) {
            return self.keep(Err(Problem::new(
                path,
                format!("{} needs from 1 to {MAX_AGENTS} agents", path.subject()),
            )));
        }
        self.keep(
            names
                .into_iter()
                .map(|(path, name)| AgentRef::read(&name, path))
                .collect(),
        )
    }

    pub(crate) fn combine(
        &mut self,
        written: &mut StepDocument,
        agents: &Agents,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Combine> {
        let word = written.combine.unwrap_or_default();
        let listed = if let Agents::Listed(listed) = agents {
            listed.len()
        } else {
            MAX_AGENTS
        };
        let fault = if written.hedge.is_some() && (word != CombineWord::First || listed == 1) {
            Some((
                "hedge",
                "has `hedge`, but no next agent to start".into(),
                "it goes with `combine: first` and several agents",
            ))
        } else if written.hedge.is_some() && written.idempotent != Some(true) {
            Some((
                "hedge",
                "has `hedge`, which has the work done twice".into(),
                "add `idempotent: true`, if that is harmless",
            ))
        } else if written.by.is_some() && word != CombineWord::Vote {
            Some(("by", "has `by`, but no vote".into(), "add `combine: vote`"))
        } else if written.quorum.is_some() && word == CombineWord::First {
            Some((
                "quorum",
                "has `quorum`, but takes the first result".into(),
                "set `combine` to `collect`, `vote` or `merge`",
            ))
        } else if written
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
            return self.keep(Err(Problem::new(
                &path.join(key),
                format!("{} {what}", path.subject()),
            )
            .on_key()
            .help(help)));
        }
        Some(match word {
            CombineWord::First => Combine::First {
                hedge: self.wait(written.hedge.take(), &path.join("hedge")),
            },
            CombineWord::Collect => Combine::Collect,
            CombineWord::Merge => Combine::Merge,
            CombineWord::Vote => {
                let variables = [variables, &[Variable::Result]].concat();
                Combine::Vote {
                    by: written
                        .by
                        .take()
                        .and_then(|by| self.expression(by, &path.join("by"), &variables, named)),
                }
            }
        })
    }
}
