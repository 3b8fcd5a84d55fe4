//! fasta2a, which serves Pydantic AI's agents.

use a2a_types::Part;
use serde_json::Value;

/// Typed output comes as `{"result": …}`, with the type's schema in the part's metadata.
pub(crate) const WRAPPER_KEY: &str = "result";

/// The typed output in the part, if it is such a wrapper.
pub(crate) fn typed_output(part: &Part) -> Option<&Value> {
    let wrapper = part.as_data()?.as_object()?;
    wrapper
        .get(WRAPPER_KEY)
        .filter(|_| wrapper.len() == 1 && part.metadata.contains_key("json_schema"))
}

pub(super) fn is_aside(part: &Part) -> bool {
    part.metadata
        .get("type")
        .is_some_and(|kind| kind == "thinking")
}
