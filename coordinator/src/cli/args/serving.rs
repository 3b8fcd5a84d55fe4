//! The flags of `serve`.

use super::http_url;
use a2a_server::Allowance;
use a2a_types::ProtocolVersion;
use bytesize::ByteSize;
use clap::Args;
use muster_base::parse_duration;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use url::Url;

const LEAST_MEMORY: ByteSize = ByteSize::mb(64);

#[derive(Args, Default)]
pub(in crate::cli) struct ServeArgs {
    /// Where to listen [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// A TOML file with these settings; flags win
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The address that others reach it at, for the cards and for children's pushes
    #[arg(long, value_name = "URL", value_parser = http_url)]
    pub public_url: Option<Url>,
    /// The longest that a shutdown waits for open sends to be answered [default: until their deadlines]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub drain: Option<Duration>,
    /// Refuse new tasks while this many are running [default: 20000]
    #[arg(long, value_name = "N", value_parser = muster_base::one_or_more::<NonZeroUsize>)]
    pub max_tasks: Option<NonZeroUsize>,
    /// The memory to keep within, such as 2GiB [default: three quarters of the container's or the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory_size)]
    pub max_memory: Option<usize>,
    /// How often to check agents' cards for drift, unless their caching headers name a time [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub card_check: Option<Duration>,
    /// Erase the content of settled tasks this long after their end, such as 90d [default: keep everything]
    #[arg(long, value_name = "TIME", value_parser = muster_base::parse_period)]
    pub retention: Option<Duration>,
    /// Post a notice here for each approval that waits
    #[arg(long, value_name = "URL", value_parser = http_url)]
    pub approval_webhook: Option<Url>,
    /// The environment variable that holds a bearer token for that webhook
    #[arg(long, value_name = "VAR")]
    pub approval_webhook_token_env: Option<String>,
    /// Speak TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key [default: in the same file]
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Let only those connect who have a certificate from the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,
    /// Listen beyond loopback, although callers do not authenticate
    #[arg(long)]
    pub allow_anonymous: bool,
    /// Let webhooks name this private address, range (10.1.0.0/16) or host; may be given more than once
    #[arg(long, value_name = "PLACE")]
    pub allow_webhook: Vec<Allowance>,
    /// Answer callers in this older version of A2A too
    #[arg(long, value_name = "0.3", value_parser = older_protocol)]
    pub allow_protocol: Option<ProtocolVersion>,
    /// Make a new task for each message, even if an anonymous caller reuses a messageId
    #[arg(long)]
    pub no_dedupe: bool,
}

pub(in crate::cli) fn memory_size(text: &str) -> Result<usize, String> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) if size >= LEAST_MEMORY => Ok(size.0 as usize),
        _ => Err("expected a size of 64MB or more, with its unit, such as 512MiB or 2GiB".into()),
    }
}

pub(in crate::cli) fn older_protocol(text: &str) -> Result<ProtocolVersion, String> {
    let version = text
        .parse()
        .ok()
        .filter(|version| *version == ProtocolVersion::V0_3);
    version.ok_or_else(|| {
        "expected 0.3, the only older version that Muster speaks; 1.0 is always on".to_owned()
    })
}
