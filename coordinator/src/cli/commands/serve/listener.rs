//! Opens the socket that a server listens on, and reads its TLS settings.

use super::ServeArgs;
use crate::cli::input::files;
use a2a_server::{Tls, TlsError};
use muster_server::service::{ErrorCode, ServiceError};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use tokio::net::{TcpListener, TcpSocket};
use url::Url;

pub(super) const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";
pub(super) const ANY_LOOPBACK_PORT: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 4096;

/// Resolves the value of `--listen`. If a name has both kinds of address, IPv4 is chosen.
pub(crate) async fn resolve(listen: &str) -> Result<SocketAddr, ServiceError> {
    if let Ok(addresses) = tokio::net::lookup_host(listen).await
        && let Some(address) = addresses.min_by_key(SocketAddr::is_ipv6)
    {
        return Ok(address);
    }
    Err(ErrorCode::Invalid.because(format!(
        "`{listen}` is not an address to listen on, such as {DEFAULT_ADDRESS}"
    )))
}

/// Returns a listener, and the `http` URL that reaches it from this machine.
pub(crate) fn bind(address: SocketAddr) -> Result<(TcpListener, Url), ServiceError> {
    let cannot_listen = |error: io::Error| {
        ErrorCode::Unavailable.because(format!(
            "cannot listen on {address}: {error}; choose another address with `--listen`"
        ))
    };
    let listener = listen(address).map_err(cannot_listen)?;
    let url = local_url(&listener).map_err(cannot_listen)?;
    Ok((listener, url))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn local_url(listener: &TcpListener) -> io::Result<Url> {
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    Url::parse(&format!("http://{address}")).map_err(io::Error::other)
}

/// Reads the files that the `--tls-*` flags name. Returns `None` if there are no such flags.
pub(super) fn read_tls(args: &ServeArgs) -> Result<Option<Tls>, ServiceError> {
    let Some(chain_file) = &args.tls_cert else {
        if args.tls_key.is_some() || args.tls_client_ca.is_some() {
            return Err(
                ErrorCode::Invalid.because("TLS needs a certificate; give `--tls-cert FILE`")
            );
        }
        return Ok(None);
    };
    let key_file = args.tls_key.as_ref().unwrap_or(chain_file);
    let client_ca_file = args.tls_client_ca.as_deref();

    let client_ca = client_ca_file.map(files::read_text).transpose()?;
    let chain = files::read_text(chain_file)?;
    let key = files::read_text(key_file)?;
    let tls = Tls::new(&chain, &key, client_ca.as_deref()).map_err(|error| match error {
        TlsError::Chain | TlsError::Certificate => files::unusable(chain_file, error),
        TlsError::Clients if let Some(file) = client_ca_file => files::unusable(file, error),
        _ => files::unusable(key_file, format!("{error}; `--tls-key` names the key")),
    })?;
    Ok(Some(tls))
}
