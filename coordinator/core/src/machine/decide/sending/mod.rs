pub(super) mod approvals;
pub(super) mod dispatch;
pub(super) mod holds;
pub(super) mod restored;
