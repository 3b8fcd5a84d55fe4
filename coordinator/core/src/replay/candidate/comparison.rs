//! Compares a candidate's answer with the recorded one. Both are read and checked as the step of
//! the replayed plan says, with the variables that the recorded attempt had.

use super::call::{CallEnd, Reply};
use super::{AgentReplay, NotSent};
use crate::machine::{AttemptId, Outcome, PastAttempt};
use crate::plan::Combine;
use crate::replay::diff::Diff;
use crate::replay::matching::is_same_expect;
use crate::replay::{RecordedAttempt, RecordedChild, Recording};
use muster_base::{TaskId, clip};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_DETAIL_CHARS: usize = 500;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum CallVerdict {
    Same,
    // The candidate's answer passes, and the recorded one does not.
    Fixed,
    Different,
    // Its answer fails the schema, or has no result.
    Invalid,
    // Its answer passes the schema, and fails a check.
    FailsCheck,
    // It asked a question, and was canceled.
    Asked,
    Failed,
    TimedOut,
    // The message may have arrived, and no answer came. It was not sent again.
    InDoubt,
}

impl CallVerdict {
    /// Whether the candidate did no worse than the recorded agent.
    pub fn is_good(self) -> bool {
        matches!(self, Self::Same | Self::Fixed)
    }

    /// Whether an answer came.
    pub fn is_answer(self) -> bool {
        self <= Self::FailsCheck
    }
}

/// One call to a candidate, beside the recorded one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ComparedCall")]
pub struct Comparison {
    pub task: TaskId,
    /// The number of the recorded child.
    pub child: usize,
    /// Such as `score[3]`.
    pub step: String,
    pub verdict: CallVerdict,
    /// Why the candidate gave no accepted result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "Diff::is_empty")]
    pub diff: Diff,
    /// How long the recorded attempt took.
    pub recorded_ms: u64,
    pub candidate_ms: u64,
}

impl AgentReplay {
    /// `question` must be one of the recording's [questions](Self::questions).
    pub fn compare(&self, recording: &Recording, question: AttemptId, end: CallEnd) -> Comparison {
        let child = recording.child(question.child);
        let attempt = &child.attempts[question.number - 1];
        let recorded_time = attempt.end.map(|end| end.at.since(attempt.began));
        let mut comparison = Comparison {
            task: recording.id(),
            child: question.child.0,
            step: child.path.to_string(),
            verdict: CallVerdict::Fixed,
            detail: None,
            diff: Diff::default(),
            recorded_ms: recorded_time.unwrap_or_default().as_millis() as u64,
            candidate_ms: end.took.as_millis() as u64,
        };
        let recorded = self.recorded_value(recording, &child, attempt);
        match self.candidate_value(recording, &child, question, end.reply) {
            Err((verdict, why)) => {
                comparison.verdict = verdict;
                comparison.detail = Some(clip(&why, MAX_DETAIL_CHARS));
            }
            Ok((name, value)) if let Ok(Some(recorded)) = recorded => {
                comparison.diff = Diff::between(name, &recorded, &value);
                comparison.verdict = if comparison.diff.is_empty() {
                    CallVerdict::Same
                } else {
                    CallVerdict::Different
                };
            }
            Ok(_) => {}
        }
        comparison
    }

    /// What is compared of the recorded answer. `None` if the replayed step would not accept it.
    pub(super) fn recorded_value(
        &self,
        recording: &Recording,
        child: &RecordedChild<'_>,
        attempt: &RecordedAttempt<'_>,
    ) -> Result<Option<Value>, NotSent> {
        let payload = attempt.end.ok_or(NotSent::NoAnswer)?.payload;
        let (step, call) = self.named_step(&child.path.step);
        let pin = recording.state().pin_of(attempt.id);
        let expect = self.program.expect(step, pin);
        let is_read_alike = call.artifact == child.call.artifact
            && is_same_expect(expect, recording.program().expect(child.step, pin));
        let result = match payload.answer_to_read(call.artifact.as_deref()) {
            Some(answer) => match answer.result(expect, call.artifact.as_deref()) {
                Ok(found) => found.value,
                Err(_) => return Ok(None),
            },
            None if is_read_alike => payload.result.as_deref().cloned().unwrap_or_default(),
            None => return Err(NotSent::AnswerNotKept),
        };
        let past = PastAttempt::new(recording.state(), attempt.id);
        if past.check(step, &result).is_err() {
            return Ok(None);
        }
        match self.compared_value(past, child, result) {
            Ok((_, value)) => Ok(Some(value)),
            Err(_) => Err(NotSent::ByFails),
        }
    }

    /// What is compared of the candidate's reply and what that is called, or else why nothing is.
    fn candidate_value(
        &self,
        recording: &Recording,
        child: &RecordedChild<'_>,
        question: AttemptId,
        reply: Reply,
    ) -> Result<(&'static str, Value), (CallVerdict, String)> {
        let answer = match reply {
            Reply::Answered(answer) => answer,
            Reply::Asked(why) => return Err((CallVerdict::Asked, why)),
            Reply::Missing(outcome, why) => return Err((verdict_without_answer(outcome), why)),
        };
        let (step, call) = self.named_step(&child.path.step);
        let expect = self
            .program
            .expect(step, recording.state().pin_of(question));
        let found = answer
            .result(expect, call.artifact.as_deref())
            .map_err(|why| (CallVerdict::Invalid, why))?;
        let past = PastAttempt::new(recording.state(), question);
        past.check(step, &found.value)
            .and_then(|()| self.compared_value(past, child, found.value))
            .map_err(|why| (CallVerdict::FailsCheck, why))
    }

    /// The value of `by`, or else of the `by` of the step's vote, or else the result itself.
    fn compared_value(
        &self,
        past: PastAttempt<'_>,
        child: &RecordedChild<'_>,
        result: Value,
    ) -> Result<(&'static str, Value), String> {
        let by_of_vote = match &self.named_step(&child.path.step).1.combine {
            Combine::Vote { by } => by.as_ref(),
            _ => None,
        };
        let Some(by) = self.by.as_ref().or(by_of_vote) else {
            return Ok(("result", result));
        };
        match past.evaluate(by, &result) {
            Ok(value) => Ok(("by", value)),
            Err(why) => Err(format!("by: {why}")),
        }
    }
}

fn verdict_without_answer(outcome: Outcome) -> CallVerdict {
    match outcome {
        Outcome::Invalid => CallVerdict::Invalid,
        Outcome::TimedOut => CallVerdict::TimedOut,
        Outcome::Unknown | Outcome::Lost => CallVerdict::InDoubt,
        _ => CallVerdict::Failed,
    }
}
