//! Chooses the piece of an earlier task's work that a child of its redrive takes over.
//!
//! The step, the agent and the message must be the same. Several pieces may match, as when every
//! item of a list sends the same message. Then work stays with its item, wherever in the list that
//! item is now, because the results may differ and other work may have been built on them.

use super::{EarlierWork, Inheritance, RedriveInfo, WorkOutput};
use crate::machine::{ItemList, Run};
use crate::plan::Call;
use a2a_types::Part;
use muster_base::{AgentName, Digest, to_json};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Cursor;

/// How many pieces with the same message are tried for an item that has both moved and changed.
const MAX_CANDIDATES: usize = 1000;

/// The earlier work that no child has taken over, by its position in the request.
#[derive(Debug, Default)]
pub(crate) struct Unclaimed {
    positions: BTreeSet<usize>,
    /// The same positions, each after the [`lineage_key`] of its work and by what that produced.
    by_lineage: BTreeSet<([u8; 32], Produced, usize)>,
    /// The positions of the work that has a result, each after its [`item_key`]. It is empty unless
    /// the input has changed somewhere in the chain.
    done_by_item: BTreeSet<([u8; 32], usize)>,
}

impl Unclaimed {
    pub(in crate::machine) fn of(inheritance: &Inheritance) -> Self {
        let all_work = &inheritance.work;
        let has_input_changed = inheritance.callers_parts.is_some();
        let done_by_item = all_work
            .iter()
            .enumerate()
            .filter(|(_, work)| has_input_changed && work.result().is_some())
            .map(|(position, work)| (item_key(&work.path, &work.agent, &work.lineage), position))
            .collect();
        let by_lineage = all_work
            .iter()
            .enumerate()
            .map(|(position, work)| lineage_entry(position, work))
            .collect();
        Self {
            positions: (0..all_work.len()).collect(),
            by_lineage,
            done_by_item,
        }
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        self.positions.iter().copied()
    }

    /// Removes the work, which is at this position. Returns whether it was still unclaimed.
    pub(in crate::machine) fn remove(&mut self, position: usize, work: &EarlierWork) -> bool {
        self.by_lineage.remove(&lineage_entry(position, work));
        if !self.done_by_item.is_empty() {
            let key = item_key(&work.path, &work.agent, &work.lineage);
            self.done_by_item.remove(&(key, position));
        }
        self.positions.remove(&position)
    }

    /// The first piece that made this call for exactly these items and rounds. Work that was done
    /// comes first.
    fn first_with_lineage(&self, call: Digest, lineage: &[Digest]) -> Option<usize> {
        let key = lineage_key(call, lineage);
        let with_key = (key, Produced::Result, 0)..=(key, Produced::Nothing, usize::MAX);
        let (_, _, position) = self.by_lineage.range(with_key).next()?;
        Some(*position)
    }

    /// The pieces that made this call, in the order of their paths, beginning at `first_path`.
    fn with_call<'a>(
        &'a self,
        all_work: &'a [EarlierWork],
        call: Digest,
        first_path: &str,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let start = all_work.partition_point(|work| work.sort_key() < (call.0, first_path));
        self.positions
            .range(start..)
            .copied()
            .take_while(move |position| all_work[*position].call_digest == call)
    }
}

/// What a piece of work has left to reuse, with the most useful first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Produced {
    Result,
    Answer,
    Nothing,
}

fn lineage_entry(position: usize, work: &EarlierWork) -> ([u8; 32], Produced, usize) {
    let key = lineage_key(work.call_digest, &work.lineage);
    let produced = match work.output {
        Some(WorkOutput::Result(_)) => Produced::Result,
        Some(WorkOutput::Answer(_)) => Produced::Answer,
        None => Produced::Nothing,
    };
    (key, produced, position)
}

fn whole_item_digest(item: &Value) -> Digest {
    Digest::of(to_json(item).as_bytes())
}

/// An entry of another step's `items` has its position as `index`. That is left out, so that the
/// entry is still the same item after its list has shifted.
fn item_digest(item: &Value) -> Digest {
    let is_entry = ["index", "item", "ok", "outcome"].map(|key| item.get(key).is_some());
    if is_entry.contains(&false) {
        return whole_item_digest(item);
    }
    let content = (
        item_digest(&item["item"]),
        &item["result"],
        &item["outcome"],
    );
    Digest::of(to_json(&content).as_bytes())
}

/// One digest for a call together with the items and rounds that it was made for.
fn lineage_key(call: Digest, lineage: &[Digest]) -> [u8; 32] {
    let fields: Vec<&[u8]> = std::iter::once(&call)
        .chain(lineage)
        .map(|digest| &digest.0[..])
        .collect();
    Digest::of_fields(&fields).0
}

/// One digest for a step and an agent with their items and rounds, whatever the message was and
/// wherever the items were in their lists.
fn item_key(path: &str, agent: &AgentName, lineage: &[Digest]) -> [u8; 32] {
    let without_positions: Vec<_> = path.split(['[', ']']).step_by(2).collect();
    let call = Digest::of(to_json(&(without_positions, agent)).as_bytes());
    lineage_key(call, lineage)
}

/// The digests of a run's items.
#[derive(Debug)]
pub struct ItemDigests {
    in_order: Vec<Digest>,
    as_set: HashSet<Digest>,
    /// For each item: how many equal items come before it.
    occurrences: Vec<usize>,
}

impl Run {
    /// `None` if the step has no `for_each`. `digest_of` must be the same throughout a task.
    fn item_digests(&self, digest_of: fn(&Value) -> Digest) -> Option<&ItemDigests> {
        let items = self.items.as_ref()?;
        Some(self.digests.get_or_init(|| {
            let in_order: Vec<_> = items.iter().map(digest_of).collect();
            let as_set = in_order.iter().copied().collect();
            let mut counts = HashMap::<Digest, usize>::new();
            let mut occurrences = Vec::with_capacity(in_order.len());
            for digest in &in_order {
                let count = counts.entry(*digest).or_default();
                occurrences.push(*count);
                *count += 1;
            }
            Box::new(ItemDigests {
                in_order,
                as_set,
                occurrences,
            })
        }))
    }
}

/// Why an item that has been done now has another message.
pub(crate) enum DoneItem<'a> {
    /// The message may hold `index`.
    Moved { old_path: &'a str },
    /// The message holds the other items too, and those may have changed.
    MessageHoldsList,
}

fn text_of(part: &Part) -> Option<Cow<'_, str>> {
    match part.as_text() {
        Some(text) => Some(text.into()),
        None => part.as_data().map(|data| to_json(data).into()),
    }
}

/// The list as JSON, unless that is longer than `max_bytes`. So a long list costs a short message
/// little. A list of one item counts as that item, and gives `None`.
fn json_within(items: &ItemList, max_bytes: usize) -> Option<String> {
    if items.len() < 2 {
        return None;
    }
    let mut buffer = vec![0; max_bytes];
    let mut writer = Cursor::new(buffer.as_mut_slice());
    serde_json::to_writer(&mut writer, items.as_value()).ok()?;
    let length = usize::try_from(writer.position()).ok()?;
    buffer.truncate(length);
    String::from_utf8(buffer).ok()
}

/// One item or round around a slot.
struct Level<'a> {
    digest: Digest,
    /// For an item: the digests of all the items of its list.
    list: Option<&'a HashSet<Digest>>,
    /// How many equal items come before it in that list.
    occurrence: usize,
}

/// Whether the slot at these levels may take over the work without taking it from another item.
///
/// An item may have changed in a part that the message leaves out. Its old form is then gone from
/// the list, so no other slot has a better claim to its work.
fn is_free_to_take(lineage: &[Digest], levels: &[Level<'_>]) -> bool {
    let mut old_and_new = lineage.iter().zip(levels);
    match old_and_new.find(|(old, level)| **old != level.digest) {
        Some((old, level)) => level.list.is_some_and(|list| !list.contains(old)),
        None => true,
    }
}

impl<'a> RedriveInfo<'a> {
    /// Each item and round around the slot, from the outside in.
    fn levels(self, run: &'a Run, slot: usize) -> Vec<Level<'a>> {
        let frame = self.state.frame(run.frame);
        let mut levels = match frame.parent {
            Some(parent) => self.levels(self.state.run(parent.run), parent.slot),
            None => Vec::new(),
        };
        if let Some(round) = frame.round {
            levels.push(Level {
                digest: Digest::of(format!("round {round}").as_bytes()),
                list: None,
                occurrence: 0,
            });
        }
        let digest_of: fn(&Value) -> Digest = if self.has_format_1_lineage() {
            whole_item_digest
        } else {
            item_digest
        };
        if let Some(items) = run.item_digests(digest_of) {
            levels.push(Level {
                digest: items.in_order[slot],
                list: Some(&items.as_set),
                occurrence: items.occurrences[slot],
            });
        }
        levels
    }

    /// The digest of each item and round around the slot, from the outside in.
    pub(super) fn lineage(self, run: &'a Run, slot: usize) -> Vec<Digest> {
        let levels = self.levels(run, slot);
        levels.iter().map(|level| level.digest).collect()
    }

    /// What tells apart slots with the same lineage, which a list with equal items has.
    pub(super) fn occurrences(self, run: &'a Run, slot: usize) -> Vec<usize> {
        let levels = self.levels(run, slot);
        levels.iter().map(|level| level.occurrence).collect()
    }

    /// Whether the slot may take over something with this lineage, and rob no other item of it.
    pub(super) fn may_take_over(self, run: &'a Run, slot: usize, lineage: &[Digest]) -> bool {
        is_free_to_take(lineage, &self.levels(run, slot))
    }

    /// Set if this agent has done the slot's item, which is unchanged, and the slot's message is
    /// new only because of other items. Ask this when no earlier work has that message.
    pub(crate) fn done_under_another_message(
        self,
        (run, slot): (&'a Run, usize),
        agent: &AgentName,
        parts: &[Part],
    ) -> Option<DoneItem<'a>> {
        let done_by_item = &self.state.unclaimed.done_by_item;
        if done_by_item.is_empty() || run.recheck_for.is_some() {
            return None;
        }
        let path = self.state.paths().of_run(run, Some(slot)).to_string();
        let key = item_key(&path, agent, &self.lineage(run, slot));
        let with_key = done_by_item.range((key, 0)..=(key, usize::MAX));
        let all_work = &self.inheritance()?.work;
        let old_paths = with_key.map(|(_, position)| all_work[*position].path.as_str());
        // Of several equal items, one may be where it was.
        let mut old_paths = old_paths.take(MAX_CANDIDATES);
        let first = old_paths.next()?;
        if first != path && old_paths.all(|other| other != path) {
            return Some(DoneItem::Moved { old_path: first });
        }
        self.holds_whole_list(run, parts)
            .then_some(DoneItem::MessageHoldsList)
    }

    /// Whether the parts hold the run's `for_each` list, or one around the run, as data or as text.
    fn holds_whole_list(self, run: &Run, parts: &[Part]) -> bool {
        let texts: Vec<_> = parts.iter().filter_map(text_of).collect();
        let outer_run = |run: &&Run| {
            let parent = self.state.frame(run.frame).parent?;
            Some(self.state.run(parent.run))
        };
        let longest = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        std::iter::successors(Some(run), outer_run)
            .filter_map(|run| run.items.as_ref())
            .filter_map(|items| json_within(items, longest))
            .any(|list| texts.iter().any(|text| text.contains(&list)))
    }

    /// The position of the unclaimed work that a child with this call should take over. In order of
    /// preference, that is work with:
    ///
    /// 1. the same path and the same items;
    /// 2. the same items, which have moved in their lists;
    /// 3. the same path, and an item that is gone from its list;
    /// 4. any path, and an item that is gone from its list.
    pub(crate) fn find_earlier_work(
        self,
        (run, slot): (&'a Run, usize),
        agent: &AgentName,
        call: &Call,
        parts: Option<&[Part]>,
    ) -> Option<usize> {
        let all_work = &self.inheritance()?.work;
        // A recheck is there to get a fresh answer.
        if run.recheck_for.is_some() {
            return None;
        }
        let unclaimed = &self.state.unclaimed;
        let path = self.state.paths().of_run(run, Some(slot));
        let call = self.call_digest(&path, agent, call, parts);
        let path = path.to_string();
        let levels = self.levels(run, slot);
        let lineage: Vec<_> = levels.iter().map(|level| level.digest).collect();

        let at_same_path = unclaimed
            .with_call(all_work, call, &path)
            .next()
            .filter(|position| all_work[*position].path == path);
        // A new input may have one item where the old had two equal ones, of which one was done.
        if let Some(position) = at_same_path
            && all_work[position].lineage == lineage
            && (all_work[position].result().is_some() || !self.has_new_input())
        {
            return Some(position);
        }
        if let Some(position) = unclaimed.first_with_lineage(call, &lineage) {
            return Some(position);
        }
        let at_any_path = unclaimed.with_call(all_work, call, "").take(MAX_CANDIDATES);
        at_same_path
            .into_iter()
            .chain(at_any_path)
            .find(|position| is_free_to_take(&all_work[*position].lineage, &levels))
    }
}
