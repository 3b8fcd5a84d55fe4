//! The earlier turns of a context, for plans that read `history`.

use crate::service::{Failure, TaskOps};
use a2a_types::ContextId;
use muster_base::{Caller, Moment, to_json};
use muster_core::machine::State;
use muster_engine::runtime::{RuntimeError, Until};
use muster_ledger::{ListCursor, ListFilter};
use serde_json::{Value, json};

const MAX_TURNS: usize = 20;
const MAX_BYTES: usize = 256 << 10;
/// A turn of at most this size is always whole.
const FAIR_SHARE: usize = MAX_BYTES / MAX_TURNS;
/// It stands for a text that was left out, so that an expression which builds on the text still works.
const LEFT_OUT: &str = "(left out, because it is too large)";

fn turn(state: &State) -> Option<Value> {
    let ending = state.ending.as_ref()?;
    let mut turn = json!({"task_id": state.id, "plan": state.plan.name, "state": ending.state,
        "input": state.request.input(), "result": ending.result, "text": ending.text});
    if size(&turn) > MAX_BYTES {
        shorten(&mut turn);
    }
    Some(turn)
}

fn size(value: &Value) -> usize {
    to_json(value).len()
}

/// Leaves out the large values of a turn, and marks it. Its three values and the rest of it share its room.
fn shorten(turn: &mut Value) {
    for key in ["input", "result", "text"] {
        shrink(&mut turn[key], FAIR_SHARE / 4);
    }
    turn["left_out"] = true.into();
}

/// Makes a value fit in `room` bytes. It keeps its type, and a map keeps its small fields, so expressions still work.
fn shrink(value: &mut Value, room: usize) {
    if size(value) <= room {
        return;
    }
    match value {
        Value::String(text) => *text = LEFT_OUT.into(),
        Value::Array(items) => items.clear(),
        Value::Object(fields) => {
            let each = room / fields.len().max(1);
            fields
                .values_mut()
                .for_each(|field| shrink(field, each.max(2 * LEFT_OUT.len())));
            let mut used = 0;
            fields.retain(|key, field| {
                used += key.len() + size(field) + ",\"\":".len();
                used <= room
            });
        }
        _ => {}
    }
}

/// Shortens turns until all fit: first any that takes half the room by itself, and then from the oldest on.
fn fit(turns: &mut [Value]) {
    let mut total: usize = turns.iter().map(size).sum();
    for threshold in [MAX_BYTES / 2, FAIR_SHARE] {
        for turn in turns.iter_mut() {
            if total <= MAX_BYTES {
                return;
            }
            let before = size(turn);
            if before > threshold {
                shorten(turn);
                total = total - before + size(turn);
            }
        }
    }
}

impl TaskOps<'_> {
    /// This caller's latest tasks in the context that have ended, or that had by the time `before`. The oldest is first.
    pub(crate) async fn history(
        self,
        caller: &Caller,
        context: &ContextId,
        before: Option<Moment>,
    ) -> Result<Value, Failure> {
        let filter = ListFilter {
            caller: Some(caller.as_str().to_owned()),
            context: Some(context.to_string()),
            ..ListFilter::default()
        };
        let listed = self
            .runtime
            .ledger
            .list(
                filter,
                before.map(ListCursor::before),
                10 * MAX_TURNS as u32,
            )
            .await?
            .tasks;
        let mut turns = Vec::new();
        for id in listed.iter().filter_map(|listed| listed.chain.task()) {
            match self.runtime.look(id, Until::Now, turn).await {
                Ok(Some(turn)) => turns.push(turn),
                // One damaged task must not close its context for good.
                Ok(None) | Err(RuntimeError::Damaged(..) | RuntimeError::Erased(_)) => {}
                Err(error) => return Err(error.into()),
            }
            if turns.len() == MAX_TURNS {
                break;
            }
        }
        turns.reverse();
        fit(&mut turns);
        Ok(turns.into())
    }
}
