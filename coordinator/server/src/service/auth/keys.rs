//! Making and revoking callers' keys.

use crate::service::{Code, Done, Failure, KeyOps, refuse_unknown};
use jiff::Timestamp;
use muster_base::{Caller, Digest, KeyName, did_you_mean, json_schemas};
use muster_engine::registry::{Catalogue, Change, Grant, IssuedKey, Key, new_token};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CreateKey {
    pub name: KeyName,
    #[schemars(with = "Option<json_schemas::Time>")]
    pub expires_at: Option<Timestamp>,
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
    /// Only in the reply that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

impl KeyView {
    fn of(name: &KeyName, issued: &IssuedKey) -> Self {
        let (expires_at, revoked_at) = (
            issued.key.expires_at.map(|at| at.timestamp()),
            issued.revoked_at.map(|at| at.timestamp()),
        );
        let state = match (revoked_at, expires_at) {
            (Some(_), _) => "revoked",
            (_, Some(end)) if end <= Timestamp::now() => "expired",
            _ if issued.is_suspended => "suspended",
            _ => "active",
        };
        let (grant, created_at) = (issued.key.grant.clone(), issued.created_at.timestamp());
        Self {
            name: name.clone(),
            state: state.into(),
            grant,
            created_at,
            expires_at,
            revoked_at,
            token: None,
        }
    }
}

fn find<'a>(catalogue: &'a Catalogue, name: &KeyName) -> Result<&'a IssuedKey, Failure> {
    catalogue
        .keys
        .get(name)
        .map(|issued| &**issued)
        .ok_or_else(|| {
            let known = catalogue.keys.keys().map(KeyName::as_str);
            Code::NotFound.because(format!(
                "there is no key `{name}`; {}",
                did_you_mean(name.as_str(), known)
            ))
        })
}

impl KeyOps<'_> {
    pub(crate) async fn create(
        self,
        by: &Caller,
        request: CreateKey,
    ) -> Result<Done<KeyView>, Failure> {
        let CreateKey {
            name,
            mut expires_at,
            replace,
            lift_limits,
            mut grant,
            unknown,
        } = request;
        refuse_unknown(&unknown)?;
        if !matches!(Caller::from(name.to_string()), Caller::Key(_)) {
            return Err(Code::Invalid.because(format!(
                "`{name}` already means something in the ledger; choose another name"
            )));
        } else if grant.is_operator() && !grant.plans.is_empty() {
            return Err(Code::Invalid
                .because("an operator can change any plan or key, so `--plan` cannot bind one; make two keys"));
        } else if let Some(end) = expires_at.filter(|end| *end <= Timestamp::now()) {
            return Err(
                Code::Invalid.because(format!("the key would have expired already, at {end:.0}"))
            );
        }
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        let replaced = catalogue
            .keys
            .get(&name)
            .filter(|old| old.revoked_at.is_none() && !lift_limits);
        if let Some(old) = replaced.filter(|old| old.is_suspended && grant == Grant::default()) {
            // After a restore its caller only needs a new token.
            grant = old.key.grant.clone();
        }
        let mut kept = replaced
            .map(|old| grant.keep_limits_of(&old.key.grant))
            .unwrap_or_default();
        let old_end = replaced
            .and_then(|old| old.key.expires_at)
            .map(|end| end.timestamp());
        if let Some(end) = old_end.filter(|_| expires_at.is_none() && replace) {
            if end <= Timestamp::now() {
                return Err(Code::Invalid.because(format!(
                    "the key `{name}` expired at {end:.0}; give the new one `--expires`, or add `--lift-limits`"
                )));
            }
            expires_at = Some(end);
            kept.push("`--expires`");
        }
        let token = new_token().map_err(|error| Code::Unavailable.because(error))?;
        let key = Key {
            digest: Digest::of(token.as_bytes()),
            expires_at: expires_at.map(Into::into),
            grant,
        };
        let propose = |catalogue: &Catalogue| {
            match catalogue.keys.get(&name) {
            Some(old) if old.revoked_at.is_none() && !replace => Err(Code::Conflict.because(format!(
                "there is a key `{name}` already; `--replace` gives its caller a new token, and ends the old one"
            ))),
            _ => Ok([Change::KeyCreated { name: name.clone(), key: key.clone() }]),
        }
        };
        let (before, after) = self.runtime.registry.change(by, propose).await?;
        let unstored = key
            .grant
            .plans
            .iter()
            .filter(|plan| !after.plans.contains_key(*plan));
        let mut warnings: Vec<_> = unstored
            .map(|plan| format!("no plan is stored as `{plan}` yet"))
            .collect();
        if !key.grant.is_operator()
            && key
                .grant
                .roles
                .iter()
                .any(|role| role.as_str().eq_ignore_ascii_case("operator"))
        {
            warnings.push("only `operator`, in lower case, opens the operator API".into());
        }
        if !kept.is_empty() {
            warnings.push(format!(
                "it keeps the old key's {}; `--lift-limits` drops what is not named",
                kept.join(", ")
            ));
        }
        if before.keys.is_empty() {
            warnings.push(
                "this is the first key, so from now on every caller must authenticate".into(),
            );
        } else if before
            .keys
            .get(&name)
            .is_some_and(|old| old.revoked_at.is_some())
        {
            warnings.push(format!(
                "`{name}` named a revoked key, whose tasks the new one can see"
            ));
        }
        Ok(Done {
            what: KeyView {
                token: Some(token),
                ..KeyView::of(&name, find(&after, &name)?)
            },
            warnings,
        })
    }

    pub async fn list(self) -> Result<Vec<KeyView>, Failure> {
        let (_, catalogue) = self.runtime.registry.refresh().await?;
        Ok(catalogue
            .keys
            .iter()
            .map(|(name, issued)| KeyView::of(name, issued))
            .collect())
    }

    pub(crate) async fn revoke(self, by: &Caller, name: &KeyName) -> Result<KeyView, Failure> {
        let propose = |catalogue: &Catalogue| {
            find(catalogue, name).map(|issued| {
                issued
                    .revoked_at
                    .is_none()
                    .then(|| Change::KeyRevoked { name: name.clone() })
            })
        };
        Ok(KeyView::of(
            name,
            find(&self.runtime.registry.change(by, propose).await?.1, name)?,
        ))
    }
}
