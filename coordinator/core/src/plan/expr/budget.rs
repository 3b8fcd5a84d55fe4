//! The limit on what evaluating expressions may cost.
//!
//! Expressions run inside the machine, and may come from a caller or a model. So each operation and
//! each copy is charged before it is made, and evaluation fails at the limit. The limit counts work
//! and not time, so a replay fails at the same point.

use super::patterns::{Pattern, PatternKey};
use crate::plan::json;
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

/// What evaluation has cost so far. One unit is about one byte copied, so the limit bounds time and
/// memory together.
#[derive(Default)]
pub struct Budget {
    spent: Cell<usize>,
    /// The cost of work that a cache made unnecessary. It counts towards the limit all the same, so
    /// that the outcome does not depend on what is cached.
    saved_by_cache: Cell<usize>,
    /// The regular expressions that have been charged to this budget.
    pub(super) patterns: RefCell<BTreeMap<PatternKey, Arc<Pattern>>>,
}

impl Budget {
    /// The limit, in units.
    pub(crate) const LIMIT: usize = 256 << 20;
    /// The cost of one operation. The limit allows about four million of them.
    pub(super) const OPERATION: usize = 64;

    pub(super) fn spend(&self, units: usize) -> Result<(), String> {
        let spent = self.spent.get().saturating_add(units).min(Self::LIMIT);
        self.spent.set(spent);
        self.check_limit()
    }

    /// Charges one operation for each of so many items.
    pub(super) fn spend_on_items(&self, count: usize) -> Result<(), String> {
        self.spend(count.saturating_mul(Self::OPERATION))
    }

    /// Counts work towards the limit, although a cache has saved it.
    pub(super) fn count_cached(&self, units: usize) -> Result<(), String> {
        self.saved_by_cache.update(|saved| saved + units);
        self.check_limit()
    }

    fn check_limit(&self) -> Result<(), String> {
        if self.spent.get() + self.saved_by_cache.get() >= Self::LIMIT {
            return Err(
                "it passed the limit of 4 million operations or 256 MiB; let an agent do this work"
                    .into(),
            );
        }
        Ok(())
    }

    /// The units of work that were really done.
    pub fn spent(&self) -> usize {
        self.spent.get()
    }

    /// Clones the value, and charges for its size.
    pub(in crate::plan) fn copy(&self, value: &Value) -> Result<Value, String> {
        self.spend(json::estimated_bytes(value))?;
        Ok(value.clone())
    }
}
