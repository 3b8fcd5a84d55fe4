//! Seeded values of every wire type are read back as they were written.
#![cfg(test)]

use a2a_types::*;
use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

struct Maker(Rng);

impl Maker {
    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    fn several<T, All: FromIterator<T>>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> All {
        (0..self.0.usize(..3)).map(|_| make(self)).collect()
    }

    /// Never empty, since ProtoJSON cannot tell an empty string from none.
    fn word<T: From<String>>(&mut self) -> T {
        let mut letter = || {
            if self.0.bool() {
                self.0.char(..)
            } else {
                self.0
                    .choice("a\"\\\n\0 /é".chars().collect::<Vec<_>>())
                    .unwrap()
            }
        };
        [letter(), letter(), letter()]
            .iter()
            .collect::<String>()
            .into()
    }

    fn value(&mut self) -> Value {
        match self.0.u8(..8) {
            0 => Value::Null,
            1 => self.0.bool().into(),
            2 => self.0.i64(..).into(),
            3 => self.0.u64(..).into(),
            4 => f64::from_bits(self.0.u64(..)).into(),
            5 => self.word(),
            6 => Value::Array(self.several(Self::value)),
            _ => self.metadata().into(),
        }
    }

    fn metadata(&mut self) -> Metadata {
        self.several(|maker| (maker.word(), maker.value()))
    }

    fn part(&mut self) -> Part {
        let content = match self.0.u8(..5) {
            0 => Content::Text(self.maybe(Self::word).unwrap_or_default()),
            1 => Content::Raw(self.several(|maker| maker.0.u8(..))),
            2 => Content::Url(self.word()),
            _ => Content::Data(self.value()),
        };
        Part {
            content,
            filename: self.maybe(Self::word),
            media_type: self.maybe(Self::word),
            metadata: self.metadata(),
        }
    }

    fn message(&mut self) -> Message {
        Message {
            message_id: self.word(),
            context_id: self.maybe(Self::word),
            task_id: self.maybe(Self::word),
            role: if self.0.bool() {
                Role::User
            } else {
                Role::Agent
            },
            parts: self.several(Self::part),
            metadata: self.metadata(),
            extensions: self.several(Self::word::<String>),
            reference_task_ids: self.several(Self::word::<TaskId>),
        }
    }

    fn artifact(&mut self) -> Artifact {
        Artifact {
            artifact_id: self.word(),
            name: self.maybe(Self::word),
            description: self.maybe(Self::word),
            parts: self.several(Self::part),
            metadata: self.metadata(),
            extensions: self.several(Self::word::<String>),
        }
    }

    fn status(&mut self) -> TaskStatus {
        TaskStatus {
            state: serde_json::from_value(self.0.u8(1..9).into()).unwrap(),
            message: self.maybe(Self::message),
            timestamp: self
                .maybe(|maker| jiff::Timestamp::from_millisecond(maker.0.i64(0..1 << 45)).unwrap()),
        }
    }

    fn task(&mut self) -> Task {
        let (id, context_id, status, metadata) =
            (self.word(), self.word(), self.status(), self.metadata());
        Task {
            id,
            context_id,
            status,
            artifacts: self.several(Self::artifact),
            history: self.several(Self::message),
            metadata,
        }
    }
}

#[track_caller]
fn survives<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: T) {
    let wire = serde_json::to_string(&value).unwrap();
    assert_eq!(serde_json::from_str::<T>(&wire).unwrap(), value, "{wire}");
}

#[test]
fn the_wire_types_survive_a_round_trip() {
    for seed in 0..1000 {
        let make = &mut Maker(Rng::with_seed(seed));
        let (task_id, context_id, metadata): (TaskId, ContextId, _) =
            (make.word(), make.word(), make.metadata());
        let history_length = make.maybe(|maker| maker.0.u32(..1 << 31));
        survives(StreamResponse::Task(make.task()));
        survives(StreamResponse::Message(make.message()));
        survives(SendMessageResponse::Task(make.task()));
        survives(GetTaskRequest {
            id: make.word(),
            history_length,
        });
        survives(CancelTaskRequest { id: make.word() });
        survives(SubscribeToTaskRequest { id: make.word() });
        let mut send = SendMessageRequest::from(make.message());
        (
            send.configuration.history_length,
            send.configuration.return_immediately,
        ) = (history_length, make.0.bool());
        survives(send);
        survives(ListTasksRequest {
            context_id: make.maybe(Maker::word),
            status: make.maybe(|maker| maker.status().state),
            page_size: make.maybe(|maker| maker.0.u32(1..100)),
            page_token: make.maybe(Maker::word),
            history_length,
            status_timestamp_after: make.status().timestamp,
            include_artifacts: make.0.bool(),
        });
        survives(ListTasksResponse {
            tasks: make.several(Maker::task),
            next_page_token: make.word(),
            page_size: make.0.u32(..100),
            total_size: make.0.u32(..1 << 31),
        });
        let update = TaskStatusUpdateEvent {
            task_id,
            context_id,
            status: make.status(),
            metadata,
        };
        survives(StreamResponse::StatusUpdate(update.clone()));
        let TaskStatusUpdateEvent {
            task_id,
            context_id,
            metadata,
            ..
        } = update;
        let (artifact, append, last_chunk) = (make.artifact(), make.0.bool(), make.0.bool());
        survives(StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id,
            context_id,
            artifact,
            append,
            last_chunk,
            metadata,
        }));
    }
}
