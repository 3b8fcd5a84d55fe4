//! Chooses the specialist for a message.

use super::Memory;
use crate::skill::{JobResult, SkillInfo, data_result, parse_request, split_words};
use a2a_server::Job;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "route",
    description: "Names the specialist for a chat message: storyteller, accountant or analyst.",
    example: r#"{"text": "Tell me a story about a fox", "has_file": false}"#,
};

#[derive(Deserialize)]
struct RouteRequest {
    text: String,
    #[serde(default)]
    has_file: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Specialist {
    #[default]
    Storyteller,
    Accountant,
    Analyst,
}

/// The specialist that the message calls for. `None` for a follow-up, such as "Go on".
fn specialist_for(request: &RouteRequest) -> Option<Specialist> {
    let words = split_words(&request.text);
    let mentions = |topics: &[&str]| words.iter().any(|word| topics.contains(&word.as_str()));
    if request.has_file {
        Some(Specialist::Analyst)
    } else if mentions(&["story", "tale", "chapter"]) {
        Some(Specialist::Storyteller)
    } else if mentions(&["file", "word", "words", "often"]) {
        Some(Specialist::Analyst)
    } else if mentions(&["add", "sum", "total"]) || request.text.contains(char::is_numeric) {
        Some(Specialist::Accountant)
    } else {
        None
    }
}

/// A follow-up goes to the specialist that had the last turn.
pub(crate) async fn work(job: Job, memory: Memory<Specialist>) -> JobResult {
    let request: RouteRequest = parse_request(job.message(), &SKILL)?;
    let specialist = memory.update(job.context_id(), |current| {
        *current = specialist_for(&request).unwrap_or(*current);
        *current
    });
    data_result(json!({"specialist": specialist}))
}
