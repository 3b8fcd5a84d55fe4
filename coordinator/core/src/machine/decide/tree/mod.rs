pub(super) mod frames;
pub(super) mod goals;
pub(super) mod panels;
pub(super) mod steps;
