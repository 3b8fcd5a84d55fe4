//! Evaluates an operator's expression against a task. It changes nothing.

use crate::service::{ErrorCode, ServiceError, TaskViewOps};
use muster_base::TaskId;
use muster_core::machine::evaluate_in_task;
use muster_engine::runtime::program_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Text may hold many expressions, and each takes time to compile.
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluate {
    /// A CEL expression, or text with expressions in `${{ }}`.
    pub expression: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Evaluated {
    pub value: Value,
}

impl TaskViewOps<'_> {
    pub async fn evaluate(self, id: TaskId, request: Evaluate) -> Result<Evaluated, ServiceError> {
        let text = request.expression;
        if text.len() > MAX_TEXT_BYTES {
            return Err(ErrorCode::Invalid.because(format!(
                "the expression has more than {MAX_TEXT_BYTES} bytes; evaluate a part of it"
            )));
        }
        // It works on a state of its own, so that a slow expression holds up no running task.
        let (mut follower, fold_guard) = self.service.task_states().follow_to_fold(id).await?;
        follower.catch_up().await?;
        drop(fold_guard);
        let catalogue = self.service.catalogue().refreshed().await?;
        let state = &follower.state;
        let program = program_of(state, &catalogue)?;
        let evaluate = || evaluate_in_task(&text, state, &program);
        match self.runtime.run_blocking(evaluate).await {
            Ok(value) => Ok(Evaluated { value }),
            Err(why) => Err(ErrorCode::Invalid.because(why)),
        }
    }
}
