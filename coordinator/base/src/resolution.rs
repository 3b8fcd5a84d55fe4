//! How an operator resolves an attempt that is in doubt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What an operator has found out about an attempt whose outcome was unknown.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Happened(Value),
    DidNotHappen,
}
