pub(super) mod abandoned;
pub(super) mod doubt;
pub(super) mod fallbacks;
pub(super) mod observations;
pub(super) mod outages;
pub(super) mod questions;
pub(super) mod retries;
pub(super) mod stopping;
