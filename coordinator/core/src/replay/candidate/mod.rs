//! Asks a candidate agent the questions of past tasks, and compares its answers with the recorded
//! ones.
//!
//! # Who calls what
//!
//! 1. [`AgentReplay::new`] checks the steps that an operator has named.
//! 2. [`AgentReplay::questions`] picks the messages of one recording that may be sent.
//! 3. For each, [`AgentReplay::call`] makes a [`CandidateCall`], which the runtime drives to its
//!    end.
//! 4. [`AgentReplay::compare`] says how that end differs from the recorded one.
//!
//! # What must hold
//!
//! - A message is sent only if its step was named, and has no `approval` or `compensate` in any
//!   plan at hand: the one that is replayed, the present ones, their canaries, and the one that the
//!   task ran. The same goes for the plans that those run.
//! - Nor is it sent if its step may have become a guarded one under another name.
//! - A message for which an approval was asked is never sent, whatever roles there are now. A
//!   redrive does not know that of the work it takes over, so none of that is sent.
//! - The same recording always gives the same questions, so they can be counted beforehand.

mod call;
mod comparison;
mod steps;

pub use call::{CallEnd, Candidate, CandidateCall};
pub use comparison::{CallVerdict, Comparison};
pub use steps::PlanVersions;

use super::{RecordedAttempt, RecordedChild, Recording};
use crate::machine::{AttemptId, Child, EventKind, Outcome};
use crate::plan::{Call, Program, Step, Template, Variable, compile_standalone};
use muster_base::{AgentName, CalleeKind, Moment, PlanName, TaskId, did_you_mean};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use steps::{StepVersions, call_steps, guard_of, guarded_skills, may_go_to, step_at};

/// What `--by` can read.
const BY_VARIABLES: [Variable; 6] = [
    Variable::Result,
    Variable::Input,
    Variable::Message,
    Variable::Item,
    Variable::Index,
    Variable::Task,
];

/// Which recorded messages go to a candidate, and how its answers are judged.
pub struct AgentReplay {
    /// Its steps give the `expect`, the `artifact`, the checks and the time limit.
    program: Program,
    agent: AgentName,
    /// The named steps by their paths, such as `review.score`. Each is a call in `program`.
    steps: BTreeMap<String, StepVersions>,
    /// What guarded steps ask of the agent, in any plan at hand.
    guarded_skills: BTreeSet<Option<String>>,
    /// What is compared, if not the whole result.
    by: Option<Template>,
}

/// Why a recorded call of a named step is not sent.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum NotSent {
    // In the plan that the task ran, the step had `approval` or `compensate`. Or the agent had an
    // approval role then.
    Guarded,
    // The step may have been renamed since, and given `approval` or `compensate`.
    MayBeGuarded,
    // A redrive took the call over from an earlier task, in which it may have been guarded.
    TakenOver,
    // No answer came.
    NoAnswer,
    // The answer followed a question of the agent's, and a person's reply.
    Dialogue,
    // The step now reads answers differently, and this one is stored only as its result.
    AnswerNotKept,
    // `by` fails on the recorded result.
    ByFails,
}

impl AgentReplay {
    /// `recorded_plan` names the plan that the past tasks ran. An error says what is wrong with the
    /// `steps` or with `by`.
    pub fn new(
        program: Program,
        recorded_plan: &PlanName,
        versions: PlanVersions<'_>,
        agent: AgentName,
        steps: &[String],
        by: Option<&str>,
    ) -> Result<Self, String> {
        let hint = |wrong: &str| {
            let mut calls = call_steps(&program);
            calls.retain(|(_, call)| may_go_to(call, &agent) && guard_of(call).is_none());
            if calls.is_empty() {
                return format!("no step that calls `{agent}` can be sent");
            }
            did_you_mean(wrong, calls.iter().map(|(path, _)| path.as_str()))
        };
        if steps.is_empty() {
            return Err(format!(
                "a candidate gets real calls, which may change things, so name each step to send \
                 with `--step`; {}",
                hint("")
            ));
        }
        let mut roots = vec![Arc::clone(&program.root)];
        for name in BTreeSet::from([&program.root.name, recorded_plan]) {
            roots.extend(versions(name)?);
        }
        let mut named = BTreeMap::new();
        for path in steps {
            let call = step_at(&program, path).and_then(Step::call);
            if !call.is_some_and(|call| may_go_to(call, &agent)) {
                return Err(format!(
                    "plan `{}` has no step `{path:.200}` that calls the agent `{agent}`; {}",
                    program.root.name,
                    hint(path)
                ));
            }
            let refuse = |key, place| {
                format!("step `{path}` has `{key}`{place}, so it is never sent to a candidate")
            };
            if let Some(key) = call.and_then(guard_of) {
                return Err(refuse(key, ""));
            }
            let step = StepVersions::at(&roots, versions, &agent, path)?;
            if let Some(key) = step.guard {
                return Err(refuse(key, " in the stored plan or a canary"));
            }
            named.insert(path.clone(), step);
        }
        let by = by.map(|text| compile_standalone("by", text, &[], &BY_VARIABLES));
        Ok(Self {
            by: by.transpose().map_err(|why| format!("`--by`: {why}"))?,
            steps: named,
            guarded_skills: guarded_skills(&roots, versions, &agent)?,
            program,
            agent,
        })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The skills that the named steps ask for.
    pub fn skills(&self) -> impl Iterator<Item = &str> {
        let steps = self.steps.keys();
        steps.filter_map(|path| self.named_step(path).1.skill.as_deref())
    }

    /// An entry for each of the agent's children at a named step: the attempt whose message is to
    /// be sent, or why none is.
    pub fn questions(&self, recording: &Recording) -> Vec<Result<AttemptId, NotSent>> {
        let children = recording.state().children.iter();
        children
            .filter(|child| child.agent == self.agent && child.undoes.is_none())
            .map(|child| recording.child(child.number))
            .filter(|child| child.call.kind == CalleeKind::Agent)
            .filter(|child| self.steps.contains_key(&child.path.step))
            .map(|child| self.question_of(recording, &child))
            .collect()
    }

    fn question_of(
        &self,
        recording: &Recording,
        child: &RecordedChild<'_>,
    ) -> Result<AttemptId, NotSent> {
        let roles = &recording.program().approval_roles;
        let has_role = |pin| {
            roles
                .of(&child.child.agent, pin)
                .iter()
                .any(Option::is_some)
        };
        let mut pins = child.child.attempts.iter().map(|attempt| attempt.pin);
        let mut events = recording.events_of_child(child.child.number);
        let needed_approval = events.any(|event| event.kind.approval().is_some());
        if needed_approval || guard_of(child.call).is_some() || pins.any(has_role) {
            return Err(NotSent::Guarded);
        }
        let step = &self.steps[&child.path.step];
        if step.may_have_moved_to(&self.guarded_skills, child.call.skill.as_deref()) {
            return Err(NotSent::MayBeGuarded);
        }
        let continued = |child: &&Child| Some(recording.state().child(child.continues?));
        let mut same_work = std::iter::successors(Some(child.child), continued);
        if same_work.any(|child| child.earlier.is_some()) {
            return Err(NotSent::TakenOver);
        }
        let was_answered = |attempt: &&RecordedAttempt<'_>| {
            attempt.end.is_some_and(|end| {
                let is_invalid = end.outcome == Outcome::Invalid && end.payload.answer.is_some();
                end.outcome == Outcome::Accepted || is_invalid
            })
        };
        let attempt = child.attempts.iter().rfind(was_answered);
        let attempt = attempt.ok_or(NotSent::NoAnswer)?;
        let mut events = attempt.events.iter();
        if events.any(|event| matches!(event.kind, EventKind::QuestionAsked { .. })) {
            return Err(NotSent::Dialogue);
        }
        self.recorded_value(recording, child, attempt)?;
        Ok(attempt.id)
    }

    /// The call for one of the recording's [questions](Self::questions). `id` must be new, since
    /// all that the candidate knows the call by is derived from it.
    pub fn call(
        &self,
        recording: &Recording,
        question: AttemptId,
        candidate: &Candidate,
        id: TaskId,
        now: Moment,
    ) -> CandidateCall {
        let child = recording.child(question.child);
        let (_, replayed) = self.named_step(&child.path.step);
        let message = call::Message {
            agent: &self.agent,
            parts: child.attempts[question.number - 1].message,
            recorded: child.call,
            replayed,
        };
        CandidateCall::new(id, &message, candidate, now)
    }

    /// Panics unless the path is one of `self.steps`.
    fn named_step(&self, path: &str) -> (&Step, &Call) {
        let step = step_at(&self.program, path).and_then(|step| Some((step, step.call()?)));
        step.expect("each named step was found to be a call")
    }
}
