//! Keeps a draft for each child that streams, and lets those drafts take turns in the transcript.
//!
//! The transcript is the accepted drafts that have had their turn, and then at most one that is
//! still open: the *live* one. The others wait, and go on growing meanwhile.

use super::transcript::TranscriptStage;
use super::{ContentPosition, DraftContent, DraftEdit, MAX_DRAFT_BYTES, Transcript};
use crate::machine::{AttemptId, Child, ChildNo, Duty, Event, EventKind, Outcome, RunNo, State};
use crate::plan::{Expect, Program};
use a2a_types::Part;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};

/// Further children of the task do not stream.
const MAX_DRAFTS: usize = 1000;
const SEPARATOR: &str = "\n\n";

/// Names the work that a draft comes from. A message that is sent again starts another draft.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DraftKey {
    attempt: AttemptId,
    resends: usize,
}

impl DraftKey {
    /// `None` unless the attempt's agent may be at work, and its answer may still count.
    pub fn of(state: &State, id: AttemptId) -> Option<Self> {
        let attempt = state.attempt(id)?;
        let is_under_way = attempt.outcome.is_none() && state.duties().of_attempt(id).is_some();
        is_under_way.then_some(Self {
            attempt: id,
            resends: attempt.resends,
        })
    }
}

struct Draft {
    run: RunNo,
    slot: usize,
    /// `None` once the child has been accepted.
    key: Option<DraftKey>,
    content: DraftContent,
    /// Something has been left out of it, so nothing more can be appended.
    is_cut_off: bool,
    /// Its agent was at work before this process had the task, and has not been read yet.
    is_unread: bool,
    is_in_transcript: bool,
}

impl Draft {
    fn new(child: &Child, key: Option<DraftKey>) -> Self {
        Self {
            run: child.run,
            slot: child.slot,
            key,
            content: DraftContent::default(),
            is_cut_off: false,
            is_unread: false,
            is_in_transcript: false,
        }
    }
}

/// One task's drafts.
#[derive(Default)]
pub struct Drafts {
    /// On a node that does not own the task, only this is used.
    pub transcript: Transcript,
    by_child: BTreeMap<ChildNo, Draft>,
    /// The drafts in the transcript, in their order there.
    turns: Vec<ChildNo>,
    /// The size of all the drafts.
    bytes: usize,
}

/// Following the task's state, which must be committed.
impl Drafts {
    /// Starts over from the state, for a task that this process has just begun to run.
    pub fn restore(&mut self, state: &State, program: &Program) {
        self.by_child.clear();
        self.turns.clear();
        self.bytes = 0;
        if state.ending.is_some() {
            return self.transcript.close();
        }
        for child in &state.children {
            self.follow_child(state, program, child);
        }
        for draft in self.by_child.values_mut() {
            let duty = draft
                .key
                .and_then(|key| state.duties().of_attempt(key.attempt));
            draft.is_unread = matches!(duty, Some(Duty::Follow(_)));
        }
        self.give_turns();
        self.rewrite_transcript();
        self.update_stage();
    }

    /// Follows the `events` that have just been committed, and that `state` includes.
    pub fn follow(&mut self, state: &State, program: &Program, events: &[Event]) {
        if state.ending.is_some() {
            return self.restore(state, program);
        }
        let mut may_discard_results = false;
        for event in events {
            if let Some(child) = event.kind.child() {
                self.follow_child(state, program, state.child(child));
            }
            match event.kind {
                EventKind::QuestionAsked { attempt, .. } => self.drop_if_question(state, attempt),
                EventKind::ContactLost { attempt, .. } => self.give_up_reading(attempt.child),
                EventKind::FrameEnded { outcome, again, .. } => {
                    may_discard_results |= again || outcome != Outcome::Accepted;
                }
                EventKind::SlotEnded { .. } | EventKind::StepFailed { .. } => {
                    may_discard_results = true;
                }
                _ => {}
            }
        }
        if may_discard_results {
            let is_discarded = |child: &ChildNo| state.drafts().is_discarded(*child);
            let discarded: Vec<_> = self.by_child.keys().copied().filter(is_discarded).collect();
            self.withdraw(&discarded);
        }
        self.give_turns();
        self.update_stage();
    }

    fn follow_child(&mut self, state: &State, program: &Program, child: &Child) {
        let number = child.number;
        let key = DraftKey::of(state, child.last_attempt());
        let known_key = self.by_child.get(&number).map(|draft| draft.key);
        let is_accepted = child.is_accepted();
        let is_wanted = (is_accepted || key.is_some())
            && state.drafts().streams(program, number)
            && !state.drafts().is_discarded(number);
        if !is_wanted {
            return self.withdraw(&[number]);
        }
        if known_key == Some(key) {
            return;
        }
        if !is_accepted {
            self.withdraw(&[number]);
        }
        if self.by_child.len() < MAX_DRAFTS {
            self.by_child
                .entry(number)
                .or_insert_with(|| Draft::new(child, key));
        }
        if is_accepted && let Some(draft) = self.by_child.get_mut(&number) {
            draft.key = None;
            draft.is_unread = false;
            let (step, _) = state.steps().work_of(program, number);
            if let Some(result) = content_of_result(child.result(), &step.expect) {
                self.set(number, result);
            }
        }
    }

    /// An agent may be out of reach for long, and no withdrawal must have to wait for it.
    fn give_up_reading(&mut self, child: ChildNo) {
        if let Some(draft) = self.by_child.get_mut(&child) {
            draft.is_unread = false;
        }
    }

    /// A question is shown in the task's status, so a draft that is only that question is dropped.
    fn drop_if_question(&mut self, state: &State, attempt: AttemptId) {
        let question = state.questions().open(attempt);
        let Some(message) = question.and_then(|open| open.asked.status.message.as_ref()) else {
            return;
        };
        let is_the_question = |draft: &Draft| draft.content.text().trim() == message.text().trim();
        if self
            .by_child
            .get(&attempt.child)
            .is_some_and(is_the_question)
        {
            self.set(attempt.child, DraftContent::default());
            self.cut_off(attempt.child);
        }
    }
}

/// Following the agents.
impl Drafts {
    /// An edit is ignored if its draft has been accepted or withdrawn.
    pub fn edit(&mut self, key: DraftKey, edit: DraftEdit) {
        let child = key.attempt.child;
        let draft = self.by_child.get_mut(&child);
        let Some(draft) = draft.filter(|draft| draft.key == Some(key)) else {
            return;
        };
        let was_empty = draft.content.is_empty();
        let was_unread = std::mem::take(&mut draft.is_unread);
        match edit {
            DraftEdit::Note(note) => self.transcript.add_note(&note),
            DraftEdit::Append(text) => self.append(child, &text),
            DraftEdit::Set(content) => self.set(child, content),
        }
        let is_empty = self.by_child[&child].content.is_empty();
        if was_empty != is_empty {
            self.give_turns();
        }
        if was_unread {
            self.update_stage();
        }
    }

    fn append(&mut self, child: ChildNo, text: &str) {
        if self.bytes + text.len() > MAX_DRAFT_BYTES {
            self.cut_off(child);
        }
        let Some(draft) = self
            .by_child
            .get_mut(&child)
            .filter(|draft| !draft.is_cut_off)
        else {
            return;
        };
        self.bytes += text.len();
        draft.content.push_text(text);
        // An open draft in the transcript is the live one, and so the last.
        if draft.is_in_transcript {
            self.transcript.content.push_text(text);
        }
    }

    fn set(&mut self, child: ChildNo, content: DraftContent) {
        let Some(draft) = self.by_child.get_mut(&child) else {
            return;
        };
        let bytes = self.bytes - draft.content.size() + content.size();
        draft.is_cut_off = bytes > MAX_DRAFT_BYTES;
        if draft.is_cut_off {
            return;
        }
        self.bytes = bytes;
        let before = std::mem::replace(&mut draft.content, content);
        if !draft.is_in_transcript {
            return;
        }
        if draft.content.starts_with(&before) && self.turns.last() == Some(&child) {
            self.transcript
                .content
                .extend_from(&draft.content, before.end());
            return;
        }
        if draft.content.is_empty() {
            draft.is_in_transcript = false;
            self.turns.retain(|turn| *turn != child);
        }
        self.rewrite_transcript();
    }

    fn cut_off(&mut self, child: ChildNo) {
        if let Some(draft) = self.by_child.get_mut(&child) {
            draft.is_cut_off = true;
        }
    }
}

/// Taking turns.
impl Drafts {
    fn withdraw(&mut self, children: &[ChildNo]) {
        let mut was_any_shown = false;
        for child in children {
            if let Some(draft) = self.by_child.remove(child) {
                self.bytes -= draft.content.size();
                was_any_shown |= draft.is_in_transcript;
            }
        }
        if was_any_shown {
            self.turns.retain(|child| self.by_child.contains_key(child));
            self.rewrite_transcript();
        }
    }

    /// Adds waiting drafts to the transcript, until one of them is live.
    fn give_turns(&mut self) {
        while !self.has_live_draft()
            && let Some(child) = self.next_in_turn()
            && let Some(draft) = self.by_child.get_mut(&child)
        {
            draft.is_in_transcript = true;
            self.turns.push(child);
            add_turn(&mut self.transcript.content, &draft.content);
        }
    }

    fn has_live_draft(&self) -> bool {
        let last = self.turns.last();
        last.is_some_and(|child| self.by_child[child].key.is_some())
    }

    /// The first waiting draft that has something to show, and that no earlier slot of its run is
    /// still to go before.
    fn next_in_turn(&self) -> Option<ChildNo> {
        let mut waiting = self.by_child.iter().filter(|(_, draft)| {
            let may_show_something = draft.key.is_some() || !draft.content.is_empty();
            !draft.is_in_transcript && may_show_something
        });
        let mut first_slots: HashMap<RunNo, usize> = HashMap::new();
        for (_, draft) in waiting.clone() {
            let first = first_slots.entry(draft.run).or_insert(draft.slot);
            *first = draft.slot.min(*first);
        }
        let is_ready =
            |draft: &Draft| !draft.content.is_empty() && first_slots[&draft.run] == draft.slot;
        waiting
            .find(|(_, draft)| is_ready(draft))
            .map(|(child, _)| *child)
    }

    fn rewrite_transcript(&mut self) {
        let mut content = DraftContent::default();
        for child in &self.turns {
            add_turn(&mut content, &self.by_child[child].content);
        }
        self.transcript.set(content);
    }

    fn update_stage(&mut self) {
        self.transcript.stage = if self.by_child.values().any(|draft| draft.is_unread) {
            TranscriptStage::CatchingUp
        } else {
            TranscriptStage::Current
        };
    }
}

fn add_turn(transcript: &mut DraftContent, draft: &DraftContent) {
    if !transcript.is_empty() {
        transcript.push_text(SEPARATOR);
    }
    transcript.extend_from(draft, ContentPosition::default());
}

/// What an accepted result shows. `None` for data, whose draft stays as it was streamed.
fn content_of_result(result: &Value, expect: &Expect) -> Option<DraftContent> {
    let parts = match (result, expect) {
        (_, Expect::Parts) => Vec::<Part>::deserialize(result).ok()?,
        (Value::String(text), _) => vec![Part::text(text)],
        _ => return None,
    };
    Some(DraftContent::of_parts(parts))
}
