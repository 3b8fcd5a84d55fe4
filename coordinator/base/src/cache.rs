//! A cache that is bounded in bytes.

use quick_cache::{OptionsBuilder, Weighter};
use std::hash::Hash;
use std::sync::Arc;

const USUAL_ITEMS: usize = 1000;

pub type Cache<Key, Value> = quick_cache::sync::Cache<Key, Arc<Value>, BySize>;

pub trait Cached {
    /// Roughly the memory that it takes.
    fn bytes(&self) -> usize;
}

#[derive(Clone)]
pub struct BySize;

impl<Key, Value: Cached> Weighter<Key, Arc<Value>> for BySize {
    fn weight(&self, _: &Key, value: &Arc<Value>) -> u64 {
        value.bytes() as u64
    }
}

pub fn cache<Key: Eq + Hash, Value: Cached>(bytes: u64) -> Cache<Key, Value> {
    // An item must fit in its shard, so there is only one.
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(USUAL_ITEMS)
        .weight_capacity(bytes)
        .build();
    Cache::with_options(
        options.expect("both capacities are given"),
        BySize,
        Default::default(),
        Default::default(),
    )
}
