//! What others may send to a task's driver, and how they wait for its answer.
//!
//! The mailbox is a channel in memory. It is not the *inbox*, which is a table in the ledger.

use crate::runtime::Command;
use muster_core::machine::{AttemptId, Observation, State};
use muster_ledger::InboxEntryId;
use tokio::sync::{mpsc, oneshot, watch};

pub(super) const MAILBOX_CAPACITY: usize = 256;

/// How the rest of the process reaches a driver.
#[derive(Clone)]
pub(crate) struct DriverHandle {
    pub mail: mpsc::Sender<Mail>,
    /// Signals each commit, so a follower that subscribes need not poll the ledger. A task is not
    /// parked while it has such a subscriber.
    pub commits: watch::Sender<()>,
}

pub(crate) enum Mail {
    /// What an attempt's connector saw. These observations are decided on together.
    Observed(AttemptId, Vec<Observation>),
    /// A command from this process. Its receipt is sent once whatever came of it is on disk.
    Command(Command, oneshot::Sender<()>),
    /// A command from the task's inbox. The next commit deletes the entry.
    Inbox(InboxEntryId, Command),
    /// A reader wants to see the task's state.
    Inspect(StateReader),
    /// The attempt's agent has sent a push notification.
    Pushed(AttemptId),
}

impl Mail {
    /// Whether this is a connector's report that the work is over.
    pub(super) fn ends_call(&self) -> bool {
        let Self::Observed(_, observations) = self else {
            return false;
        };
        matches!(observations.first(), Some(Observation::Finished(..)))
    }
}

/// Called with the committed state on each pass of the driver's loop, until it returns true.
pub(crate) type StateReader = Box<dyn FnMut(&State) -> bool + Send>;

/// Sends `mail`, which holds the other end of `answer`, and waits for that answer. `None` if the
/// driver drops the mail, or exits without answering.
pub(crate) async fn request<T>(
    driver: mpsc::Sender<Mail>,
    mail: Mail,
    mut answer: oneshot::Receiver<T>,
) -> Option<T> {
    driver.send(mail).await.ok()?;
    // Waiting for `answer` alone could hang. Mail that arrives just as the driver exits is neither
    // read nor dropped for as long as the channel has a sender.
    tokio::select! {
        biased;
        answer = &mut answer => answer.ok(),
        () = driver.closed() => answer.try_recv().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::pin::pin;

    #[tokio::test]
    async fn an_answer_that_is_stranded_when_its_driver_exits_is_not_waited_for() {
        let (driver, mailbox) = mpsc::channel(1);
        let (_stranded, answer) = oneshot::channel::<()>();
        let mail = Mail::Inspect(Box::new(|_| true));
        let mut pending = pin!(request(driver, mail, answer));
        assert_eq!(pending.as_mut().now_or_never(), None);
        drop(mailbox);
        assert_eq!(pending.now_or_never(), Some(None));
    }
}
