//! Word statistics, streamed: a summary in chunks, and then the figures.

use crate::{About, two_places, words};
use a2a_server::Job;
use a2a_types::{Artifact, Part};
use serde_json::json;
use std::cmp::Reverse;
use std::collections::HashMap;

pub(crate) const ABOUT: About = About {
    skill: "word-statistics",
    description: "Counts the words of a text and finds the commonest. Streams a summary, then gives the figures.",
    example: "the cat sat on the mat",
};

pub(crate) async fn work(job: Job) -> Result<Vec<Part>, String> {
    let words = words(&job.message().text());
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for word in &words {
        *counts.entry(word).or_default() += 1;
    }
    let total: usize = counts.values().sum();
    if total == 0 {
        return Err("the message has no words; send a text part".into());
    }
    job.progress("counting");
    let say = |sentence: String, last| {
        job.chunk(Artifact::named("summary", vec![Part::text(sentence)]), last)
    };
    say(format!("{total} words, "), false);
    say(format!("{} distinct. ", counts.len()), false);

    let letters: usize = counts
        .iter()
        .map(|(word, count)| word.chars().count() * count)
        .sum();
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_unstable_by_key(|&(word, count)| (Reverse(count), word));
    say(format!("The commonest is \"{}\".", ranked[0].0), true);
    let top: Vec<_> = ranked
        .iter()
        .take(5)
        .map(|(word, count)| json!({"word": word, "count": count}))
        .collect();
    Ok(vec![Part::data(json!({
        "words": total,
        "distinct": ranked.len(),
        "average_length": two_places(letters as f64 / total as f64),
        "top": top,
    }))])
}
