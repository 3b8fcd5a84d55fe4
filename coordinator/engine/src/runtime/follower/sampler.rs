//! A [`Sampler`] gives a view of a task's latest committed state, each time that it has changed.
//!
//! It is for watching a task that is too large to be folded a second time. Unlike a [`Follower`],
//! it may pass over states, and gives no events.
//!
//! - While the task has a driver in this process, the driver makes the view after each pass of its
//!   loop. So the view must be cheap. It costs no memory, and does not wake an unloaded task.
//! - Otherwise the sampler folds the task once, and after that only its new records.
//!
//! As with a follower, a task whose owner has died is resumed here, and is not parked meanwhile.

use super::{Follower, WhenMemoryIsFull};
use crate::runtime::driver::mailbox::Mail;
use crate::runtime::{Runtime, RuntimeError};
use muster_base::TaskId;
use muster_core::machine::State;
use std::sync::Arc;
use tokio::sync::{mpsc, watch};

pub struct Sampler<T> {
    runtime: Arc<Runtime>,
    id: TaskId,
    view: fn(&State) -> T,
    source: Source<T>,
}

enum Source<T> {
    None,
    Driver(DriverFeed<T>),
    Ledger(Box<Follower>),
}

struct DriverFeed<T> {
    /// The latest view, and whether the task had settled by then.
    latest: watch::Receiver<Option<(T, bool)>>,
    mail: mpsc::Sender<Mail>,
    /// Keeps the task from being parked.
    _commits: watch::Receiver<()>,
}

impl<T: Clone + Send + Sync + 'static> Sampler<T> {
    pub fn new(runtime: &Arc<Runtime>, id: TaskId, view: fn(&State) -> T) -> Self {
        Self {
            runtime: Arc::clone(runtime),
            id,
            view,
            source: Source::None,
        }
    }

    /// The first call gives the present state, and each later one waits for a change. `None` once
    /// this process has stopped running tasks. Do not call it again after the task has settled.
    pub async fn next(&mut self) -> Result<Option<T>, RuntimeError> {
        match &mut self.source {
            Source::None => {
                self.runtime.resume(self.runtime.position(self.id).await?)?;
                self.prefer_driver().await;
            }
            Source::Driver(_) => {}
            Source::Ledger(follower) => {
                // The task's driver may need this memory in order to go on.
                follower.reservation.resize(0);
                let length = follower.position().head.length;
                if !self.runtime.wait_for_more_records(self.id, length).await? {
                    return Ok(None);
                }
                self.prefer_driver().await;
            }
        }

        if let Source::Driver(feed) = &mut self.source {
            if let Some(view) = feed.next().await {
                return Ok(Some(view));
            }
            self.source = Source::None;
            if self.runtime.is_draining() {
                return Ok(None);
            }
        }
        self.read_ledger().await.map(Some)
    }

    /// Makes the task's driver the source, if it has one here.
    async fn prefer_driver(&mut self) {
        let Some(driver) = self.runtime.tasks.driver(self.id) else {
            return;
        };
        let (sender, latest) = watch::channel(None);
        let view = self.view;
        let reader = move |state: &State| sender.send(Some((view(state), state.settled))).is_err();
        let commits = driver.commits.subscribe();
        let mail = driver.mail;
        if mail.send(Mail::Inspect(Box::new(reader))).await.is_ok() {
            self.source = Source::Driver(DriverFeed {
                latest,
                mail,
                _commits: commits,
            });
        }
    }

    async fn read_ledger(&mut self) -> Result<T, RuntimeError> {
        let follower = match std::mem::replace(&mut self.source, Source::None) {
            Source::Ledger(mut follower) => {
                follower.fold_new_records().await?;
                follower
            }
            _ => Box::new(Follower::load(&self.runtime, self.id, WhenMemoryIsFull::Wait).await?),
        };
        let view = self.view;
        let sample = self.runtime.run_blocking(|| view(&follower.state)).await;
        if !follower.state.settled {
            self.source = Source::Ledger(follower);
        }
        Ok(sample)
    }
}

impl<T: Clone> DriverFeed<T> {
    /// `None` if the driver has exited, or has dropped its readers.
    async fn next(&mut self) -> Option<T> {
        // Mail that arrives just as the driver exits is neither read nor dropped.
        tokio::select! {
            biased;
            changed = self.latest.changed() => changed.ok()?,
            () = self.mail.closed() => return None,
        }
        let (view, has_settled) = self.latest.borrow_and_update().clone()?;
        if has_settled {
            // The driver frees the task's state as it exits. The last view may be large, and what
            // is done with it should not add to that memory.
            self.mail.closed().await;
        }
        Some(view)
    }
}

impl Runtime {
    /// Whether the task has a driver in this process, so that [`Self::inspect`] needs no fold.
    pub fn is_running_here(&self, id: TaskId) -> bool {
        self.tasks.driver(id).is_some()
    }
}
