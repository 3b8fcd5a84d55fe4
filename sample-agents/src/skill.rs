//! What the agents' skills share: their description, and helpers for requests and results.

use a2a_types::{Coordination, Message, Part};
use agent_card::Skill;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The parts of a task's result, or the message that the task fails with.
pub(crate) type JobResult = Result<Vec<Part>, String>;

/// How a skill is described on its agent's card.
pub(crate) struct SkillInfo {
    pub(crate) id: &'static str,
    pub(crate) description: &'static str,
    /// A sample request. It is also shown to a caller whose request cannot be parsed.
    pub(crate) example: &'static str,
}

impl SkillInfo {
    pub(crate) fn to_card_skill(&self) -> Skill {
        Skill {
            id: self.id.into(),
            name: self.id.replace('-', " "),
            description: self.description.into(),
            tags: vec!["sample".into()],
            examples: vec![self.example.into()],
            ..Skill::default()
        }
    }
}

/// Parses the message's data part or, if it has none, its text as JSON.
pub(crate) fn parse_request<T: DeserializeOwned>(
    message: &Message,
    skill: &SkillInfo,
) -> Result<T, String> {
    let request = match message.data() {
        Some(data) => T::deserialize(data),
        None => serde_json::from_str(&message.text()),
    };
    let example = skill.example;
    request
        .map_err(|error| format!("cannot read the request ({error}); send JSON such as {example}"))
}

/// A successful result that consists of one data part.
pub(crate) fn data_result(data: Value) -> JobResult {
    Ok(vec![Part::data(data)])
}

/// The coordinator's idempotency key for this message, or the message's id if it has no key.
pub(crate) fn idempotency_key(message: &Message) -> String {
    let coordination = Coordination::of(message).ok().flatten();
    coordination
        .and_then(|coordination| coordination.idempotency_key)
        .unwrap_or_else(|| message.message_id.to_string())
}

/// Splits text into lower-case words, without punctuation. An apostrophe inside a word is kept.
pub(crate) fn split_words(text: &str) -> Vec<String> {
    let is_combining_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    let is_word_character = |c: char| c.is_alphanumeric() || c == '\'' || is_combining_accent(c);
    text.split(|c| !is_word_character(c))
        .map(|word| word.trim_matches('\''))
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

pub(crate) fn round_to_hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

/// Locks a mutex, even if an earlier job panicked while it held the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
