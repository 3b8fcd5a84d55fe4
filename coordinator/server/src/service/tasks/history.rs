//! The earlier turns of a context, for plans that read `history`.
//!
//! A turn is one task that has ended, as JSON. The history is stored with the new task, so its size
//! is limited. Turns that are too large lose their large values but keep their shape, so that a
//! plan's expressions still work on them.

use crate::service::error::is_unreadable_task;
use crate::service::{ServiceError, TaskOps};
use a2a_types::ContextId;
use muster_base::{Caller, Moment, to_json};
use muster_core::machine::State;
use muster_engine::runtime::WaitUntil;
use muster_ledger::{ListCursor, ListFilter};
use serde_json::{Value, json};

const MAX_TURNS: usize = 20;
/// Some of a context's tasks give no turn, so more of them are listed than there will be turns.
const MAX_TASKS_LISTED: u32 = 10 * MAX_TURNS as u32;
const MAX_HISTORY_BYTES: usize = 256 << 10;
/// A turn of at most this size is never shortened.
const FAIR_TURN_BYTES: usize = MAX_HISTORY_BYTES / MAX_TURNS;
/// It replaces a text that is too large.
const LEFT_OUT: &str = "(left out, because it is too large)";
/// A field of a map may always be this large, so that a short text is not replaced by a longer one.
const MIN_FIELD_BYTES: usize = 2 * LEFT_OUT.len();

impl TaskOps<'_> {
    /// The caller's latest tasks in the context that have ended, oldest first. With `before`, only
    /// those that had ended by that time.
    pub(super) async fn history(
        self,
        caller: &Caller,
        context: &ContextId,
        before: Option<Moment>,
    ) -> Result<Value, ServiceError> {
        let filter = ListFilter {
            caller: Some(caller.as_str().to_owned()),
            context: Some(context.to_string()),
            ..ListFilter::default()
        };
        let cursor = before.map(ListCursor::before);
        let page = self
            .runtime
            .ledger
            .list(filter, cursor, MAX_TASKS_LISTED)
            .await?;
        let mut turns = Vec::new();
        for id in page.tasks.iter().filter_map(|listed| listed.chain.task()) {
            match self.runtime.inspect(id, WaitUntil::Now, turn_of).await {
                Ok(Some(turn)) => turns.push(turn),
                Ok(None) => {}
                // One damaged task must not make its context unusable for good.
                Err(error) if is_unreadable_task(&error) => {}
                Err(error) => return Err(error.into()),
            }
            if turns.len() == MAX_TURNS {
                break;
            }
        }
        turns.reverse();
        shorten_until_all_fit(&mut turns);
        Ok(turns.into())
    }
}

/// `None` if the task has not ended.
fn turn_of(state: &State) -> Option<Value> {
    let ending = state.ending.as_ref()?;
    let mut turn = json!({
        "task_id": state.id,
        "plan": state.plan.name,
        "state": ending.state,
        "input": state.request.input(),
        "result": ending.result,
        "text": ending.text,
    });
    if json_bytes(&turn) > MAX_HISTORY_BYTES {
        shorten_turn(&mut turn);
    }
    Some(turn)
}

/// It first shortens any turn that takes half the limit by itself, and then others, oldest first.
fn shorten_until_all_fit(turns: &mut [Value]) {
    let mut total_bytes: usize = turns.iter().map(json_bytes).sum();
    for threshold in [MAX_HISTORY_BYTES / 2, FAIR_TURN_BYTES] {
        for turn in turns.iter_mut() {
            if total_bytes <= MAX_HISTORY_BYTES {
                return;
            }
            let old_bytes = json_bytes(turn);
            if old_bytes > threshold {
                shorten_turn(turn);
                total_bytes = total_bytes - old_bytes + json_bytes(turn);
            }
        }
    }
}

/// Leaves out the large values of a turn, and marks it as shortened.
fn shorten_turn(turn: &mut Value) {
    // Each of the three values gets a quarter. The last quarter is for the turn's other fields.
    for key in ["input", "result", "text"] {
        shrink(&mut turn[key], FAIR_TURN_BYTES / 4);
    }
    turn["left_out"] = true.into();
}

/// Makes a value fit in `max_bytes`. The value keeps its type, and a map keeps its small fields.
fn shrink(value: &mut Value, max_bytes: usize) {
    if json_bytes(value) <= max_bytes {
        return;
    }
    match value {
        Value::String(text) => *text = LEFT_OUT.into(),
        Value::Array(items) => items.clear(),
        Value::Object(fields) => {
            let max_field_bytes = (max_bytes / fields.len().max(1)).max(MIN_FIELD_BYTES);
            for field in fields.values_mut() {
                shrink(field, max_field_bytes);
            }
            let punctuation_bytes = r#","":"#.len();
            let mut used_bytes = 0;
            fields.retain(|key, field| {
                used_bytes += key.len() + json_bytes(field) + punctuation_bytes;
                used_bytes <= max_bytes
            });
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn json_bytes(value: &Value) -> usize {
    to_json(value).len()
}
