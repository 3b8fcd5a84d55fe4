//! Where the database is, and how it is reached, from a `postgres://` URL.

use super::connect::{Dialer, Pool};
use crate::LedgerError;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use tokio_postgres::config::{Config, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
/// It is shown without its user and password.
#[derive(Clone)]
pub struct Database(Dialer);

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = |one: &Config| match (&one.get_hosts()[0], one.get_ports()[0]) {
            (Host::Tcp(name), port) => format!("{name}:{port}"),
            (Host::Unix(folder), port) => format!("{}:{port}", folder.display()),
        };
        let (places, config) = (
            self.0.hosts.iter().map(place).collect::<Vec<_>>(),
            &self.0.hosts[0],
        );
        write!(
            f,
            "postgres://{}/{}",
            places.join(","),
            config
                .get_dbname()
                .or(config.get_user())
                .unwrap_or_default()
        )
    }
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost"
                || name
                    .parse::<IpAddr>()
                    .is_ok_and(|address| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

impl Database {
    /// `password` serves if the URL has none. An error never quotes the URL.
    pub fn parse(url: &str, password: Option<String>) -> Result<Self, String> {
        let (place, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        if !["postgres://", "postgresql://"]
            .iter()
            .any(|scheme| place.starts_with(scheme))
        {
            return Err("it must be a URL such as postgres://USER@HOST/DATABASE".into());
        } else if place.matches('@').count() > 1
            || !place.contains('@') && query.split('=').next().is_some_and(|key| key.contains('@'))
        {
            return Err("its password must be percent-encoded, or given in PGPASSWORD".into());
        }
        // The driver refuses these, or reads them in its own way.
        let (tls, rest): (Vec<_>, Vec<_>) = query.split('&').partition(|pair| {
            pair.split_once('=')
                .is_some_and(|(key, _)| TLS_OPTIONS.contains(&key))
        });
        let tls: BTreeMap<_, _> = url::form_urlencoded::parse(tls.join("&").as_bytes())
            .into_owned()
            .collect();
        let mut config: Config = format!("{place}?{}", rest.join("&"))
            .parse()
            .map_err(|error| super::in_words(&error))?;
        if config.get_hosts().is_empty() {
            return Err("it names no host; for a socket, add `?host=/var/run/postgresql`".into());
        }
        let has_tls = match tls.get("sslmode").map(String::as_str) {
            None => !tls.is_empty() || !is_local(&config),
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => {
                return Err(
                    "`sslmode` must be `verify-full` or `disable`; Muster never falls back to plain text".into()
                );
            }
        };
        config.ssl_mode(if has_tls {
            SslMode::Require
        } else {
            SslMode::Disable
        });
        if let (None, Some(password)) = (config.get_password(), password) {
            config.password(password);
        }
        Ok(Self(Dialer::new(
            &config,
            MakeRustlsConnect::new(client_config(&tls, has_tls)?),
        )))
    }

    pub(super) fn pool(&self, size: usize) -> Result<Pool, LedgerError> {
        Pool::builder(self.0.clone())
            .max_size(size)
            .build()
            .map_err(|error| LedgerError::Store(error.to_string()))
    }
}

fn client_config(
    options: &BTreeMap<String, String>,
    has_tls: bool,
) -> Result<ClientConfig, String> {
    let read = |file: &String| {
        let bytes = std::fs::read(file).map_err(|error| format!("cannot read {file}: {error}"));
        bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    let certificates = |file: &String| {
        let all =
            CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect::<Result<Vec<_>, _>>();
        let all = all.map_err(|error| format!("{file}: {error}"))?;
        if all.is_empty() {
            Err(format!("{file} holds no certificate in PEM"))
        } else {
            Ok(all)
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        match options.get("sslrootcert").filter(|file| *file != "system") {
            _ if !has_tls => Vec::new(),
            Some(file) => certificates(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        },
    );
    let builder =
        ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = builder.with_root_certificates(roots);
    let Some(chain) = options.get("sslcert") else {
        return Ok(builder.with_no_client_auth());
    };
    let file = options.get("sslkey").unwrap_or(chain);
    let key = PrivateKeyDer::from_pem_slice(read(file)?.as_bytes())
        .map_err(|error| format!("{file}: {error}; `sslkey` names the key"))?;
    builder
        .with_client_auth_cert(certificates(chain)?, key)
        .map_err(|error| format!("{file}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_reached_in_plain_text_unasked() {
        let mode =
            |url| Database::parse(url, None).map(|database| database.0.hosts[0].get_ssl_mode());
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
