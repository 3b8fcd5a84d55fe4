//! What is kept of a stream: a copy of its task, and its messages.
//!
//! A stream may carry any number of bytes, but what is kept of it is bounded. The artifacts and the
//! messages each have a running size, so an event costs no more than its own length to measure.
//! Whenever a size has doubled, the pieces that later ones repeat are pruned. Only what is left
//! after that counts against the limit on an answer's size.

use super::observations::has_ended;
use super::packed_chunks::PackedChunks;
use super::size;
use a2a_types::{MAX_BODY_BYTES, Message, StreamResponse, Task, TaskArtifactUpdateEvent, TaskId};
use muster_core::machine::answer::{prune_artifacts, prune_messages};

/// Each update scans the task's artifacts, so a task with more than this is polled instead.
const MAX_ARTIFACTS: usize = 10_000;
/// What is kept must grow by at least this much before it is pruned.
const MIN_BYTES_BETWEEN_PRUNINGS: usize = 256 << 10;

/// The size of what is kept, as [`size`] measures it.
#[derive(Default)]
struct RunningSize {
    bytes: usize,
    bytes_after_pruning: usize,
}

impl RunningSize {
    fn after_pruning(bytes: usize) -> Self {
        Self {
            bytes,
            bytes_after_pruning: bytes,
        }
    }

    fn is_pruning_due(&self) -> bool {
        let doubled = (2 * self.bytes_after_pruning).min(MAX_BODY_BYTES);
        let soonest = self.bytes_after_pruning + MIN_BYTES_BETWEEN_PRUNINGS;
        self.bytes > doubled.max(soonest)
    }

    fn is_too_large(&self) -> bool {
        self.bytes_after_pruning > MAX_BODY_BYTES
    }
}

/// How many of a stream's artifacts and messages have been pruned. They count when the stream is
/// compared with the task that the agent has stored, to see which of the two has more.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Pruned {
    pub artifacts: usize,
    pub messages: usize,
}

/// The messages of a stream. All are discarded once they exceed the limit on an answer's size.
#[derive(Default)]
pub(super) struct StreamedMessages {
    pub kept: Vec<Message>,
    pruned: usize,
    size: RunningSize,
}

impl StreamedMessages {
    pub(super) fn is_too_large(&self) -> bool {
        self.size.is_too_large()
    }

    /// How many there are, with those that have been pruned.
    pub(super) fn count(&self) -> usize {
        self.kept.len() + self.pruned
    }

    pub(super) fn push(&mut self, message: Message) {
        if self.is_too_large() {
            return;
        }
        self.size.bytes += size::of_message(&message);
        self.kept.push(message);
        if self.size.is_pruning_due() {
            self.pruned += prune_messages(&mut self.kept);
            self.size = RunningSize::after_pruning(self.kept.iter().map(size::of_message).sum());
        }
        if self.is_too_large() {
            self.kept = Vec::new();
            self.pruned = 0;
        }
    }

    /// Keeps the message in an event's status. The task itself keeps that of its final status.
    fn push_status_message(&mut self, event: &StreamResponse) {
        let status = event.status().filter(|status| !status.state.is_terminal());
        let Some(message) = status.and_then(|status| status.message.as_ref()) else {
            return;
        };
        let is_snapshot = matches!(event, StreamResponse::Task(_));
        let is_repeat = is_snapshot && self.kept.last() == Some(message);
        if !is_repeat {
            self.push(message.clone());
        }
    }
}

/// A remote task, as far as its stream has shown it.
pub(super) struct StreamedTask {
    /// Its last artifact may lack the latest chunks, but never just after an event with a status.
    pub task: Task,
    latest_chunks: PackedChunks,
    pub messages: StreamedMessages,
    /// The step's `artifact` key.
    wanted_artifact: Option<String>,
    pruned_artifacts: usize,
    /// The size of the task's artifacts and metadata. Its status and its history are only ever
    /// replaced, so the limit on one event bounds those.
    size: RunningSize,
}

impl StreamedTask {
    pub(super) fn new(
        id: TaskId,
        messages: StreamedMessages,
        wanted_artifact: Option<&str>,
    ) -> Self {
        Self {
            task: Task {
                id,
                ..Task::default()
            },
            latest_chunks: PackedChunks::default(),
            messages,
            wanted_artifact: wanted_artifact.map(str::to_owned),
            pruned_artifacts: 0,
            size: RunningSize::default(),
        }
    }

    /// Folds in an event, unless it is about another task. Some agents relay the events of their
    /// own children.
    pub(super) fn apply(&mut self, event: StreamResponse) {
        let id = &self.task.id;
        match event {
            StreamResponse::Message(message)
                if message.task_id.as_ref().is_none_or(|named| named == id) =>
            {
                self.messages.push(message);
            }
            event if event.task_id() == Some(id) => self.apply_own(event),
            _ => {}
        }
    }

    fn apply_own(&mut self, event: StreamResponse) {
        match &event {
            StreamResponse::StatusUpdate(update) if self.task.context_id.as_str().is_empty() => {
                self.task.context_id = update.context_id.clone();
            }
            StreamResponse::Task(snapshot) if !snapshot.artifacts.is_empty() => {
                self.pruned_artifacts = 0;
            }
            _ => {}
        }
        self.messages.push_status_message(&event);
        let is_packed = self
            .latest_chunks
            .try_push(&event, self.task.artifacts.last());
        if !is_packed {
            self.unpack_chunks();
        }
        let change = SizeChange::of_event(&self.task, &event);
        self.size.bytes = self.size.bytes + change.added - change.removed;
        if !is_packed {
            self.task.apply(event);
        }
        if self.size.is_pruning_due() {
            self.unpack_chunks();
            self.pruned_artifacts +=
                prune_artifacts(&mut self.task.artifacts, self.wanted_artifact.as_deref());
            self.size = RunningSize::after_pruning(size_of_task(&self.task));
        }
    }

    fn unpack_chunks(&mut self) {
        self.latest_chunks
            .unpack_into(self.task.artifacts.last_mut());
    }

    /// Whether the task has outgrown the limit on an answer's size. Its messages do not count here,
    /// since they may be only notes on its progress.
    pub(super) fn is_too_large(&self) -> bool {
        self.size.is_too_large()
    }

    pub(super) fn pruned(&self) -> Pruned {
        Pruned {
            artifacts: self.pruned_artifacts,
            messages: self.messages.pruned,
        }
    }

    /// Whether the stream is of no more use, and polling must take over.
    pub(super) fn needs_polling(&self) -> bool {
        let state = self.task.status.state;
        // A coordinator's stream ends with its terminal state, which comes before it has settled.
        let is_settling = state.is_terminal() && !has_ended(&self.task);
        // A question must be recorded with all of the task's artifacts. Otherwise, the pruned ones
        // would later seem to have been made after the reply.
        let asks_after_pruning = state.is_interrupted() && self.pruned_artifacts > 0;
        self.task.artifacts.len() > MAX_ARTIFACTS || is_settling || asks_after_pruning
    }
}

fn size_of_task(task: &Task) -> usize {
    let artifacts: usize = task.artifacts.iter().map(size::of_artifact).sum();
    artifacts + size::of_metadata(&task.metadata)
}

/// What [`Task::apply`] will do to [`size_of_task`].
#[derive(Default)]
struct SizeChange {
    added: usize,
    removed: usize,
}

impl SizeChange {
    fn of_event(task: &Task, event: &StreamResponse) -> Self {
        match event {
            // A snapshot with no artifacts leaves those that there are.
            StreamResponse::Task(snapshot) if snapshot.artifacts.is_empty() => Self {
                added: size::of_metadata(&snapshot.metadata),
                removed: size::of_metadata(&task.metadata),
            },
            StreamResponse::Task(snapshot) => Self {
                added: size_of_task(snapshot),
                removed: size_of_task(task),
            },
            StreamResponse::StatusUpdate(update) => Self {
                added: size::of_metadata(&update.metadata),
                removed: size::of_replaced_entries(&task.metadata, &update.metadata),
            },
            StreamResponse::ArtifactUpdate(update) => Self::of_artifact_update(task, update),
            StreamResponse::Message(_) => Self::default(),
        }
    }

    fn of_artifact_update(task: &Task, update: &TaskArtifactUpdateEvent) -> Self {
        let incoming = &update.artifact;
        let mut artifacts = task.artifacts.iter();
        let existing = artifacts.rfind(|artifact| artifact.artifact_id == incoming.artifact_id);
        match existing {
            Some(existing) if update.append => {
                let new_name = incoming.name.as_deref().filter(|_| existing.name.is_none());
                Self {
                    added: size::of_parts(&incoming.parts)
                        + size::of_metadata(&incoming.metadata)
                        + size::of_optional(new_name),
                    removed: size::of_replaced_entries(&existing.metadata, &incoming.metadata),
                }
            }
            replaced => Self {
                added: size::of_artifact(incoming),
                removed: replaced.map_or(0, size::of_artifact),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn new_task() -> StreamedTask {
        StreamedTask::new("t".into(), StreamedMessages::default(), None)
    }

    fn event(json: Value) -> StreamResponse {
        serde_json::from_value(json).unwrap()
    }

    fn artifact(id: &str, text: &str) -> Value {
        json!({"artifactId": id, "parts": [{"text": text}]})
    }

    fn artifact_update(artifact: Value, append: bool) -> StreamResponse {
        event(json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": append}}))
    }

    #[test]
    fn packed_chunks_become_the_parts_that_they_came_as() {
        let marked = json!({"artifactId": "a", "parts": [{"text": "x", "metadata": {"k": 1}}]});
        let events = [
            artifact_update(artifact("a", "Bra"), false),
            artifact_update(artifact("a", "ga"), true),
            artifact_update(artifact("a", ""), true),
            artifact_update(marked, true),
            artifact_update(artifact("b", "Fa"), true),
            artifact_update(artifact("b", "ro"), true),
            artifact_update(artifact("a", "."), true),
            artifact_update(artifact("b", "!"), true),
            status_update("COMPLETED", Value::Null, json!({})),
        ];
        let mut streamed = new_task();
        let mut plain = Task::default();
        for event in events {
            plain.apply(event.clone());
            streamed.apply(event);
        }
        assert_eq!(streamed.task.artifacts, plain.artifacts);
        assert_eq!(streamed.size.bytes, size_of_task(&plain));
    }

    fn status_update(state: &str, message: Value, metadata: Value) -> StreamResponse {
        let status = json!({"state": format!("TASK_STATE_{state}"), "message": message});
        event(json!({"statusUpdate": {"taskId": "t", "status": status, "metadata": metadata}}))
    }

    fn snapshot(artifacts: Value, metadata: Value) -> StreamResponse {
        let task = json!({"id": "t", "status": {}, "artifacts": artifacts, "metadata": metadata});
        event(json!({"task": task}))
    }

    #[test]
    fn the_running_size_is_that_of_the_task_after_any_two_events() {
        let labelled = json!({
            "artifactId": "a",
            "name": "report",
            "metadata": {"page": "one"},
            "parts": [{"raw": "AAAA"}, {"data": {"n": [1, 2]}}],
        });
        let events = [
            artifact_update(artifact("a", "first"), false),
            artifact_update(artifact("a", "more"), true),
            artifact_update(artifact("b", "other"), true),
            artifact_update(labelled.clone(), true),
            artifact_update(labelled, false),
            status_update("WORKING", Value::Null, json!({"key": "a long value"})),
            status_update("WORKING", Value::Null, json!({"key": 1, "new": 2})),
            snapshot(json!([]), json!({"key": "x"})),
            snapshot(json!([artifact("a", "whole")]), json!({})),
        ];
        for first in &events {
            for second in &events {
                let mut streamed = new_task();
                for event in [first, second] {
                    streamed.apply(event.clone());
                    streamed.unpack_chunks();
                    assert_eq!(streamed.size.bytes, size_of_task(&streamed.task));
                }
            }
        }
    }

    #[test]
    fn little_is_kept_of_a_text_that_is_sent_again_with_each_token() {
        let mut streamed = new_task();
        let mut text = String::new();
        for number in 0..1000 {
            text += "A few more words. ";
            let id = number.to_string();
            let message = json!({"messageId": id, "parts": [{"text": text}]});
            streamed.apply(artifact_update(artifact(&id, &text), false));
            streamed.apply(status_update("WORKING", message, Value::Null));
            for size in [&streamed.size, &streamed.messages.size] {
                assert!(size.bytes < 2 * MIN_BYTES_BETWEEN_PRUNINGS);
            }
        }
        assert_eq!(streamed.messages.count(), 1000);
        let kept_artifacts = streamed.task.artifacts.len();
        assert_eq!(kept_artifacts + streamed.pruned().artifacts, 1000);

        assert!(!streamed.needs_polling());
        streamed.apply(status_update("INPUT_REQUIRED", Value::Null, Value::Null));
        assert!(streamed.needs_polling());
    }

    #[test]
    fn an_endless_stream_is_bounded_whatever_it_adds_to() {
        const MIB: usize = 1 << 20;
        let filler = "x".repeat(MIB);
        let is_too_large_after = |next_event: &dyn Fn(String) -> StreamResponse| {
            let mut streamed = new_task();
            for number in 0..=MAX_BODY_BYTES / MIB {
                streamed.apply(next_event(number.to_string()));
            }
            assert!(streamed.messages.kept.is_empty());
            streamed.is_too_large()
        };
        let chunk = |id: &str, append| artifact_update(artifact(id, &filler), append);
        let working = |message, metadata| status_update("WORKING", message, metadata);
        let note = || json!({"parts": [{"text": filler}]});

        assert!(is_too_large_after(&|_| chunk("a", true)));
        assert!(is_too_large_after(&|id| chunk(&id, false)));
        assert!(is_too_large_after(&|key| working(
            Value::Null,
            json!({key: filler})
        )));
        assert!(!is_too_large_after(&|_| chunk("a", false)));
        // Notes are discarded, and the task goes on.
        assert!(!is_too_large_after(&|_| working(note(), Value::Null)));
    }
}
