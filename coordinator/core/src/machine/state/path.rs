//! Where in a task a piece of work is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A slot, as reports name it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepPath {
    /// The names of the steps that the slot is in, from the outside in, joined by dots.
    pub step: String,
    /// The position of the innermost item.
    pub index: Option<usize>,
    /// Only in a group, a stored plan or a repeat: the names with every position and round, as in
    /// `doc[2].edit#3`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.index) {
            (Some(path), _) => f.write_str(path),
            (None, Some(index)) => write!(f, "{}[{index}]", self.step),
            (None, None) => f.write_str(&self.step),
        }
    }
}
