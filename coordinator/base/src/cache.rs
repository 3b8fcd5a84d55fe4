//! A cache that is bounded in bytes.

use quick_cache::{OptionsBuilder, Weighter};
use std::hash::Hash;
use std::sync::Arc;

/// A hint for the size of the table. The real bound is in bytes.
const ESTIMATED_ITEMS: usize = 1000;

/// A thread-safe cache that evicts items once their total size passes its capacity.
pub type Cache<Key, Value> = quick_cache::sync::Cache<Key, Arc<Value>, BySize>;

/// A value that can be kept in a [`Cache`].
pub trait Cached {
    /// Roughly how much memory the value takes.
    fn bytes(&self) -> usize;
}

/// Weighs each item by [`Cached::bytes`].
#[derive(Clone)]
pub struct BySize;

impl<Key, Value: Cached> Weighter<Key, Arc<Value>> for BySize {
    fn weight(&self, _: &Key, value: &Arc<Value>) -> u64 {
        value.bytes() as u64
    }
}

/// An empty cache that holds up to `capacity_bytes`.
pub fn new_cache<Key: Eq + Hash, Value: Cached>(capacity_bytes: u64) -> Cache<Key, Value> {
    // An item must fit in one shard. With a single shard, an item may use the whole capacity.
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(ESTIMATED_ITEMS)
        .weight_capacity(capacity_bytes)
        .build();
    Cache::with_options(
        options.expect("both capacities are given"),
        BySize,
        Default::default(),
        Default::default(),
    )
}
