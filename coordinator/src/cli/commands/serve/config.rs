//! The configuration file of `muster serve`.

use super::memory_size;
use crate::cli::commands::serve::{ServeArgs, older_protocol};
use crate::cli::input::files;
use crate::cli::input::values::http_url;
use muster_base::parse_duration;
use muster_server::service::{Failure, Issuer, IssuerSettings};
use serde::Deserialize;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Its keys are the flags' names, with hyphens or underscores.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    listen: Option<String>,
    #[serde(alias = "public-url")]
    public_url: Option<String>,
    drain: Option<String>,
    #[serde(alias = "max-tasks")]
    max_tasks: Option<NonZeroUsize>,
    #[serde(alias = "max-memory")]
    max_memory: Option<String>,
    #[serde(alias = "allow-anonymous")]
    allow_anonymous: bool,
    #[serde(alias = "allow-webhook")]
    allow_webhook: Vec<String>,
    /// A string, or the number that it looks like.
    #[serde(alias = "allow-protocol")]
    allow_protocol: Option<serde_json::Value>,
    #[serde(alias = "no-dedupe")]
    no_dedupe: bool,
    #[serde(alias = "allow-host")]
    allow_host: Vec<String>,
    #[serde(alias = "card-check")]
    card_check: Option<String>,
    retention: Option<String>,
    #[serde(alias = "approval-webhook")]
    approval_webhook: Option<String>,
    #[serde(alias = "approval-webhook-token-env")]
    approval_webhook_token_env: Option<String>,
    #[serde(alias = "tls-cert")]
    tls_cert: Option<PathBuf>,
    #[serde(alias = "tls-key")]
    tls_key: Option<PathBuf>,
    #[serde(alias = "tls-client-ca")]
    tls_client_ca: Option<PathBuf>,
    oidc: Vec<IssuerSettings>,
}

/// The settings that have no flag.
#[derive(Default)]
pub(crate) struct Rest {
    pub allow_host: Vec<String>,
    pub issuers: Vec<Issuer>,
}

/// Fills in, from the file, what the flags left open. Paths in it are from its own folder.
pub(crate) fn merge(args: &mut ServeArgs, path: &Path) -> Result<Rest, Failure> {
    let text = files::text(path)?;
    // The line itself is not quoted, since a secret may have been put in it.
    let config: Config = toml::from_str(&text).map_err(|error| {
        let line = text[..error.span().map_or(0, |span| span.start)]
            .matches('\n')
            .count()
            + 1;
        let hint = match text.lines().nth(line - 1).unwrap_or_default().trim() {
            "[oidc]" => "; write `[[oidc]]`",
            written if written.contains('\u{a0}') => {
                "; the line has a non-breaking space, so type a plain one"
            }
            _ if error.message().ends_with("expected a string") => {
                "; quote it, and give a time its unit, as in \"25s\""
            }
            _ => "",
        };
        files::unusable(path, format!("line {line}: {}{hint}", error.message()))
    })?;
    let wrong = |key: &str, why: String| files::unusable(path, format!("`{key}`: {why}"));
    let public_url = config
        .public_url
        .map(|url| http_url(&url))
        .transpose()
        .map_err(|why| wrong("public_url", why))?;
    let drain = config
        .drain
        .map(|time| parse_duration(&time))
        .transpose()
        .map_err(|why| wrong("drain", why))?;
    if let Some(host) = config
        .allow_host
        .iter()
        .find(|host| url::Host::parse(host).is_err())
    {
        return Err(wrong(
            "allow_host",
            format!("`{host}` is not a bare host name; leave out any scheme and port"),
        ));
    }
    let protocol = config
        .allow_protocol
        .map(|version| older_protocol(version.to_string().trim_matches('"')));
    let places = config
        .allow_webhook
        .iter()
        .map(|place| place.parse())
        .collect::<Result<Vec<_>, _>>();
    args.allow_protocol = args.allow_protocol.or(protocol
        .transpose()
        .map_err(|why| wrong("allow_protocol", why))?);
    let places = places.map_err(|why| wrong("allow_webhook", why))?;
    if args.allow_webhook.is_empty() {
        args.allow_webhook = places;
    }
    args.listen = args.listen.take().or(config.listen);
    args.public_url = args.public_url.take().or(public_url);
    args.drain = args.drain.or(drain);
    args.max_tasks = args.max_tasks.or(config.max_tasks);
    let max_memory = config.max_memory.as_deref().map(memory_size).transpose();
    args.max_memory = args
        .max_memory
        .or(max_memory.map_err(|why| wrong("max_memory", why))?);
    args.allow_anonymous |= config.allow_anonymous;
    args.no_dedupe |= config.no_dedupe;
    let card_check = config
        .card_check
        .map(|time| parse_duration(&time))
        .transpose()
        .map_err(|why| wrong("card_check", why))?;
    args.card_check = args.card_check.or(card_check);
    let retention = config
        .retention
        .map(|time| muster_base::parse_period(&time))
        .transpose();
    args.retention = args
        .retention
        .or(retention.map_err(|why| wrong("retention", why))?);
    let webhook = config
        .approval_webhook
        .map(|url| http_url(&url))
        .transpose();
    args.approval_webhook = args
        .approval_webhook
        .take()
        .or(webhook.map_err(|why| wrong("approval_webhook", why))?);
    args.approval_webhook_token_env = args
        .approval_webhook_token_env
        .take()
        .or(config.approval_webhook_token_env);
    let beside = |file: Option<PathBuf>| file.map(|file| path.with_file_name("").join(file));
    args.tls_cert = args.tls_cert.take().or(beside(config.tls_cert));
    args.tls_key = args.tls_key.take().or(beside(config.tls_key));
    args.tls_client_ca = args.tls_client_ca.take().or(beside(config.tls_client_ca));
    let issuers = config.oidc.into_iter().map(|mut settings| {
        settings.ca_file = beside(settings.ca_file);
        Issuer::new(settings).map_err(|why| wrong("oidc", why))
    });
    Ok(Rest {
        allow_host: config.allow_host,
        issuers: issuers.collect::<Result<_, _>>()?,
    })
}
