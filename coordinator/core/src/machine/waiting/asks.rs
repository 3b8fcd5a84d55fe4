//! The question of an `ask` step, while it waits for its reply.
//!
//! Such a wait is a step wait that also stands in the queue of waits for a person, among the
//! children's questions. `decide/tree/asks.rs` decides on it, and `apply/asks.rs` folds its events.
//!
//! # What must hold
//!
//! - A question keeps its position in the queue when a reply is rejected, so that the caller's next
//!   reply goes to it.
//! - Each rejection gives the question a new number, and a reply names a number. So a reply that is
//!   delivered twice is recorded once.
//! - No reply is recorded at or after a deadline of the step, or of anything around it.
//! - Like any other wait, it is over only with its `WaitEnded`.

use crate::machine::decide::part_from;
use a2a_types::{COORDINATION_URI, Metadata, Part};
use serde_json::{Value, json};
use std::sync::Arc;

/// What an `ask` step has asked, and what has come of the replies so far.
#[derive(Debug)]
pub struct StepQuestion {
    /// The value of the step's `ask`.
    pub content: Arc<Value>,
    /// The step's `expect`, if that is a schema.
    pub schema: Option<Arc<Value>>,
    pub rejected_replies: usize,
    /// Why the latest of those was rejected.
    pub last_rejection: Option<String>,
}

impl StepQuestion {
    /// How often the question has been asked, including this time.
    pub fn number(&self) -> usize {
        self.rejected_replies + 1
    }

    /// The parts of the message that puts the question to the caller.
    pub fn parts(&self) -> Vec<Part> {
        let mut parts = vec![part_from(Value::clone(&self.content))];
        parts.extend(self.repeat_reason().map(Part::text));
        parts
    }

    /// The metadata of that message, which gives the schema.
    pub fn metadata(&self) -> Metadata {
        let entry = |schema| (COORDINATION_URI.to_owned(), json!({"schema": schema}));
        self.schema.iter().map(entry).collect()
    }

    /// A sentence that says why the question is asked again, if it is.
    pub(crate) fn repeat_reason(&self) -> Option<String> {
        let why = self.last_rejection.as_ref()?;
        Some(format!("The last reply was not accepted: {why}"))
    }
}
