//! Who is asking, and what they may do.
//!
//! A request's bearer token is one of three things: the local operator's token, a key that
//! [`keys`] created, or a JWT from an issuer that [`oidc`] trusts. Each becomes a [`Principal`].
//! While there is neither a key nor an issuer, a request with no token is `anonymous`.

pub(super) mod caller_limits;
mod identity;
pub(super) mod keys;
pub(super) mod oidc;
pub(super) mod principal;

use super::{AuthOps, ErrorCode, Issuer, Principal, ServiceError};
use muster_base::{Caller, Digest};
use muster_core::machine::State;
use muster_engine::registry::{Catalogue, Grant, TOKEN_PREFIX};
use subtle::ConstantTimeEq;

impl<'a> AuthOps<'a> {
    /// Finds out whose token this is. The result is `anonymous` only if nobody must authenticate.
    /// A key that may only send signals is refused.
    pub async fn authenticate(self, token: Option<&str>) -> Result<Principal, ServiceError> {
        let who = self.identify(token).await?;
        if who.grant.only_signals() {
            let why = format!("the key `{}` may only send signals", who.caller);
            return Err(ErrorCode::Forbidden.because(why));
        }
        Ok(who)
    }

    /// As [`Self::require_token`], for the one route that takes a key which may only send signals.
    pub(crate) async fn require_sender(
        self,
        token: Option<&str>,
    ) -> Result<Principal, ServiceError> {
        let who = self.identify(token).await?;
        if who.caller == Caller::Anonymous {
            return Err(ErrorCode::Unauthorized.because(
                "the token is missing or wrong; a signal needs `Authorization: Bearer` with an \
                 operator's token, or with a key from `muster keys create NAME --may-signal \
                 PLAN/NAME`",
            ));
        }
        Ok(who)
    }

    async fn identify(self, token: Option<&str>) -> Result<Principal, ServiceError> {
        match token {
            Some(token) if self.is_operator_token(token) => {
                Ok(Principal::new(Caller::Operator, Grant::default()))
            }
            Some(token) if token.starts_with(TOKEN_PREFIX) => self.authenticate_key(token).await,
            // If nobody must authenticate, any other token was meant for a gateway in between.
            _ if !self.must_authenticate() => {
                Ok(Principal::new(Caller::Anonymous, Grant::default()))
            }
            Some(token) => Box::pin(oidc::verify(self.issuers(), token)).await,
            None => Err(ErrorCode::Unauthorized
                .because("this coordinator needs a token; send it as `Authorization: Bearer`")),
        }
    }

    /// As [`Self::authenticate`], for routes that are never open to anonymous callers.
    pub(crate) async fn require_token(
        self,
        token: Option<&str>,
    ) -> Result<Principal, ServiceError> {
        let who = self.authenticate(token).await?;
        if who.caller == Caller::Anonymous {
            // This fails, with a message that says which tokens are accepted.
            who.check_operator()?;
        }
        Ok(who)
    }

    /// Fails if the principal's key has been revoked, replaced or has expired since it was
    /// authenticated. A request may last for hours, so a stream calls this before each event.
    pub(crate) fn recheck(self, who: &Principal) -> Result<(), ServiceError> {
        who.check_key(&self.service.catalogue().current())
    }

    /// Whether anonymous callers are refused. Revoked keys count too, so revoking every key does
    /// not let anonymous callers in again.
    pub fn must_authenticate(self) -> bool {
        !self.issuers().is_empty() || !self.service.catalogue().current().keys.is_empty()
    }

    /// For a console session that begins with the link which `serve` prints at a terminal.
    pub fn operator_token(self) -> &'a str {
        &self.service.operator_token
    }

    /// Accepts these issuers' tokens from now on. If there are any, callers must authenticate. Only
    /// the first call has an effect.
    pub fn trust(self, issuers: Vec<Issuer>) {
        self.service.issuers.get_or_init(|| issuers);
    }

    pub fn issuers(self) -> &'a [Issuer] {
        self.service.issuers.get().map_or(&[], Vec::as_slice)
    }

    /// Logs what is wrong with the issuers' settings, so that no caller has to find it out.
    pub(super) async fn check_issuers(self) {
        for issuer in self.issuers() {
            issuer
                .log_problems(&self.service.catalogue().current())
                .await;
        }
    }

    /// The caller of an earlier task, with the grant that it has now. A redrive runs as this.
    pub(super) fn caller_of(
        self,
        task: &State,
        catalogue: &Catalogue,
    ) -> Result<Principal, ServiceError> {
        let caller = task.caller.clone();
        if matches!(caller, Caller::Subject(_)) {
            return self.subject_of(task);
        }
        if task.caller_auth.key.is_none() {
            return Ok(Principal::new(caller, Grant::default()));
        }
        match catalogue.keys.get(caller.as_str()) {
            Some(issued) if issued.revoked_at.is_none() => Ok(Principal::with_key(caller, issued)),
            _ => Err(ErrorCode::Conflict.because(format!(
                "the key of its caller, `{caller}`, is revoked; create it again first"
            ))),
        }
    }

    /// As [`Self::caller_of`], for an issuer's subject. Its roles are those that the task recorded.
    fn subject_of(self, task: &State) -> Result<Principal, ServiceError> {
        let caller = task.caller.clone();
        let roles: Vec<_> = task.caller_auth.roles.iter().cloned().collect();
        let Some(plans) = oidc::allowed_plans(self.issuers(), &caller, &roles) else {
            return Err(ErrorCode::Conflict.because(format!(
                "no `[[oidc]]` table admits its caller, `{caller}`; only a running server knows \
                 those tables"
            )));
        };
        let grant = Grant {
            roles,
            plans,
            ..Grant::default()
        };
        Ok(Principal::new(caller, grant))
    }

    async fn authenticate_key(self, token: &str) -> Result<Principal, ServiceError> {
        let lacks_key = |catalogue: &Catalogue| catalogue.key_by_token(token).is_none();
        let catalogue = self.service.catalogue().refreshed_if(lacks_key).await?;
        let Some((name, issued)) = catalogue.key_by_token(token) else {
            return Err(ErrorCode::Unauthorized.because(
                "the token is wrong: it is no key of this coordinator's, or has been replaced",
            ));
        };
        let principal = Principal::with_key(Caller::Key(name.clone()), issued);
        principal.check_key(&catalogue)?;
        Ok(principal)
    }

    /// It compares digests in constant time, so its timing shows nothing of the operator's token.
    fn is_operator_token(self, token: &str) -> bool {
        let Digest(given) = Digest::of(token.as_bytes());
        let Digest(expected) = Digest::of(self.operator_token().as_bytes());
        given.ct_eq(&expected).into()
    }
}
