//! Puts children's questions to the person at the terminal.

use crate::cli::output::terminal::{Out, one_line};
use a2a_types::{Message, Part};
use muster_core::machine::{Fact, Question, Wait};
use muster_server::service::{Answering, Progress};
use rustix::termios::{QueueSelector, tcflush};
use std::io::{IsTerminal, stderr, stdin};
use tokio::sync::oneshot;

pub(crate) struct Prompt {
    out: Out,
    is_attended: bool,
    shown: Option<Question>,
    /// A question has gone from the screen unanswered, and what was typed for it must not answer the next.
    was_withdrawn: bool,
    /// A read of one line, which nothing can call off.
    reading: Option<oneshot::Receiver<Option<String>>>,
}

impl Prompt {
    pub(crate) fn new(is_wanted: bool, out: Out) -> Self {
        let is_attended = is_wanted && stdin().is_terminal() && stderr().is_terminal();
        Self {
            out,
            is_attended,
            shown: None,
            was_withdrawn: false,
            reading: None,
        }
    }

    /// Whether the event may change which question belongs on the screen.
    pub(crate) fn cares_about(&self, progress: &Progress) -> bool {
        let is_shown = |shown: &Question| {
            progress
                .child
                .as_ref()
                .is_some_and(|child| child.id == shown.child)
        };
        self.is_attended
            && (matches!(progress.event, Fact::QuestionAsked { .. })
                || self.shown.as_ref().is_some_and(is_shown))
    }

    /// Shows the oldest question that a reply can answer, and says whether there is one. `prepare` is told first.
    pub(crate) fn put(&mut self, questions: &[Question], prepare: impl FnOnce(bool)) -> bool {
        let question = questions
            .iter()
            .find(|question| self.is_attended && question.awaits != Wait::Resolution);
        prepare(question.is_some());
        if self.shown.as_ref().map(|shown| &shown.id) != question.map(|question| &question.id) {
            if let Some(Question { place, .. }) =
                std::mem::replace(&mut self.shown, question.cloned())
            {
                self.out
                    .note(format_args!("\n{place} no longer asks that."));
                self.was_withdrawn = true;
            }
            question
                .into_iter()
                .for_each(|question| self.show(question));
        }
        question.is_some()
    }

    fn show(
        &mut self,
        Question {
            place,
            agent,
            text,
            awaits,
            ..
        }: &Question,
    ) {
        if std::mem::take(&mut self.was_withdrawn) {
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            self.reading.take_if(|reading| reading.try_recv().is_ok());
        }
        let (verb, caution) = match awaits {
            Wait::Authorization => (
                "needs authorization",
                " (it is recorded, so give no secret)",
            ),
            _ => ("asks", ""),
        };
        self.out.note(format_args!(
            "\n{place} ({agent}) {verb}: {}",
            one_line(text)
        ));
        eprint!("reply{caution}, or Ctrl-D to answer later> ");
    }

    pub(crate) fn close(&mut self) {
        (self.is_attended, self.shown) = (false, None);
    }

    /// Waits for a line, which is `None` if it is blank or the input has ended. It is safe to drop this future.
    pub(crate) async fn typed(&mut self) -> Option<Answering> {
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
        let question = self.shown.take()?.id;
        if line.is_none() {
            self.out.note("");
            self.close();
        }
        let words = line.filter(|line| !line.trim().is_empty())?;
        Some(Answering {
            child: None,
            question,
            message: Message::user(vec![Part::text(words)]),
        })
    }
}
