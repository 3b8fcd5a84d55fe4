//! The messages and tasks that checks work with. They are shared where they can be, since each is real work.

use crate::probe::{Probe, Stop, given};
use crate::reply::{Said, has_ended, status_holder};
use a2a_types::{MessageId, Method};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub(crate) const NEEDS_A_RUNNING_TASK: &str = "no task could be caught running; that takes a `--slow-message`, and an agent that honours returnImmediately";

#[derive(Default)]
pub(crate) struct Fixtures {
    /// A task that has ended, and was made on another interface.
    pub earlier: Option<Value>,
    sent: [Option<Result<Said, Stop>>; 2],
    /// The task that webhooks are tried on.
    pub hooked: Option<Value>,
    /// Tasks of ours that have not been seen to end.
    open: BTreeSet<String>,
}

impl Fixtures {
    pub(crate) fn after(earlier: Option<Value>) -> Self {
        Self {
            earlier,
            ..Self::default()
        }
    }

    pub(crate) fn notice(&mut self, method: Method, result: &Value) {
        let holder = if result.get("status").is_some() {
            result
        } else {
            status_holder(result)
        };
        let Some(id) = holder["id"].as_str().or(holder["taskId"].as_str()) else {
            return;
        };
        if has_ended(holder) {
            self.open.remove(id);
        } else if matches!(method, Method::SendMessage | Method::SendStreamingMessage) {
            self.open.insert(id.into());
        }
    }
}

pub(crate) fn new_id() -> String {
    MessageId::generate().to_string()
}

pub(crate) fn task_of(said: &Said) -> Result<Value, Stop> {
    let task = said
        .needed("the message was refused, and `--message` gives one that the agent understands")?
        .get("task");
    let task = task.filter(|task| task["id"].is_string());
    task.cloned().ok_or_else(|| {
        Stop::Untested("the agent made no task; `--message` may give it cause to".into())
    })
}

impl Probe<'_> {
    /// The parameters of a send, with a new `messageId`.
    pub(crate) fn message(&self) -> Value {
        let mut params = json!({"message": {"messageId": new_id(), "role": "ROLE_USER", "parts": [self.options.message]}});
        if let Some(skill) = &self.options.skill {
            params["message"]["metadata"] = json!({"skillId": skill});
        }
        params
    }

    pub(crate) fn slow_message(&self) -> Value {
        let mut params = self.message();
        params["message"]["parts"][0] = self
            .options
            .slow_message
            .as_ref()
            .unwrap_or(&self.options.message)
            .clone();
        params["configuration"] = json!({"returnImmediately": true});
        params
    }

    /// The reply to one of two blocking sends. The second is in the context of the first, if that has one.
    pub(crate) async fn sent(&mut self, which: usize) -> Result<Said, Stop> {
        match self.fixtures.sent[which].clone() {
            Some(said) => said,
            None => {
                let mut params = self.message();
                let first = self.fixtures.sent[0]
                    .iter()
                    .flatten()
                    .find_map(|first| task_of(first).ok());
                if let Some(context) = first.as_ref().and_then(|task| task.get("contextId")) {
                    params["message"]["contextId"] = context.clone();
                }
                let said = self.call(Method::SendMessage, params).await;
                self.fixtures.sent[which].insert(said).clone()
            }
        }
    }

    pub(crate) async fn task(&mut self, which: usize) -> Result<Value, Stop> {
        task_of(&self.sent(which).await.map_err(Stop::in_set_up)?)
    }

    /// For a check that judges one of those replies.
    pub(crate) fn cite_send(&mut self, which: usize) {
        if let Some(Ok(said)) = &self.fixtures.sent[which] {
            self.cite(said.exchange);
        }
    }

    pub(crate) async fn ended_task(&mut self) -> Result<Value, Stop> {
        let task = self.task(0).await?;
        given(
            has_ended(&task),
            "the task did not end; `--message` gives one that does",
        )
        .map(|()| task)
    }

    /// A new task that has not ended.
    pub(crate) async fn running_task(&mut self) -> Result<Value, Stop> {
        let task = task_of(
            &self
                .call(Method::SendMessage, self.slow_message())
                .await
                .map_err(Stop::in_set_up)?,
        )?;
        given(!has_ended(&task), NEEDS_A_RUNNING_TASK).map(|()| task)
    }

    pub(crate) async fn read(&mut self, task: &Value) -> Result<Value, Stop> {
        let said = self
            .call(Method::GetTask, json!({"id": task["id"]}))
            .await
            .map_err(Stop::in_set_up)?;
        said.needed("GetTask failed").cloned()
    }

    /// For a refusal that would be right if the task had ended meanwhile.
    pub(crate) async fn unless_ended(&mut self, task: &Value, said: &Said) -> Result<Value, Stop> {
        if said.is_error() {
            given(!has_ended(&self.read(task).await?), NEEDS_A_RUNNING_TASK)?;
        }
        said.ok().cloned()
    }

    /// Cancels what is still running, and gives a task for the next interface to look for.
    pub(crate) async fn finish(mut self) -> Option<Value> {
        for id in std::mem::take(&mut self.fixtures.open) {
            drop(self.call(Method::CancelTask, json!({"id": id})).await);
        }
        let own = self.fixtures.sent[0]
            .iter()
            .flatten()
            .find_map(|first| task_of(first).ok());
        self.fixtures.earlier.or(own.filter(has_ended))
    }
}
