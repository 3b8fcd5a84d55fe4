//! Random values of every wire type deserialize to what was serialized.
#![cfg(test)]

use a2a_types::*;
use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// Generates random values of the wire types.
struct Generator {
    rng: Rng,
}

impl Generator {
    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.rng.bool() {
            Some(make(self))
        } else {
            None
        }
    }

    /// A collection of up to two items.
    fn several<T, All: FromIterator<T>>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> All {
        (0..self.rng.usize(..3)).map(|_| make(self)).collect()
    }

    /// Any character, or else, half of the time, one that is likely to need escaping.
    fn character(&mut self) -> char {
        const AWKWARD: [char; 8] = ['a', '"', '\\', '\n', '\0', ' ', '/', 'é'];
        if self.rng.bool() {
            self.rng.char(..)
        } else {
            self.rng.choice(AWKWARD).unwrap()
        }
    }

    /// A short string. It is never empty, since ProtoJSON reads an empty string as an absent one.
    fn word<T: From<String>>(&mut self) -> T {
        let word: String = (0..3).map(|_| self.character()).collect();
        word.into()
    }

    fn value(&mut self) -> Value {
        match self.rng.u8(..8) {
            0 => Value::Null,
            1 => self.rng.bool().into(),
            2 => self.rng.i64(..).into(),
            3 => self.rng.u64(..).into(),
            4 => f64::from_bits(self.rng.u64(..)).into(),
            5 => self.word(),
            6 => Value::Array(self.several(Self::value)),
            _ => self.metadata().into(),
        }
    }

    fn metadata(&mut self) -> Metadata {
        self.several(|random| (random.word(), random.value()))
    }

    fn part(&mut self) -> Part {
        let content = match self.rng.u8(..5) {
            0 => Content::Text(self.maybe(Self::word).unwrap_or_default()),
            1 => Content::Raw(self.several(|random| random.rng.u8(..))),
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
            role: if self.rng.bool() {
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
            state: serde_json::from_value(self.rng.u8(1..9).into()).unwrap(),
            message: self.maybe(Self::message),
            timestamp: self.maybe(Self::timestamp),
        }
    }

    /// In whole milliseconds, which is the precision that timestamps are written with.
    fn timestamp(&mut self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.rng.i64(0..1 << 45)).unwrap()
    }

    fn task(&mut self) -> Task {
        Task {
            id: self.word(),
            context_id: self.word(),
            status: self.status(),
            artifacts: self.several(Self::artifact),
            history: self.several(Self::message),
            metadata: self.metadata(),
        }
    }

    fn history_length(&mut self) -> Option<u32> {
        self.maybe(|random| random.rng.u32(..1 << 31))
    }
}

#[track_caller]
fn assert_round_trips<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: T) {
    let wire = serde_json::to_string(&value).unwrap();
    assert_eq!(serde_json::from_str::<T>(&wire).unwrap(), value, "{wire}");
}

#[test]
fn the_wire_types_survive_a_round_trip() {
    for seed in 0..1000 {
        let mut random = Generator {
            rng: Rng::with_seed(seed),
        };
        check_requests(&mut random);
        check_responses(&mut random);
        check_stream_events(&mut random);
    }
}

fn check_requests(random: &mut Generator) {
    assert_round_trips(GetTaskRequest {
        id: random.word(),
        history_length: random.history_length(),
    });
    assert_round_trips(CancelTaskRequest { id: random.word() });
    assert_round_trips(SubscribeToTaskRequest { id: random.word() });

    let mut send = SendMessageRequest::from(random.message());
    send.configuration.history_length = random.history_length();
    send.configuration.return_immediately = random.rng.bool();
    assert_round_trips(send);

    assert_round_trips(ListTasksRequest {
        context_id: random.maybe(Generator::word),
        status: random.maybe(|random| random.status().state),
        page_size: random.maybe(|random| random.rng.u32(1..100)),
        page_token: random.maybe(Generator::word),
        history_length: random.history_length(),
        status_timestamp_after: random.maybe(Generator::timestamp),
        include_artifacts: random.rng.bool(),
    });
}

fn check_responses(random: &mut Generator) {
    assert_round_trips(SendMessageResponse::Task(random.task()));
    assert_round_trips(ListTasksResponse {
        tasks: random.several(Generator::task),
        next_page_token: random.word(),
        page_size: random.rng.u32(..100),
        total_size: random.rng.u32(..1 << 31),
    });
}

fn check_stream_events(random: &mut Generator) {
    assert_round_trips(StreamResponse::Task(random.task()));
    assert_round_trips(StreamResponse::Message(random.message()));
    assert_round_trips(StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id: random.word(),
        context_id: random.word(),
        status: random.status(),
        metadata: random.metadata(),
    }));
    assert_round_trips(StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id: random.word(),
        context_id: random.word(),
        artifact: random.artifact(),
        append: random.rng.bool(),
        last_chunk: random.rng.bool(),
        metadata: random.metadata(),
    }));
}
