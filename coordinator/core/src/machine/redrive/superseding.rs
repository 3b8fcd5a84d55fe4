//! How a task learns that a redrive has dealt with it, so that it stops asking for attention.
//!
//! 1. A redrive has finished, and has [news to tell](RedriveInfo::news_to_tell) the tasks before it.
//!    The machine does not settle it yet.
//! 2. Once that state is committed, its driver passes the news to each of those tasks.
//! 3. Each records a `superseded` event, unless the news changes nothing. So it is safe to repeat.
//! 4. The driver gives the machine `Input::NewsTold`, and the redrive settles. After a crash before
//!    that, its next owner reads the same news from the state, and tells it again.
//!
//! Only idempotent work can be unresolved in a task that has a redrive. Such work is settled once a
//! later task has a result under the same idempotency key, since all its sends have one effect.

use super::RedriveInfo;
use crate::machine::{ChildNo, EventKind};
use muster_base::TaskId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use uuid::Uuid;

/// What a redrive has achieved for the tasks before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RedriveNews {
    redrive: TaskId,
    /// The redrive has completed, with nothing missing.
    is_complete: bool,
    /// The idempotency keys of the work that was unresolved, and has a result now.
    keys: BTreeSet<Uuid>,
}

/// What redrives have dealt with in a task.
#[derive(Debug, Default)]
pub(crate) struct Superseded {
    /// The redrive that has completed in its place, with nothing missing.
    pub by: Option<TaskId>,
    /// The children whose work was unresolved, and has a result in a redrive.
    pub children: BTreeSet<ChildNo>,
}

impl RedriveInfo<'_> {
    /// The later task of the chain that has completed in this one's place, with nothing missing.
    pub fn superseded_by(self) -> Option<TaskId> {
        self.state.superseded.by
    }

    /// Every task before this one in its chain.
    pub fn earlier_tasks(self) -> Vec<TaskId> {
        let Some(inheritance) = self.inheritance() else {
            return Vec::new();
        };
        let mut tasks = inheritance.before.clone();
        tasks.push(inheritance.of);
        // A redrive that was stored in format 1 names only the task before it, and the first.
        if !tasks.contains(&inheritance.origin) {
            tasks.insert(0, inheritance.origin);
        }
        tasks
    }

    /// What the [earlier tasks](Self::earlier_tasks) must be told before this one can settle. Only a
    /// committed state may be acted on.
    ///
    /// `None` if the task is no redrive, has work left, has dealt with nothing, or has told them.
    pub fn news_to_tell(self) -> Option<RedriveNews> {
        self.inheritance()?;
        let state = self.state;
        if state.has_told_news || !state.has_finished() {
            return None;
        }
        let keys: BTreeSet<_> = state
            .workers()
            .filter(|child| child.known_result().is_some())
            .filter_map(|child| self.earlier_work(child.earlier?))
            .filter(|work| work.is_unresolved)
            .map(|work| work.idempotency_key)
            .collect();
        let is_complete = state.is_complete();
        (is_complete || !keys.is_empty()).then_some(RedriveNews {
            redrive: state.id,
            is_complete,
            keys,
        })
    }

    /// The event that records a later task's news in this one. `None` if it changes nothing.
    pub(crate) fn event_for(self, news: &RedriveNews) -> Option<EventKind> {
        let state = self.state;
        state.ending.as_ref()?;
        let children: Vec<_> = state
            .workers()
            .filter(|child| state.reports().has_unresolved_work(child))
            .filter(|child| news.keys.contains(&state.ids().idempotency_key(child)))
            .map(|child| child.number)
            .collect();
        let wholly = news.is_complete && !state.is_complete() && self.superseded_by().is_none();
        (wholly || !children.is_empty()).then_some(EventKind::Superseded {
            redrive: news.redrive,
            wholly,
            children,
        })
    }
}
