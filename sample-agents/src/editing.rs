//! Two agents for a revise-and-review loop. The editor finds one filler word at a time, and the
//! writer removes it.

use crate::skill::{JobResult, SkillInfo, data_result, parse_request, split_words};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const WRITER: SkillInfo = SkillInfo {
    id: "revise",
    description: "Rewrites a text without the words in `cut`.",
    example: r#"{"text": "It is really very fast.", "cut": ["really"]}"#,
};
pub(crate) const EDITOR: SkillInfo = SkillInfo {
    id: "review",
    description: "Approves a text, or names in `cut` the first word that only pads it.",
    example: "It is really very fast.",
};

const FILLER_WORDS: [&str; 7] = [
    "really",
    "very",
    "just",
    "quite",
    "basically",
    "actually",
    "simply",
];

#[derive(Deserialize)]
struct ReviseRequest {
    text: String,
    /// The words to remove, in lower case.
    #[serde(default)]
    cut: Vec<String>,
}

pub(crate) async fn revise(job: Job) -> JobResult {
    let ReviseRequest { text, cut } = parse_request(job.message(), &WRITER)?;
    let is_cut = |token: &str| split_words(token).iter().any(|word| cut.contains(word));
    let kept: Vec<_> = text
        .split_whitespace()
        .filter(|token| !is_cut(token))
        .collect();
    data_result(json!({"text": kept.join(" ")}))
}

pub(crate) async fn review(job: Job) -> JobResult {
    let words = split_words(&job.message().text());
    let first_filler = words
        .iter()
        .find(|word| FILLER_WORDS.contains(&word.as_str()));
    data_result(match first_filler {
        Some(word) => json!({"approved": false, "cut": [word]}),
        None => json!({"approved": true, "cut": []}),
    })
}
