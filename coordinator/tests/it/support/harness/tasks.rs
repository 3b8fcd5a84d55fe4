//! Reading tasks through the command line, and conditions to wait for.
//!
//! A task here is the JSON that `muster tasks show --json` prints, and an id is a JSON string.

use super::instance::Muster;
use super::wait::eventually;
use serde_json::Value;

impl Muster {
    /// The task as it is now.
    pub(crate) fn show_task(&self, id: &Value) -> Value {
        let id = id.as_str().unwrap();
        self.run(&format!("tasks show {id} --json")).exits(0).json()
    }

    /// Waits until the task meets `condition`, and returns it.
    #[track_caller]
    pub(crate) fn wait_for_task(&self, id: &Value, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(|| Some(self.show_task(id)).filter(&condition))
    }

    /// Waits until there is a task and the newest one meets `condition`, and returns it.
    #[track_caller]
    pub(crate) fn wait_for_newest_task(&self, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let tasks = self.run("tasks list --json").json();
            let newest = self.show_task(&tasks.get(0)?["id"]);
            condition(&newest).then_some(newest)
        })
    }

    /// The task's ledger entries whose event has the type `kind`, oldest first.
    pub(crate) fn events(&self, id: &Value, kind: &str) -> Vec<Value> {
        let id = id.as_str().unwrap();
        let output = self.run(&format!("ledger show {id} --json")).exits(0);
        let mut entries: Vec<Value> = serde_json::from_value(output.json()).unwrap();
        entries.retain(|entry| entry["event"]["type"] == kind);
        entries
    }
}

/// The task's id, to put in a command line.
#[track_caller]
pub(crate) fn task_id(task: &Value) -> &str {
    task["id"].as_str().unwrap()
}

/// The condition that exactly `count` children have been given a remote task id by their agents.
pub(crate) fn has_remote_tasks(count: usize) -> impl Fn(&Value) -> bool {
    move |task| {
        let children = task["children"].as_array().unwrap().iter();
        let with_remote_id = children.filter(|child| child["remoteTaskId"].is_string());
        with_remote_id.count() == count
    }
}

/// The condition that the task's first hold has this cause, such as `down`, `paused` or `drifted`.
pub(crate) fn is_held_because(cause: &'static str) -> impl Fn(&Value) -> bool {
    move |task| task["report"]["waitingFor"][0]["cause"] == cause
}

/// Whether the task has its final state. Children may still be being stopped or undone.
pub(crate) fn has_ended(task: &Value) -> bool {
    task["endedAt"].is_string()
}

/// Whether the task has ended, and no child is still being stopped or undone.
pub(crate) fn is_settled(task: &Value) -> bool {
    task["report"]["settled"] == true
}
