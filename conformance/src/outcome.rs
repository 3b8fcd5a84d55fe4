//! How a check ends: it passes, it fails, or it cannot be tested.
//!
//! A check states what it needs with [`assume`], and what the specification asks with [`ensure`].
//! Both are used with `?`, so the first one that does not hold decides the verdict.

/// Why a check did not pass. Each variant holds the explanation that the report shows.
#[derive(Clone)]
pub(crate) enum CheckError {
    /// The agent was seen to break the rule.
    Failed(String),
    /// The rule could not be exercised, which says nothing against the agent.
    Untested(String),
}

pub(crate) type CheckResult<T = ()> = Result<T, CheckError>;

impl CheckError {
    /// Turns a failure into "not tested". A check uses this for the calls that only set it up,
    /// because another check reports a failure of those calls.
    pub(crate) fn into_untested(self) -> Self {
        Self::Untested(self.into_detail())
    }

    pub(crate) fn into_detail(self) -> String {
        let (Self::Failed(detail) | Self::Untested(detail)) = self;
        detail
    }
}

/// Fails the check unless `condition` holds.
pub(crate) fn ensure(condition: bool, explain: impl FnOnce() -> String) -> CheckResult {
    if condition {
        Ok(())
    } else {
        Err(CheckError::Failed(explain()))
    }
}

/// Ends the check as "not tested" unless `precondition` holds.
pub(crate) fn assume(precondition: bool, otherwise: &str) -> CheckResult {
    if precondition {
        Ok(())
    } else {
        Err(CheckError::Untested(otherwise.into()))
    }
}
