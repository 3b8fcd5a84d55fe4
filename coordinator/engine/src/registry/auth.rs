//! Turns an agent's [`Credentials`] into what goes with each request.

use super::credentials::KeyPlace;
use super::oauth::{Tokens, basic};
use super::{Credentials, Identity, read_file};
use a2a_client::{CallError, HeaderName, Http, Proof};
use axum::http::header::{AUTHORIZATION, COOKIE};
use futures::future::BoxFuture;
use muster_base::{AgentName, Caller, Role, TaskId};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;
use url::Url;

const CALLER_HEADER: HeaderName = HeaderName::from_static("muster-caller");
const ASSERTION_SECONDS: i64 = 60;

/// Clones share their tokens and connections.
#[derive(Clone, Debug)]
pub struct Access {
    shared: Arc<Shared>,
    behalf: Behalf,
}

/// For whom a call is made.
#[derive(Clone, Debug)]
pub(crate) struct Behalf {
    pub caller: Caller,
    pub roles: BTreeSet<Role>,
    pub task: Option<TaskId>,
}

#[derive(Debug)]
struct Shared {
    credentials: Credentials,
    /// The agent's name and endpoint. An assertion needs it, and `card check` has none.
    audience: Option<(Arc<Identity>, Vec<String>)>,
    tokens: Tokens,
    tls: Mutex<Option<Tls>>,
}

/// Connections that were set up from files as they were at these times.
#[derive(Clone, Debug)]
struct Tls {
    stamps: [Option<SystemTime>; 3],
    /// With the private authorities alone, and with the certificate too.
    trusting: Http,
    showing: Http,
}

impl Access {
    pub fn new(
        credentials: Credentials,
        agent: Option<(&Arc<Identity>, &AgentName, Option<&Url>)>,
    ) -> Self {
        let audience = agent.map(|(identity, name, endpoint)| {
            (
                Arc::clone(identity),
                endpoint
                    .map(Url::to_string)
                    .into_iter()
                    .chain([name.to_string()])
                    .collect(),
            )
        });
        let shared = Shared {
            credentials,
            audience,
            tokens: Tokens::default(),
            tls: Mutex::default(),
        };
        Self {
            shared: shared.into(),
            behalf: Behalf {
                caller: Caller::Muster,
                roles: BTreeSet::new(),
                task: None,
            },
        }
    }

    pub(crate) fn on_behalf(&self, behalf: Behalf) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            behalf,
        }
    }

    /// Itself, unless there is nothing to it.
    pub fn if_any(&self) -> Option<&Self> {
        Some(self).filter(|_| self.shared.credentials != Credentials::default())
    }

    /// Reads every secret and file that it names, and contacts nothing.
    pub fn check(&self) -> Result<(), String> {
        self.shared.credentials.check()?;
        self.shared.tls().map(drop)
    }

    async fn proof(&self, to: &Url) -> Result<Proof, CallError> {
        let fail = |why| CallError::NoCredentials {
            why,
            is_passing: false,
        };
        let (
            Shared {
                credentials,
                tokens,
                ..
            },
            tls,
        ) = (&*self.shared, self.shared.tls().map_err(fail)?);
        let has_tls = credentials.ca_file.is_some() || credentials.client_cert.is_some();
        if !credentials.may_go_to(to) {
            return Ok(Proof::default().over(tls.trusting));
        }
        let mut proof = if has_tls {
            Proof::default().over(tls.showing)
        } else {
            Proof::default()
        };
        let unfit = || fail("a secret holds characters that a header cannot".into());
        let [bearer, key, password, oauth] = credentials.secrets();
        if let Some(token) = bearer {
            proof = proof
                .with_header(
                    AUTHORIZATION,
                    "Bearer ",
                    token.read().map_err(fail)?.trim_start_matches("Bearer "),
                )
                .ok_or_else(unfit)?;
        }
        if let Some((user, password)) = credentials.basic_user.as_ref().zip(password) {
            proof = basic(proof, user, &password.read().map_err(fail)?).ok_or_else(unfit)?;
        }
        if oauth.is_some() {
            let (token, earlier) = tokens.get(&tls.trusting, credentials).await?;
            proof = earlier
                .iter()
                .fold(proof, |proof, earlier| proof.hiding(&earlier.0));
            proof = proof
                .with_header(AUTHORIZATION, "Bearer ", &token.0)
                .ok_or_else(unfit)?;
        }
        if let Some(key) = key {
            let (name, key) = (credentials.api_key_name(), key.read().map_err(fail)?);
            let with_key = match credentials.api_key_in.unwrap_or(KeyPlace::Header) {
                KeyPlace::Header => name
                    .parse()
                    .ok()
                    .and_then(|name| proof.with_header(name, "", &key)),
                KeyPlace::Cookie => proof.with_header(COOKIE, &format!("{name}="), &key),
                KeyPlace::Query => Some(proof.with_query(name, &key)),
            };
            proof = with_key.ok_or_else(unfit)?;
        }
        if credentials.assert_caller {
            let token = self.assertion().map_err(fail)?;
            if proof.authorization().is_none() {
                proof = proof
                    .with_header(AUTHORIZATION, "Bearer ", &token)
                    .ok_or_else(unfit)?;
            }
            proof = proof
                .with_header(CALLER_HEADER, "", &token)
                .ok_or_else(unfit)?;
        }
        Ok(proof)
    }

    fn assertion(&self) -> Result<String, String> {
        let (identity, audience) = self
            .shared
            .audience
            .as_ref()
            .ok_or("`--assert-caller` works only in `agents add`")?;
        let (
            Behalf {
                caller,
                roles,
                task,
            },
            now,
        ) = (&self.behalf, jiff::Timestamp::now().as_second());
        let mut claims = json!({
            "iss": identity.issuer()?, "aud": audience, "sub": caller, "roles": roles,
            "iat": now, "exp": now + ASSERTION_SECONDS, "jti": uuid::Uuid::new_v4(),
        });
        task.iter().for_each(|task| claims["task"] = json!(task));
        identity
            .key()?
            .token(&claims)
            .map_err(|error| error.to_string())
    }
}

impl Shared {
    /// A certificate that is renewed in place is used from the next request on.
    fn tls(&self) -> Result<Tls, String> {
        let Credentials {
            ca_file,
            client_cert,
            client_key,
            ..
        } = &self.credentials;
        let stamps = [ca_file, client_cert, client_key]
            .map(|file| file.as_ref()?.metadata().ok()?.modified().ok());
        let mut known = self.tls.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = known.as_ref().filter(|known| known.stamps == stamps) {
            return Ok(known.clone());
        }
        let trusting = ca_file.as_deref().map_or(Ok(Http::default()), trusting)?;
        let showing = client_cert.as_ref().map_or(Ok(trusting.clone()), |chain| {
            let pem =
                [read_file(chain)?, client_key.as_deref().map(read_file).transpose()?.unwrap_or_default()].join("\n");
            trusting.clone().showing(pem.as_bytes()).map_err(|why| {
                format!(
                    "{} and `--client-key` must hold a certificate and its key in PEM, with no passphrase: {why}",
                    chain.display()
                )
            })
        })?;
        Ok(known
            .insert(Tls {
                stamps,
                trusting,
                showing,
            })
            .clone())
    }
}

/// Connections that trust the authorities in this file, and no others.
pub fn trusting(file: &Path) -> Result<Http, String> {
    let http = Http::default().trusting(read_file(file)?.as_bytes());
    http.map_err(|_| format!("{} holds no certificate in PEM", file.display()))
}

impl a2a_client::Credentials for Access {
    fn present<'a>(&'a self, to: &'a Url) -> BoxFuture<'a, Result<Proof, CallError>> {
        Box::pin(self.proof(to))
    }

    fn renew(&self, refused: &Proof) -> bool {
        let token = refused
            .authorization()
            .and_then(|value| value.strip_prefix("Bearer "));
        token.is_some_and(|token| self.shared.tokens.give_up(token))
    }
}
