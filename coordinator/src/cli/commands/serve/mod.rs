//! `muster serve`.

pub(crate) mod config;

use crate::cli::Exit;
use crate::cli::Outcome;
use crate::cli::input::files;
use crate::cli::input::signals::Interrupt;
use crate::cli::input::values::http_url;
use crate::cli::output::terminal::Out;
use a2a_server::{Allowance, Listener, Tls, TlsError};
use a2a_types::ProtocolVersion;
use bytesize::ByteSize;
use clap::Args;
use muster_base::parse_duration;
use muster_base::spell_duration;
use muster_engine::registry::Identity;
use muster_engine::runtime::Capacity;
use muster_server::front;
use muster_server::service::{Code, Failure};
use muster_server::service::{DataDir, Herald, Service};
use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

const LEAST_MEMORY: ByteSize = ByteSize::mb(64);

#[derive(Args, Default)]
pub(crate) struct ServeArgs {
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

pub(crate) fn memory_size(text: &str) -> Result<usize, String> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) if size >= LEAST_MEMORY => Ok(size.0 as usize),
        _ => Err("expected a size of 64MB or more, with its unit, such as 512MiB or 2GiB".into()),
    }
}

pub(crate) fn older_protocol(text: &str) -> Result<ProtocolVersion, String> {
    let version = text
        .parse()
        .ok()
        .filter(|version| *version == ProtocolVersion::V0_3);
    version.ok_or_else(|| {
        "expected 0.3, the only older version that Muster speaks; 1.0 is always on".to_owned()
    })
}

const DEFAULT_LISTEN: &str = "127.0.0.1:7420";
const DEFAULT_CARD_CHECK: Duration = Duration::from_secs(300);
const SOONEST_CARD_CHECK: Duration = Duration::from_millis(100);
const BACKLOG: u32 = 4096;

pub(crate) async fn resolve(listen: &str) -> Result<SocketAddr, Failure> {
    let found = tokio::net::lookup_host(listen)
        .await
        .ok()
        .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Code::Invalid.because(format!(
            "`{listen}` is not an address to listen on, such as {DEFAULT_LISTEN}"
        ))
    })
}

/// A listener, and the URL that reaches it from this machine.
pub(crate) async fn bind(address: SocketAddr) -> Result<(TcpListener, Url), Failure> {
    let listen = || {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let mut local = listener.local_addr()?;
        if local.ip().is_unspecified() {
            local.set_ip(if local.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok((
            listener,
            format!("http://{local}")
                .parse()
                .map_err(std::io::Error::other)?,
        ))
    };
    listen().map_err(|error: std::io::Error| {
        Code::Unavailable.because(format!(
            "cannot listen on {address}: {error}; choose another address with `--listen`"
        ))
    })
}

fn tls(args: &ServeArgs) -> Result<Option<Tls>, Failure> {
    let Some(chain) = &args.tls_cert else {
        let is_meant = args.tls_key.is_some() || args.tls_client_ca.is_some();
        return if is_meant {
            Err(Code::Invalid.because("TLS needs a certificate; give `--tls-cert FILE`"))
        } else {
            Ok(None)
        };
    };
    let (key, clients) = (
        args.tls_key.as_ref().unwrap_or(chain),
        args.tls_client_ca.as_deref().map(files::text).transpose()?,
    );
    Tls::new(&files::text(chain)?, &files::text(key)?, clients.as_deref())
        .map(Some)
        .map_err(|error| match (&error, &args.tls_client_ca) {
            (TlsError::Chain | TlsError::Certificate, _) => files::unusable(chain, error),
            (TlsError::Clients, Some(authorities)) => files::unusable(authorities, error),
            _ => files::unusable(key, format!("{error}; `--tls-key` names the key")),
        })
}

fn check_exposure(
    address: SocketAddr,
    args: &ServeArgs,
    must_authenticate: bool,
) -> Result<(), Failure> {
    let is_exposed = !address.ip().is_loopback();
    if is_exposed && !must_authenticate && !args.allow_anonymous {
        return Err(Code::Invalid.because(format!(
            "callers do not authenticate, so anyone who can reach {address} could run every plan; make a key with \
             `muster keys create NAME`, listen on loopback, or add `--allow-anonymous` if the network is trusted"
        )));
    } else if must_authenticate && args.allow_anonymous {
        tracing::warn!("`--allow-anonymous` has no effect, because there is a key or an issuer");
    }
    if args.tls_cert.is_some()
        && args
            .public_url
            .as_ref()
            .is_some_and(|url| url.scheme() == "http")
    {
        tracing::warn!(
            "the cards will name http, as `--public-url` does, although this port speaks only TLS"
        );
    }
    if is_exposed && must_authenticate && args.tls_cert.is_none() {
        tracing::warn!(
            "callers' tokens reach {address} in the clear; give `--tls-cert`, unless a proxy in front has TLS"
        );
    }
    Ok(())
}

pub(crate) async fn serve(data: &DataDir, mut args: ServeArgs, out: Out) -> Outcome {
    let config::Rest {
        allow_host,
        issuers,
    } = args
        .config
        .take()
        .map(|path| config::merge(&mut args, &path))
        .transpose()?
        .unwrap_or_default();
    let (address, tls) = (
        resolve(args.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?,
        tls(&args)?,
    );
    let card_check = Some(args.card_check.unwrap_or(DEFAULT_CARD_CHECK))
        .filter(|pause| *pause >= SOONEST_CARD_CHECK);
    let card_check = card_check.ok_or_else(|| {
        Code::Invalid.because("`--card-check`, or `card_check` in the file, must be 100ms or more")
    })?;
    if args
        .retention
        .is_some_and(|period| period < Duration::from_secs(1))
    {
        return Err(Code::Invalid.because(
            "`--retention`, or `retention` in the file, must be 1s or more; leave it out to keep everything",
        ));
    }
    let herald = args
        .approval_webhook
        .take()
        .map(|url| Herald::new(url, args.approval_webhook_token_env.as_deref()));
    let herald = herald
        .transpose()
        .map_err(|why| Code::Invalid.because(why))?;
    if data.database().is_some() {
        Identity::check_cluster_key().map_err(|why| Code::Invalid.because(why))?;
    }
    if data.make()? {
        tracing::info!("made the data directory {}", data.path().display());
    }
    let _claim = data.claim()?;
    let mut interrupt = Interrupt::catch()?;
    let tasks = args
        .max_tasks
        .map_or(Capacity::DEFAULT_TASKS, NonZeroUsize::get);
    let usual = Capacity::of_this_process();
    let capacity = Capacity {
        tasks,
        memory: args.max_memory.unwrap_or(usual.memory),
        ..usual
    };
    let service = Service::open(data, capacity).await?;
    service.is_ready().await?;
    service.trust(issuers);
    check_exposure(address, &args, service.must_authenticate())?;
    service.public_keys()?;
    let (listener, mut url) = bind(address).await?;
    let (_note, _local) = match &tls {
        None => (data.announce_server(url.clone())?, None),
        // The certificate need not name this machine, so its commands get a port of their own.
        Some(_) => {
            let ((local, own), router) = (
                bind((Ipv4Addr::LOCALHOST, 0).into()).await?,
                front::local_router(Arc::clone(&service)),
            );
            let _ = url.set_scheme("https");
            let serving = tokio::spawn(a2a_server::serve(local, router, std::future::pending()));
            (
                data.announce_server(own)?,
                Some(AbortOnDropHandle::new(serving)),
            )
        }
    };
    let _trial = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&service).try_issuers()));
    let _herald =
        herald.map(|herald| AbortOnDropHandle::new(tokio::spawn(herald.run(Arc::clone(&service)))));
    let _retention = args.retention.map(|period| {
        AbortOnDropHandle::new(tokio::spawn(Arc::clone(&service).retain_for(period)))
    });
    let _upkeep = AbortOnDropHandle::new(tokio::spawn(
        Arc::clone(&service.runtime.ledger).keep_log_short(),
    ));
    let runtime = Arc::clone(&service.runtime);
    let _memory = AbortOnDropHandle::new(tokio::spawn(async move {
        runtime.memory.return_to_the_system().await
    }));
    let _card_checks =
        AbortOnDropHandle::new(tokio::spawn(Arc::clone(&service).watch_cards(card_check)));
    args.public_url
        .iter()
        .try_for_each(|public| service.invite_pushes(public.clone()))?;
    service.runtime.adopt_orphans();
    let webhooks = a2a_server::Webhooks::allowing(args.allow_webhook);
    let _outbox = AbortOnDropHandle::new(tokio::spawn(front::deliver(
        Arc::clone(&service.runtime),
        webhooks.clone(),
    )));

    let origin = url.as_str().trim_end_matches('/');
    tracing::info!(
        "serving {} on {origin}; the card is at {}",
        data.store(),
        agent_card::WELL_KNOWN_PATH
    );
    if out.json {
        out.line(serde_json::json!({"url": origin}));
    }
    // A log is kept and passed around, so only a person at a terminal is given a way in.
    let invitation = std::io::stderr()
        .is_terminal()
        .then(front::Invitation::new)
        .transpose()?;
    if let Some((_, path)) = &invitation {
        let base = args
            .public_url
            .as_ref()
            .map_or(origin, |public| public.as_str().trim_end_matches('/'));
        out.note(format_args!(
            "\nThis link signs you in to the console, once, within the hour:\n\n  {base}{path}\n"
        ));
    }
    let settings = front::Settings {
        invitation: invitation.map(|(invitation, _)| invitation).into(),
        public_url: args.public_url,
        allow_host,
        is_exposed: !address.ip().is_loopback(),
        has_tls: tls.is_some(),
        no_dedupe: args.no_dedupe,
        serves_v03: args.allow_protocol.is_some(),
        webhooks,
    };
    // The listener stays open through the drain, so that callers are told to come back and /readyz says why.
    let shutdown = async {
        interrupt.next().await;
        let limit = args.drain.map_or("until their deadlines".into(), |time| {
            format!("up to {}", spell_duration(time))
        });
        tracing::info!("shutting down; open sends have {limit} to be answered");
        interrupt.drain(&service, args.drain).await;
    };
    let listener = Listener::from(listener)
        .at_most(capacity.connections)
        .with_tls(tls);
    a2a_server::serve(
        listener,
        front::router(Arc::clone(&service), settings),
        shutdown,
    )
    .await;
    Ok(Exit::Done)
}
