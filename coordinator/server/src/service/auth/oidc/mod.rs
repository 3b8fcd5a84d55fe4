//! Bearer tokens from OpenID Connect issuers that the operator trusts.

use crate::service::{AuthOps, Code, Failure, Principal};
use a2a_client::{Http, Proof};
use agent_card::PublicKey;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Header, Validation};
use muster_base::{Caller, PlanName, Role, clip};
use muster_engine::registry::{Grant, Rate, is_confidential, trusting};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use url::Url;

/// How long keys are used before they are fetched again, and how long if that fails.
const FRESH: Duration = Duration::from_secs(300);
const STALE: Duration = Duration::from_secs(3600);
/// A token that names an unknown key has the keys fetched again, but anyone can send one, so not more often than this.
const REST: Duration = Duration::from_secs(2);
const LEEWAY_SECONDS: u64 = 30;
const MAX_SUBJECT_BYTES: usize = 255;

/// One `[[oidc]]` table of the configuration.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerSettings {
    issuer: String,
    audience: String,
    #[serde(alias = "jwks-url")]
    jwks_url: Option<Url>,
    #[serde(alias = "ca-file")]
    pub ca_file: Option<PathBuf>,
    #[serde(alias = "roles-claim")]
    roles_claim: Option<String>,
    /// These three say who may call. A token must meet each one that is given.
    subjects: Option<Vec<String>>,
    roles: Option<Vec<Role>>,
    claims: Option<BTreeMap<String, Value>>,
    #[serde(default, alias = "any-subject")]
    any_subject: bool,
    #[serde(default)]
    plans: Vec<PlanName>,
    rate: Option<Rate>,
    #[serde(alias = "max-concurrent")]
    max_concurrent: Option<NonZeroU32>,
}

impl IssuerSettings {
    fn check_who_may_call(&self) -> Result<(), String> {
        let sizes = [
            ("subjects", self.subjects.as_ref().map(Vec::len)),
            ("roles", self.roles.as_ref().map(Vec::len)),
            ("claims", self.claims.as_ref().map(BTreeMap::len)),
        ];
        if let Some((key, _)) = sizes.iter().find(|(_, size)| *size == Some(0)) {
            return Err(format!("`{key}` is empty; fill it in, or leave it out"));
        }
        let mut wanted = self.claims.iter().flatten();
        if let Some((name, _)) =
            wanted.find(|(_, wanted)| one_or_many(wanted).iter().all(Value::is_object))
        {
            return Err(format!(
                "the claim `{name}` needs a value, or a list of values; quote a name that has dots in it"
            ));
        }
        match (
            sizes.iter().any(|(_, size)| size.is_some()),
            self.any_subject,
        ) {
            (false, false) => Err(format!(
                "say who from {} may call, with `subjects`, `roles` or `claims`; or write `any_subject = true`, which \
                 lets in anyone who can get a token there",
                self.issuer
            )),
            (true, true) => Err(
                "`any_subject` contradicts `subjects`, `roles` and `claims`; leave it out".into(),
            ),
            _ if self.roles.is_some() && self.roles_claim.is_none() => {
                Err("`roles` needs `roles_claim`, the claim that holds a token's roles".into())
            }
            _ => Ok(()),
        }
    }

    fn admits(&self, subject: &str, roles: &[Role], claims: &Value) -> bool {
        let has_claim = |(name, wanted): (&String, &Value)| {
            let held = claim(claims, name).map_or(&[][..], one_or_many);
            one_or_many(wanted).iter().any(|value| held.contains(value))
        };
        self.names(subject, roles) && self.claims.iter().flatten().all(has_claim)
    }

    fn names(&self, subject: &str, roles: &[Role]) -> bool {
        self.subjects
            .as_ref()
            .is_none_or(|listed| listed.iter().any(|one| one == subject))
            && self
                .roles
                .as_ref()
                .is_none_or(|listed| listed.iter().any(|role| roles.contains(role)))
    }
}

/// A claim's own name may have dots in it, as a URL does. Otherwise the dots lead into it.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims
        .get(name)
        .or_else(|| name.split('.').try_fold(claims, |at, key| at.get(key)))
}

fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub struct Issuer {
    settings: IssuerSettings,
    http: Http,
    known: Mutex<Known>,
    /// One fetch at a time.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    keys: Option<(Instant, Vec<PublicKey>)>,
    tried: Option<Instant>,
}

impl Issuer {
    pub fn new(settings: IssuerSettings) -> Result<Self, String> {
        settings.check_who_may_call()?;
        let http = settings
            .ca_file
            .as_deref()
            .map_or(Ok(Http::default()), trusting)?;
        let issuer = Self {
            settings,
            http,
            known: Mutex::default(),
            turn: Default::default(),
        };
        match issuer.settings.jwks_url.clone().or(issuer.discovery_url()) {
            _ if issuer.settings.audience.is_empty() => {
                Err("`audience` is empty; give the `aud` of tokens for Muster".into())
            }
            Some(url) if is_confidential(&url) => Ok(issuer),
            _ => Err(
                "`jwks_url`, or else `issuer`, must be an https URL, or one on this machine".into(),
            ),
        }
    }

    pub(crate) fn discovery_url(&self) -> Option<Url> {
        let url = format!(
            "{}/.well-known/openid-configuration",
            self.settings.issuer.trim_end_matches('/')
        );
        url.parse().ok().filter(is_confidential)
    }

    async fn get(&self, url: &Url) -> Result<String, String> {
        match self
            .http
            .fetch_document(url, None, &Proof::default())
            .await
            .map_err(|error| format!("{url}: {error}"))?
        {
            (200, body) => Ok(String::from_utf8_lossy(&body).into_owned()),
            (status, _) => Err(format!("{url}: HTTP {status}")),
        }
    }

    async fn fetch_keys(&self) -> Result<Vec<PublicKey>, String> {
        let mut url = self.settings.jwks_url.clone();
        if let Some(discovery) = self.discovery_url().filter(|_| url.is_none()) {
            let found: Value = self.get(&discovery).await?.parse().unwrap_or_default();
            if found["issuer"] != self.settings.issuer {
                return Err(format!(
                    "{discovery} names the issuer {}; make `issuer` exactly that",
                    clip(&found["issuer"].to_string(), 200)
                ));
            }
            url = found["jwks_uri"]
                .as_str()
                .and_then(|url| url.parse().ok())
                .filter(is_confidential);
        }
        let url = url.ok_or("it names no `jwks_uri` with https; set `jwks_url`")?;
        PublicKey::read_all(&self.get(&url).await?).map_err(|why| format!("{url}: {why}"))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if it has no keys as recent as that.
    fn keys_within(&self, age: Duration, header: &Header) -> Option<Vec<DecodingKey>> {
        let known = self.known();
        let (_, keys) = known.keys.as_ref().filter(|(at, _)| at.elapsed() < age)?;
        Some(
            keys.iter()
                .filter_map(|key| key.decoding_key_for(header))
                .collect(),
        )
    }

    async fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>, Failure> {
        let fitting = |age| {
            self.keys_within(age, header)
                .filter(|keys| !keys.is_empty())
        };
        if let Some(keys) = fitting(FRESH) {
            return Ok(keys);
        }
        // An issuer that hangs holds up one request, and not all those that older keys will do for.
        let _turn = match (self.turn.try_lock(), fitting(STALE)) {
            (Ok(turn), _) => turn,
            (Err(_), Some(keys)) => return Ok(keys),
            (Err(_), None) => self.turn.lock().await,
        };
        if self.known().tried.is_none_or(|at| at.elapsed() >= REST) {
            self.known().tried = Some(Instant::now());
            match self.fetch_keys().await {
                Ok(keys) => self.known().keys = Some((Instant::now(), keys)),
                Err(why) => {
                    tracing::warn!("cannot fetch the keys of {}: {why}", self.settings.issuer)
                }
            }
            self.known().tried = Some(Instant::now());
        }
        let missing = || {
            Code::Unavailable
                .because("the keys of the token's issuer cannot be fetched; the log says why")
        };
        self.keys_within(STALE, header).ok_or_else(missing)
    }

    async fn verify(&self, token: &str, header: &Header) -> Result<Principal, Failure> {
        let IssuerSettings {
            issuer,
            audience,
            roles_claim,
            plans,
            rate,
            max_concurrent,
            ..
        } = &self.settings;
        let mut rules = Validation::new(header.alg);
        (rules.leeway, rules.validate_nbf) = (LEEWAY_SECONDS, true);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        rules.set_issuer(&[issuer]);
        rules.set_audience(&[audience]);
        let mut outcomes = self
            .keys_for(header)
            .await?
            .into_iter()
            .map(|key| jsonwebtoken::decode::<Value>(token, &key, &rules));
        let outcome = outcomes.find(|outcome| {
            !outcome
                .as_ref()
                .is_err_and(|error| *error.kind() == ErrorKind::InvalidSignature)
        });
        let claims = outcome
            .ok_or_else(|| refuse("no key of its issuer has signed it"))?
            .map_err(|error| match error.kind() {
                ErrorKind::ExpiredSignature => refuse("it has expired"),
                ErrorKind::ImmatureSignature => refuse("it is not valid yet"),
                ErrorKind::InvalidAudience => refuse("it is for another audience"),
                ErrorKind::MissingRequiredClaim(name) => refuse(&format!("it has no `{name}`")),
                _ => refuse("it cannot be read"),
            })?
            .claims;

        let is_plain = |subject: &&str| {
            (1..=MAX_SUBJECT_BYTES).contains(&subject.len()) && !subject.contains(char::is_control)
        };
        let subject = claims["sub"]
            .as_str()
            .filter(is_plain)
            .ok_or_else(|| refuse("its `sub` is empty, or too long"))?;
        let held = roles_claim.as_ref().and_then(|name| claim(&claims, name));
        let listed = held
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let roles = listed.chain(
            held.and_then(Value::as_str)
                .into_iter()
                .flat_map(str::split_whitespace),
        );
        let grant = Grant {
            roles: roles.filter_map(|role| role.parse().ok()).collect(),
            plans: plans.clone(),
            rate: rate.clone(),
            max_concurrent: *max_concurrent,
            ..Grant::default()
        };
        if !self.settings.admits(subject, &grant.roles, &claims) {
            return Err(refuse(
                "its subject is not one that may call this coordinator",
            ));
        }
        Ok(Principal::new(
            Caller::Subject(format!("{issuer}#{subject}").into()),
            grant,
        ))
    }
}

fn refuse(why: &str) -> Failure {
    Code::Unauthorized.because(format!("the token is refused: {why}"))
}

pub(crate) async fn verify(issuers: &[Issuer], token: &str) -> Result<Principal, Failure> {
    // Nothing is believed yet. This only picks the issuer whose keys must have signed it.
    let claims = jsonwebtoken::dangerous::insecure_decode_claims::<Value>(token)
        .map_err(|_| refuse("it is neither a key nor a JWT"))?;
    let header = jsonwebtoken::decode_header(token)
        .map_err(|_| refuse("its algorithm is not one that is accepted"))?;
    let mut outcome = Err(refuse("its issuer is not one that this coordinator trusts"));
    for issuer in issuers
        .iter()
        .filter(|issuer| claims["iss"] == issuer.settings.issuer)
    {
        outcome = issuer.verify(token, &header).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// The plans that a subject with these roles may run now; none stands for all. `None` if no table would admit it.
///
/// Its other claims are not stored, so a table that asks for claims is taken to admit it.
pub(crate) fn plans_for(
    issuers: &[Issuer],
    caller: &Caller,
    roles: &[Role],
) -> Option<Vec<PlanName>> {
    let admits = |table: &&IssuerSettings| {
        let subject = caller
            .as_str()
            .strip_prefix(&table.issuer)
            .and_then(|rest| rest.strip_prefix('#'));
        subject.is_some_and(|subject| table.names(subject, roles))
    };
    let lists: Vec<_> = issuers
        .iter()
        .map(|issuer| &issuer.settings)
        .filter(admits)
        .map(|its| &its.plans[..])
        .collect();
    let is_unlimited = lists.iter().any(|plans| plans.is_empty());
    (!lists.is_empty()).then(|| {
        if is_unlimited {
            Vec::new()
        } else {
            lists.concat()
        }
    })
}

impl<'a> AuthOps<'a> {
    /// From now on, callers must authenticate, if there are any of these.
    pub fn trust(self, issuers: Vec<Issuer>) {
        self.service.issuers.get_or_init(|| issuers);
    }

    /// Says in the log what is wrong with their settings, before any caller has to find out.
    pub async fn check_issuers(self) {
        for issuer in self.issuers() {
            let (name, catalogue) = (&issuer.settings.issuer, self.runtime.registry.catalogue());
            for plan in issuer
                .settings
                .plans
                .iter()
                .filter(|plan| !catalogue.plans.contains_key(*plan))
            {
                tracing::warn!(
                    "callers from {name} may run `{plan}`, but no plan is stored as that yet"
                );
            }
            let _ = issuer.keys_for(&Header::default()).await;
        }
    }

    pub fn issuers(self) -> &'a [Issuer] {
        self.service.issuers.get().map_or(&[], Vec::as_slice)
    }
}
