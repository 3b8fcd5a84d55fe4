//! Compiles a call to an agent, and the call that undoes it.

use super::Compiler;
use crate::plan::document::{KnownKeys, OnQuestion, StepDocument};
use crate::plan::expr::Variable;
use crate::plan::problem::{KeyPath, Problem};
use crate::plan::{AgentRef, Agents, Call, Step, Wording, Work};
use muster_base::{Callee, Kind, StepName};
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15 * 60);
/// Nobody waits for an undo, and one that fails leaves work standing, so it has long to wait for its agent.
const UNDO_DEADLINE: Duration = Duration::from_secs(24 * 3600);

fn kind_of(document: &StepDocument) -> Kind {
    match (&document.model, &document.tool) {
        (Some(_), _) => Kind::Model,
        (_, Some(_)) => Kind::Tools,
        _ => Kind::Agent,
    }
}

impl Compiler<'_> {
    pub(crate) fn call(
        &mut self,
        document: &mut StepDocument,
        name: &StepName,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Call> {
        let agents = match self.provider(document, path) {
            Some(provider) => provider?,
            None => self.agents(document, path, variables, referenced)?,
        };
        if kind_of(document) != Kind::Agent
            && document
                .compensate
                .as_ref()
                .is_some_and(|undo| undo.get("agent").or(undo.get("tool")).is_none())
        {
            self.problems.push(
                Problem::about(&path.join("compensate"), "does not say what to call")
                    .help("give it a `tool` or an `agent`"),
            );
        }
        let undo = document
            .compensate
            .take()
            .and_then(|undo| self.undo(&undo, name, &path.join("compensate"), variables));
        Some(Call {
            undo,
            ..self.call_to(agents, document, path, variables, referenced)?
        })
    }

    /// The models or the tool server that the step names, if it names any.
    fn provider(&mut self, document: &mut StepDocument, path: &KeyPath) -> Option<Option<Agents>> {
        if let Some(models) = document.model.clone() {
            document.instruct.get_or_insert(true);
            document.idempotent.get_or_insert(true);
            if document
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
        let (callee, path) = (document.tool.as_ref()?.parse::<Callee>(), path.join("tool"));
        let callee = callee.ok().filter(|callee| {
            callee.tool.is_some() && document.agent.is_none() && document.skill.is_none()
        });
        let wrong = || {
            Problem::about(&path, "has a wrong `tool`")
                .help("write `server/name`, with no `agent` or `skill` beside it")
        };
        Some(
            self.ok_or_report(callee.ok_or_else(wrong))
                .and_then(|Callee { name, tool }| {
                    document.skill = tool;
                    self.references(name.as_str().into(), &path)
                        .map(Agents::Listed)
                }),
        )
    }

    fn call_to(
        &mut self,
        agents: Agents,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Option<Call> {
        let variables = [variables, &[Variable::Attempt]].concat();
        let retry = document
            .retry
            .take()
            .and_then(|retry| self.retry(retry, &path.join("retry"), &variables, referenced));
        Some(Call {
            retry: retry.unwrap_or_default(),
            wording: self.wording(document, path, &variables, referenced),
            deadline: self
                .duration(document.deadline.take(), &path.join("deadline"))
                .unwrap_or(DEFAULT_DEADLINE),
            timeout: self.duration(document.timeout.take(), &path.join("timeout")),
            combine: self.combine(document, &agents, path, &variables, referenced)?,
            agents,
            kind: kind_of(document),
            system: document.system.take(),
            proposes: false,
            quorum: document.quorum,
            skill: document.skill.take(),
            instruct: document.instruct.unwrap_or(false),
            artifact: document.artifact.take(),
            idempotent: document.idempotent.unwrap_or(false),
            session: document.session.unwrap_or_default(),
            on_unknown: document.on_unknown.unwrap_or_default(),
            on_question: document.on_question.unwrap_or_default(),
            on_unavailable: document.on_unavailable.unwrap_or_default(),
            approval: (document.approval.take())
                .and_then(|rule| {
                    self.approval(&rule, &path.join("approval"), &variables, referenced)
                })
                .map(Box::new),
            undo: None,
        })
    }

    /// It runs when the task has ended, so the steps that it names need not come first, and nobody is there to ask.
    fn undo(
        &mut self,
        value: &Value,
        name: &StepName,
        path: &KeyPath,
        variables: &[Variable],
    ) -> Option<Step> {
        let mut document: StepDocument = self.read_map(value, path, &KnownKeys::undo())?;
        let agents = match &document.agent.clone() {
            _ if let Some(provider) = self.provider(&mut document, path) => provider?,
            Some(agent) => Agents::Listed(vec![
                self.ok_or_report(AgentRef::read(agent, path.join("agent")))?,
            ]),
            None => Agents::Same,
        };
        let variables = [variables, &[Variable::Result, Variable::Child]].concat();
        let has_deadline = document.deadline.is_some();
        let mut call = self.call_to(agents, &mut document, path, &variables, &mut Vec::new())?;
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
            self.expect(document.expect, path),
        ))
    }

    pub(crate) fn wording(
        &mut self,
        document: &mut StepDocument,
        path: &KeyPath,
        variables: &[Variable],
        referenced: &mut Vec<StepName>,
    ) -> Wording {
        let parts = document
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
            self.ok_or_report(a2a_types::Part::deserialize(part).map_err(wrong));
        }
        Wording {
            send: document
                .send
                .take()
                .and_then(|send| self.template(send, &path.join("send"), variables, referenced)),
            attach: document
                .attach
                .take()
                .and_then(|parts| self.list(parts, &path.join("attach"), variables, referenced)),
        }
    }
}
