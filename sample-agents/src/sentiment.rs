//! Three ways to judge a review, which do not always agree.

use crate::{About, Answer, answer, words};
use a2a_server::Job;
use serde_json::json;

pub(crate) const ABOUT: About = About {
    skill: "sentiment",
    description: "Says whether a text is positive, negative or neutral, by a short list of words.",
    example: "The room was not bad, and the view was great.",
};

fn mood(word: &str) -> i32 {
    match word {
        "good" | "great" | "lovely" | "clean" | "quiet" | "friendly" | "fast" | "love" => 1,
        "bad" | "awful" | "dirty" | "noisy" | "rude" | "slow" | "broken" | "hate" => -1,
        _ => 0,
    }
}

pub(crate) fn tally(words: &[String]) -> i32 {
    words.iter().map(|word| mood(word)).sum()
}

pub(crate) fn with_negation(words: &[String]) -> i32 {
    let is_negated =
        |at: usize| at > 0 && ["not", "never", "hardly"].contains(&words[at - 1].as_str());
    words
        .iter()
        .enumerate()
        .map(|(at, word)| {
            if is_negated(at) {
                -mood(word)
            } else {
                mood(word)
            }
        })
        .sum()
}

pub(crate) fn last_word(words: &[String]) -> i32 {
    words
        .iter()
        .map(|word| mood(word))
        .rfind(|mood| *mood != 0)
        .unwrap_or(0)
}

pub(crate) async fn work(job: Job, method: fn(&[String]) -> i32) -> Answer {
    let score = method(&words(&job.message().text()));
    let label = ["negative", "neutral", "positive"][(score.signum() + 1) as usize];
    answer(json!({"label": label, "score": score}))
}
