//! `muster serve`.

use super::args::{ServeArgs, http_url, older_protocol};
use super::interrupt::Interrupt;
use super::terminal::Out;
use super::{Exit, Outcome, files};
use crate::base::{parse_duration, spell_duration};
use crate::front;
use crate::runtime::Capacity;
use crate::service::{Code, DataDir, Failure, Service};
use serde::Deserialize;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

const DEFAULT_LISTEN: &str = "127.0.0.1:7420";
const DEFAULT_DRAIN: Duration = Duration::from_secs(25);
const BACKLOG: u32 = 4096;

/// The configuration file. Its keys are the flags' names, with hyphens or underscores.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    listen: Option<String>,
    #[serde(alias = "public-url")]
    public_url: Option<String>,
    drain: Option<String>,
    #[serde(alias = "max-tasks")]
    max_tasks: Option<NonZeroUsize>,
    #[serde(alias = "allow-anonymous")]
    allow_anonymous: bool,
    #[serde(alias = "allow-webhook")]
    allow_webhook: Vec<String>,
    /// A string, or the number that it looks like.
    #[serde(alias = "allow-protocol")]
    allow_protocol: Option<serde_json::Value>,
    #[serde(alias = "no-dedupe")]
    no_dedupe: bool,
    #[serde(alias = "allowed-hosts")]
    allowed_hosts: Vec<String>,
}

/// Fills in, from the file, what the flags left open. Gives the one setting that has no flag.
fn merge(args: &mut ServeArgs, path: &Path) -> Result<Vec<String>, Failure> {
    let config: Config =
        toml::from_str(&files::text(path)?).map_err(|error| files::unusable(path, error.to_string().trim_end()))?;
    let wrong = |key: &str, why: String| files::unusable(path, format!("`{key}`: {why}"));
    let public_url = config.public_url.map(|url| http_url(&url)).transpose().map_err(|why| wrong("public_url", why))?;
    let drain = config.drain.map(|time| parse_duration(&time)).transpose().map_err(|why| wrong("drain", why))?;
    if let Some(host) = config.allowed_hosts.iter().find(|host| url::Host::parse(host).is_err()) {
        return Err(wrong("allowed_hosts", format!("`{host}` is not a bare host name; leave out any scheme and port")));
    }
    let protocol = config.allow_protocol.map(|version| older_protocol(version.to_string().trim_matches('"')));
    let places = config.allow_webhook.iter().map(|place| place.parse()).collect::<Result<Vec<_>, _>>();
    args.allow_protocol = args.allow_protocol.or(protocol.transpose().map_err(|why| wrong("allow_protocol", why))?);
    let places = places.map_err(|why| wrong("allow_webhook", why))?;
    if args.allow_webhook.is_empty() {
        args.allow_webhook = places;
    }
    args.listen = args.listen.take().or(config.listen);
    args.public_url = args.public_url.take().or(public_url);
    args.drain = args.drain.or(drain);
    args.max_tasks = args.max_tasks.or(config.max_tasks);
    args.allow_anonymous |= config.allow_anonymous;
    args.no_dedupe |= config.no_dedupe;
    Ok(config.allowed_hosts)
}

pub(super) async fn resolve(listen: &str) -> Result<SocketAddr, Failure> {
    let found =
        tokio::net::lookup_host(listen).await.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Code::Invalid.because(format!("`{listen}` is not an address to listen on, such as {DEFAULT_LISTEN}"))
    })
}

/// A listener, and the URL that reaches it from this machine.
pub(super) async fn bind(address: SocketAddr) -> Result<(TcpListener, Url), Failure> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        let mut local = listener.local_addr()?;
        if local.ip().is_unspecified() {
            local.set_ip(if local.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        Ok((listener, format!("http://{local}").parse().map_err(std::io::Error::other)?))
    };
    listen().map_err(|error: std::io::Error| {
        Code::Unavailable
            .because(format!("cannot listen on {address}: {error}; choose another address with `--listen`"))
    })
}

pub(super) async fn serve(data: &DataDir, mut args: ServeArgs, out: Out) -> Outcome {
    let allowed_hosts = args.config.take().map(|path| merge(&mut args, &path)).transpose()?.unwrap_or_default();
    let address = resolve(args.listen.as_deref().unwrap_or(DEFAULT_LISTEN)).await?;
    let is_exposed = !address.ip().is_loopback();
    if is_exposed && !args.allow_anonymous {
        return Err(Code::Invalid.because(format!(
            "callers do not authenticate, so anyone who can reach {address} could run every plan; \
             listen on loopback, or add `--allow-anonymous` if the network is trusted"
        )));
    }
    if let Some(url) = data.server() {
        return Err(
            Code::Conflict.because(format!("a server is running on {} already, at {url}", data.path().display()))
        );
    }
    let mut interrupt = Interrupt::catch()?;
    let (listener, url) = bind(address).await?;
    let tasks = args.max_tasks.map_or(Capacity::DEFAULT_TASKS, NonZeroUsize::get);
    let capacity = Capacity { tasks, ..Capacity::of_this_process() };
    let service = Service::open(data, capacity).await?;
    service.is_ready().await?;
    data.announce_server(url.clone(), &service)?;
    args.public_url.iter().for_each(|public| service.invite_pushes(public.clone()));
    service.runtime.adopt_orphans();
    let webhooks = a2a_server::Webhooks::allowing(args.allow_webhook);
    let _outbox = AbortOnDropHandle::new(tokio::spawn(front::deliver(Arc::clone(&service.runtime), webhooks.clone())));

    let origin = url.as_str().trim_end_matches('/');
    tracing::info!("serving {} on {origin}; the card is at {}", data.path().display(), agent_card::WELL_KNOWN_PATH);
    if out.json {
        out.line(serde_json::json!({"url": origin}));
    }
    let settings = front::Settings {
        public_url: args.public_url,
        allowed_hosts,
        is_exposed,
        no_dedupe: args.no_dedupe,
        serves_v03: args.allow_protocol.is_some(),
        webhooks,
    };
    // The listener stays open through the drain, so that callers are told to come back and /readyz says why.
    let shutdown = async {
        interrupt.next().await;
        let patience = args.drain.unwrap_or(DEFAULT_DRAIN);
        tracing::info!("shutting down; open sends have up to {} to get their remote ids", spell_duration(patience));
        tokio::select! {
            () = service.runtime.drain(patience) => {}
            _ = interrupt.next() => service.runtime.drain(Duration::ZERO).await,
        }
    };
    a2a_server::serve_at_most(capacity.connections, listener, front::router(Arc::clone(&service), settings), shutdown)
        .await;
    Ok(Exit::Done)
}
