//! Whom connections trust, and the little that calls and discovery share.

use crate::pool::{Destination, HttpVersion, Pools};
use crate::{CallError, Proof};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use reqwest::Body;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap};
use rustls_platform_verifier::BuilderVerifierExt;
use std::sync::Arc;
use std::time::Duration;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};
use url::Url;

pub(crate) const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// A pool of connections, cheap to clone and meant to be shared.
///
/// It honours `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, except for plain HTTP to this machine.
#[derive(Clone, Debug, Default)]
pub struct Http {
    pools: Arc<Pools>,
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<SingleCertAndKey>>,
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .map_err(|error| causes(&error))?;
    if all.is_empty() {
        Err("it holds no certificate in PEM".into())
    } else {
        Ok(all)
    }
}

impl Http {
    /// A new pool, which trusts the authorities in `pem` in place of the system's. There must be one at least.
    pub fn trusting(self, pem: &[u8]) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        certificates(pem)?
            .into_iter()
            .try_for_each(|one| roots.add(one))
            .map_err(|error| causes(&error))?;
        Ok(Self {
            pools: Arc::default(),
            roots: Some(roots.into()),
            ..self
        })
    }

    /// A new pool, which shows a certificate to servers that ask. `pem` holds its chain and its key.
    pub fn showing(self, pem: &[u8]) -> Result<Self, String> {
        let key = PrivateKeyDer::pem_slice_iter(pem)
            .flatten()
            .last()
            .ok_or("it holds no private key in PEM")?;
        let own = CertifiedKey::from_der(certificates(pem)?, key, &default_provider());
        let identity = SingleCertAndKey::from(own.map_err(|error| causes(&error))?);
        Ok(Self {
            pools: Arc::default(),
            identity: Some(identity.into()),
            ..self
        })
    }

    /// Gets a small document, or posts a form for one, as OAuth and OpenID Connect do. Gives the status and the body.
    #[doc(hidden)]
    pub async fn fetch(
        &self,
        url: &Url,
        form: Option<&[(&str, &str)]>,
        proof: &Proof,
    ) -> Result<(u16, Vec<u8>), CallError> {
        let pool = proof.http_or(self).pool(url, HttpVersion::Http1)?;
        let request = match form {
            None => pool.get(url.clone()),
            Some(fields) => pool
                .post(url.clone())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(
                    url::form_urlencoded::Serializer::new(String::new())
                        .extend_pairs(fields)
                        .finish(),
                ),
        };
        let mut request = request
            .timeout(FETCH_TIMEOUT)
            .header(ACCEPT, "application/json")
            .build()?;
        proof.apply(&mut request);
        let response = pool.execute(request).await?;
        Ok((
            response.status().as_u16(),
            proof
                .secrets
                .redact(read_body(response, crate::MAX_CARD_BYTES).await?),
        ))
    }

    /// Posts JSON to a server that does not speak A2A. Gives the status, the headers and the body. It has no time limit.
    #[doc(hidden)]
    pub async fn post(
        &self,
        url: &Url,
        headers: &[(&str, &str)],
        json: String,
        proof: &Proof,
    ) -> Result<(u16, HeaderMap, Vec<u8>), CallError> {
        let (pool, url, own) = self.prepare(url, proof)?;
        let request = pool
            .post(url)
            .headers(own)
            .header(CONTENT_TYPE, "application/json")
            .body(json);
        let response = headers
            .iter()
            .fold(request, |request, (name, value)| {
                request.header(*name, *value)
            })
            .send()
            .await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok((
            status,
            headers,
            proof
                .secrets
                .redact(read_body(response, a2a_types::MAX_BODY_BYTES).await?),
        ))
    }

    /// The connections, the URL and the headers that a request with this proof needs, for another library to make it.
    #[doc(hidden)]
    pub fn prepare(
        &self,
        url: &Url,
        proof: &Proof,
    ) -> Result<(reqwest::Client, Url, HeaderMap), CallError> {
        let mut request = reqwest::Request::new(reqwest::Method::POST, url.clone());
        proof.apply(&mut request);
        Ok((
            proof.http_or(self).pool(url, HttpVersion::Http1)?,
            request.url().clone(),
            request.headers().clone(),
        ))
    }

    pub(crate) fn pool(
        &self,
        url: &Url,
        version: HttpVersion,
    ) -> Result<reqwest::Client, CallError> {
        let destination = Destination::of(url);
        self.pools
            .get_or_build(destination, version, || self.tls(destination))
            .map_err(CallError::Unreachable)
    }

    /// Plain HTTP to this machine must work where the system has no roots.
    fn tls(&self, destination: Destination) -> Result<ClientConfig, rustls::Error> {
        let builder = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        let builder = match &self.roots {
            Some(roots) => builder.with_root_certificates(Arc::clone(roots)),
            None if destination == Destination::PlainLoopback => {
                builder.with_root_certificates(RootCertStore::empty())
            }
            None => builder.with_platform_verifier()?,
        };
        Ok(match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        })
    }
}

/// The innermost cause, which says what happened. The outer ones add only the URL, whose query may be a secret.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    const MENDS: [(&str, &str); 6] = [
        (
            "UnknownIssuer",
            "the certificate's authority is not trusted; name it with `--ca-file` or SSL_CERT_FILE",
        ),
        (
            "UnsupportedCertVersion",
            "the certificate is X.509 version 1; issue it again with a subjectAltName",
        ),
        (
            "CaUsedAsEndEntity",
            "the certificate is an authority's; issue it again with basicConstraints=CA:FALSE",
        ),
        ("KeyMismatch", "the key is not that of the certificate"),
        (
            "InvalidContentType",
            "the server does not speak TLS; try http://",
        ),
        (
            "invalid HTTP version parsed",
            "the server does not speak plain HTTP; try https://",
        ),
    ];
    let cause = std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    MENDS
        .iter()
        .find(|(sign, _)| cause.contains(sign))
        .map_or(cause, |(sign, mend)| format!("{mend} ({sign})"))
}

/// Reads a whole body, giving up as soon as it is known to pass `limit`.
#[doc(hidden)]
pub async fn read_body(body: impl Into<Body>, limit: usize) -> Result<Vec<u8>, CallError> {
    let (mut body, mut whole) = (body.into(), Vec::new());
    if body.size_hint().lower() > limit as u64 {
        return Err(CallError::TooLarge { limit });
    }
    while let Some(frame) = body.frame().await {
        let chunk = frame
            .map_err(|error| CallError::Cut(causes(&error)))?
            .into_data()
            .unwrap_or_default();
        if whole.len() + chunk.len() > limit {
            return Err(CallError::TooLarge { limit });
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole)
}
