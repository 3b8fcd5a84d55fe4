//! kagent. It marks parts as Google's ADK does, under a prefix of its own.

use super::is_flag_set;
use a2a_types::{Metadata, Part};

pub(super) const USAGE_KEY: &str = "kagent_usage_metadata";

pub(super) fn is_internal_part(part: &Part) -> bool {
    is_flag_set(&part.metadata, "kagent_thought") || part.metadata.contains_key("kagent_type")
}

pub(super) fn is_partial(metadata: &Metadata) -> bool {
    is_flag_set(metadata, "kagent_partial") || is_flag_set(metadata, "kagent_adk_partial")
}
