//! What shows an agent who is calling.

use crate::{CallError, Http};
use a2a_types::Secret;
use futures::future::BoxFuture;
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION};
use std::fmt::Debug;
use url::Url;

/// A source of proofs. It is asked before each request, so it may read files, or fetch and keep tokens.
pub trait Credentials: Debug + Send + Sync {
    /// What to send with a request to this address. It is for the source to refuse one that it is not meant for.
    fn present<'a>(&'a self, to: &'a Url) -> BoxFuture<'a, Result<Proof, CallError>>;

    /// The proof has met a 401. If this says that the next one will be another, the request is made once more.
    fn renew(&self, _refused: &Proof) -> bool {
        false
    }
}

/// What goes with one request. Its secrets are kept out of `Debug` output, and out of replies that quote them.
#[derive(Clone, Debug, Default)]
pub struct Proof {
    headers: HeaderMap,
    query: Vec<(String, Secret)>,
    pub(crate) secrets: Secrets,
    pub(crate) http: Option<Http>,
}

impl Proof {
    /// Adds a header whose value is `prefix` and then `secret`. `None` if a header cannot hold that.
    pub fn with_header(mut self, name: HeaderName, prefix: &str, secret: &str) -> Option<Self> {
        let mut value = HeaderValue::try_from(format!("{prefix}{secret}")).ok()?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Some(self.hiding(secret))
    }

    /// Adds a parameter to the query.
    #[must_use]
    pub fn with_query(mut self, name: &str, secret: &str) -> Self {
        self.query.push((name.into(), Secret(secret.into())));
        self.hiding(secret)
            .hiding(&url::form_urlencoded::byte_serialize(secret.as_bytes()).collect::<String>())
    }

    /// Takes this text out of the reply too.
    #[must_use]
    pub fn hiding(mut self, secret: &str) -> Self {
        self.secrets.add(secret);
        self
    }

    /// Sends the request over these connections, which may have a certificate or roots of their own.
    #[must_use]
    pub fn over(self, http: Http) -> Self {
        Self {
            http: Some(http),
            ..self
        }
    }

    /// The text without the proof's secrets.
    pub fn redact(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.secrets.redact(text.into())).into_owned()
    }

    /// The value of its `Authorization` header.
    pub fn authorization(&self) -> Option<&str> {
        self.headers.get(AUTHORIZATION)?.to_str().ok()
    }

    pub(crate) fn http_or<'a>(&'a self, usual: &'a Http) -> &'a Http {
        self.http.as_ref().unwrap_or(usual)
    }

    pub(crate) fn apply(&self, request: &mut Request) {
        request.headers_mut().extend(self.headers.clone());
        for (name, Secret(value)) in &self.query {
            request.url_mut().query_pairs_mut().append_pair(name, value);
        }
    }
}

/// A bearer token that never changes. It goes to whatever address it is asked for.
#[derive(Clone, Debug)]
pub struct Bearer(Proof);

impl Bearer {
    /// `None` if the token is empty, or holds characters that a header cannot.
    pub fn new(token: &str) -> Option<Self> {
        let token = Some(token.trim()).filter(|token| !token.is_empty())?;
        Proof::default()
            .with_header(AUTHORIZATION, "Bearer ", token)
            .map(Self)
    }
}

impl Credentials for Bearer {
    fn present<'a>(&'a self, _: &'a Url) -> BoxFuture<'a, Result<Proof, CallError>> {
        Box::pin(std::future::ready(Ok(self.0.clone())))
    }
}

/// What is taken out of replies, so that it reaches no log or store.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets(Vec<Secret>);

impl Secrets {
    /// One of under eight characters is passed over, since it could be an ordinary word.
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() >= 8 {
            let quoted = serde_json::Value::from(secret).to_string();
            let in_json = &quoted[1..quoted.len() - 1];
            self.0.extend(
                [
                    secret.to_owned(),
                    in_json.to_owned(),
                    in_json.replace('/', "\\/"),
                ]
                .map(Secret),
            );
            self.0.dedup();
        }
    }

    pub(crate) fn and(&self, others: &Self) -> Self {
        Self([&self.0[..], &others.0].concat())
    }

    pub(crate) fn redact(&self, reply: Vec<u8>) -> Vec<u8> {
        self.0.iter().fold(
            reply,
            |reply, Secret(secret)| match String::from_utf8_lossy(&reply) {
                text if text.contains(secret) => text.replace(secret, "[redacted]").into(),
                _ => reply,
            },
        )
    }

    /// That is the one header which errors quote.
    pub(crate) fn redact_location(&self, headers: &mut HeaderMap) {
        let clean = headers
            .remove(LOCATION)
            .and_then(|place| self.redact(place.as_bytes().into()).try_into().ok());
        headers.extend(clean.map(|place: HeaderValue| (LOCATION, place)));
    }
}
