//! TLS for a listener.

use std::sync::Arc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

/// A server's certificate and key. It speaks TLS 1.2 and 1.3, with HTTP/1 and the HTTP/2 that gRPC needs.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

/// Why TLS cannot be set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// The chain cannot be read.
    #[error("it holds no certificate in PEM")]
    Chain,
    /// The first certificate cannot be used.
    #[error("its certificate cannot be used; it must be X.509 version 3, with a subjectAltName")]
    Certificate,
    /// The key cannot be read.
    #[error("it holds no private key in PEM, or only one with a passphrase")]
    Key,
    /// The key does not go with the chain.
    #[error("it is not the key of the first certificate ({0})")]
    Mismatch(String),
    /// The clients' authorities cannot be read.
    #[error("it holds no certificate of an authority in PEM")]
    Clients,
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|all| !all.is_empty())
}

impl Tls {
    /// All are in PEM. With `clients`, only one with a certificate from those authorities may connect.
    pub fn new(chain: &str, key: &str, clients: Option<&str>) -> Result<Self, TlsError> {
        let chain = certificates(chain).ok_or(TlsError::Chain)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| TlsError::Key)?;
        let provider = Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider());
        let verifier = match clients {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem).unwrap_or_default());
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                    .build()
                    .map_err(|_| TlsError::Clients)?
            }
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder
                    .with_client_cert_verifier(verifier)
                    .with_single_cert(chain, key)
            });
        let mut config = config.map_err(|error| match error {
            tokio_rustls::rustls::Error::InvalidCertificate(_) => TlsError::Certificate,
            other => TlsError::Mismatch(other.to_string()),
        })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }
}
