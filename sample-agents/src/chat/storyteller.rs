//! Tells a story, a chapter in each turn. It streams each token as a chunk of one artifact.

use super::Memory;
use super::tokens::send_as_chunks;
use crate::skill::{JobResult, SkillInfo, split_words};
use a2a_server::Job;
use a2a_types::Part;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "tell-story",
    description: "Tells a story about the hero that you name, a chapter in each turn.",
    example: "Tell me a story about a fox",
};

const DEFAULT_HERO: &str = "a traveller";
const MAX_HERO_WORDS: usize = 6;

const PLACES: [&str; 5] = [
    "the salt marsh",
    "the old lighthouse",
    "the night market",
    "the frozen lake",
    "the glass mountain",
];
const FINDS: [&str; 4] = [
    "a key that fitted no door",
    "a map with one road too many",
    "a clock that ran backwards",
    "a letter from tomorrow",
];

/// The story so far.
pub(crate) struct Story {
    hero: String,
    chapters_told: usize,
}

impl Default for Story {
    fn default() -> Self {
        Self::about(DEFAULT_HERO.into())
    }
}

impl Story {
    fn about(hero: String) -> Self {
        Self {
            hero,
            chapters_told: 0,
        }
    }

    /// Each chapter starts at the place where the last one ended.
    fn next_chapter(&mut self) -> String {
        let hero = &self.hero;
        let stage = hero.len() + self.chapters_told;
        let from = PLACES[stage % PLACES.len()];
        let to = PLACES[(stage + 1) % PLACES.len()];
        let find = FINDS[stage % FINDS.len()];
        self.chapters_told += 1;
        let number = self.chapters_told;
        format!(
            "Chapter {number}. One morning, {hero} left {from} and walked until dark. The road \
             ended at {to}, and there, under a flat stone, lay {find}."
        )
    }
}

/// The words after "about", if there are any.
fn hero_in(text: &str) -> Option<String> {
    let words = split_words(text);
    let after_about = words.iter().skip_while(|word| *word != "about").skip(1);
    let hero: Vec<_> = after_about.take(MAX_HERO_WORDS).cloned().collect();
    (!hero.is_empty()).then(|| hero.join(" "))
}

/// A message that names a hero starts a new story. Any other gets the next chapter.
pub(crate) async fn work(job: Job, memory: Memory<Story>) -> JobResult {
    let chapter = memory.update(job.context_id(), |story| {
        if let Some(hero) = hero_in(&job.message().text()) {
            *story = Story::about(hero);
        }
        story.next_chapter()
    });
    send_as_chunks(&job, &chapter, Part::text(" To be continued.")).await;
    Ok(Vec::new())
}
