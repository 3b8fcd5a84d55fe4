mod activities;
pub(super) mod duties;
