//! Asks the person at the terminal: for a yes or no, or for the reply to a task's question.

use crate::cli::output::{self, Printer, one_line};
use a2a_types::{Message, MessageId, Part};
use muster_core::machine::{EventKind, Question, Wait};
use muster_server::service::{ErrorCode, Progress, ReplyRequest, ServiceError};
use rustix::termios::{QueueSelector, tcflush};
use std::io::{IsTerminal, stderr, stdin};
use tokio::sync::oneshot;

/// Whether a person would see a question, and could answer it.
pub(crate) fn can_ask() -> bool {
    stdin().is_terminal() && stderr().is_terminal()
}

/// Asks a question, and blocks until it is answered. Anything but a yes counts as a no.
pub(crate) fn confirm(question: &str) -> bool {
    eprint!("{question} [y/N] ");
    let answer = tokio::task::block_in_place(read_line).unwrap_or_default();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Fails unless a person agrees to erase `what`, which reads like "task 1234".
pub(crate) fn confirm_erasing(what: &str, out: Printer) -> Result<(), ServiceError> {
    if !can_ask() {
        return Err(ErrorCode::Invalid
            .because("erasing cannot be undone, and there is no terminal to ask at; add `--yes`"));
    }
    out.note(one_line(&format!(
        "This removes all that was asked, sent and told in {what}, for good."
    )));
    if !confirm("Erase it?") {
        return Err(ErrorCode::Conflict.because("nothing was erased"));
    }
    Ok(())
}

/// Blocks until a line has been typed. Returns `None` if the input has ended or cannot be read.
fn read_line() -> Option<String> {
    stdin().lines().next()?.ok()
}

/// Shows a task's questions one at a time, and reads the replies.
///
/// Whenever the task's questions may have changed, the caller picks one with
/// [`Self::first_answerable`] and passes it to [`Self::set_question`]. Meanwhile it waits on
/// [`Self::next_reply`]. What was typed for one question must never answer another.
pub(crate) struct QuestionPrompt {
    out: Printer,
    /// Whether there is a person to ask.
    is_enabled: bool,
    /// The question that is on the screen.
    shown: Option<Question>,
    /// Whether a question has left the screen unanswered, so that what was typed for it must be
    /// discarded.
    has_stale_input: bool,
    /// The result of the read from stdin that is under way. Such a read cannot be canceled, so it
    /// is kept for the next question.
    pending_read: Option<oneshot::Receiver<Option<String>>>,
}

impl QuestionPrompt {
    /// A prompt that asks if stdin and stderr are both a terminal.
    pub(crate) fn new(out: Printer) -> Self {
        Self {
            is_enabled: can_ask(),
            ..Self::disabled(out)
        }
    }

    /// A prompt that never asks.
    pub(crate) fn disabled(out: Printer) -> Self {
        Self {
            out,
            is_enabled: false,
            shown: None,
            has_stale_input: false,
            pending_read: None,
        }
    }

    /// Whether the event may change which question belongs on the screen.
    pub(crate) fn is_affected_by(&self, progress: &Progress) -> bool {
        let is_new_question = matches!(
            progress.event,
            EventKind::QuestionAsked { .. } | EventKind::CallerAsked { .. }
        );
        let is_about_asker = self.shown.as_ref().is_some_and(|shown| match &shown.child {
            Some(asker) => progress
                .child
                .as_ref()
                .is_some_and(|child| child.id == *asker),
            None => progress.event.wait().is_some(),
        });
        self.is_enabled && (is_new_question || is_about_asker)
    }

    /// Whether the screen does not agree with the id of a large task's first question.
    pub(crate) fn differs_from(&self, first_question: Option<&MessageId>) -> bool {
        let shown_id = self.shown.as_ref().and_then(|shown| shown.id.as_ref());
        self.is_enabled && shown_id != first_question
    }

    /// Whether a question is on the screen.
    pub(crate) fn is_asking(&self) -> bool {
        self.shown.is_some()
    }

    /// The oldest question that a typed reply can answer, or `None` if there is nobody to ask.
    pub(crate) fn first_answerable<'a>(&self, questions: &'a [Question]) -> Option<&'a Question> {
        if !self.is_enabled {
            return None;
        }
        questions
            .iter()
            .find(|question| question.awaits != Wait::Resolution)
    }

    /// Withdraws the question on the screen and shows this one, unless they are the same.
    pub(crate) fn set_question(&mut self, question: Option<&Question>) {
        let shown_id = self.shown.as_ref().map(|shown| &shown.id);
        if shown_id == question.map(|question| &question.id) {
            return;
        }
        if let Some(withdrawn) = self.shown.take() {
            self.out.note(format_args!(
                "\n{} no longer asks that.",
                withdrawn.step_path
            ));
            self.has_stale_input = true;
        }
        if let Some(question) = question {
            self.discard_stale_input();
            self.print(question);
            self.shown = Some(question.clone());
        }
    }

    fn discard_stale_input(&mut self) {
        if !self.has_stale_input {
            return;
        }
        self.has_stale_input = false;
        // Discard both a line that is half typed, and one that has been read already.
        let _ = tcflush(stdin(), QueueSelector::IFlush);
        if let Some(read) = &mut self.pending_read
            && read.try_recv().is_ok()
        {
            self.pending_read = None;
        }
    }

    fn print(&self, question: &Question) {
        let (verb, caution) = match question.awaits {
            Wait::Authorization => (
                "needs authorization",
                " (it is recorded, so give no secret)",
            ),
            _ => ("asks", ""),
        };
        self.out.note(format_args!(
            "\n{} {verb}: {}",
            output::question::asker(question),
            one_line(&question.text)
        ));
        if let Some(line) = output::question::schema_line(question) {
            self.out.note(one_line(&line));
        }
        eprint!("reply{caution}, or Ctrl-D to answer later> ");
    }

    /// Stops asking for good.
    pub(crate) fn close(&mut self) {
        self.is_enabled = false;
        self.shown = None;
    }

    /// Waits for the reply to the question on the screen, and forever if there is no question.
    /// Returns `None` if the line is blank or the input has ended. This is cancel safe.
    pub(crate) async fn next_reply(&mut self) -> Option<ReplyRequest> {
        if self.shown.is_none() {
            return std::future::pending().await;
        }
        let read = self.pending_read.get_or_insert_with(|| {
            let (sender, receiver) = oneshot::channel();
            // With `spawn_blocking`, the runtime would wait for this read before the process exits.
            std::thread::spawn(move || sender.send(read_line()));
            receiver
        });
        let line = read.await.ok().flatten();
        self.pending_read = None;
        let question = self.shown.take()?;

        let Some(line) = line else {
            // Ctrl-D leaves the cursor on the prompt's line.
            self.out.note("");
            self.close();
            return None;
        };
        if line.trim().is_empty() {
            return None;
        }
        Some(ReplyRequest {
            child: None,
            question: question.id,
            message: Message::user(vec![Part::text(line)]),
        })
    }
}
