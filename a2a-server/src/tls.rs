//! TLS for a listener.

use std::sync::Arc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::{self, RootCertStore, ServerConfig};

/// A server's certificate and key. It offers TLS 1.2 and 1.3, with HTTP/1.1 and with HTTP/2, which
/// gRPC needs.
#[derive(Clone)]
pub struct Tls {
    pub(crate) acceptor: TlsAcceptor,
}

/// Why TLS cannot be set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// The certificate chain cannot be read.
    #[error("it holds no certificate in PEM")]
    Chain,
    /// The first certificate cannot be used.
    #[error("its certificate cannot be used; it must be X.509 version 3, with a subjectAltName")]
    Certificate,
    /// The private key cannot be read.
    #[error("it holds no private key in PEM, or only one with a passphrase")]
    Key,
    /// The private key does not match the first certificate.
    #[error("it is not the key of the first certificate ({0})")]
    Mismatch(String),
    /// The authorities for client certificates cannot be read.
    #[error("it holds no certificate of an authority in PEM")]
    Clients,
}

impl Tls {
    /// Takes the server's certificate chain and its private key, both in PEM.
    ///
    /// `clients` holds certificate authorities, also in PEM. If it is given, a client may connect
    /// only with a certificate that one of them issued.
    pub fn new(chain: &str, key: &str, clients: Option<&str>) -> Result<Self, TlsError> {
        let chain = parse_certificates(chain).ok_or(TlsError::Chain)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| TlsError::Key)?;
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = match clients {
            Some(authorities) => client_verifier(authorities, Arc::clone(&provider))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(config_error)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(config_error)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self {
            acceptor: Arc::new(config).into(),
        })
    }
}

/// `None` if the text holds no certificate, or one that is not valid PEM.
fn parse_certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .ok()?;
    (!certificates.is_empty()).then_some(certificates)
}

fn client_verifier(
    authorities: &str,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(parse_certificates(authorities).unwrap_or_default());
    WebPkiClientVerifier::builder_with_provider(roots.into(), provider)
        .build()
        .map_err(|_| TlsError::Clients)
}

fn config_error(error: rustls::Error) -> TlsError {
    match error {
        rustls::Error::InvalidCertificate(_) => TlsError::Certificate,
        other => TlsError::Mismatch(other.to_string()),
    }
}
