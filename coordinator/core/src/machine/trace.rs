//! A task's place in a W3C trace, and the ids of its spans, which are the same on any owner.

use super::event::FrameNo;
use super::{AttemptId, RunNo, State};
use muster_base::{Digest, TaskId};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    id: String,
    /// The caller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    span: Option<String>,
    flags: String,
    pub state: Option<String>,
}

impl Trace {
    /// `None` for a malformed `traceparent`, which the standard says to pass over.
    pub fn parse(parent: &str, state: Option<&str>) -> Option<Self> {
        let is_hex = |field: &&str| {
            field
                .bytes()
                .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let [version, id, span, flags] = parent
            .split('-')
            .take_while(is_hex)
            .take(4)
            .collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let sound = [version.len(), id.len(), span.len(), flags.len()] == [2, 32, 16, 2]
            && [id, span]
                .iter()
                .all(|field| field.bytes().any(|byte| byte != b'0'));
        let state = state.filter(|state| state.len() <= 512).map(str::to_owned);
        sound.then(|| Self {
            id: id.to_owned(),
            span: Some(span.to_owned()),
            flags: flags.to_owned(),
            state,
        })
    }

    /// For a task whose caller gave none.
    pub fn of_its_own(task: TaskId) -> Self {
        Self {
            id: task.0.simple().to_string(),
            span: None,
            flags: "01".into(),
            state: None,
        }
    }

    pub fn id(&self) -> u128 {
        u128::from_str_radix(&self.id, 16).unwrap_or_default()
    }

    pub fn parent(&self) -> Option<u64> {
        u64::from_str_radix(self.span.as_ref()?, 16).ok()
    }

    fn bits(&self) -> u8 {
        u8::from_str_radix(&self.flags, 16).unwrap_or_default()
    }

    pub fn is_sampled(&self) -> bool {
        self.bits() & 1 == 1
    }

    pub fn sampled(self, is_sampled: bool) -> Self {
        Self {
            flags: format!("{:02x}", self.bits() & !1 | u8::from(is_sampled)),
            ..self
        }
    }

    pub(super) fn header(&self, span: u64) -> String {
        ["00", &self.id, &format!("{span:016x}"), &self.flags].join("-")
    }
}

fn span(digest: Digest) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| digest.0[24 + index]))
}

impl State {
    pub fn trace(&self) -> Cow<'_, Trace> {
        self.request
            .trace
            .as_ref()
            .map_or_else(|| Cow::Owned(Trace::of_its_own(self.id)), Cow::Borrowed)
    }

    pub fn span_of_task(&self) -> u64 {
        span(self.derive("span", []))
    }

    pub fn span_of_run(&self, run: RunNo) -> u64 {
        span(self.derive("span", [run.0]))
    }

    /// Replies to its questions are part of it.
    pub fn span_of_attempt(&self, id: AttemptId) -> u64 {
        span(self.derive("span", [id.child.0, id.number]))
    }

    /// The runs of a frame, or of the plan's own, with those that recheck in it.
    pub fn runs_of(&self, frame: Option<FrameNo>) -> Vec<RunNo> {
        let frame = frame.unwrap_or(FrameNo::ROOT);
        let rechecks = self
            .approvals
            .first()
            .map(|_| &self.runs)
            .into_iter()
            .flatten();
        let rechecks = rechecks
            .filter(|run| run.recheck_for.is_some() && run.frame == frame)
            .map(|run| run.number);
        self.frame(frame)
            .runs
            .values()
            .copied()
            .chain(rechecks)
            .collect()
    }
}
