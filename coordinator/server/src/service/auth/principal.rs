//! Who is asking, and what they may do.

use crate::service::{AuthOps, Code, Failure};
use jiff::Timestamp;
use muster_base::{Badge, Caller, Digest, Role};
use muster_core::machine::State;
use muster_engine::registry::{Catalogue, Grant, IssuedKey, TOKEN_PREFIX};
use std::sync::Arc;
use subtle::ConstantTimeEq;

const SUSPENDED: &str =
    "came back with a restored backup, and may have been revoked since that was made";

/// A caller whose credentials have been checked.
#[derive(Clone)]
pub struct Principal {
    pub caller: Caller,
    pub grant: Grant,
    key: Option<Arc<IssuedKey>>,
}

impl Principal {
    pub fn new(caller: Caller, grant: Grant) -> Self {
        Self {
            caller,
            grant,
            key: None,
        }
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.caller == Caller::Operator || self.grant.is_operator()
    }

    pub fn holds(&self, role: &Role) -> bool {
        self.grant.roles.contains(role)
            || self.caller == Caller::Operator && role.as_str() == Role::OPERATOR
    }

    /// The one caller whose tasks it sees, unless it sees all.
    pub(crate) fn visible_caller(&self) -> Option<Caller> {
        (!self.is_operator()).then(|| self.caller.clone())
    }

    pub(crate) fn badge(&self) -> Badge {
        let roles = if self.key.is_some() {
            Default::default()
        } else {
            self.grant.role_set()
        };
        Badge {
            key: self.key.as_ref().map(|issued| issued.id),
            roles,
        }
    }

    /// Whether its key still holds. A request may last for hours.
    pub fn check(&self, catalogue: &Catalogue) -> Result<(), Failure> {
        let Some(issued) = &self.key else {
            return Ok(());
        };
        let latest = catalogue
            .keys
            .get(self.caller.as_str())
            .filter(|latest| latest.key.digest == issued.key.digest);
        let why = match (
            latest.filter(|latest| latest.revoked_at.is_none()),
            issued.key.expires_at,
        ) {
            (None, _) => "has been revoked or replaced".to_owned(),
            (Some(latest), _) if latest.is_suspended => SUSPENDED.to_owned(),
            (_, Some(end)) if end <= Timestamp::now().into() => {
                format!("expired at {:.0}", end.timestamp())
            }
            _ => return Ok(()),
        };
        Err(Code::Unauthorized.because(format!(
            "the key `{}` {why}; ask an operator for a new one",
            self.caller
        )))
    }

    pub(crate) fn check_plan(&self, plan: &str) -> Result<(), Failure> {
        if self.grant.may_run(plan) {
            return Ok(());
        }
        let allowed: Vec<_> = self
            .grant
            .plans
            .iter()
            .map(|name| format!("`{name}`"))
            .collect();
        Err(Code::Forbidden.because(format!(
            "`{}` may not run plan `{plan:.100}`, only {}",
            self.caller,
            allowed.join(", ")
        )))
    }

    /// Whether it may read the metrics.
    pub(crate) fn check_may_read_metrics(&self) -> Result<(), Failure> {
        if self.is_operator()
            || self
                .grant
                .roles
                .iter()
                .any(|role| role.as_str() == Role::METRICS)
        {
            return Ok(());
        }
        let (caller, role) = (&self.caller, Role::METRICS);
        Err(Code::Forbidden.because(format!(
            "`{caller}` may not read the metrics; `muster keys create NAME --role {role}` makes a key that may"
        )))
    }

    pub(crate) fn check_operator(&self) -> Result<(), Failure> {
        match self.caller {
            _ if self.is_operator() => Ok(()),
            Caller::Anonymous => Err(Code::Unauthorized.because(
                "the token is missing or wrong; MUSTER_TOKEN, or `Authorization: Bearer`, must hold what is in \
                 `operator.token` in the coordinator's data directory, or a key with the role `operator`",
            )),
            _ => Err(Code::Forbidden.because(format!(
                "`{}` does not hold the role `{}`, which the operator API needs, but only {}; other callers use A2A",
                self.caller,
                Role::OPERATOR,
                muster_base::to_json(&self.grant.roles)
            ))),
        }
    }
}

impl<'a> AuthOps<'a> {
    /// A task's caller, with what it is granted now.
    pub(crate) fn present_caller(
        self,
        task: &State,
        catalogue: &Catalogue,
    ) -> Result<Principal, Failure> {
        let caller = task.caller.clone();
        if matches!(caller, Caller::Subject(_)) {
            let roles: Vec<_> = task.badge.roles.iter().cloned().collect();
            let plans = super::oidc::plans_for(self.issuers(), &caller, &roles).ok_or_else(|| {
                Code::Conflict.because(format!(
                    "no `[[oidc]]` table admits its caller, `{caller}`; only a running server knows those tables"
                ))
            })?;
            return Ok(Principal::new(
                caller,
                Grant {
                    roles,
                    plans,
                    ..Grant::default()
                },
            ));
        } else if task.badge.key.is_none() {
            return Ok(Principal::new(caller, Grant::default()));
        }
        let issued = catalogue
            .keys
            .get(caller.as_str())
            .filter(|key| key.revoked_at.is_none())
            .ok_or_else(|| {
                Code::Conflict.because(format!(
                    "the key of its caller, `{caller}`, is revoked; create it again first"
                ))
            })?;
        Ok(Principal {
            caller,
            grant: issued.key.grant.clone(),
            key: Some(Arc::clone(issued)),
        })
    }

    pub(crate) fn recheck(self, who: &Principal) -> Result<(), Failure> {
        who.check(&self.runtime.registry.catalogue())
    }

    /// For a session that begins at the terminal which runs the server.
    pub fn operator_token(self) -> &'a str {
        &self.service.operator_token
    }

    /// Revoking every key does not open the door again.
    pub fn must_authenticate(self) -> bool {
        !self.issuers().is_empty() || !self.runtime.registry.catalogue().keys.is_empty()
    }

    /// As [`Self::authenticate`], for what is never open to anonymous callers.
    pub(crate) async fn identify(self, token: Option<&str>) -> Result<Principal, Failure> {
        let who = self.authenticate(token).await?;
        if who.caller == Caller::Anonymous {
            who.check_operator().map(|()| who)
        } else {
            Ok(who)
        }
    }

    pub async fn authenticate(self, token: Option<&str>) -> Result<Principal, Failure> {
        let is_operators = |token: &str| {
            Digest::of(token.as_bytes())
                .0
                .ct_eq(&Digest::of(self.service.operator_token.as_bytes()).0)
        };
        if token.is_some_and(|token| is_operators(token).into()) {
            return Ok(Principal::new(Caller::Operator, Grant::default()));
        }
        let lacks_it = |catalogue: &Catalogue| {
            token.is_some_and(|token| {
                token.starts_with(TOKEN_PREFIX) && catalogue.key_for(token).is_none()
            })
        };
        let catalogue = self.service.catalogue().refreshed_if(lacks_it).await?;
        match token {
            Some(token) if let Some((name, issued)) = catalogue.key_for(token) => {
                let principal = Principal::new(Caller::Key(name.clone()), issued.key.grant.clone());
                let principal = Principal {
                    key: Some(Arc::clone(issued)),
                    ..principal
                };
                principal.check(&catalogue).map(|()| principal)
            }
            Some(token) if token.starts_with(TOKEN_PREFIX) => Err(Code::Unauthorized.because(
                "the token is wrong: it is no key of this coordinator's, or has been replaced",
            )),
            // While nobody must authenticate, a token of another kind was meant for a gateway on the way.
            _ if !self.must_authenticate() => {
                Ok(Principal::new(Caller::Anonymous, Grant::default()))
            }
            Some(token) => Box::pin(super::oidc::verify(self.issuers(), token)).await,
            None => Err(Code::Unauthorized
                .because("this coordinator needs a token; send it as `Authorization: Bearer`")),
        }
    }
}
