//! Counts the words of a file. It streams `<think>` reasoning, then its answer, and then a file
//! with all the counts.

use super::tokens::send_as_chunks;
use super::{Memory, counted};
use crate::skill::{JobResult, SkillInfo, split_words};
use a2a_server::Job;
use a2a_types::{Content, Message, Part};
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "analyse-file",
    description: "Counts the words of a text file, and gives the counts as CSV. In later turns, \
                  it says how often the last word of your message occurs in that file.",
    example: "How often does it say fox?",
};

/// The words of the file that the conversation is about.
pub(crate) struct Document {
    name: String,
    /// Each word with its count, commonest first. It is never empty.
    counts: Vec<(String, usize)>,
}

impl Document {
    fn new(name: &str, text: &str) -> Result<Self, String> {
        let mut counts = BTreeMap::<String, usize>::new();
        for word in split_words(text) {
            *counts.entry(word).or_default() += 1;
        }
        if counts.is_empty() {
            return Err(format!("{name} has no words; send a file with some text"));
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| Reverse(*count));
        Ok(Self {
            name: name.into(),
            counts,
        })
    }

    /// The file in the message, if it has one.
    fn attached_to(message: &Message) -> Result<Option<Self>, String> {
        let is_file = |part: &&Part| matches!(part.content, Content::Raw(_) | Content::Url(_));
        let mut files = message.parts.iter().filter(is_file);
        let Some(file) = files.next() else {
            return Ok(None);
        };
        if files.next().is_some() {
            return Err("the message has several files; send one at a time".into());
        }
        let name = format!("{:.100}", file.filename.as_deref().unwrap_or("the file"));
        let Content::Raw(bytes) = &file.content else {
            return Err(format!("{name} is a link; send its bytes instead"));
        };
        let text = std::str::from_utf8(bytes)
            .map_err(|_| format!("{name} is not text; send a text file in UTF-8"))?;
        Self::new(&name, text).map(Some)
    }

    fn summary(&self) -> String {
        let total = self.counts.iter().map(|(_, count)| count).sum();
        let (commonest, count) = &self.counts[0];
        format!(
            "I counted {} in {}, {} of them different. The commonest is \"{commonest}\", which \
             occurs {}.",
            counted(total, "word"),
            self.name,
            self.counts.len(),
            counted(*count, "time"),
        )
    }

    fn look_up(&self, wanted: &str) -> String {
        let found = self.counts.iter().find(|(word, _)| word == wanted);
        let times = counted(found.map_or(0, |(_, count)| *count), "time");
        format!("In {}, the word \"{wanted}\" occurs {times}.", self.name)
    }

    /// A word has no comma, double quote or line break, so nothing needs quoting.
    fn counts_as_csv(&self) -> Part {
        let mut csv = String::from("word,count\n");
        for (word, count) in &self.counts {
            csv += &format!("{word},{count}\n");
        }
        Part {
            filename: Some("word-counts.csv".into()),
            media_type: Some("text/csv".into()),
            ..Content::Raw(csv.into_bytes()).into()
        }
    }
}

/// A message with a file gets a summary. Any other is a question about the last file.
pub(crate) async fn work(job: Job, memory: Memory<Option<Document>>) -> JobResult {
    let attached = Document::attached_to(job.message())?;
    let wanted_word = match attached {
        Some(_) => None,
        None => split_words(&job.message().text()).pop(),
    };
    let reply = memory.update(job.context_id(), |remembered| {
        *remembered = attached.or(remembered.take());
        let document = remembered.as_ref()?;
        let answer = match &wanted_word {
            Some(word) => document.look_up(word),
            None => document.summary(),
        };
        Some((answer, document.counts_as_csv()))
    });
    let Some((answer, csv)) = reply else {
        return Err("this conversation has no file yet; attach a text file".into());
    };
    let text = format!(
        "<think>Case does not matter, so I compare the words in lower case.</think>{answer} The \
         attached table has the count of every word."
    );
    send_as_chunks(&job, &text, csv).await;
    Ok(Vec::new())
}
