pub(super) mod order;
pub(super) mod withholding;
