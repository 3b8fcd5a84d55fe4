//! An agent that computes word statistics. To demonstrate streaming, it sends a summary in chunks
//! before it returns the figures.

use crate::skill::{JobResult, SkillInfo, data_result, round_to_hundredths, split_words};
use a2a_server::Job;
use a2a_types::{Artifact, Part};
use serde_json::json;
use std::cmp::Reverse;
use std::collections::HashMap;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "word-statistics",
    description: "Counts the words of a text and finds the commonest. Streams a summary, then \
                  gives the figures.",
    example: "the cat sat on the mat",
};

/// How many of the commonest words the result lists.
const TOP_WORDS: usize = 5;

pub(crate) async fn work(job: Job) -> JobResult {
    let words = split_words(&job.message().text());
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for word in &words {
        *counts.entry(word).or_default() += 1;
    }
    let total = words.len();
    if total == 0 {
        return Err("the message has no words; send a text part".into());
    }
    job.progress("counting");
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_unstable_by_key(|&(word, count)| (Reverse(count), word));
    let distinct = ranked.len();
    let (commonest, _) = ranked[0];

    let summary = [
        format!("{total} words, "),
        format!("{distinct} distinct. "),
        format!("The commonest is \"{commonest}\"."),
    ];
    let last_index = summary.len() - 1;
    for (index, text) in summary.into_iter().enumerate() {
        let chunk = Artifact::named("summary", vec![Part::text(text)]);
        job.chunk(chunk, index == last_index);
    }

    let letters: usize = words.iter().map(|word| word.chars().count()).sum();
    let top: Vec<_> = ranked
        .iter()
        .take(TOP_WORDS)
        .map(|(word, count)| json!({"word": word, "count": count}))
        .collect();
    data_result(json!({
        "words": total,
        "distinct": distinct,
        "average_length": round_to_hundredths(letters as f64 / total as f64),
        "top": top,
    }))
}
