//! Reads the report that another Muster puts in the metadata of its task.

use a2a_types::{COORDINATION_URI, Task};
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny};
use serde_json::Value;

/// The fields of a child coordinator's report that its parent acts on.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CoordinatorReport {
    /// False while the coordinator is still stopping or undoing its own children.
    #[serde(deserialize_with = "or_default")]
    settled: Option<bool>,
    /// False if its result lacks something.
    #[serde(deserialize_with = "or_default")]
    complete: Option<bool>,
    /// Its children whose work may still be going on. Only whether there are any matters here.
    #[serde(deserialize_with = "or_default")]
    unresolved: Vec<IgnoredAny>,
}

/// Reads a field of the wrong type as its default, so that it does not hide the other fields.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    field: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(field)?).unwrap_or_default())
}

impl CoordinatorReport {
    /// The report is empty if the agent is not a coordinator.
    pub(super) fn of(task: &Task) -> Self {
        let report = task
            .metadata
            .get(COORDINATION_URI)
            .filter(|report| report.is_object());
        report
            .and_then(|report| Self::deserialize(report).ok())
            .unwrap_or_default()
    }

    pub(super) fn is_settling(&self) -> bool {
        self.settled == Some(false)
    }

    pub(super) fn is_partial(&self) -> bool {
        self.complete == Some(false)
    }

    pub(super) fn has_unresolved_work(&self) -> bool {
        !self.unresolved.is_empty()
    }
}
