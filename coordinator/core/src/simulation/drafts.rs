//! Keeps the real [`Drafts`] up to date, as the runtime's driver and connectors do.
//!
//! 1. After each commit, `follow_commit` has the owner's drafts follow the state. An owner's first
//!    commit restores them instead.
//! 2. A call for an attempt that streams gets a `DraftWriter`. Whenever its agent sends a chunk or
//!    is polled, `relay` shows the writer's [`DraftReader`] what the connector would see.
//! 3. After each thing that happens, `show_drafts` lets the director's subscribers read.
//!
//! Drafts are in the memory of a node, so an owner on another node starts without them. Nothing
//! here affects the machine, or the order in which anything else happens.

use super::agents::{AgentAction, WorkNo};
use super::calls::{Awaiting, CallNo};
use super::director::Director;
use super::speech::Speech;
use super::world::World;
use crate::drafts::{DraftKey, DraftReader, Drafts, Transcript};
use crate::machine::AttemptId;
use muster_base::CalleeKind;

/// An index into [`World::drafts_by_node`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct NodeNo(pub usize);

/// What a subscriber can reach, while the task has an owner that is at work.
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "a plan's own tests read only the transcript")
)]
pub(super) struct DraftsView<'a> {
    pub transcript: &'a Transcript,
    /// The owner's node, which has that transcript.
    pub node: NodeNo,
    /// How many events are on disk.
    pub stored_events: usize,
    /// The task is open, and the owner has all that it needs for a true transcript: each agent that
    /// was at work before it took over has been read, or is known to be out of reach.
    pub is_up_to_date: bool,
}

/// The part of a connector that writes its attempt's draft.
pub(super) struct DraftWriter {
    key: DraftKey,
    reader: DraftReader,
    source: ChunkSource,
    /// The connector follows work that had begun before it, and has not read that yet.
    is_behind: bool,
}

/// How a connector learns of its agent's chunks.
#[derive(Clone, Copy)]
enum ChunkSource {
    NotConnected,
    /// The stream of the work's speech with this index, of which it has read so many chunks.
    Stream {
        speech: usize,
        read_count: usize,
    },
    Polls,
}

/// The driver's part.
impl<D: Director> World<'_, D> {
    /// The node of a new owner. After a failed commit, that is the node of the owner before it.
    pub(super) fn node_for_new_owner(&mut self) -> NodeNo {
        if let Some(node) = self.node_of_crashed_owner.take()
            && self.director.restarts_on_same_node()
        {
            return node;
        }
        self.drafts_by_node.push(Drafts::default());
        NodeNo(self.drafts_by_node.len() - 1)
    }

    /// The owner has just committed the ledger's events from `first_event` on.
    pub(super) fn follow_commit(&mut self, first_event: usize) {
        let Some(owner) = self.owner.as_mut().filter(|_| self.state.streams) else {
            return;
        };
        let drafts = &mut self.drafts_by_node[owner.node.0];
        if std::mem::replace(&mut owner.has_restored_drafts, true) {
            drafts.follow(&self.state, self.program, &self.ledger[first_event..]);
        } else {
            drafts.restore(&self.state, self.program);
        }
    }

    /// `None` if the attempt's step does not stream, or its answer can no longer count.
    pub(super) fn draft_writer(&self, attempt: AttemptId, is_send: bool) -> Option<DraftWriter> {
        if !self.state.drafts().streams(self.program, attempt.child) {
            return None;
        }
        let (_, call) = self.state.steps().work_of(self.program, attempt.child);
        Some(DraftWriter {
            key: DraftKey::of(&self.state, attempt)?,
            reader: DraftReader::new(call.artifact.clone()),
            source: ChunkSource::NotConnected,
            is_behind: !is_send,
        })
    }

    pub(super) fn show_drafts(&mut self) {
        let Some(owner) = self.owner.as_ref().filter(|_| self.state.streams) else {
            return;
        };
        let is_up_to_date = owner.has_restored_drafts
            && owner.commit.is_none()
            && self.state.ending.is_none()
            && !owner.calls().any(|call| self.awaits_first_read(call));
        self.director.watch_drafts(DraftsView {
            transcript: &self.drafts_by_node[owner.node.0].transcript,
            node: owner.node,
            stored_events: self.ledger.len(),
            is_up_to_date,
        });
    }

    fn awaits_first_read(&self, call: CallNo) -> bool {
        let call = &self.calls[call.0];
        let is_behind = call.draft.as_ref().is_some_and(|writer| writer.is_behind);
        let attempt = self.state.attempt(call.attempt);
        is_behind && attempt.is_some_and(|it| it.outcome.is_none() && it.contact_error.is_none())
    }
}

/// The agents' and the connectors' part.
impl<D: Director> World<'_, D> {
    /// The agent has just been set to work by a message.
    pub(super) fn begin_speech(&mut self, work: WorkNo, speech: Speech) {
        if !self.state.streams {
            return;
        }
        for (delay, _) in &speech.chunks {
            self.schedule_at_agent(*delay, AgentAction::SendChunk(work));
        }
        self.remote_work[work.0].speeches.push(speech);
        self.relay_on_all_calls(work);
    }

    pub(super) fn send_chunk(&mut self, number: WorkNo) {
        let work = &mut self.remote_work[number.0];
        if work.end.is_none()
            && let Some(speech) = work.speeches.last_mut()
        {
            speech.sent_count += 1;
            self.relay_on_all_calls(number);
        }
    }

    fn relay_on_all_calls(&mut self, work: WorkNo) {
        for call in self.calls_of(self.remote_work[work.0].attempt) {
            if let Awaiting::FirstReply(awaited) | Awaiting::StatusChange(awaited) =
                self.calls[call.0].awaiting
                && awaited == work
            {
                self.relay(call, work);
            }
        }
    }

    /// Has the call's connector read what is new of the work, and edit its draft. The connectors of
    /// a frozen owner read nothing until it wakes.
    pub(super) fn relay(&mut self, number: CallNo, work_number: WorkNo) {
        let Some(owner) = self.owner.as_ref().filter(|owner| owner.has_call(number)) else {
            return;
        };
        let call = &mut self.calls[number.0];
        let is_unreachable = self.outages.unreachable_until(call).is_some();
        let work = &self.remote_work[work_number.0];
        let (Some(writer), Some(speech)) = (&mut call.draft, work.speeches.last()) else {
            return;
        };
        if is_unreachable {
            if call.kind == CalleeKind::Agent {
                writer.source = ChunkSource::Polls;
            }
            return;
        }

        let latest_speech = work.speeches.len() - 1;
        let read_to_the_end = ChunkSource::Stream {
            speech: latest_speech,
            read_count: speech.sent_count,
        };
        // A model has no snapshots. Its one response holds all its tokens until they are read.
        if call.kind == CalleeKind::Model && matches!(writer.source, ChunkSource::NotConnected) {
            writer.source = ChunkSource::Stream {
                speech: latest_speech,
                read_count: 0,
            };
        }
        let task = work_number.task_id();
        writer.source = match writer.source {
            ChunkSource::Stream {
                speech: index,
                read_count,
            } if index == latest_speech => {
                for tokens in speech.tokens_after(read_count) {
                    writer.reader.read_tokens(tokens);
                }
                for event in speech.events_after(read_count, &task) {
                    writer.reader.read_event(&event);
                }
                read_to_the_end
            }
            // A poll that finds the task ended goes only to the machine.
            _ if !work.is_running() => return,
            // A stream begins with a snapshot too.
            source => {
                writer.reader.read_snapshot(&speech.snapshot(task));
                match source {
                    ChunkSource::NotConnected if !speech.is_polled => read_to_the_end,
                    _ => ChunkSource::Polls,
                }
            }
        };
        writer.is_behind = false;
        for edit in writer.reader.take_edits() {
            self.drafts_by_node[owner.node.0].edit(writer.key, edit);
        }
    }
}
