//! Reads from a task's row what it has spent. Text that cannot be read counts as no spending.

use super::{Latencies, VERSIONS_KEY};
use crate::machine::Spent;
use muster_base::PinId;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// What a task has spent under one pin of an agent.
#[derive(Debug, PartialEq)]
pub struct PinSpending {
    /// `None` in a row that format 1 wrote, which has one sum for all of an agent's pins.
    pub pin: Option<PinId>,
    pub spent: Spent,
    /// Empty in a row that format 1 wrote.
    pub latencies: Latencies,
}

impl PinSpending {
    /// Each agent in the row, with what was spent under each of its pins.
    pub fn read(json: &str) -> impl Iterator<Item = (&str, Vec<Self>)> {
        let mut by_agent: BTreeMap<&str, &RawValue> =
            serde_json::from_str(json).unwrap_or_default();
        let read_agent = match by_agent.remove(VERSIONS_KEY) {
            Some(_) => Self::read_by_pin,
            None => Self::read_format1,
        };
        by_agent
            .into_iter()
            .map(move |(agent, value)| (agent, read_agent(value.get()).unwrap_or_default()))
    }

    fn read_by_pin(json: &str) -> serde_json::Result<Vec<Self>> {
        let stored: Vec<(PinId, Vec<u64>, Latencies)> = serde_json::from_str(json)?;
        let by_pin = stored.into_iter().map(|(pin, columns, latencies)| Self {
            pin: Some(pin),
            spent: Spent::from_columns(&columns),
            latencies,
        });
        Ok(by_pin.collect())
    }

    fn read_format1(json: &str) -> serde_json::Result<Vec<Self>> {
        let columns: Vec<u64> = serde_json::from_str(json)?;
        Ok(vec![Self {
            pin: None,
            spent: Spent::from_columns(&columns),
            latencies: Latencies::default(),
        }])
    }
}

impl Spent {
    /// Each agent in a task's row, with what was spent under all of its pins together.
    pub fn read(json: &str) -> impl Iterator<Item = (&str, Self)> {
        PinSpending::read(json).map(|(agent, by_pin)| {
            let mut total = Self::default();
            for under_pin in &by_pin {
                total.add(&under_pin.spent);
            }
            (agent, total)
        })
    }
}
