//! What others may send to a task's driver, and how they wait for its answer.

use crate::runtime::Command;
use muster_core::machine::{AttemptId, Observation, State};
use muster_ledger::InboxEntryId;
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) const MAILBOX: usize = 256;

#[derive(Clone)]
pub(crate) struct Handle {
    pub mail: mpsc::Sender<Mail>,
    /// Changes with each commit, which shortens a follower's poll. A task that is followed is not parked.
    pub commits: watch::Sender<()>,
}

pub(crate) enum Mail {
    Seen((AttemptId, Vec<Observation>)),
    /// The sender is told once whatever came of it is on disk.
    Command(Command, oneshot::Sender<()>),
    /// It is consumed by the next commit.
    Letter(InboxEntryId, Command),
    Look(Look),
    /// The attempt's agent has pushed.
    Push(AttemptId),
}

/// Shown the committed state after each commit, until it returns true.
pub(crate) type Look = Box<dyn FnMut(&State) -> bool + Send>;

/// Sends `mail`, which holds the other end of `answer`. `None` if the driver leaves without answering.
pub(crate) async fn ask<T>(
    to: mpsc::Sender<Mail>,
    mail: Mail,
    mut answer: oneshot::Receiver<T>,
) -> Option<T> {
    to.send(mail).await.ok()?;
    // Mail that arrives just as the driver leaves is neither read nor dropped for as long as a sender is left.
    tokio::select! {
        biased;
        answer = &mut answer => answer.ok(),
        () = to.closed() => answer.try_recv().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;

    #[tokio::test]
    async fn an_answer_that_is_stranded_when_its_driver_leaves_is_not_waited_for() {
        let ((to, mailbox), (_stranded, answer)) = (mpsc::channel(1), oneshot::channel::<()>());
        let mut asking = Box::pin(ask(to, Mail::Look(Box::new(|_| true)), answer));
        assert_eq!(asking.as_mut().now_or_never(), None);
        drop(mailbox);
        assert_eq!(asking.now_or_never(), Some(None));
    }
}
