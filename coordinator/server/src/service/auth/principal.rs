//! An authenticated caller, and the checks of what it may do.

use crate::service::{ErrorCode, ServiceError};
use jiff::Timestamp;
use muster_base::{Caller, CallerAuth, Role, to_json};
use muster_engine::registry::{Catalogue, Grant, IssuedKey};
use std::sync::Arc;

/// A caller whose credentials have been checked.
#[derive(Clone)]
pub struct Principal {
    pub caller: Caller,
    pub grant: Grant,
    /// The key that it used, as that was when the request began. `None` for the local operator, an
    /// issuer's subject and an anonymous caller.
    key: Option<Arc<IssuedKey>>,
}

impl Principal {
    pub(in crate::service) fn new(caller: Caller, grant: Grant) -> Self {
        Self {
            caller,
            grant,
            key: None,
        }
    }

    pub(super) fn with_key(caller: Caller, issued: &Arc<IssuedKey>) -> Self {
        Self {
            caller,
            grant: issued.key.grant.clone(),
            key: Some(Arc::clone(issued)),
        }
    }

    /// Whether it is the local operator, or holds the role `operator`.
    pub(crate) fn is_operator(&self) -> bool {
        self.caller == Caller::Operator || self.grant.is_operator()
    }

    /// The local operator has no grant, and holds only the role `operator`.
    pub(crate) fn has_role(&self, role: &Role) -> bool {
        let is_implied = self.caller == Caller::Operator && role.as_str() == Role::OPERATOR;
        is_implied || self.grant.roles.contains(role)
    }

    /// The only caller whose tasks it may see: itself. `None` for an operator, who sees all tasks.
    pub(crate) fn visible_caller(&self) -> Option<Caller> {
        (!self.is_operator()).then(|| self.caller.clone())
    }

    /// What a task records of its caller's credentials: the id of its key, or else its roles. A
    /// key's roles are not recorded, since they can be looked up.
    pub(crate) fn caller_auth(&self) -> CallerAuth {
        match &self.key {
            Some(issued) => CallerAuth {
                key: Some(issued.id),
                roles: Default::default(),
            },
            None => CallerAuth {
                key: None,
                roles: self.grant.role_set(),
            },
        }
    }

    /// Fails if it used a key that is no longer valid.
    pub(super) fn check_key(&self, catalogue: &Catalogue) -> Result<(), ServiceError> {
        let Some(issued) = &self.key else {
            return Ok(());
        };
        let same_key = catalogue
            .keys
            .get(self.caller.as_str())
            .filter(|latest| latest.key.digest == issued.key.digest);
        let unrevoked = same_key.filter(|latest| latest.revoked_at.is_none());
        let why = match (unrevoked, issued.key.expires_at) {
            (None, _) => "has been revoked or replaced".to_owned(),
            (Some(latest), _) if latest.is_suspended => {
                "came back with a restored backup, and may have been revoked since that was made"
                    .to_owned()
            }
            (_, Some(expiry)) if expiry <= Timestamp::now().into() => {
                format!("expired at {:.0}", expiry.timestamp())
            }
            _ => return Ok(()),
        };
        Err(ErrorCode::Unauthorized.because(format!(
            "the key `{}` {why}; ask an operator for a new one",
            self.caller
        )))
    }

    pub(crate) fn check_may_run(&self, plan: &str) -> Result<(), ServiceError> {
        if self.grant.may_run(plan) {
            return Ok(());
        }
        let plans = &self.grant.plans;
        let allowed: Vec<_> = plans.iter().map(|name| format!("`{name}`")).collect();
        Err(ErrorCode::Forbidden.because(format!(
            "`{}` may not run plan `{plan:.100}`, only {}",
            self.caller,
            allowed.join(", ")
        )))
    }

    pub(crate) fn check_may_read_metrics(&self) -> Result<(), ServiceError> {
        let is_metrics_role = |role: &Role| role.as_str() == Role::METRICS;
        if self.is_operator() || self.grant.roles.iter().any(is_metrics_role) {
            return Ok(());
        }
        Err(ErrorCode::Forbidden.because(format!(
            "`{}` may not read the metrics; `muster keys create NAME --role {}` makes a key that \
             may",
            self.caller,
            Role::METRICS
        )))
    }

    pub(crate) fn check_operator(&self) -> Result<(), ServiceError> {
        if self.is_operator() {
            return Ok(());
        }
        if self.caller == Caller::Anonymous {
            return Err(ErrorCode::Unauthorized.because(
                "the token is missing or wrong; MUSTER_TOKEN, or `Authorization: Bearer`, must \
                 hold what is in `operator.token` in the coordinator's data directory, or a key \
                 with the role `operator`",
            ));
        }
        Err(ErrorCode::Forbidden.because(format!(
            "`{}` does not hold the role `{}`, which the operator API needs, but only {}; other \
             callers use A2A",
            self.caller,
            Role::OPERATOR,
            to_json(&self.grant.roles)
        )))
    }
}
