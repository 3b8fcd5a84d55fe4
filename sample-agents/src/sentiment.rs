//! Three agents that score the sentiment of a review by different methods, so that they do not
//! always agree.

use crate::skill::{JobResult, SkillInfo, data_result, split_words};
use a2a_server::Job;
use serde_json::json;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "sentiment",
    description: "Says whether a text is positive, negative or neutral, by a short list of words.",
    example: "The room was not bad, and the view was great.",
};

const NEGATIONS: [&str; 3] = ["not", "never", "hardly"];

/// Scores a text's words. Above zero is positive, and below zero is negative.
pub(crate) type Scorer = fn(&[String]) -> i32;

fn word_score(word: &str) -> i32 {
    match word {
        "good" | "great" | "lovely" | "clean" | "quiet" | "friendly" | "fast" | "love" => 1,
        "bad" | "awful" | "dirty" | "noisy" | "rude" | "slow" | "broken" | "hate" => -1,
        _ => 0,
    }
}

/// Adds up the scores of all the words.
pub(crate) fn tally(words: &[String]) -> i32 {
    words.iter().map(|word| word_score(word)).sum()
}

/// Like [`tally`], but a word that follows a negation counts the other way: "not bad" is positive.
pub(crate) fn with_negation(words: &[String]) -> i32 {
    let mut total = 0;
    let mut follows_negation = false;
    for word in words {
        let score = word_score(word);
        total += if follows_negation { -score } else { score };
        follows_negation = NEGATIONS.contains(&word.as_str());
    }
    total
}

/// The score of the last word that has one.
pub(crate) fn last_word(words: &[String]) -> i32 {
    let mut scores = words.iter().map(|word| word_score(word));
    scores.rfind(|score| *score != 0).unwrap_or(0)
}

pub(crate) async fn work(job: Job, scorer: Scorer) -> JobResult {
    let score = scorer(&split_words(&job.message().text()));
    let label = match score {
        ..0 => "negative",
        0 => "neutral",
        1.. => "positive",
    };
    data_result(json!({"label": label, "score": score}))
}
