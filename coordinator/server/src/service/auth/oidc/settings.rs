//! The operator's rules for one issuer: which of its subjects may call, and with what limits.

use muster_base::{Caller, PlanName, Role};
use muster_engine::registry::{Rate, is_confidential};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use url::Url;

/// One `[[oidc]]` table of the configuration.
///
/// `subjects`, `roles` and `claims` say who may call. A token must meet each one that is given.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerSettings {
    pub(super) issuer: String,
    pub(super) audience: String,
    /// Where the issuer's keys are. If it is not set, OpenID discovery finds them.
    #[serde(alias = "jwks-url")]
    pub(super) jwks_url: Option<Url>,
    #[serde(alias = "ca-file")]
    pub ca_file: Option<PathBuf>,
    /// The claim that holds a token's roles.
    #[serde(alias = "roles-claim")]
    roles_claim: Option<String>,
    subjects: Option<Vec<String>>,
    /// A token needs one of these roles.
    roles: Option<Vec<Role>>,
    /// A token needs each of these claims, with the value or with one of the listed values.
    claims: Option<BTreeMap<String, Value>>,
    /// It must be set if none of the three rules is, so that nobody admits everyone by accident.
    #[serde(default, alias = "any-subject")]
    any_subject: bool,
    /// The plans that its subjects may run. An empty list means all plans.
    #[serde(default)]
    pub(super) plans: Vec<PlanName>,
    pub(super) rate: Option<Rate>,
    #[serde(alias = "max-concurrent")]
    pub(super) max_concurrent: Option<NonZeroU32>,
}

impl IssuerSettings {
    /// Fails if the rules on who may call are missing, empty or contradictory.
    pub(super) fn validate_access_rules(&self) -> Result<(), String> {
        let rule_lengths = [
            ("subjects", self.subjects.as_ref().map(Vec::len)),
            ("roles", self.roles.as_ref().map(Vec::len)),
            ("claims", self.claims.as_ref().map(BTreeMap::len)),
        ];
        for (key, length) in rule_lengths {
            if length == Some(0) {
                return Err(format!("`{key}` is empty; fill it in, or leave it out"));
            }
        }
        for (name, wanted) in self.claims.iter().flatten() {
            // TOML reads `a.b = 1` as a table `a`, which is surely not what was meant.
            if one_or_many(wanted).iter().all(Value::is_object) {
                return Err(format!(
                    "the claim `{name}` needs a value, or a list of values; quote a name that has \
                     dots in it"
                ));
            }
        }

        let has_rules = rule_lengths.iter().any(|(_, length)| length.is_some());
        if !has_rules && !self.any_subject {
            return Err(format!(
                "say who from {} may call, with `subjects`, `roles` or `claims`; or write \
                 `any_subject = true`, which lets in anyone who can get a token there",
                self.issuer
            ));
        }
        if has_rules && self.any_subject {
            return Err(
                "`any_subject` contradicts `subjects`, `roles` and `claims`; leave it out".into(),
            );
        }
        if self.roles.is_some() && self.roles_claim.is_none() {
            return Err("`roles` needs `roles_claim`, the claim that holds a token's roles".into());
        }
        Ok(())
    }

    /// The URL of the issuer's OpenID configuration. `None` unless it is https, or on this machine.
    pub(super) fn discovery_url(&self) -> Option<Url> {
        let base = self.issuer.trim_end_matches('/');
        let url = format!("{base}/.well-known/openid-configuration");
        url.parse().ok().filter(is_confidential)
    }

    /// The roles in a token. The claim is a list, or a string with spaces between the roles.
    /// Anything in it that is not a valid role name is ignored.
    pub(super) fn roles_in(&self, claims: &Value) -> Vec<Role> {
        let claim_name = self.roles_claim.as_ref();
        let parse = |role: &str| role.parse().ok();
        match claim_name.and_then(|name| find_claim(claims, name)) {
            Some(Value::Array(items)) => items
                .iter()
                .filter_map(Value::as_str)
                .filter_map(parse)
                .collect(),
            Some(Value::String(text)) => text.split_whitespace().filter_map(parse).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether the `subjects` and `roles` rules are met.
    pub(super) fn admits_subject(&self, subject: &str, roles: &[Role]) -> bool {
        let is_listed = match &self.subjects {
            Some(subjects) => subjects.iter().any(|listed| listed == subject),
            None => true,
        };
        let has_role = match &self.roles {
            Some(wanted) => wanted.iter().any(|role| roles.contains(role)),
            None => true,
        };
        is_listed && has_role
    }

    /// As [`Self::admits_subject`], for a caller that is named `ISSUER#SUBJECT`.
    pub(super) fn admits_caller(&self, caller: &Caller, roles: &[Role]) -> bool {
        let after_issuer = caller.as_str().strip_prefix(&self.issuer);
        let subject = after_issuer.and_then(|rest| rest.strip_prefix('#'));
        subject.is_some_and(|subject| self.admits_subject(subject, roles))
    }

    /// Whether the `claims` rule is met.
    pub(super) fn admits_claims(&self, claims: &Value) -> bool {
        self.claims.iter().flatten().all(|(name, wanted)| {
            let held = find_claim(claims, name)
                .map(one_or_many)
                .unwrap_or_default();
            one_or_many(wanted).iter().any(|value| held.contains(value))
        })
    }
}

/// Finds a claim by its exact name, which may have dots in it, as a URL does. Failing that, the
/// name is read as a path, as in `realm_access.roles`.
fn find_claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let by_path = || {
        name.split('.')
            .try_fold(claims, |parent, key| parent.get(key))
    };
    claims.get(name).or_else(by_path)
}

/// The items of a list, or any other value as a list of one.
fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}
