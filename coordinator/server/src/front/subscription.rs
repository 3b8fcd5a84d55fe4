//! The subscribers of a large task share one *feed*, which folds the task for all of them, and unloads it while it waits.
//!
//! A subscriber reads by itself until it has caught up. It does so again if it falls too far behind the feed.

use super::Front;
use super::updates::Updates;
use crate::service::TaskStateOps;
use a2a_server::Event;
use muster_base::TaskId;
use muster_engine::runtime::{LARGE, RuntimeError};
use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tokio::sync::broadcast::{self, error::RecvError};

const BACKLOG: usize = 1024;

/// An update, or as [`Updates::next`] has it, the end or a failure.
type Item = Result<Option<Arc<Event>>, RuntimeError>;

#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<TaskId, Feed>>);

struct Feed {
    sender: broadcast::Sender<Item>,
    /// Every update after this id is still to be sent.
    last: u64,
}

pub(super) struct Subscription {
    front: Arc<Front>,
    task: TaskId,
    /// The id of the last update that has been given out, or put in `ready`.
    last: u64,
    ready: VecDeque<Event>,
    source: Source,
}

enum Source {
    /// Only a small task is kept like this, since a slow subscriber would keep its room from others.
    Own(Box<Updates>),
    Shared(broadcast::Receiver<Item>),
    /// The task is to be folded again.
    Unloaded,
    Ended,
}

impl Feeds {
    fn all(&self) -> MutexGuard<'_, HashMap<TaskId, Feed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Subscription {
    /// `first` is the update that `updates` has given last, if the subscriber is still to be sent that.
    pub(super) fn new(front: Arc<Front>, first: Option<Event>, updates: Updates) -> Self {
        let (task, last) = (
            updates.state().id,
            first
                .as_ref()
                .map_or(updates.snapshot_id(), |first| first.id),
        );
        let mut subscription = Self {
            front,
            task,
            last,
            ready: first.into_iter().collect(),
            source: Source::Unloaded,
        };
        subscription.source = subscription.source_from(updates.into());
        subscription
    }

    /// The next update, however long it takes. `None` after the last, or if this process stops running tasks.
    pub(super) async fn next(&mut self) -> Result<Option<Event>, RuntimeError> {
        while self.ready.is_empty() {
            self.source = match std::mem::replace(&mut self.source, Source::Ended) {
                Source::Ended => break,
                Source::Own(mut updates) => {
                    let Some(update) = updates.next().await? else {
                        break;
                    };
                    self.push(update);
                    self.source_from(updates)
                }
                Source::Shared(mut feed) => match feed.recv().await {
                    Ok(item) => {
                        let Some(update) = item? else { break };
                        if update.id > self.last {
                            self.push(Arc::unwrap_or_clone(update));
                        }
                        Source::Shared(feed)
                    }
                    Err(RecvError::Lagged(_) | RecvError::Closed) => Source::Unloaded,
                },
                Source::Unloaded => self.catch_up().await?,
            };
        }
        Ok(self.ready.pop_front())
    }

    fn push(&mut self, update: Event) {
        self.last = update.id;
        self.ready.push_back(update);
    }

    /// Folds the task, and reads as many updates as are worth keeping at hand.
    async fn catch_up(&mut self) -> Result<Source, RuntimeError> {
        let Some(mut updates) =
            reload(self.front.service.task_states(), self.task, self.last).await?
        else {
            return Ok(Source::Ended);
        };
        while self.ready.len() < BACKLOG
            && let Some(update) = updates.next_known().await?
        {
            self.push(update);
        }
        Ok(self.source_from(updates.into()))
    }

    /// Where the updates come from that follow those of `updates`.
    fn source_from(&self, updates: Box<Updates>) -> Source {
        if updates.state().footprint() < LARGE {
            return Source::Own(updates);
        } else if updates.is_over() {
            return Source::Ended;
        } else if !updates.has_caught_up() {
            return Source::Unloaded;
        }
        let (last, mut feeds) = (updates.snapshot_id(), self.front.feeds.all());
        match feeds.get(&self.task) {
            Some(feed) if feed.last <= last => Source::Shared(feed.sender.subscribe()),
            // The feed has just gone further.
            Some(_) => Source::Unloaded,
            None => {
                let (sender, receiver) = broadcast::channel(BACKLOG);
                feeds.insert(
                    self.task,
                    Feed {
                        sender: sender.clone(),
                        last,
                    },
                );
                tokio::spawn(run_feed(Arc::clone(&self.front), updates, sender));
                Source::Shared(receiver)
            }
        }
    }
}

/// Runs until the task ends, or the last subscriber leaves.
async fn run_feed(front: Arc<Front>, updates: Box<Updates>, sender: broadcast::Sender<Item>) {
    let task = updates.state().id;
    let end = tokio::select! {
        end = send_updates(&front, updates) => Some(end),
        () = sender.closed() => None,
    };
    // One who has joined just now finds the feed closed, and starts another.
    front.feeds.all().remove(&task);
    if let Some(end) = end {
        let _ = sender.send(end.map(|()| None));
    }
}

async fn send_updates(front: &Front, mut updates: Box<Updates>) -> Result<(), RuntimeError> {
    let states = front.service.task_states();
    let resources = front.service.resources();
    let task = updates.state().id;
    let mut loaded = Instant::now();
    loop {
        while let Some(update) = updates.next_known().await? {
            if let Some(feed) = front.feeds.all().get_mut(&task) {
                feed.last = update.id;
                let _ = feed.sender.send(Ok(Some(update.into())));
            }
            // One record may hold more updates than the backlog, so the subscribers get a turn after each.
            tokio::task::yield_now().await;
        }
        if updates.is_over() {
            return Ok(());
        }
        let (last, mut news) = (
            updates.snapshot_id(),
            pin!(states.wait_past(task, updates.records())),
        );
        let has_news = tokio::select! {
            biased;
            () = std::future::ready(()), if resources.must_unload(updates.state(), loaded.elapsed()) => None,
            has_news = &mut news => Some(has_news?),
            () = resources.wait_until_unload_is_due(updates.state()) => None,
        };
        match has_news {
            Some(true) => {}
            Some(false) => return Ok(()),
            None => {
                drop(updates);
                if !news.await? {
                    return Ok(());
                }
                let Some(reloaded) = reload(states, task, last).await? else {
                    return Ok(());
                };
                (updates, loaded) = (reloaded.into(), Instant::now());
            }
        }
    }
}

/// A lack of memory must not end a stream that is open.
async fn reload(
    states: TaskStateOps<'_>,
    task: TaskId,
    last: u64,
) -> Result<Option<Updates>, RuntimeError> {
    loop {
        match Updates::after(states, task, last).await {
            Err(RuntimeError::OutOfMemory(_)) => {}
            outcome => return outcome,
        }
    }
}
