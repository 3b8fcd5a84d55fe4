//! All the tasks of a host: finding one, listing them, and forgetting old ones.

use super::task::{HostedTask, lock};
use a2a_types::{Error, ListTasksRequest, ListTasksResponse, Message, Task, TaskId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// How many tasks that have ended are left after an eviction.
const KEPT_ENDED_TASKS: usize = 10_000;

#[derive(Default)]
pub(super) struct TaskStore {
    tasks: Mutex<HashMap<TaskId, Arc<HostedTask>>>,
}

/// A task that matches a list's filter.
struct MatchingTask {
    sort_key: String,
    task: Arc<HostedTask>,
}

impl TaskStore {
    pub(super) fn get(&self, id: &TaskId) -> Result<Arc<HostedTask>, Error> {
        let task = lock(&self.tasks).get(id).cloned();
        task.ok_or_else(|| Error::task_not_found(id))
    }

    /// Adds a task for its first message, and now and then evicts old tasks.
    pub(super) fn create(&self, message: Message) -> Arc<HostedTask> {
        let task = Arc::new(HostedTask::new(message));
        let mut tasks = lock(&self.tasks);
        tasks.insert(task.id(), Arc::clone(&task));
        // Evicting in batches keeps the average cost for each task constant.
        if tasks.len().is_multiple_of(2 * KEPT_ENDED_TASKS) {
            evict_oldest_ended(&mut tasks);
        }
        task
    }

    /// One page of the tasks that match the request, most recently updated first. A page token is
    /// the [`sort_key`] of the last task on the page before.
    pub(super) fn list(&self, request: &ListTasksRequest) -> Result<ListTasksResponse, Error> {
        let page_size = request.checked_page_size()?;
        if let Some(token) = &request.page_token
            && !is_sort_key(token)
        {
            let why = "is not a token from this agent";
            return Err(Error::invalid_field("pageToken", why));
        }

        let mut page = self.matching(request);
        let total_size = u32::try_from(page.len()).unwrap_or(u32::MAX);
        if let Some(token) = &request.page_token {
            page.retain(|listed| listed.sort_key < *token);
        }
        page.sort_unstable_by(|a, b| b.sort_key.cmp(&a.sort_key));
        let has_more = page.len() > page_size as usize;
        page.truncate(page_size as usize);
        let next_page_token = match page.last() {
            Some(last) if has_more => last.sort_key.clone(),
            _ => String::new(),
        };

        let tasks = page.iter().map(|listed| {
            let mut task = listed
                .task
                .snapshot()
                .with_history_length(request.history_length);
            if !request.include_artifacts {
                task.artifacts.clear();
            }
            task
        });
        Ok(ListTasksResponse {
            tasks: tasks.collect(),
            next_page_token,
            page_size,
            total_size,
        })
    }

    fn matching(&self, request: &ListTasksRequest) -> Vec<MatchingTask> {
        lock(&self.tasks)
            .values()
            .filter(|hosted| hosted.read(|task| matches_filter(task, request)))
            .map(|hosted| MatchingTask {
                sort_key: hosted.read(sort_key),
                task: Arc::clone(hosted),
            })
            .collect()
    }
}

fn evict_oldest_ended(tasks: &mut HashMap<TaskId, Arc<HostedTask>>) {
    let mut ended: Vec<_> = tasks
        .iter()
        .filter(|(_, task)| task.has_ended())
        .map(|(id, _)| id.clone())
        .collect();
    // Task ids sort by the time at which they were generated.
    ended.sort_unstable();
    for id in ended.iter().rev().skip(KEPT_ENDED_TASKS) {
        tasks.remove(id);
    }
}

fn matches_filter(task: &Task, request: &ListTasksRequest) -> bool {
    let context_matches = request
        .context_id
        .as_ref()
        .is_none_or(|id| *id == task.context_id);
    let state_matches = request
        .status
        .is_none_or(|state| state == task.status.state);
    // `None` sorts before every timestamp, so a request with no time matches every task.
    let is_recent_enough = task.status.timestamp >= request.status_timestamp_after;
    context_matches && state_matches && is_recent_enough
}

/// `MILLISECONDS.ID`, with the time of the last status padded with zeros, so that keys sort by time
/// as text.
fn sort_key(task: &Task) -> String {
    let milliseconds = task.status.timestamp.unwrap_or_default().as_millisecond();
    format!("{milliseconds:015}.{}", task.id)
}

fn is_sort_key(text: &str) -> bool {
    text.split_once('.')
        .is_some_and(|(milliseconds, _)| milliseconds.parse::<i64>().is_ok())
}
