//! Puts children's questions to the person at the terminal.

use super::terminal::{Out, one_line};
use crate::machine::{Fact, Question, Wait};
use crate::service::{Answering, Progress};
use a2a_types::{Message, Part};
use std::io::{IsTerminal, stderr, stdin};
use tokio::sync::oneshot;

pub(super) struct Prompt {
    out: Out,
    is_attended: bool,
    /// The child whose question is on the screen, and the question.
    shown: Option<(String, String)>,
    /// A read of one line, which nothing can call off.
    reading: Option<oneshot::Receiver<Option<String>>>,
}

impl Prompt {
    pub(super) fn new(is_wanted: bool, out: Out) -> Self {
        let is_attended = is_wanted && stdin().is_terminal() && stderr().is_terminal();
        Self { out, is_attended, shown: None, reading: None }
    }

    /// Whether the event may change which question belongs on the screen.
    pub(super) fn cares_about(&self, progress: &Progress) -> bool {
        let is_shown = |(shown, _): &(String, String)| progress.child.as_ref().is_some_and(|child| child.id == *shown);
        self.is_attended
            && (matches!(progress.event, Fact::QuestionAsked { .. }) || self.shown.as_ref().is_some_and(is_shown))
    }

    /// Shows the oldest question that a reply can answer, and says whether there is one. `prepare` is told first.
    pub(super) fn put(&mut self, questions: &[Question], prepare: impl FnOnce(bool)) -> bool {
        let question = questions.iter().find(|question| self.is_attended && question.needs != Wait::Resolution);
        prepare(question.is_some());
        let before = std::mem::replace(&mut self.shown, question.map(|one| (one.child.clone(), one.text.clone())));
        if let Some(Question { place, agent, text, .. }) = question.filter(|_| self.shown != before) {
            self.out.note(format_args!("\n{place} ({agent}) asks: {}", one_line(text)));
            eprint!("reply, or Ctrl-D to answer later> ");
        }
        question.is_some()
    }

    pub(super) fn close(&mut self) {
        (self.is_attended, self.shown) = (false, None);
    }

    /// Waits for a line, which is `None` if it is blank or the input has ended. It is safe to drop this future.
    pub(super) async fn typed(&mut self) -> Option<Answering> {
        if self.shown.is_none() {
            return std::future::pending().await;
        }
        let reading = self.reading.get_or_insert_with(|| {
            let (tell, told) = oneshot::channel();
            // Not the runtime's thread, which it would wait for on leaving.
            std::thread::spawn(move || tell.send(stdin().lines().next().and_then(Result::ok)));
            told
        });
        let line = reading.await.ok().flatten();
        self.reading = None;
        let (child, _) = self.shown.take()?;
        if line.is_none() {
            self.out.note("");
            self.close();
        }
        let words = line.filter(|line| !line.trim().is_empty())?;
        Some(Answering { child: Some(child), message: Message::user(vec![Part::text(words)]) })
    }
}
