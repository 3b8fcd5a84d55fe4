//! The protocol with no database: each test hands the batches over itself, or loses them.

use super::listener::{LOCATE_INTERVAL, RENEWAL_INTERVAL};
use super::publisher::{MAX_BACKLOG_BYTES, MAX_TICK_BYTES, SUBSCRIPTION_TIMEOUT};
use super::*;
use crate::runtime::drafts::{DraftFeed, SharedDrafts};
use a2a_types::{Content, Part};
use futures::FutureExt;
use muster_core::drafts::{DraftChange, TranscriptCursor};
use std::pin::pin;
use std::sync::Arc;
use uuid::Uuid;

const TASK: TaskId = TaskId(Uuid::from_u128(1));
const OTHER_TASK: TaskId = TaskId(Uuid::from_u128(2));

struct Node {
    id: OwnerId,
    relay: Relay,
    now: Instant,
    /// The drafts of the tasks that have a driver here.
    driven: HashMap<TaskId, Arc<SharedDrafts>>,
}

impl Node {
    fn new() -> Self {
        Self {
            id: OwnerId::random(),
            relay: Relay::new(DraftsByTask::default()),
            now: Instant::now(),
            driven: HashMap::new(),
        }
    }

    /// Writes as the task's driver would.
    fn write(&mut self, task: TaskId, change: DraftChange) {
        let drafts = self.relay.drafts.get_or_create(task);
        drafts.update(|drafts| drafts.transcript.mirror(change));
        self.driven.insert(task, drafts);
    }

    fn subscribe(&mut self, task: TaskId, owner: &Self) -> DraftFeed {
        let cursor = TranscriptCursor::default();
        let feed = self.relay.drafts.subscribe(task, cursor);
        self.begin_tick();
        self.relay.set_location(task, TaskLocation::Node(owner.id));
        feed
    }

    fn begin_tick(&mut self) {
        let has_driver = |task| self.driven.contains_key(&task);
        self.relay.begin_tick(has_driver, self.now);
    }

    fn post(&mut self) -> Vec<OutgoingBatch> {
        self.begin_tick();
        self.relay.take_batches(self.now)
    }

    fn read(&mut self, sender: &Self, batches: &[OutgoingBatch]) {
        self.begin_tick();
        for batch in batches.iter().filter(|batch| batch.recipient == self.id) {
            self.relay.receive(sender.id, &batch.body, self.now);
        }
    }

    /// Sends this listener's requests to `owner`, and reads the replies.
    fn exchange_with(&mut self, owner: &mut Self) {
        let requests = self.post();
        owner.read(self, &requests);
        let replies = owner.post();
        self.read(owner, &replies);
    }
}

fn replace(text: &str) -> DraftChange {
    DraftChange::Replace(vec![Part::text(text)])
}

fn append(text: &str) -> DraftChange {
    DraftChange::Append(vec![Part::text(text)])
}

fn append_file(bytes: usize) -> DraftChange {
    DraftChange::Append(vec![Content::Raw(vec![7; bytes]).into()])
}

fn changes(feed: &mut DraftFeed) -> Vec<DraftChange> {
    std::iter::from_fn(|| feed.try_next()).collect()
}

/// An owner, a listening node, and a subscriber there who has been given `One`.
fn in_mid_stream() -> (Node, Node, DraftFeed) {
    let mut owner = Node::new();
    let mut listener = Node::new();
    owner.write(TASK, replace("One"));
    assert!(owner.post().is_empty());
    let mut feed = listener.subscribe(TASK, &owner);
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), [replace("One")]);
    (owner, listener, feed)
}

#[test]
fn text_notes_and_withdrawals_reach_the_other_node() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    let note = DraftChange::Note("Looking it up".into());
    for change in [append(" twö"), note, replace("Again")] {
        owner.write(TASK, change.clone());
        listener.exchange_with(&mut owner);
        assert_eq!(changes(&mut feed), [change]);
    }
    assert!(owner.post().is_empty());
    assert!(listener.post().is_empty());
}

#[test]
fn a_batch_names_the_tasks_whose_content_it_has() {
    let (mut owner, _listener, _feed) = in_mid_stream();
    owner.write(TASK, append(" two"));
    owner.write(OTHER_TASK, replace("Nobody listens"));
    assert_eq!(owner.post()[0].tasks, [TASK]);
}

#[test]
fn a_lost_batch_is_made_up_for_with_no_gap_or_repeat() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.write(TASK, append(" two"));
    drop(owner.post());
    owner.write(TASK, append(" three"));
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), []);
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), [append(" two three")]);
}

#[test]
fn the_loss_of_the_last_batch_is_noticed_at_the_next_renewal() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.write(TASK, append(" two"));
    drop(owner.post());
    listener.now += RENEWAL_INTERVAL;
    listener.exchange_with(&mut owner);
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), [append(" two")]);
}

#[test]
fn a_batch_that_is_read_twice_is_applied_once() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.write(TASK, append(" two"));
    let batches = owner.post();
    listener.read(&owner, &batches);
    listener.read(&owner, &batches);
    owner.write(TASK, append(" three"));
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), [append(" two three")]);
}

#[test]
fn starting_afresh_takes_nothing_back_though_the_text_needs_several_ticks() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.write(TASK, append(&"é".repeat(MAX_TICK_BYTES)));
    for _ in 0..3 {
        listener.exchange_with(&mut owner);
    }
    assert!(!changes(&mut feed).is_empty());

    listener.relay.listener.start_afresh();
    owner.write(TASK, append(" end"));
    let mut seen = Vec::new();
    for _ in 0..3 {
        listener.exchange_with(&mut owner);
        seen.extend(changes(&mut feed));
    }
    assert_eq!(seen, [append(" end")]);
}

#[test]
fn a_new_owner_goes_on_from_the_text_and_the_old_owners_late_batch_is_ignored() {
    let (mut old_owner, mut listener, mut feed) = in_mid_stream();
    old_owner.write(TASK, append(" stale"));
    let late = old_owner.post();

    let mut new_owner = Node::new();
    new_owner.write(TASK, replace("One two"));
    let location = TaskLocation::Node(new_owner.id);
    listener.relay.set_location(TASK, location);
    let requests = listener.post();
    listener.read(&old_owner, &late);
    new_owner.read(&listener, &requests);
    let replies = new_owner.post();
    listener.read(&new_owner, &replies);
    listener.read(&old_owner, &late);
    assert_eq!(changes(&mut feed), [append(" two")]);

    old_owner.read(&listener, &requests);
    old_owner.write(TASK, append(" more"));
    assert!(old_owner.post().is_empty());
}

#[test]
fn an_owner_that_has_parked_the_task_still_sends_the_rest() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.write(TASK, append(" two"));
    owner.driven.clear();
    listener.relay.set_location(TASK, TaskLocation::Unowned);
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), [append(" two")]);
}

#[test]
fn nothing_is_mirrored_over_what_a_driver_here_has_written() {
    for has_driver_exited in [false, true] {
        let (mut owner, mut listener, mut feed) = in_mid_stream();
        owner.write(TASK, append(" stale"));
        let late = owner.post();
        listener.write(TASK, replace("One two"));
        if has_driver_exited {
            listener.driven.clear();
        }
        listener.read(&owner, &late);
        assert_eq!(changes(&mut feed), [append(" two")]);
    }
}

#[test]
fn nothing_is_sent_or_kept_once_the_last_subscriber_has_left() {
    let (mut owner, mut listener, feed) = in_mid_stream();
    drop(feed);
    owner.write(TASK, append(" two"));
    let goodbye = listener.post();
    owner.read(&listener, &goodbye);
    assert!(owner.post().is_empty());
    assert!(listener.relay.drafts.all().is_empty());
}

#[test]
fn a_silent_listener_is_forgotten_and_starts_afresh_when_it_is_back() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.now += SUBSCRIPTION_TIMEOUT;
    owner.write(TASK, append(" two"));
    assert!(owner.post().is_empty());

    listener.now += SUBSCRIPTION_TIMEOUT;
    listener.exchange_with(&mut owner);
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut feed), [append(" two")]);
}

#[test]
fn a_stalled_node_is_sent_nothing_more_and_holds_up_no_other() {
    let (mut owner, mut stalled, mut stalled_feed) = in_mid_stream();
    owner.relay.backlogs.insert(stalled.id, MAX_BACKLOG_BYTES);
    owner.write(TASK, append(" two"));
    assert!(owner.post().is_empty());

    let mut other = Node::new();
    let mut other_feed = other.subscribe(TASK, &owner);
    other.exchange_with(&mut owner);
    assert_eq!(changes(&mut other_feed), [replace("One two")]);

    owner.relay.backlogs.clear();
    stalled.exchange_with(&mut owner);
    assert_eq!(changes(&mut stalled_feed), [append(" two")]);
}

#[test]
fn a_large_file_passes_in_bounded_batches_beside_another_tasks_tokens() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    owner.write(OTHER_TASK, replace("Other"));
    let mut other_feed = listener.subscribe(OTHER_TASK, &owner);
    listener.exchange_with(&mut owner);
    assert_eq!(changes(&mut other_feed), [replace("Other")]);

    let file = append_file(3 * MAX_TICK_BYTES);
    owner.write(TASK, file.clone());
    for _ in 0..5 {
        owner.write(OTHER_TASK, append(" token"));
        let batches = owner.post();
        assert!(batches[0].body.len() < MAX_TICK_BYTES + 1000);
        listener.read(&owner, &batches);
        assert_eq!(changes(&mut other_feed), [append(" token")]);
    }
    // `assert_eq!` would print the file.
    assert!(changes(&mut feed) == [file]);
}

#[test]
fn a_mirror_is_closed_when_the_owner_or_the_ledger_says_that_its_task_has_ended() {
    let (mut owner, mut listener, _feed) = in_mid_stream();
    let drafts = listener.relay.drafts.clone();
    let mut ended = pin!(drafts.wait_for_remote_end(TASK));
    assert!(ended.as_mut().now_or_never().is_none());
    owner.driven[&TASK].update(|drafts| drafts.transcript.close());
    listener.exchange_with(&mut owner);
    assert!(drafts.get_or_create(TASK).has_ended());
    assert!(ended.now_or_never().is_some());

    let (_owner, mut listener, _feed) = in_mid_stream();
    listener.relay.set_location(TASK, TaskLocation::Settled);
    assert!(listener.relay.drafts.get_or_create(TASK).has_ended());
}

#[test]
fn a_new_task_is_located_at_once_and_the_others_from_time_to_time() {
    let (_owner, mut node, _feed) = in_mid_stream();
    assert_eq!(node.relay.listener.tasks_to_locate(node.now), [TASK]);
    let cursor = TranscriptCursor::default();
    let _other_feed = node.relay.drafts.subscribe(OTHER_TASK, cursor);
    node.begin_tick();
    assert_eq!(node.relay.listener.tasks_to_locate(node.now), [OTHER_TASK]);
    let later = node.now + LOCATE_INTERVAL;
    assert_eq!(node.relay.listener.tasks_to_locate(later).len(), 2);
}

#[test]
fn catching_up_waits_for_all_that_the_owner_had_and_not_for_an_earlier_answer() {
    let (mut owner, mut listener, mut feed) = in_mid_stream();
    listener.now += RENEWAL_INTERVAL;
    let renewal = listener.post();
    owner.read(&listener, &renewal);
    let earlier_answer = owner.post();

    owner.write(TASK, append(" two"));
    let drafts = listener.relay.drafts.get_or_create(TASK);
    let mut caught_up = drafts.request_catch_up().unwrap();
    let request = listener.post();
    listener.read(&owner, &earlier_answer);
    assert!((&mut caught_up).now_or_never().is_none());

    owner.read(&listener, &request);
    listener.exchange_with(&mut owner);
    assert!(caught_up.now_or_never().is_some());
    assert_eq!(changes(&mut feed), [append(" two")]);
    // At the owner there is nothing to wait for.
    assert!(owner.driven[&TASK].request_catch_up().is_none());
}
