//! Parses a `postgres://` URL into the hosts of a database and the TLS settings for reaching them.

use super::error::describe;
use super::pool::{ConnectionManager, PgPool};
use crate::{LedgerError, LedgerResult};
use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use tokio_postgres::config::{Config, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

/// The URL's options that Muster handles itself. The driver would refuse some of them, and give
/// `sslmode` another meaning.
const TLS_OPTION_NAMES: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// The values of those options, by name.
type TlsOptions = BTreeMap<String, String>;

/// The address of a PostgreSQL database, with its credentials. It is displayed without them.
#[derive(Clone)]
pub struct Database {
    manager: ConnectionManager,
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.manager.hosts.iter().map(host_and_port).collect();
        let config = &self.manager.hosts[0];
        // By default, PostgreSQL takes the user's name as the database's.
        let name = config.get_dbname().or(config.get_user());
        write!(
            f,
            "postgres://{}/{}",
            hosts.join(","),
            name.unwrap_or_default()
        )
    }
}

/// For a configuration that has one host.
fn host_and_port(config: &Config) -> String {
    let port = config.get_ports()[0];
    match &config.get_hosts()[0] {
        Host::Tcp(name) => format!("{name}:{port}"),
        Host::Unix(folder) => format!("{}:{port}", folder.display()),
    }
}

impl Database {
    /// `password` is used if the URL has none. An error never quotes the URL, which may hold one.
    pub fn parse(url: &str, password: Option<String>) -> Result<Self, String> {
        let url = url.trim();
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
            return Err("it must be a URL such as postgres://USER@HOST/DATABASE".into());
        }
        if has_unencoded_password(base, query) {
            return Err("its password must be percent-encoded, or given in PGPASSWORD".into());
        }

        let (tls_options, other_options) = split_off_tls_options(query);
        let mut config: Config = format!("{base}?{other_options}")
            .parse()
            .map_err(|error| describe(&error))?;
        if config.get_hosts().is_empty() {
            return Err("it names no host; for a socket, add `?host=/var/run/postgresql`".into());
        }
        let ssl_mode = choose_ssl_mode(&tls_options, &config)?;
        config.ssl_mode(ssl_mode);
        if config.get_password().is_none()
            && let Some(password) = password
        {
            config.password(password);
        }

        let tls = MakeRustlsConnect::new(tls_config(&tls_options, ssl_mode)?);
        Ok(Self {
            manager: ConnectionManager::new(&config, tls),
        })
    }

    /// A new pool of up to `size` connections, which it opens as they are needed.
    pub(crate) fn pool(&self, size: usize) -> LedgerResult<PgPool> {
        PgPool::builder(self.manager.clone())
            .max_size(size)
            .build()
            .map_err(|error| LedgerError::Store(error.to_string()))
    }
}

/// Whether the password seems to hold a raw `@` or `?`. A part of it would then be taken for a host
/// or an option, and could be shown in an error.
fn has_unencoded_password(base: &str, query: &str) -> bool {
    let first_option_name = query.split('=').next().unwrap_or_default();
    match base.matches('@').count() {
        // As in `postgres://user:pass?word@host`.
        0 => first_option_name.contains('@'),
        1 => false,
        // As in `postgres://user:pass@word@host`.
        _ => true,
    }
}

/// Returns the TLS options, decoded, and the rest of the query as it was.
fn split_off_tls_options(query: &str) -> (TlsOptions, String) {
    let (tls_pairs, other_pairs): (Vec<_>, Vec<_>) = query.split('&').partition(|pair| {
        pair.split_once('=')
            .is_some_and(|(name, _)| TLS_OPTION_NAMES.contains(&name))
    });
    let tls_options = url::form_urlencoded::parse(tls_pairs.join("&").as_bytes())
        .into_owned()
        .collect();
    (tls_options, other_pairs.join("&"))
}

/// TLS is either off, or required with the certificate and its name verified.
fn choose_ssl_mode(options: &TlsOptions, config: &Config) -> Result<SslMode, String> {
    match options.get("sslmode").map(String::as_str) {
        None if options.is_empty() && is_local(config) => Ok(SslMode::Disable),
        Some("disable") => Ok(SslMode::Disable),
        None | Some("require" | "verify-ca" | "verify-full") => Ok(SslMode::Require),
        Some(_) => Err(
            "`sslmode` must be `verify-full` or `disable`; Muster never falls back to plain text"
                .into(),
        ),
    }
}

/// Whether every host is on this machine.
fn is_local(config: &Config) -> bool {
    let is_local_host = |host: &Host| match host {
        Host::Tcp(name) if name == "localhost" => true,
        Host::Tcp(name) => name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local_host)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn tls_config(options: &TlsOptions, ssl_mode: SslMode) -> Result<ClientConfig, String> {
    let mut roots = RootCertStore::empty();
    if ssl_mode != SslMode::Disable {
        let certificates = match options.get("sslrootcert").map(String::as_str) {
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(file) => read_certificates(file)?,
        };
        roots.add_parsable_certificates(certificates);
    }
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);

    let Some(certificate_file) = options.get("sslcert") else {
        return Ok(builder.with_no_client_auth());
    };
    // The key may be in the same file as the certificate.
    let key_file = options.get("sslkey").unwrap_or(certificate_file);
    let key = PrivateKeyDer::from_pem_slice(read_text(key_file)?.as_bytes())
        .map_err(|error| format!("{key_file}: {error}; `sslkey` names the key"))?;
    builder
        .with_client_auth_cert(read_certificates(certificate_file)?, key)
        .map_err(|error| format!("{key_file}: {error}"))
}

/// Reads UTF-8, or the encoding that the file's byte order mark names.
fn read_text(file: &str) -> Result<String, String> {
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

fn read_certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_slice_iter(read_text(file)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| format!("{file}: {error}"))?;
    if certificates.is_empty() {
        return Err(format!("{file} holds no certificate in PEM"));
    }
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_the_default_unless_every_host_is_local() {
        let mode = |url| {
            Database::parse(url, None).map(|database| database.manager.hosts[0].get_ssl_mode())
        };
        for url in [
            "postgres://u@127.0.0.1/d",
            "postgres://u@/d?host=/run",
            "postgres://db.invalid/d?sslmode=disable",
        ] {
            assert_eq!(mode(url), Ok(SslMode::Disable), "{url}");
        }
        for url in [
            "postgres://localhost,db.invalid/d",
            "postgresql://localhost/d?connect_timeout=1&sslmode=verify-full",
        ] {
            assert_eq!(mode(url), Ok(SslMode::Require), "{url}");
        }
    }

    #[test]
    fn no_password_is_shown() {
        let database = Database::parse("postgres://u:hush@a.invalid:1,b.invalid/d", None).unwrap();
        assert_eq!(
            database.to_string(),
            "postgres://a.invalid:1,b.invalid:5432/d"
        );
        for wrong in [
            "mysql://u:hush@h/d",
            "postgres://u:x@hush@h/d",
            "postgres://u:x?hush@h/d",
            "postgres://u:hush@h/d?sslmode=prefer",
            "postgres://u:hush@h:x/d",
        ] {
            assert!(
                Database::parse(wrong, None).is_err_and(|why| !why.contains("hush")),
                "{wrong}"
            );
        }
    }
}
