//! Compiles a call to an agent, and the call that undoes it.

use super::compile::Compiler;
use super::document::{Keys, OnQuestion, StepDocument};
use super::expr::Variable;
use super::problem::{Path, Problem};
use super::{AgentRef, Agents, Call, Step, Wording, Work};
use crate::base::StepName;
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15 * 60);
const MAX_RETRY: usize = 100;

impl Compiler<'_> {
    pub(super) fn call(
        &mut self,
        written: &mut StepDocument,
        name: &StepName,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Option<Call> {
        let agents = self.agents(written, path, variables, named)?;
        let undo =
            written.compensate.take().and_then(|undo| self.undo(&undo, name, &path.join("compensate"), variables));
        Some(Call { undo, ..self.call_to(agents, written, path, variables, named)? })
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
        Some(Call {
            retry: self.bounded(written.retry, &path.join("retry"), 0, MAX_RETRY).unwrap_or(0) as u32,
            wording: self.wording(written, path, &variables, named),
            deadline: self.duration(written.deadline.take(), &path.join("deadline")).unwrap_or(DEFAULT_DEADLINE),
            timeout: self.duration(written.timeout.take(), &path.join("timeout")),
            combine: self.combine(written, &agents, path, &variables, named)?,
            agents,
            quorum: written.quorum,
            skill: written.skill.take(),
            instruct: written.instruct.unwrap_or(false),
            artifact: written.artifact.take(),
            idempotent: written.idempotent.unwrap_or(false),
            session: written.session.unwrap_or_default(),
            on_unknown: written.on_unknown.unwrap_or_default(),
            on_question: written.on_question.unwrap_or_default(),
            approval: (written.approval.take())
                .and_then(|rule| self.approval(&rule, &path.join("approval"), &variables, named))
                .map(Box::new),
            undo: None,
        })
    }

    /// It runs when the task has ended, so the steps that it names need not come first, and nobody is there to ask.
    fn undo(&mut self, value: &Value, name: &StepName, path: &Path, variables: &[Variable]) -> Option<Step> {
        let mut written: StepDocument = self.read(value, path, &Keys::undo())?;
        let agents = match &written.agent {
            Some(agent) => Agents::Listed(vec![self.keep(AgentRef::read(agent, path.join("agent")))?]),
            None => Agents::Same,
        };
        let variables = [variables, &[Variable::Result, Variable::Child]].concat();
        let call = self.call_to(agents, &mut written, path, &variables, &mut Vec::new())?;
        let work = Work::Call(Box::new(Call { on_question: OnQuestion::Fail, ..call }));
        Some(Step::bare(name.clone(), path, work, self.expect(written.expect, path)))
    }

    pub(super) fn wording(
        &mut self,
        written: &mut StepDocument,
        path: &Path,
        variables: &[Variable],
        named: &mut Vec<StepName>,
    ) -> Wording {
        let parts = written.attach.iter().filter_map(Value::as_array).flatten().enumerate();
        for (index, part) in parts.filter(|(_, part)| !part.to_string().contains("${{")) {
            let wrong = |why| Problem::about(&path.join("attach").join(index), format!("cannot attach this: {why}"));
            self.keep(a2a_types::Part::deserialize(part).map_err(wrong));
        }
        Wording {
            send: written.send.take().and_then(|send| self.template(send, &path.join("send"), variables, named)),
            attach: written.attach.take().and_then(|parts| self.list(parts, &path.join("attach"), variables, named)),
        }
    }
}
