//! Compiles which agents work on a slot, and how the results of several are combined.

use super::{Compiler, one_or_many};
use crate::plan::document::{CombineMode, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{AgentRef, Template};
use muster_base::StepName;
use serde_json::Value;
use std::time::Duration;

const MAX_AGENTS: usize = 100;

/// Whom a call goes to. Models and tool servers are always `Listed`.
pub enum Agents {
    Listed(Vec<AgentRef>),
    /// An expression that gives one or more agents, and the `among` that it must choose from.
    Chosen(Template, Vec<AgentRef>),
    /// Every enabled agent that offers the step's skill when the task starts.
    Offering,
    /// For an undo: the agent that did the work.
    Same,
}

/// How several agents fill one slot.
pub enum Combine {
    /// They are tried in turn, until a result is accepted. With `hedge`, the next starts after that
    /// long even if the one before has not ended.
    First { hedge: Option<Duration> },
    /// All work at once, and the result lists theirs.
    Collect,
    /// All work at once, and enough must agree. `by` gives what is compared, if not the whole
    /// result.
    Vote { by: Option<Template> },
    /// All work at once, and their objects are joined key by key.
    Merge,
}

impl Compiler<'_> {
    /// Compiles a step's `agent` and `among`.
    pub(super) fn agents(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Agents> {
        let agent_path = path.join("agent");
        let among_path = path.join("among");
        let is_expression =
            matches!(&document.agent, Some(Value::String(text)) if text.contains("${{"));
        match (document.agent.take(), document.among.take()) {
            (None, None) => Some(Agents::Offering),
            (Some(listed), None) if !is_expression => {
                self.agent_refs(listed, &agent_path).map(Agents::Listed)
            }
            (Some(choice), Some(among)) if is_expression => {
                let choice = self.template(choice, &agent_path, variables, referenced)?;
                let among = self.agent_refs(among, &among_path)?;
                Some(Agents::Chosen(choice, among))
            }
            (Some(_), None) => {
                let what = "chooses its agent by an expression, with no `among`";
                let help = "add `among: [a, b]`, the agents that it may give";
                self.fail(Problem::about(&agent_path, what).help(help))
            }
            (_, Some(_)) => {
                let what = "has `among`, but no expression in `agent`";
                let help = "list the agents in `agent` itself";
                self.fail(Problem::about(&among_path, what).help(help))
            }
        }
    }

    /// Parses one name, or a list of names.
    pub(super) fn agent_refs(&mut self, names: Value, path: &KeyPath) -> Option<Vec<AgentRef>> {
        let names = one_or_many(Some(names), path);
        if !(1..=MAX_AGENTS).contains(&names.len()) {
            let what = format!("needs from 1 to {MAX_AGENTS} agents");
            return self.fail(Problem::about(path, what));
        }
        let references = names
            .into_iter()
            .map(|(path, name)| AgentRef::read(&name, path));
        self.ok_or_report(references.collect())
    }

    /// Compiles a step's `combine`, with its `hedge` or its `by`.
    pub(super) fn combine(
        &mut self,
        document: &mut StepDocument,
        agents: &Agents,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Combine> {
        self.ok_or_report(check_panel_keys(document, agents, path))?;
        Some(match document.combine.unwrap_or_default() {
            CombineMode::First => Combine::First {
                hedge: self.duration_or_zero(document.hedge.take(), &path.join("hedge")),
            },
            CombineMode::Collect => Combine::Collect,
            CombineMode::Merge => Combine::Merge,
            CombineMode::Vote => {
                let variables = [variables, &[Variable::Result]].concat();
                let by = document
                    .by
                    .take()
                    .and_then(|by| self.expression(by, &path.join("by"), &variables, referenced));
                Combine::Vote { by }
            }
        })
    }
}

/// Checks that `hedge`, `by` and `quorum` fit the step's `combine` and its agents.
fn check_panel_keys(
    document: &StepDocument,
    agents: &Agents,
    path: &KeyPath,
) -> Result<(), Problem> {
    let mode = document.combine.unwrap_or_default();
    let max_agents = match agents {
        Agents::Listed(listed) => listed.len(),
        _ => MAX_AGENTS,
    };
    let refuse = |key: &str, what: &str, help: &str| {
        Err(Problem::about(&path.join(key), what).on_key().help(help))
    };
    if document.hedge.is_some() {
        if mode != CombineMode::First || max_agents == 1 {
            let help = "it goes with `combine: first` and several agents";
            return refuse("hedge", "has `hedge`, but no next agent to start", help);
        }
        if document.idempotent != Some(true) {
            let help = "add `idempotent: true`, if that is harmless";
            return refuse("hedge", "has `hedge`, which has the work done twice", help);
        }
    }
    if document.by.is_some() && mode != CombineMode::Vote {
        return refuse("by", "has `by`, but no vote", "add `combine: vote`");
    }
    if let Some(quorum) = document.quorum {
        if mode == CombineMode::First {
            let help = "set `combine` to `collect`, `vote` or `merge`";
            return refuse("quorum", "has `quorum`, but takes the first result", help);
        }
        if !(1..=max_agents).contains(&quorum) {
            let what = format!("needs a `quorum` from 1 to {max_agents}");
            return refuse("quorum", &what, "it cannot pass the number of agents");
        }
    }
    Ok(())
}
