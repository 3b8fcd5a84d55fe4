//! The background loops by which a process finds work in the ledger.
//!
//! | Loop               | Looks for                                | Runs in       | Until    |
//! |--------------------|------------------------------------------|---------------|----------|
//! | Inbox and registry | Commands for its tasks; registry changes | Every process | closed   |
//! | Orphans            | Tasks whose owner has gone               | Servers       | draining |
//! | Due parked tasks   | Those with a command, or a deadline past | Servers       | draining |
//! | Scan               | Parked tasks whose children have news    | The leader    | draining |
//!
//! The first three pause in `Ledger::wait_for`. Their intervals are for SQLite. On PostgreSQL, one
//! shared poll says when there is something to find.

use crate::runtime::driver::DriverStart;
use crate::runtime::driver::mailbox::Mail;
use crate::runtime::limits::agent_limiters::UncountedWork;
use crate::runtime::{Command, Runtime, RuntimeError};
use muster_base::counted;
use muster_ledger::Wakeup;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const INBOX_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// For both orphans and parked tasks that are due.
const UNOWNED_POLL_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_SCANS: Duration = Duration::from_secs(10);

impl Runtime {
    /// Makes this process a server: now and from now on, it claims its share of the tasks whose
    /// owner has died, and wakes parked tasks.
    pub fn adopt_orphans(self: &Arc<Self>) {
        // Until the first sweep, any amount of work may be running at the agents.
        let uncounted_work = UncountedWork::new(&self.limiters);
        self.ledger.lease.set_serving(true);
        let tracker = &self.shutdown.drivers;
        tracker.spawn(Arc::clone(self).poll_orphans(uncounted_work));
        tracker.spawn(Arc::clone(self).poll_due_parked_tasks());
        tracker.spawn(Arc::clone(self).keep_scanning_parked_tasks());
    }

    async fn poll_orphans(self: Arc<Self>, uncounted_work: UncountedWork) {
        // If these fail, so does the next sweep, which logs why.
        let _ = self.ledger.requeue_set_aside().await;
        let _ = self.sweep_orphans().await;
        // Each orphan's driver has a guard of its own by now.
        drop(uncounted_work);

        let work = || self.sweep_orphans();
        let pause = || self.ledger.wait_for(Wakeup::Orphan, UNOWNED_POLL_INTERVAL);
        self.repeat(&self.shutdown.draining, work, pause).await;
    }

    /// Starts a driver for each orphan in this node's share.
    async fn sweep_orphans(self: &Arc<Self>) -> Result<(), RuntimeError> {
        let mut resumed = 0;
        for chain in self.ledger.orphans().await? {
            if let Some(id) = self.task_in_my_share(chain)
                && self.adopt(id, DriverStart::Orphan)
            {
                resumed += 1;
            }
        }
        if resumed > 0 {
            tracing::info!("resuming {}", counted(resumed, "unsettled task"));
        }
        Ok(())
    }

    async fn poll_due_parked_tasks(self: Arc<Self>) {
        let ledger = &self.ledger;
        let work = || self.wake_due_tasks();
        let pause = || ledger.wait_for(Wakeup::ParkedDue, UNOWNED_POLL_INTERVAL);
        self.repeat(&self.shutdown.draining, work, pause).await;
    }

    async fn keep_scanning_parked_tasks(self: Arc<Self>) {
        let draining = &self.shutdown.draining;
        let work = || self.scan_parked_tasks();
        let pause = || sleep(PAUSE_BETWEEN_SCANS);
        // One scan may take hours, so a drain does not wait for it to end.
        let scans = self.repeat(draining, work, pause);
        draining.run_until_cancelled(scans).await;
    }

    /// Picks up the commands, and the changes to the registry, that other processes have written.
    pub(crate) async fn poll_inbox_and_registry(self: Arc<Self>) {
        let work = || async {
            self.deliver_inbox().await?;
            self.registry.refresh().await?;
            Ok(())
        };
        let pause = || {
            let registry = self.registry.catalogue().version();
            let wakeup = Wakeup::InboxOrRegistry { registry };
            self.ledger.wait_for(wakeup, INBOX_POLL_INTERVAL)
        };
        // This goes on during a drain, which may be long. A cancel must get through meanwhile.
        self.repeat(&self.shutdown.closed, work, pause).await;
    }

    /// Mails each inbox entry for this process's tasks to that task's driver.
    async fn deliver_inbox(&self) -> Result<(), RuntimeError> {
        for entry in self.ledger.inbox_of_owner(self.ledger.lease.me()).await? {
            if let Some(task) = entry.to.chain.task()
                && let Some(driver) = self.tasks.driver(task)
            {
                let mail = Mail::Inbox(entry.id, Command::from_entry(&entry));
                // A full mailbox loses nothing: the entry is still in the inbox next time.
                let _ = driver.mail.try_send(mail);
            }
        }
        Ok(())
    }

    /// Alternates `work` and `pause` until `stop` is cancelled. That cuts a pause short, but not
    /// the work. Of several failures in a row, only the first is logged.
    async fn repeat<Work, Pause>(
        &self,
        stop: &CancellationToken,
        work: impl Fn() -> Work,
        pause: impl Fn() -> Pause,
    ) where
        Work: Future<Output = Result<(), RuntimeError>>,
        Pause: Future,
    {
        let mut was_failing = false;
        while !stop.is_cancelled() {
            let result = work().await;
            // The lease logs a lost database itself.
            if let Err(error) = &result
                && !was_failing
                && self.ledger.lease.check().is_ok()
            {
                tracing::warn!("{error}");
            }
            was_failing = result.is_err();
            stop.run_until_cancelled(pause()).await;
        }
    }
}
