//! The messages and tasks that checks work with.
//!
//! Each message makes the agent do real work, so checks share a task wherever they can.

use crate::json::{has_ended, task_or_update};
use crate::outcome::{CheckError, CheckResult, assume};
use crate::probe::Probe;
use crate::reply::AgentReply;
use a2a_types::{MessageId, Method};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub(crate) const NEEDS_A_RUNNING_TASK: &str = "no task could be caught running; \
    that takes a `--slow-message`, and an agent that honours returnImmediately";
pub(crate) const MESSAGE_REFUSED: &str =
    "the message was refused, and `--message` gives one that the agent understands";

/// What the checks of one interface share.
#[derive(Default)]
pub(crate) struct Fixtures {
    /// A task that was made on another interface, and has ended.
    pub earlier_task: Option<Value>,
    /// The task that the checks of webhooks add theirs to.
    pub webhook_task: Option<Value>,
    /// The outcome of the blocking send that most checks share, once one of them has needed it.
    first_send: Option<CheckResult<AgentReply>>,
    /// The outcome of a second blocking send, for the checks that need two tasks.
    second_send: Option<CheckResult<AgentReply>>,
    /// The tasks that the checker started, and has not seen end.
    open_task_ids: BTreeSet<String>,
}

impl Fixtures {
    pub(crate) fn new(earlier_task: Option<Value>) -> Self {
        Self {
            earlier_task,
            ..Self::default()
        }
    }

    /// Notes from a call's result that a task has started or ended.
    pub(crate) fn track_open_tasks(&mut self, method: Method, result: &Value) {
        // `GetTask` and `CancelTask` give a bare task. Sends and streams wrap theirs.
        let is_bare_task = result.get("status").is_some();
        let task = if is_bare_task {
            result
        } else {
            task_or_update(result)
        };
        let Some(id) = task["id"].as_str().or(task["taskId"].as_str()) else {
            return;
        };
        if has_ended(task) {
            self.open_task_ids.remove(id);
        } else if matches!(method, Method::SendMessage | Method::SendStreamingMessage) {
            self.open_task_ids.insert(id.into());
        }
    }

    /// The task of the first send, if that send has been made and gave one.
    fn existing_first_task(&self) -> Option<Value> {
        match &self.first_send {
            Some(Ok(reply)) => task_of(reply).ok(),
            _ => None,
        }
    }
}

/// A random id, which the agent has not seen before.
pub(crate) fn new_id() -> String {
    MessageId::generate().to_string()
}

/// The task in the reply to a send. Without one, the check is untested.
pub(crate) fn task_of(reply: &AgentReply) -> CheckResult<Value> {
    let task = &reply.assume_result(MESSAGE_REFUSED)?["task"];
    assume(
        task["id"].is_string(),
        "the agent made no task; `--message` may give it cause to",
    )?;
    Ok(task.clone())
}

impl Probe<'_> {
    /// The parameters of a blocking send of the ordinary message, with a new `messageId`.
    pub(crate) fn send_params(&self) -> Value {
        let mut message = json!({
            "messageId": new_id(),
            "role": "ROLE_USER",
            "parts": [self.options.message],
        });
        if let Some(skill) = &self.options.skill {
            message["metadata"] = json!({"skillId": skill});
        }
        json!({"message": message})
    }

    /// The parameters of a send that does not wait, with the slow message if there is one.
    pub(crate) fn slow_send_params(&self) -> Value {
        let mut params = self.send_params();
        if let Some(slow_message) = &self.options.slow_message {
            params["message"]["parts"][0] = slow_message.clone();
        }
        params["configuration"] = json!({"returnImmediately": true});
        params
    }

    /// The reply to the shared blocking send. Only the first call sends the message.
    pub(crate) async fn first_send(&mut self) -> CheckResult<AgentReply> {
        if let Some(outcome) = &self.fixtures.first_send {
            return outcome.clone();
        }
        let outcome = self.call(Method::SendMessage, self.send_params()).await;
        self.fixtures.first_send = Some(outcome.clone());
        outcome
    }

    /// Like [`Self::first_send`], for a second message. It is sent in the context of the first
    /// task, if that has one.
    async fn second_send(&mut self) -> CheckResult<AgentReply> {
        if let Some(outcome) = &self.fixtures.second_send {
            return outcome.clone();
        }
        let mut params = self.send_params();
        if let Some(first_task) = self.fixtures.existing_first_task()
            && let Some(context_id) = first_task.get("contextId")
        {
            params["message"]["contextId"] = context_id.clone();
        }
        let outcome = self.call(Method::SendMessage, params).await;
        self.fixtures.second_send = Some(outcome.clone());
        outcome
    }

    /// Adds the first send to the evidence, for a check that judges its reply.
    pub(crate) fn cite_first_send(&mut self) {
        if let Some(Ok(reply)) = &self.fixtures.first_send {
            self.cite(reply.exchange_index);
        }
    }

    pub(crate) async fn first_task(&mut self) -> CheckResult<Value> {
        let reply = self.first_send().await.map_err(CheckError::into_untested)?;
        task_of(&reply)
    }

    pub(crate) async fn second_task(&mut self) -> CheckResult<Value> {
        let reply = self
            .second_send()
            .await
            .map_err(CheckError::into_untested)?;
        task_of(&reply)
    }

    /// The first task, provided that it has ended.
    pub(crate) async fn ended_task(&mut self) -> CheckResult<Value> {
        let task = self.first_task().await?;
        assume(
            has_ended(&task),
            "the task did not end; `--message` gives one that does",
        )?;
        Ok(task)
    }

    /// Starts a new task, and gives it provided that it has not ended yet.
    pub(crate) async fn start_running_task(&mut self) -> CheckResult<Value> {
        let reply = self
            .call(Method::SendMessage, self.slow_send_params())
            .await
            .map_err(CheckError::into_untested)?;
        let task = task_of(&reply)?;
        assume(!has_ended(&task), NEEDS_A_RUNNING_TASK)?;
        Ok(task)
    }

    /// Reads a task again. If `GetTask` fails, the check is untested.
    pub(crate) async fn refetch(&mut self, task: &Value) -> CheckResult<Value> {
        let reply = self
            .call(Method::GetTask, json!({"id": task["id"]}))
            .await
            .map_err(CheckError::into_untested)?;
        reply.assume_result("GetTask failed").cloned()
    }

    /// Leaves the check untested if the task has ended in the meantime.
    pub(crate) async fn assume_still_running(&mut self, task: &Value) -> CheckResult {
        let current = self.refetch(task).await?;
        assume(!has_ended(&current), NEEDS_A_RUNNING_TASK)
    }

    /// The result of a call that must succeed while `task` runs. A refusal fails the check only if
    /// the task is still running, because an agent is right to refuse once the task has ended.
    pub(crate) async fn ensure_result_while_running(
        &mut self,
        task: &Value,
        reply: &AgentReply,
    ) -> CheckResult<Value> {
        if reply.is_error() {
            self.assume_still_running(task).await?;
        }
        reply.ensure_result().cloned()
    }

    /// Cancels the tasks that are still open. Gives a task that has ended, if there is one, for
    /// `get.other-binding` to look for on the next interface.
    pub(crate) async fn finish(mut self) -> Option<Value> {
        for id in std::mem::take(&mut self.fixtures.open_task_ids) {
            // The checks are over, so a failure here is not reported.
            let _ = self.call(Method::CancelTask, json!({"id": id})).await;
        }
        let own_task = self.fixtures.existing_first_task().filter(has_ended);
        self.fixtures.earlier_task.or(own_task)
    }
}
