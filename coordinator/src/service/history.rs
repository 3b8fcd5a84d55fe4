//! The earlier turns of a context, for plans that read `history`.

use super::{Failure, Service};
use crate::base::{Caller, to_json};
use crate::ledger::Filter;
use crate::machine::State;
use crate::runtime::{RuntimeError, Until};
use a2a_types::ContextId;
use serde_json::{Value, json};

const MAX_TURNS: usize = 20;
const MAX_BYTES: usize = 256 << 10;

fn turn(state: &State) -> Option<Value> {
    let ending = state.ending.as_ref()?;
    let (input, result, text) = (state.request.input(), &ending.result, &ending.text);
    Some(
        json!({"task_id": state.id, "plan": state.plan.name, "state": ending.state, "input": input, "result": result, "text": text}),
    )
}

impl Service {
    /// This caller's tasks in the context that have ended, oldest first: the latest, as far as they fit.
    pub(super) async fn history(&self, caller: &Caller, context: &ContextId) -> Result<Value, Failure> {
        let filter = Filter {
            caller: Some(caller.as_str().to_owned()),
            context: Some(context.to_string()),
            ..Filter::default()
        };
        let listed = self.runtime.ledger.list(filter, None, 10 * MAX_TURNS as u32).await?.tasks;
        let (mut turns, mut bytes) = (Vec::new(), 0);
        for id in listed.iter().filter_map(|listed| listed.chain.task()) {
            let turn = match self.runtime.look(id, Until::Now, turn).await {
                Ok(Some(turn)) => turn,
                // One damaged task must not close its context for good.
                Ok(None) | Err(RuntimeError::Damaged(..) | RuntimeError::Erased(_)) => continue,
                Err(error) => return Err(error.into()),
            };
            bytes += to_json(&turn).len();
            if bytes > MAX_BYTES || turns.len() == MAX_TURNS {
                break;
            }
            turns.push(turn);
        }
        Ok(turns.into_iter().rev().collect())
    }
}
