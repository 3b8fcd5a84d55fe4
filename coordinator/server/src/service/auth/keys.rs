//! Creating and revoking callers' keys. The registry stores only the digest of a key's token.

use crate::service::signals::send::topic_warning;
use crate::service::{ErrorCode, KeyOps, ServiceError, WithWarnings, refuse_unknown_keys};
use jiff::Timestamp;
use muster_base::{Caller, Digest, KeyName, Role, did_you_mean, json_schemas};
use muster_engine::registry::{
    CallerKey, Catalogue, ChangedCatalogue, Grant, IssuedKey, RegistryChange, new_token,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateKey {
    pub name: KeyName,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub expires_at: Option<Timestamp>,
    /// If the name has a key already, give it a new token, and end the old one.
    #[serde(default)]
    pub replace: bool,
    /// Without this, a replacement keeps each limit of the old key that it does not name.
    #[serde(default)]
    pub lift_limits: bool,
    #[serde(flatten)]
    pub grant: Grant,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: a2a_types::Metadata,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyView {
    pub name: KeyName,
    /// `active`, `expired`, `suspended` or `revoked`.
    pub state: String,
    #[serde(flatten)]
    pub grant: Grant,
    #[schemars(with = "json_schemas::Time")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub expires_at: Option<Timestamp>,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub revoked_at: Option<Timestamp>,
    /// The secret. It is only in the reply that creates the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl KeyOps<'_> {
    pub(crate) async fn create(
        self,
        by: &Caller,
        mut request: CreateKey,
    ) -> Result<WithWarnings<KeyView>, ServiceError> {
        request.validate()?;
        let catalogue = self.service.catalogue().refreshed().await?;
        let inherited_flags = match unrevoked_key(&catalogue, &request.name) {
            Some(old) if !request.lift_limits => request.inherit_limits(old)?,
            _ => Vec::new(),
        };

        check_signal_grant(&request.grant)?;

        let name = request.name;
        let token = new_token().map_err(|error| ErrorCode::Unavailable.because(error))?;
        let key = CallerKey {
            digest: Digest::of(token.as_bytes()),
            expires_at: request.expires_at.map(Into::into),
            grant: request.grant,
        };
        let propose = |catalogue: &Catalogue| {
            if unrevoked_key(catalogue, &name).is_some() && !request.replace {
                return Err(ErrorCode::Conflict.because(format!(
                    "there is a key `{name}` already; `--replace` gives its caller a new token, \
                     and ends the old one"
                )));
            }
            Ok([RegistryChange::KeyCreated {
                name: name.clone(),
                key: key.clone(),
            }])
        };
        let ChangedCatalogue { before, after } = self.runtime.registry.change(by, propose).await?;

        let mut warnings = grant_warnings(&key.grant, &after);
        if !inherited_flags.is_empty() {
            warnings.push(format!(
                "it keeps the old key's {}; `--lift-limits` drops what is not named",
                inherited_flags.join(", ")
            ));
        }
        warnings.extend(access_warning(&name, &before));
        let view = KeyView {
            token: Some(token),
            ..KeyView::of(&name, find_key(&after, &name)?)
        };
        Ok(WithWarnings {
            value: view,
            warnings,
        })
    }

    pub async fn list(self) -> Result<Vec<KeyView>, ServiceError> {
        let catalogue = self.service.catalogue().refreshed().await?;
        let keys = catalogue.keys.iter();
        Ok(keys
            .map(|(name, issued)| KeyView::of(name, issued))
            .collect())
    }

    /// Revoking a key a second time changes nothing.
    pub(crate) async fn revoke(self, by: &Caller, name: &KeyName) -> Result<KeyView, ServiceError> {
        let propose = |catalogue: &Catalogue| -> Result<_, ServiceError> {
            if find_key(catalogue, name)?.revoked_at.is_some() {
                return Ok(None);
            }
            Ok(Some(RegistryChange::KeyRevoked { name: name.clone() }))
        };
        let after = self.runtime.registry.change(by, propose).await?.after;
        Ok(KeyView::of(name, find_key(&after, name)?))
    }
}

impl CreateKey {
    fn validate(&self) -> Result<(), ServiceError> {
        refuse_unknown_keys(&self.unknown)?;
        let name = &self.name;
        // Names such as `operator` and `anonymous` stand for callers that have no key.
        let is_reserved = !matches!(Caller::from(name.to_string()), Caller::Key(_));
        if is_reserved {
            return Err(ErrorCode::Invalid.because(format!(
                "`{name}` already means something in the ledger; choose another name"
            )));
        }
        if self.grant.is_operator() && !self.grant.plans.is_empty() {
            return Err(ErrorCode::Invalid.because(
                "an operator can change any plan or key, so `--plan` cannot bind one; make two \
                 keys",
            ));
        }
        if let Some(expiry) = self.expires_at
            && expiry <= Timestamp::now()
        {
            let why = format!("the key would have expired already, at {expiry:.0}");
            return Err(ErrorCode::Invalid.because(why));
        }
        Ok(())
    }

    /// Takes over each limit of the key to be replaced that this request does not name. Returns the
    /// flags of those limits.
    fn inherit_limits(&mut self, old: &IssuedKey) -> Result<Vec<&'static str>, ServiceError> {
        if old.is_suspended && self.grant == Grant::default() {
            // A restore suspends keys. The caller then needs a new token with the same grant.
            self.grant = old.key.grant.clone();
        }
        let mut flags = self.grant.keep_limits_of(&old.key.grant);
        if self.replace
            && self.expires_at.is_none()
            && let Some(old_expiry) = old.key.expires_at
        {
            let old_expiry = old_expiry.timestamp();
            if old_expiry <= Timestamp::now() {
                return Err(ErrorCode::Invalid.because(format!(
                    "the key `{}` expired at {old_expiry:.0}; give the new one `--expires`, or add \
                     `--lift-limits`",
                    self.name
                )));
            }
            self.expires_at = Some(old_expiry);
            flags.push("`--expires`");
        }
        Ok(flags)
    }
}

impl KeyView {
    fn of(name: &KeyName, issued: &IssuedKey) -> Self {
        let expires_at = issued.key.expires_at.map(|at| at.timestamp());
        let state = if issued.revoked_at.is_some() {
            "revoked"
        } else if expires_at.is_some_and(|expiry| expiry <= Timestamp::now()) {
            "expired"
        } else if issued.is_suspended {
            "suspended"
        } else {
            "active"
        };
        Self {
            name: name.clone(),
            state: state.into(),
            grant: issued.key.grant.clone(),
            created_at: issued.created_at.timestamp(),
            expires_at,
            revoked_at: issued.revoked_at.map(|at| at.timestamp()),
            token: None,
        }
    }
}

/// A key that sends signals is given to another service, so it must open nothing else.
fn check_signal_grant(grant: &Grant) -> Result<(), ServiceError> {
    if !grant.only_signals() {
        if grant.signal_for.is_none() {
            return Ok(());
        }
        return Err(ErrorCode::Invalid
            .because("`--for` says whose tasks a key's signals are for; add `--may-signal`"));
    }
    let signals_alone = Grant {
        may_signal: grant.may_signal.clone(),
        signal_for: grant.signal_for.clone(),
        ..Grant::default()
    };
    if *grant != signals_alone {
        return Err(ErrorCode::Invalid.because(
            "a key with `--may-signal` can do nothing else, so it takes no roles, plans or quotas; \
             make two keys. With `--replace`, `--lift-limits` drops the old key's `--may-signal`",
        ));
    }
    Ok(())
}

/// Warnings about what looks like a typing mistake in a grant.
fn grant_warnings(grant: &Grant, catalogue: &Catalogue) -> Vec<String> {
    let mut warnings = Vec::new();
    for plan in &grant.plans {
        if !catalogue.plans.contains_key(plan) {
            warnings.push(format!("no plan is stored as `{plan}` yet"));
        }
    }
    for topic in &grant.may_signal {
        warnings.extend(topic_warning(catalogue, topic));
    }
    if let Some(Caller::Key(name)) = &grant.signal_for
        && !catalogue.keys.contains_key(name)
    {
        warnings.push(format!(
            "there is no key `{name}` yet, so its signals are refused"
        ));
    }
    let resembles_operator = |role: &Role| role.as_str().eq_ignore_ascii_case(Role::OPERATOR);
    if !grant.is_operator() && grant.roles.iter().any(resembles_operator) {
        warnings.push("only `operator`, in lower case, opens the operator API".into());
    }
    warnings
}

/// A warning if creating the key changes access in a way that the operator may not expect.
fn access_warning(name: &KeyName, before: &Catalogue) -> Option<String> {
    if before.keys.is_empty() {
        return Some("this is the first key, so from now on every caller must authenticate".into());
    }
    let was_revoked = before.keys.get(name)?.revoked_at.is_some();
    was_revoked.then(|| format!("`{name}` named a revoked key, whose tasks the new one can see"))
}

fn unrevoked_key<'a>(catalogue: &'a Catalogue, name: &KeyName) -> Option<&'a IssuedKey> {
    let issued = catalogue.keys.get(name)?;
    issued.revoked_at.is_none().then_some(issued)
}

fn find_key<'a>(catalogue: &'a Catalogue, name: &KeyName) -> Result<&'a IssuedKey, ServiceError> {
    if let Some(issued) = catalogue.keys.get(name) {
        return Ok(issued);
    }
    let hint = did_you_mean(name.as_str(), catalogue.keys.keys().map(KeyName::as_str));
    Err(ErrorCode::NotFound.because(format!("there is no key `{name}`; {hint}")))
}
