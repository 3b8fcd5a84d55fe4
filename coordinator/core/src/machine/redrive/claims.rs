//! Which piece of an earlier task's work a child of its redrive takes over.
//!
//! The message must be the same. Among equal messages, work stays with its item, wherever in the list that is now: the
//! results may differ, and other work may have been built on them.

use super::{Earlier, kind_of};
use crate::machine::{Run, State};
use crate::plan::Call;
use a2a_types::Part;
use muster_base::{AgentName, Digest, to_json};
use std::collections::{BTreeSet, HashSet};

/// How many pieces with one message are tried for an item that has both moved and changed.
const MAX_TRIED: usize = 1000;

/// The earlier work that no child has taken over, by its position in the request.
#[derive(Debug, Default)]
pub(crate) struct Unclaimed {
    positions: BTreeSet<usize>,
    by_lineage: BTreeSet<([u8; 32], usize)>,
}

/// The digests of a run's items, in order and as a set.
#[derive(Debug)]
pub struct ItemDigests(Vec<Digest>, HashSet<Digest>);

fn lineage_key(kind: Digest, lineage: &[Digest]) -> [u8; 32] {
    Digest::of_fields(
        &[&kind]
            .into_iter()
            .chain(lineage)
            .map(|digest| &digest.0[..])
            .collect::<Vec<_>>(),
    )
    .0
}

impl Unclaimed {
    pub(crate) fn of(work: &[Earlier]) -> Self {
        let by_lineage = work
            .iter()
            .map(|work| lineage_key(work.kind, &work.lineage))
            .zip(0..)
            .collect();
        Self {
            positions: (0..work.len()).collect(),
            by_lineage,
        }
    }

    pub(crate) fn positions(&self) -> impl Iterator<Item = usize> {
        self.positions.iter().copied()
    }
}

impl Run {
    fn item_digests(&self) -> Option<&ItemDigests> {
        let items = self.items.as_ref()?;
        Some(self.digests.get_or_init(|| {
            let digests: Vec<_> = items
                .iter()
                .map(|item| Digest::of(to_json(item).as_bytes()))
                .collect();
            Box::new(ItemDigests(digests.clone(), digests.into_iter().collect()))
        }))
    }
}

impl State {
    pub fn claim(&mut self, position: usize) -> Option<()> {
        let key = self
            .earlier(position)
            .map(|work| lineage_key(work.kind, &work.lineage))?;
        self.unclaimed.by_lineage.remove(&(key, position));
        self.unclaimed.positions.remove(&position).then_some(())
    }

    /// Each item and round around the slot, from the outside in. An item comes with the others of its list.
    pub fn levels<'a>(
        &'a self,
        run: &'a Run,
        slot: usize,
    ) -> Vec<(Digest, Option<&'a HashSet<Digest>>)> {
        let frame = self.frame(run.frame);
        let mut levels = frame
            .parent
            .map(|(run, slot)| self.levels(self.run(run), slot))
            .unwrap_or_default();
        levels.extend(
            frame
                .round
                .map(|round| (Digest::of(format!("round {round}").as_bytes()), None)),
        );
        levels.extend(
            run.item_digests()
                .map(|ItemDigests(each, all)| (each[slot], Some(all))),
        );
        levels
    }

    pub(crate) fn find_earlier(
        &self,
        (run, slot): (&Run, usize),
        agent: &AgentName,
        call: &Call,
        parts: Option<&[Part]>,
    ) -> Option<usize> {
        let work = &self
            .request
            .inheritance
            .as_ref()
            .filter(|_| run.recheck_for.is_none())?
            .work;
        let (place, levels) = (self.place(run, Some(slot)), self.levels(run, slot));
        let (kind, seat) = (kind_of(&place, agent, call, parts), place.to_string());
        let lineage: Vec<_> = levels.iter().map(|(digest, _)| *digest).collect();
        let from = |seat: &str| {
            let start =
                work.partition_point(|work| (work.kind.0, work.seat.as_str()) < (kind.0, seat));
            self.unclaimed
                .positions
                .range(start..)
                .copied()
                .take_while(|position| work[*position].kind == kind)
        };
        let in_seat = from(&seat)
            .next()
            .filter(|position| work[*position].seat == seat);
        let key = lineage_key(kind, &lineage);
        let with_item = self
            .unclaimed
            .by_lineage
            .range((key, 0)..=(key, usize::MAX))
            .next()
            .map(|(_, at)| *at);
        // An item may have changed in a part that the message leaves out. Its old self is then gone from the list.
        let is_orphan = |position: &usize| {
            let mut pairs = work[*position].lineage.iter().zip(&levels);
            let parting = pairs.find(|(then, (now, _))| *then != now);
            parting.is_none_or(|(then, (_, list))| list.is_some_and(|list| !list.contains(then)))
        };
        (in_seat
            .filter(|position| work[*position].lineage == lineage)
            .or(with_item))
        .or_else(|| {
            in_seat
                .into_iter()
                .chain(from("").take(MAX_TRIED))
                .find(is_orphan)
        })
    }
}
