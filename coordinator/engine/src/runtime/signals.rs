//! Gets a task to look at a signal that has just been offered to it.
//!
//! An offer comes with an inbox entry, so the polls would find it anyway. This only saves their
//! delay, and nothing is lost if it fails or is cut short.

use super::driver::mailbox::{self, Mail};
use super::{Command, Runtime, RuntimeError, WaitUntil};
use muster_base::TaskId;
use std::sync::Arc;
use tokio::sync::oneshot;

impl Runtime {
    /// Tells the task's driver of the offer, and in a server starts one if the task has no owner.
    /// Returns false if no process runs the task, so that no answer is to be expected soon.
    pub async fn notify_of_offer(self: &Arc<Self>, id: TaskId) -> Result<bool, RuntimeError> {
        loop {
            if let Some(sender) = self.tasks.driver(id).map(|driver| driver.mail) {
                let (receipt, received) = oneshot::channel();
                let mail = Mail::Command(Command::SignalOffered, receipt);
                if mailbox::request(sender, mail, received).await.is_some() {
                    return Ok(true);
                }
            }
            let position = self.position(id).await?;
            if !self.may_claim(position) {
                return Ok(true);
            }
            if !self.ledger.lease.is_serving() || self.is_draining() {
                return Ok(false);
            }
            // A new driver reads the offers first. If one has just been started, it is mailed.
            if self.resume(position)? {
                return Ok(true);
            }
        }
    }

    /// Runs the task in this process if it has no owner, until it has settled or only waits.
    pub async fn run_until_idle(self: &Arc<Self>, id: TaskId) -> Result<(), RuntimeError> {
        self.resume(self.position(id).await?)?;
        let Some(mailbox) = self.tasks.driver(id).map(|driver| driver.mail) else {
            return Ok(());
        };
        tokio::select! {
            biased;
            () = mailbox.closed() => Ok(()),
            at_rest = self.inspect(id, WaitUntil::AtRest, |_| ()) => at_rest,
        }
    }
}
