//! fasta2a, which serves Pydantic AI's agents.

use a2a_types::Part;
use serde_json::Value;

/// Typed output comes as `{"result": …}`, with the type's schema in the part's metadata.
pub(crate) const WRAPPER_KEY: &str = "result";

/// The value inside the wrapper, if the part is typed output.
pub(crate) fn typed_output(part: &Part) -> Option<&Value> {
    let wrapper = part.as_data()?.as_object()?;
    let is_wrapper = wrapper.len() == 1 && part.metadata.contains_key("json_schema");
    wrapper.get(WRAPPER_KEY).filter(|_| is_wrapper)
}

pub(super) fn is_internal_part(part: &Part) -> bool {
    part.metadata
        .get("type")
        .is_some_and(|kind| kind == "thinking")
}
