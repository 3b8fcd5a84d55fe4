//! Gives a task's updates to each open stream, without keeping a large task in memory for each.
//!
//! An [`UpdateReader`] holds its own copy of the task's state. For a small task that is cheap, so
//! each subscriber has a reader. The subscribers of a large task share one *feed* instead: a Tokio
//! task that has the only reader, and broadcasts its updates. While the feed waits for the task, it
//! may drop even that reader, and fold the task again when there is more to send.
//!
//! # Who calls what
//!
//! 1. A streaming handler makes a reader at the point where its stream starts, and passes it to
//!    [`Subscription::new`].
//! 2. The stream calls [`Subscription::next`] until that gives `None` or an error.
//! 3. Whenever the subscription has a reader in hand, `choose_source` decides where the following
//!    updates come from:
//!
//! | The task | [`UpdateSource`] |
//! |---|---|
//! | is small | `OwnReader` |
//! | is large, and has no more updates | `Ended` |
//! | is large, and the subscriber has caught up | `Feed`, which is started if there is none |
//! | is large, and the subscriber is behind | `Unloaded` |
//!
//! An `Unloaded` subscription folds the task when its stream next wants an update, buffers up to
//! [`BACKLOG`] updates, and chooses again. One that falls too far behind its feed, or finds the
//! feed closed, becomes `Unloaded` too.
//!
//! # What must hold
//!
//! - A subscriber gets each update once, in order, and with no gaps. It joins a feed only if the
//!   feed has sent nothing that it lacks, and it skips what it already has. Joining and sending
//!   both happen under the lock of [`Feeds`], so no update can slip between them.
//! - No subscription holds a large task's state between calls to `next`. So a slow client keeps no
//!   memory from others, and delays neither the feed nor the task.
//! - A task has at most one feed in this process. Only that feed removes its entry from [`Feeds`].
//! - A lack of memory delays an open stream, but does not end it.

use super::Front;
use super::updates::UpdateReader;
use crate::service::TaskStateOps;
use a2a_server::Event as Update;
use muster_base::TaskId;
use muster_engine::runtime::{LARGE_BYTES, RuntimeError};
use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tokio::sync::broadcast::{self, error::RecvError};

/// How many updates a feed or a subscription buffers.
const BACKLOG: usize = 1024;

/// The feeds that are running in this process.
#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<TaskId, Feed>>);

impl Feeds {
    fn lock(&self) -> MutexGuard<'_, HashMap<TaskId, Feed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Feed {
    sender: broadcast::Sender<FeedMessage>,
    /// Every update after this id is still to be sent.
    last_id: u64,
}

#[derive(Clone)]
enum FeedMessage {
    Update(Arc<Update>),
    /// The task has ended, or this process has stopped running tasks.
    Ended,
    Failed(RuntimeError),
}

/// One stream's position in a task's updates.
pub(super) struct Subscription {
    front: Arc<Front>,
    task: TaskId,
    /// The id of the last update that has been returned or buffered.
    last_id: u64,
    buffer: VecDeque<Update>,
    source: UpdateSource,
}

/// Where the updates after the buffered ones come from.
enum UpdateSource {
    /// Only for a small task.
    OwnReader(Box<UpdateReader>),
    Feed(broadcast::Receiver<FeedMessage>),
    /// The task must be folded again.
    Unloaded,
    Ended,
}

impl Subscription {
    /// The stream begins with `first`, if there is one, and goes on with what `reader` has next.
    /// `first` must be the update that `reader` returned last, or its snapshot.
    pub(super) fn new(front: Arc<Front>, first: Option<Update>, reader: UpdateReader) -> Self {
        let last_id = match &first {
            Some(first) => first.id,
            None => reader.snapshot_id(),
        };
        Self {
            task: reader.state().id,
            last_id,
            buffer: first.into_iter().collect(),
            source: choose_source(&front, Box::new(reader)),
            front,
        }
    }

    /// Waits for the next update. `None` after the last, or if this process stops running tasks.
    pub(super) async fn next(&mut self) -> Result<Option<Update>, RuntimeError> {
        while self.buffer.is_empty() {
            // After an error, the source stays `Ended`.
            let source = std::mem::replace(&mut self.source, UpdateSource::Ended);
            self.source = match source {
                UpdateSource::OwnReader(reader) => self.read_from_own_reader(reader).await?,
                UpdateSource::Feed(feed) => self.read_from_feed(feed).await?,
                UpdateSource::Unloaded => self.read_from_ledger().await?,
                UpdateSource::Ended => break,
            };
        }
        Ok(self.buffer.pop_front())
    }

    fn push(&mut self, update: Update) {
        self.last_id = update.id;
        self.buffer.push_back(update);
    }
}

/// Each of these buffers what it reads from one kind of source, and returns the next source.
impl Subscription {
    async fn read_from_own_reader(
        &mut self,
        mut reader: Box<UpdateReader>,
    ) -> Result<UpdateSource, RuntimeError> {
        let Some(update) = reader.next().await? else {
            return Ok(UpdateSource::Ended);
        };
        self.push(update);
        // The task may have become large.
        Ok(choose_source(&self.front, reader))
    }

    async fn read_from_feed(
        &mut self,
        mut feed: broadcast::Receiver<FeedMessage>,
    ) -> Result<UpdateSource, RuntimeError> {
        match feed.recv().await {
            Ok(FeedMessage::Update(update)) => {
                // The feed may have been behind this subscriber when that joined.
                if update.id > self.last_id {
                    self.push(Arc::unwrap_or_clone(update));
                }
                Ok(UpdateSource::Feed(feed))
            }
            Ok(FeedMessage::Ended) => Ok(UpdateSource::Ended),
            Ok(FeedMessage::Failed(error)) => Err(error),
            Err(RecvError::Lagged(_) | RecvError::Closed) => Ok(UpdateSource::Unloaded),
        }
    }

    async fn read_from_ledger(&mut self) -> Result<UpdateSource, RuntimeError> {
        let states = self.front.service.task_states();
        let Some(mut reader) = reload(states, self.task, self.last_id).await? else {
            return Ok(UpdateSource::Ended);
        };
        while self.buffer.len() < BACKLOG
            && let Some(update) = reader.try_next().await?
        {
            self.push(update);
        }
        Ok(choose_source(&self.front, Box::new(reader)))
    }
}

/// Decides where a subscriber gets the updates that `reader` would return next. This may join the
/// task's feed, or start one.
fn choose_source(front: &Arc<Front>, reader: Box<UpdateReader>) -> UpdateSource {
    if reader.state().memory().footprint() < LARGE_BYTES {
        UpdateSource::OwnReader(reader)
    } else if reader.is_finished() {
        UpdateSource::Ended
    } else if reader.is_caught_up() {
        join_or_start_feed(front, reader)
    } else {
        UpdateSource::Unloaded
    }
}

fn join_or_start_feed(front: &Arc<Front>, reader: Box<UpdateReader>) -> UpdateSource {
    let task = reader.state().id;
    let last_id = reader.snapshot_id();
    let mut feeds = front.feeds.lock();
    match feeds.get(&task) {
        Some(feed) if feed.last_id <= last_id => UpdateSource::Feed(feed.sender.subscribe()),
        // The feed has just sent an update that this subscriber lacks.
        Some(_) => UpdateSource::Unloaded,
        None => {
            let (sender, receiver) = broadcast::channel(BACKLOG);
            let feed = Feed {
                sender: sender.clone(),
                last_id,
            };
            feeds.insert(task, feed);
            tokio::spawn(run_feed(Arc::clone(front), reader, sender));
            UpdateSource::Feed(receiver)
        }
    }
}

/// Runs until the task ends, or the last subscriber leaves.
async fn run_feed(
    front: Arc<Front>,
    reader: Box<UpdateReader>,
    sender: broadcast::Sender<FeedMessage>,
) {
    let task = reader.state().id;
    let last_message = tokio::select! {
        result = broadcast_updates(&front, reader) => match result {
            Ok(()) => Some(FeedMessage::Ended),
            Err(error) => Some(FeedMessage::Failed(error)),
        },
        // If a subscriber joins just after this, it finds the feed closed and starts another.
        () = sender.closed() => None,
    };
    front.feeds.lock().remove(&task);
    if let Some(message) = last_message {
        let _ = sender.send(message);
    }
}

/// Sends each update to the task's feed, until the task ends or this process stops running tasks.
async fn broadcast_updates(
    front: &Front,
    mut reader: Box<UpdateReader>,
) -> Result<(), RuntimeError> {
    let states = front.service.task_states();
    let resources = front.service.resources();
    let task = reader.state().id;
    let mut loaded_at = Instant::now();
    loop {
        broadcast_known_updates(&front.feeds, &mut reader).await?;
        if reader.is_finished() {
            return Ok(());
        }

        // This gives false if the process stops running tasks first.
        let mut more_records = pin!(states.wait_past(task, reader.known_records()));
        if !resources.must_unload(reader.state(), loaded_at.elapsed()) {
            tokio::select! {
                biased;
                has_more = &mut more_records => {
                    if has_more? {
                        continue;
                    }
                    return Ok(());
                }
                () = resources.wait_until_unload_is_due(reader.state()) => {}
            }
        }

        // Wait on without the task's state in memory.
        let last_id = reader.snapshot_id();
        drop(reader);
        if !more_records.await? {
            return Ok(());
        }
        let Some(reloaded) = reload(states, task, last_id).await? else {
            return Ok(());
        };
        reader = Box::new(reloaded);
        loaded_at = Instant::now();
    }
}

async fn broadcast_known_updates(
    feeds: &Feeds,
    reader: &mut UpdateReader,
) -> Result<(), RuntimeError> {
    let task = reader.state().id;
    while let Some(update) = reader.try_next().await? {
        if let Some(feed) = feeds.lock().get_mut(&task) {
            feed.last_id = update.id;
            let _ = feed.sender.send(FeedMessage::Update(Arc::new(update)));
        }
        // One record may give more updates than the backlog holds, so let the subscribers read.
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// As [`UpdateReader::after`], but it keeps trying while there is no memory for the task. Each try
/// waits for memory for a while, so this does not spin.
async fn reload(
    states: TaskStateOps<'_>,
    task: TaskId,
    last_id: u64,
) -> Result<Option<UpdateReader>, RuntimeError> {
    loop {
        match UpdateReader::after(states, task, last_id).await {
            Err(RuntimeError::OutOfMemory(_)) => {}
            result => return result,
        }
    }
}
