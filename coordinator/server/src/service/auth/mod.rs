//! Who is asking, and what they may do.

pub(super) mod caller_limits;
mod identity;
pub(super) mod keys;
pub(super) mod oidc;
pub(super) mod principal;
