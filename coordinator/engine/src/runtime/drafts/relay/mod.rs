//! Carries drafts from a task's owner to the other nodes of a cluster that have subscribers for it.
//!
//! ```text
//!  the owner                                                  a listening node
//!  Transcript ─▶ Publisher ─── Piece, CaughtUp, Ended ──▶ Listener ─▶ Transcript ─▶ subscribers
//!                          ◀──────── Listen, Stop ───────
//! ```
//!
//! Messages go through a table in PostgreSQL, in one batch for each recipient and tick. [`Relay`]
//! is the protocol, and has no I/O. `ticks.rs` runs it against the database.
//!
//! # The protocol
//!
//! 1. A node that has subscribers for a task, but not its driver, looks up the owner and sends it
//!    `Listen`. That opens a *subscription*, which the node renews until it sends `Stop`.
//! 2. The owner keeps a cursor for the subscription. In each tick it sends all that is new as one
//!    *update*, in numbered pieces. A large update takes several ticks.
//! 3. The listener applies each complete update to its own transcript, the *mirror*.
//! 4. The owner answers each `Listen` with `CaughtUp`, which counts the pieces. So even the loss of
//!    the last piece is noticed.
//! 5. After a piece that is lost or repeated, an error of the database or a change of owner, the
//!    listener opens a new subscription. Its first update replaces the mirror.
//! 6. When the task ends, the owner sends `Ended`, and the listener drops the mirror's text.
//!
//! # What must hold
//!
//! - An update is applied whole or not at all. So a new subscription does not shorten the mirror for
//!   a moment, and each subscriber's cursor goes on with no repeat.
//! - Nothing is mirrored over what a driver in this process has written since the subscription
//!   began, or for a task that has a driver here.
//! - Nothing is sent to a node that does not listen.
//! - A node that does not read holds up only itself. Its cursors stand still meanwhile.

mod listener;
mod message;
mod publisher;
#[cfg(test)]
mod tests;
mod ticks;

use super::DraftsByTask;
use listener::Listener;
use message::{Body, Outgoing, decode_batch};
use muster_base::TaskId;
use muster_ledger::{OutgoingBatch, OwnerId, TaskLocation};
use publisher::Publisher;
use std::collections::HashMap;
use std::time::Instant;

/// Both sides of the protocol, for one node. A tick calls its methods in the order given here.
struct Relay {
    drafts: DraftsByTask,
    listener: Listener,
    publisher: Publisher,
    outgoing: Outgoing,
    /// The bytes of this node's batches that waited for each recipient after its last post.
    backlogs: HashMap<OwnerId, usize>,
}

impl Relay {
    fn new(drafts: DraftsByTask) -> Self {
        Self {
            drafts,
            listener: Listener::default(),
            publisher: Publisher::default(),
            outgoing: Outgoing::default(),
            backlogs: HashMap::new(),
        }
    }

    /// Lets go of the drafts that are no longer needed, and mirrors those that have subscribers and
    /// no driver.
    fn begin_tick(&mut self, has_driver: impl Fn(TaskId) -> bool, now: Instant) {
        self.publisher.forget_silent_listeners(now);
        let mut wanted = self.drafts.all();
        wanted.retain(|drafts| {
            drafts.has_subscribers() && !has_driver(drafts.task) && !drafts.has_ended()
        });
        self.listener.set_tasks(wanted, &mut self.outgoing);
    }

    fn receive(&mut self, sender: OwnerId, batch: &[u8], now: Instant) {
        for message in decode_batch(batch) {
            match message.body {
                Body::Listen { request } => self.publisher.on_listen(
                    sender,
                    &message,
                    request,
                    &self.drafts,
                    now,
                    &mut self.outgoing,
                ),
                Body::Stop => self.publisher.on_stop(sender, &message),
                Body::Piece { .. } | Body::CaughtUp { .. } | Body::Unknown | Body::Ended => {
                    self.listener.on_reply(message);
                }
            }
        }
    }

    fn set_location(&mut self, task: TaskId, location: TaskLocation) {
        self.listener
            .set_location(task, location, &mut self.outgoing);
    }

    /// All that this node has to say now.
    fn take_batches(&mut self, now: Instant) -> Vec<OutgoingBatch> {
        self.listener.request(now, &mut self.outgoing);
        self.publisher.publish(&self.backlogs, &mut self.outgoing);
        self.outgoing.take_batches()
    }
}
