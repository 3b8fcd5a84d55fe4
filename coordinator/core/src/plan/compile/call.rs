//! Compiles a call to an agent, and the call that undoes it.

use super::Compiler;
use crate::plan::document::{Keys, OnQuestion, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{Path, Problem};
use crate::plan::{AgentRef, Agents, Call, Step, Wording, Work};
use muster_base::{Callee, Kind, StepName};
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15 * 60);
/// Nobody waits for an undo, and one that fails leaves work standing, so it has long to wait for its agent.
const UNDO_DEADLINE: Duration = Duration::from_secs(24 * 3600);

fn kind_of(written: &StepDocument) -> Kind {
    match (&written.model, &written.tool) {
        (Some(_), _) => Kind::Model,
        (_, Some(_)) => Kind::Tools,
        _ => Kind::Agent,
    }
}

impl Compiler<'_> {
    pub(crate) fn call(
        &mut self,
        written: &mut StepDocument,
        name: &StepName,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Call> {
        let agents = match self.provider(written, path) {
            Some(provider) => provider?,
            None => self.agents(written, path, variables, named)?,
        };
        if kind_of(written) != Kind::Agent
            && written
                .compensate
                .as_ref()
                .is_some_and(|undo| undo.get("agent").or(undo.get("tool")).is_none())
        {
            self.problems.push(
                Problem::about(&path.join("compensate"), "does not say what to call")
                    .help("give it a `tool` or an `agent`"),
            );
        }
        let undo = written
            .compensate
            .take()
            .and_then(|undo| self.undo(&undo, name, &path.join("compensate"), variables));
        Some(Call {
            undo,
            ..self.call_to(agents, written, path, variables, named)?
        })
    }

    /// The models or the tool server that the step names, if it names any.
    fn provider(&mut self, written: &mut StepDocument, path: &Path) -> Option<Option<Agents>> {
        if let Some(models) = written.model.clone() {
            written.instruct.get_or_insert(true);
            written.idempotent.get_or_insert(true);
            if written
                .system
                .as_ref()
                .is_some_and(|text| text.contains("${{"))
                && path.key() != "goal"
            {
                self.problems.push(
                    Problem::about(&path.join("system"), "has an expression in `system`")
                        .help("data goes in `send`"),
                );
            }
            return Some(
                self.references(models, &path.join("model"))
                    .map(Agents::Listed),
            );
        }
        let (callee, path) = (written.tool.as_ref()?.parse::<Callee>(), path.join("tool"));
        let callee = callee.ok().filter(|callee| {
            callee.tool.is_some() && written.agent.is_none() && written.skill.is_none()
        });
        let wrong = || {
            Problem::about(&path, "has a wrong `tool`")
                .help("write `server/name`, with no `agent` or `skill` beside it")
        };
        Some(
            self.keep(callee.ok_or_else(wrong))
                .and_then(|Callee { name, tool }| {
                    written.skill = tool;
                    self.references(name.as_str().into(), &path)
                        .map(Agents::Listed)
                }),
        )
    }

    fn call_to(
        &mut self,
        agents: Agents,
        written: &mut StepDocument,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Call> {
        let variables = [variables, &[Variable::Attempt]].concat();
        let retry = written
            .retry
            .take()
            .and_then(|retry| self.retry(retry, &path.join("retry"), &variables, named));
        Some(Call {
            retry: retry.unwrap_or_default(),
            wording: self.wording(written, path, &variables, named),
            deadline: self
                .duration(written.deadline.take(), &path.join("deadline"))
                .unwrap_or(DEFAULT_DEADLINE),
            timeout: self.duration(written.timeout.take(), &path.join("timeout")),
            combine: self.combine(written, &agents, path, &variables, named)?,
            agents,
            kind: kind_of(written),
            system: written.system.take(),
            proposes: false,
            quorum: written.quorum,
            skill: written.skill.take(),
            instruct: written.instruct.unwrap_or(false),
            artifact: written.artifact.take(),
            idempotent: written.idempotent.unwrap_or(false),
            session: written.session.unwrap_or_default(),
            on_unknown: written.on_unknown.unwrap_or_default(),
            on_question: written.on_question.unwrap_or_default(),
            on_unavailable: written.on_unavailable.unwrap_or_default(),
            approval: (written.approval.take())
                .and_then(|rule| self.approval(&rule, &path.join("approval"), &variables, named))
                .map(Box::new),
            undo: None,
        })
    }

    /// It runs when the task has ended, so the steps that it names need not come first, and nobody is there to ask.
    fn undo(
        &mut self,
        value: &Value,
        name: &StepName,
        path: &Path,
        variables: &[Variable],
    ) -> Option<Step> {
        let mut written: StepDocument = self.read(value, path, &Keys::undo())?;
        let agents = match &written.agent.clone() {
            _ if let Some(provider) = self.provider(&mut written, path) => provider?,
            Some(agent) => {
                Agents::Listed(vec![self.keep(AgentRef::read(agent, path.join("agent")))?])
            }
            None => Agents::Same,
        };
        let variables = [variables, &[Variable::Result, Variable::Child]].concat();
        let has_deadline = written.deadline.is_some();
        let mut call = self.call_to(agents, &mut written, path, &variables, &mut Vec::new())?;
        if !has_deadline {
            call.deadline = UNDO_DEADLINE;
            call.timeout.get_or_insert(DEFAULT_DEADLINE);
        }
        let work = Work::Call(Box::new(Call {
            on_question: OnQuestion::Fail,
            ..call
        }));
        Some(Step::bare(
            name.clone(),
            path,
            work,
            self.expect(written.expect, path),
        ))
    }

    pub(crate) fn wording(
        &mut self,
        written: &mut StepDocument,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Wording {
        let parts = written
            .attach
            .iter()
            .filter_map(Value::as_array)
            .flatten()
            .enumerate();
        for (index, part) in parts.filter(|(_, part)| !part.to_string().contains("${{")) {
            let wrong = |why| {
                Problem::about(
                    &path.join("attach").join(index),
                    format!("cannot attach this: {why}"),
                )
            };
            self.keep(a2a_types::Part::deserialize(part).map_err(wrong));
        }
        Wording {
            send: written
                .send
                .take()
                .and_then(|send| self.template(send, &path.join("send"), variables, named)),
            attach: written
                .attach
                .take()
                .and_then(|parts| self.list(parts, &path.join("attach"), variables, named)),
        }
    }
}
