//! The subscribers' side of the relay: it mirrors the transcripts of tasks that run elsewhere.

use super::message::{Body, Message, Outgoing, SubscriptionId};
use crate::runtime::drafts::{CatchUpWaiter, SharedDrafts};
use muster_base::TaskId;
use muster_ledger::{OwnerId, TaskLocation};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// How often each mirrored task's owner is looked up again.
pub(super) const LOCATE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Listener {
    mirrors: HashMap<TaskId, Mirror>,
    last_subscription: SubscriptionId,
    all_located_at: Option<Instant>,
}

/// A task that has subscribers on this node, and no driver.
struct Mirror {
    drafts: Arc<SharedDrafts>,
    has_been_located: bool,
    /// The last node that was seen to own the task. It is kept while the task has no owner, since a
    /// node that has just parked the task may still have text to send.
    owner: Option<OwnerId>,
    /// `None` if the next tick is to start afresh.
    subscription: Option<Subscription>,
    /// Subscribers who wait for the owner to answer the latest request.
    waiters: Vec<CatchUpWaiter>,
}

struct Subscription {
    id: SubscriptionId,
    /// See [`SharedDrafts::mirror`].
    local_edits: u64,
    latest_request: u64,
    requested_at: Instant,
    /// The request whose answer the mirror's waiters need.
    awaited_request: u64,
    pieces_received: u64,
    /// The pieces so far of an update that is not complete.
    json: String,
}

/// Something was lost or repeated, so the subscription cannot go on.
struct OutOfStep;

/// Deciding what to listen to.
impl Listener {
    /// From now on, mirrors exactly these tasks.
    pub(super) fn set_tasks(&mut self, wanted: Vec<Arc<SharedDrafts>>, outgoing: &mut Outgoing) {
        let mut unwanted = std::mem::take(&mut self.mirrors);
        self.mirrors.reserve(wanted.len());
        for drafts in wanted {
            let task = drafts.task;
            let mirror = unwanted.remove(&task);
            let mirror = mirror.unwrap_or_else(|| Mirror::new(drafts));
            self.mirrors.insert(task, mirror);
        }
        for mirror in unwanted.values_mut() {
            mirror.stop(outgoing);
        }
    }

    /// The tasks whose owners should be looked up now: the new ones, and from time to time all.
    pub(super) fn tasks_to_locate(&mut self, now: Instant) -> Vec<TaskId> {
        let is_due = |last: Instant| now - last >= LOCATE_INTERVAL;
        let locates_all = self.all_located_at.is_none_or(is_due);
        if locates_all {
            self.all_located_at = Some(now);
        }
        self.mirrors
            .iter()
            .filter(|(_, mirror)| locates_all || !mirror.has_been_located)
            .map(|(task, _)| *task)
            .collect()
    }

    pub(super) fn set_location(
        &mut self,
        task: TaskId,
        location: TaskLocation,
        outgoing: &mut Outgoing,
    ) {
        let Some(mirror) = self.mirrors.get_mut(&task) else {
            return;
        };
        mirror.has_been_located = true;
        match location {
            TaskLocation::Node(owner) if mirror.owner != Some(owner) => {
                mirror.stop(outgoing);
                mirror.owner = Some(owner);
            }
            TaskLocation::Node(_) | TaskLocation::Unowned => {}
            TaskLocation::Settled => self.end(task),
        }
    }

    /// For when any message may have been lost.
    pub(super) fn start_afresh(&mut self) {
        for mirror in self.mirrors.values_mut() {
            mirror.subscription = None;
        }
    }

    fn end(&mut self, task: TaskId) {
        if let Some(mirror) = self.mirrors.remove(&task) {
            mirror.drafts.end_mirror();
        }
    }
}

/// Talking to owners.
impl Listener {
    /// Opens the subscriptions that are missing, and renews those that are due or waited for.
    pub(super) fn request(&mut self, now: Instant, outgoing: &mut Outgoing) {
        for (&task, mirror) in &mut self.mirrors {
            let Some(owner) = mirror.owner else {
                continue;
            };
            let new_waiters = mirror.drafts.take_catch_up_waiters();
            let is_waited_for = !new_waiters.is_empty();
            mirror.waiters.retain(|waiter| !waiter.is_closed());
            mirror.waiters.extend(new_waiters);

            let subscription = match &mut mirror.subscription {
                Some(open) if is_waited_for || now - open.requested_at >= RENEWAL_INTERVAL => {
                    open.latest_request += 1;
                    open.requested_at = now;
                    open
                }
                Some(_) => continue,
                missing => {
                    self.last_subscription += 1;
                    let id = self.last_subscription;
                    missing.insert(Subscription::new(id, &mirror.drafts, now))
                }
            };
            let request = subscription.latest_request;
            if is_waited_for {
                subscription.awaited_request = request;
            }
            outgoing.push(owner, task, subscription.id, Body::Listen { request });
        }
    }

    /// A message of any subscription but the task's present one is ignored.
    pub(super) fn on_reply(&mut self, message: Message) {
        let Some(mirror) = self.mirrors.get_mut(&message.task) else {
            return;
        };
        let is_named = |open: &&mut Subscription| open.id == message.subscription;
        let Some(subscription) = mirror.subscription.as_mut().filter(is_named) else {
            return;
        };
        let result = match message.body {
            Body::Piece {
                number,
                json,
                is_last,
            } if number == subscription.pieces_received => {
                subscription.add_piece(&json, is_last, &mirror.drafts)
            }
            Body::CaughtUp { request, pieces } if pieces == subscription.pieces_received => {
                if request >= subscription.awaited_request {
                    mirror.waiters.clear();
                }
                Ok(())
            }
            Body::Ended => return self.end(message.task),
            _ => Err(OutOfStep),
        };
        if result.is_err() {
            mirror.subscription = None;
        }
    }
}

impl Mirror {
    fn new(drafts: Arc<SharedDrafts>) -> Self {
        Self {
            drafts,
            has_been_located: false,
            owner: None,
            subscription: None,
            waiters: Vec::new(),
        }
    }

    fn stop(&mut self, outgoing: &mut Outgoing) {
        if let Some((owner, subscription)) = self.owner.zip(self.subscription.take()) {
            outgoing.push(owner, self.drafts.task, subscription.id, Body::Stop);
        }
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.drafts.refuse_catch_up_waiters();
    }
}

impl Subscription {
    fn new(id: SubscriptionId, drafts: &SharedDrafts, now: Instant) -> Self {
        Self {
            id,
            local_edits: drafts.local_edits(),
            latest_request: 0,
            requested_at: now,
            awaited_request: 0,
            pieces_received: 0,
            json: String::new(),
        }
    }

    fn add_piece(
        &mut self,
        json: &str,
        is_last: bool,
        drafts: &SharedDrafts,
    ) -> Result<(), OutOfStep> {
        self.pieces_received += 1;
        self.json.push_str(json);
        if !is_last {
            return Ok(());
        }
        let update = std::mem::take(&mut self.json);
        let changes = serde_json::from_str(&update).map_err(|_| OutOfStep)?;
        drop(update);
        let is_applied = drafts.mirror(changes, self.local_edits);
        is_applied.then_some(()).ok_or(OutOfStep)
    }
}
