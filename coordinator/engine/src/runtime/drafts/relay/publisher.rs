//! The owner's side of the relay: it sends each listening node the changes that it lacks.

use super::message::{Body, Message, Outgoing, SubscriptionId, to_plain_json};
use crate::runtime::drafts::{DraftsByTask, SharedDrafts};
use muster_base::TaskId;
use muster_core::drafts::TranscriptCursor;
use muster_ledger::OwnerId;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A subscription that has not been renewed for this long is forgotten.
pub(super) const SUBSCRIPTION_TIMEOUT: Duration = Duration::from_secs(6);
/// The most bytes of updates for one node in one tick.
pub(super) const MAX_TICK_BYTES: usize = 1 << 20;
/// A node is sent no updates while this much waits for it in the table.
pub(super) const MAX_BACKLOG_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Publisher {
    by_listener: HashMap<OwnerId, HashMap<TaskId, RemoteFeed>>,
}

/// One listening node's position in one task's drafts.
struct RemoteFeed {
    subscription: SubscriptionId,
    drafts: Arc<SharedDrafts>,
    cursor: TranscriptCursor,
    renewed_at: Instant,
    /// The listener's latest request, until the cursor has been read for it.
    new_request: Option<u64>,
    update: Update,
    pieces_sent: u64,
}

/// An update that is being sent.
#[derive(Default)]
struct Update {
    json: String,
    bytes_sent: usize,
    /// The request to answer once all of it has been sent.
    answers: Option<u64>,
}

impl Publisher {
    pub(super) fn on_listen(
        &mut self,
        listener: OwnerId,
        message: &Message,
        request: u64,
        drafts: &DraftsByTask,
        now: Instant,
        outgoing: &mut Outgoing,
    ) {
        let Message {
            task, subscription, ..
        } = *message;
        let feeds = self.by_listener.entry(listener).or_default();
        match feeds.get_mut(&task) {
            Some(feed) if feed.subscription > subscription => {}
            Some(feed) if feed.subscription == subscription => {
                feed.renewed_at = now;
                feed.new_request = Some(request);
            }
            _ if request > 0 => outgoing.push(listener, task, subscription, Body::Unknown),
            _ => {
                let feed = RemoteFeed::new(subscription, drafts.get_or_create(task), now);
                feeds.insert(task, feed);
            }
        }
    }

    pub(super) fn on_stop(&mut self, listener: OwnerId, message: &Message) {
        let is_named = |feed: &RemoteFeed| feed.subscription <= message.subscription;
        if let Some(feeds) = self.by_listener.get_mut(&listener)
            && feeds.get(&message.task).is_some_and(is_named)
        {
            feeds.remove(&message.task);
        }
    }

    pub(super) fn forget_silent_listeners(&mut self, now: Instant) {
        self.by_listener.retain(|_, feeds| {
            feeds.retain(|_, feed| now - feed.renewed_at < SUBSCRIPTION_TIMEOUT);
            !feeds.is_empty()
        });
    }

    /// `backlogs` has the bytes that wait in the table for each node.
    pub(super) fn publish(&mut self, backlogs: &HashMap<OwnerId, usize>, outgoing: &mut Outgoing) {
        for (&listener, feeds) in &mut self.by_listener {
            for (task, feed) in feeds.extract_if(|_, feed| feed.drafts.has_ended()) {
                outgoing.push(listener, task, feed.subscription, Body::Ended);
            }
            let backlog = backlogs.get(&listener).copied().unwrap_or(0);
            let budget = MAX_TICK_BYTES.min(MAX_BACKLOG_BYTES.saturating_sub(backlog));
            if budget > 0 {
                publish_within(budget, listener, feeds, outgoing);
            }
        }
    }
}

/// Gives each feed an equal share of `budget`, and passes on what a small update leaves over. So
/// one task's file does not hold up another's tokens.
fn publish_within(
    mut budget: usize,
    listener: OwnerId,
    feeds: &mut HashMap<TaskId, RemoteFeed>,
    outgoing: &mut Outgoing,
) {
    let mut busy = Vec::new();
    for (&task, feed) in feeds {
        feed.start_update_if_idle();
        if feed.update.bytes_left() > 0 || feed.update.answers.is_some() {
            busy.push((task, feed));
        }
    }
    busy.sort_by_key(|(_, feed)| feed.update.bytes_left());

    let mut feeds_left = busy.len();
    for (task, feed) in busy {
        let bytes_before = feed.update.bytes_left();
        let piece = feed.next_piece(budget / feeds_left);
        budget -= bytes_before - feed.update.bytes_left();
        feeds_left -= 1;
        for body in piece.into_iter().chain(feed.finish_update()) {
            outgoing.push(listener, task, feed.subscription, body);
        }
    }
}

impl RemoteFeed {
    fn new(subscription: SubscriptionId, drafts: Arc<SharedDrafts>, now: Instant) -> Self {
        Self {
            subscription,
            drafts,
            // The listener may have text from an earlier subscription.
            cursor: TranscriptCursor::after_reconnect(),
            renewed_at: now,
            new_request: Some(0),
            update: Update::default(),
            pieces_sent: 0,
        }
    }

    fn start_update_if_idle(&mut self) {
        if self.update.bytes_left() > 0 {
            return;
        }
        let changes = self.drafts.read_all(&mut self.cursor);
        if !changes.is_empty() {
            self.update.json = to_plain_json(&changes);
        }
        self.update.answers = self.new_request.take();
    }

    fn next_piece(&mut self, max_bytes: usize) -> Option<Body> {
        let rest = &self.update.json[self.update.bytes_sent..];
        let json = rest[..rest.floor_char_boundary(max_bytes)].to_owned();
        if json.is_empty() {
            return None;
        }
        self.update.bytes_sent += json.len();
        let number = self.pieces_sent;
        self.pieces_sent += 1;
        Some(Body::Piece {
            number,
            json,
            is_last: self.update.bytes_left() == 0,
        })
    }

    /// Drops the update if all of it has been sent, and gives the answer that waited for that.
    fn finish_update(&mut self) -> Option<Body> {
        if self.update.bytes_left() > 0 {
            return None;
        }
        let request = std::mem::take(&mut self.update).answers?;
        Some(Body::CaughtUp {
            request,
            pieces: self.pieces_sent,
        })
    }
}

impl Update {
    fn bytes_left(&self) -> usize {
        self.json.len() - self.bytes_sent
    }
}
