//! A writer who cuts words on request, and an editor who finds one to cut at a time.

use crate::{About, Answer, answer, request, words};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const WRITER: About = About {
    skill: "revise",
    description: "Rewrites a text without the words in `cut`.",
    example: r#"{"text": "It is really very fast.", "cut": ["really"]}"#,
};
pub(crate) const EDITOR: About = About {
    skill: "review",
    description: "Approves a text, or names in `cut` the first word that only pads it.",
    example: "It is really very fast.",
};
const PADDING: [&str; 7] = [
    "really",
    "very",
    "just",
    "quite",
    "basically",
    "actually",
    "simply",
];

#[derive(Deserialize)]
struct Draft {
    text: String,
    #[serde(default)]
    cut: Vec<String>,
}

pub(crate) async fn write(job: Job) -> Answer {
    let Draft { text, cut } = request(job.message(), &WRITER)?;
    let kept = text
        .split_whitespace()
        .filter(|piece| !words(piece).iter().any(|word| cut.contains(word)));
    answer(json!({"text": kept.collect::<Vec<_>>().join(" ")}))
}

pub(crate) async fn edit(job: Job) -> Answer {
    let padding = words(&job.message().text())
        .into_iter()
        .find(|word| PADDING.contains(&word.as_str()));
    answer(json!({"approved": padding.is_none(), "cut": Vec::from_iter(padding)}))
}
