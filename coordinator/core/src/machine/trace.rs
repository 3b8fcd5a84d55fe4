//! The W3C trace context that a task belongs to.

use muster_base::TaskId;
use serde::{Deserialize, Serialize};

/// A longer `tracestate` is dropped.
const MAX_TRACESTATE_BYTES: usize = 512;
/// The bit of the flags that says that the trace is recorded.
const SAMPLED: u8 = 1;

/// The fields of a `traceparent` header, in hexadecimal as they came, and the `tracestate` header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    id: String,
    /// The caller's span, which is the parent of the task's.
    #[serde(skip_serializing_if = "Option::is_none")]
    span: Option<String>,
    flags: String,
    pub state: Option<String>,
}

fn is_lowercase_hex(field: &str, digits: usize) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    field.len() == digits && field.bytes().all(is_digit)
}

/// The standard forbids an id that is all zeros.
fn is_valid_id(field: &str, digits: usize) -> bool {
    is_lowercase_hex(field, digits) && field.bytes().any(|byte| byte != b'0')
}

impl Trace {
    /// `None` for a malformed `traceparent`, which the standard says to ignore.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let mut fields = traceparent.split('-');
        let version = fields.next()?;
        let id = fields.next()?;
        let span = fields.next()?;
        let flags = fields.next()?;
        let is_valid = is_lowercase_hex(version, 2)
            && is_valid_id(id, 32)
            && is_valid_id(span, 16)
            && is_lowercase_hex(flags, 2);
        let tracestate = tracestate.filter(|state| state.len() <= MAX_TRACESTATE_BYTES);
        is_valid.then(|| Self {
            id: id.to_owned(),
            span: Some(span.to_owned()),
            flags: flags.to_owned(),
            state: tracestate.map(str::to_owned),
        })
    }

    /// A new trace that has the task's id, for a task whose caller gave none.
    pub fn starting_at(task: TaskId) -> Self {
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

    /// The caller's span. `None` if the trace begins with this task.
    pub fn parent_span(&self) -> Option<u64> {
        u64::from_str_radix(self.span.as_ref()?, 16).ok()
    }

    fn flag_bits(&self) -> u8 {
        u8::from_str_radix(&self.flags, 16).unwrap_or_default()
    }

    pub fn is_sampled(&self) -> bool {
        self.flag_bits() & SAMPLED != 0
    }

    /// The same trace, with its sampled flag set or cleared.
    pub fn with_sampled(self, is_sampled: bool) -> Self {
        let bits = if is_sampled {
            self.flag_bits() | SAMPLED
        } else {
            self.flag_bits() & !SAMPLED
        };
        Self {
            flags: format!("{bits:02x}"),
            ..self
        }
    }

    /// The `traceparent` header for a request that is made in this span.
    pub(super) fn header(&self, span: u64) -> String {
        format!("00-{}-{span:016x}-{}", self.id, self.flags)
    }
}
