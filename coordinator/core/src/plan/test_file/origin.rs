//! Reads a test's `start_time`, `task` and `message`: what expressions can see of a task beside its
//! input.

use crate::plan::compile::Compiler;
use crate::plan::problem::{KeyPath, Problem};
use a2a_types::Part;
use jiff::Timestamp;
use muster_base::{Caller, Moment, TaskId, json_schemas};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Where a test's task comes from. Whatever is not given has a fixed default.
#[derive(Default)]
pub struct Origin {
    pub start_time: Option<Moment>,
    pub task: GivenTask,
    pub message: GivenMessage,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct GivenTask {
    pub id: Option<TaskId>,
    pub context_id: Option<String>,
    pub caller: Option<Caller>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct GivenMessage {
    pub id: Option<String>,
    /// They come after the test's `input` and `text`.
    #[schemars(with = "Option<Vec<json_schemas::Part>>")]
    pub parts: Option<Vec<Part>>,
    pub metadata: Option<Map<String, Value>>,
}

impl Compiler<'_> {
    /// `path` is the test's.
    pub(super) fn origin(
        &mut self,
        start_time: Option<String>,
        task: Option<Value>,
        message: Option<Value>,
        path: &KeyPath,
    ) -> Origin {
        let mut origin = Origin::default();
        if let Some(text) = start_time {
            let time = text.parse::<Timestamp>().map_err(|_| {
                let why = format!("`{text:.64}` is not a time such as 2030-01-01T00:00:00Z");
                Problem::invalid_value(&path.join("start_time"), why)
            });
            origin.start_time = self.ok_or_report(time).map(Moment::from);
        }
        if let Some(task) = &task {
            origin.task = self.read_as(task, &path.join("task")).unwrap_or_default();
        }
        if let Some(message) = &message {
            let path = path.join("message");
            origin.message = self.read_as(message, &path).unwrap_or_default();
        }
        origin
    }
}
