//! Accepts connections, and drops those that stall.

use crate::Tls;
use crate::body::{STALL_TIMEOUT, read_body};
use crate::sse::KEEP_ALIVE;
use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, RETRY_AFTER};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long responses in progress get to finish at shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// How many calls one HTTP/2 connection may have open.
const MAX_HTTP2_STREAMS: u32 = 256;
/// The pause after `accept` fails. Usually no file descriptor is free, so trying again at once
/// would only spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// How often to look for room while too many connections are being refused.
const OVERLOAD_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A socket to serve on, with its TLS settings and its limit on connections.
///
/// A `TcpListener` converts into one with no TLS and no limit.
pub struct Listener {
    socket: TcpListener,
    max_connections: usize,
    tls: Option<Tls>,
}

impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Self {
        Self {
            socket,
            max_connections: usize::MAX,
            tls: None,
        }
    }
}

impl Listener {
    /// Limits the number of open connections. A connection over the limit gets a 503 with
    /// `Retry-After`, and is closed.
    #[must_use]
    pub fn at_most(self, max_connections: usize) -> Self {
        Self {
            max_connections,
            ..self
        }
    }

    /// With `Some`, accepts only TLS connections. With `None`, accepts only plain ones.
    #[must_use]
    pub fn with_tls(self, tls: Option<Tls>) -> Self {
        Self { tls, ..self }
    }
}

/// Serves `router`, over HTTP/1 and HTTP/2, until `shutdown` completes.
///
/// A connection is closed after 10 s without a request's headers, or after 10 s in which the client
/// reads nothing. Each request has its client's address as the extension `ConnectInfo<SocketAddr>`.
pub async fn serve(
    listener: impl Into<Listener>,
    router: Router,
    shutdown: impl Future<Output = ()>,
) {
    let Listener {
        socket: listener,
        max_connections,
        tls,
    } = listener.into();
    // This makes axum turn each handler into a route now, instead of on every request.
    let router = router.with_state(());
    let connections = TaskTracker::new();
    // A connection that is being refused holds a socket too, so these have a limit of their own.
    let refusals = TaskTracker::new();
    let max_refusals = max_connections / 4;
    let closing = CancellationToken::new();

    let mut shutdown = pin!(shutdown);
    loop {
        let accepted = tokio::select! {
            () = &mut shutdown => break,
            accepted = listener.accept() => accepted,
        };
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        let close = closing.child_token();
        if connections.len() < max_connections {
            connections.spawn(serve_connection(socket, tls.clone(), router.clone(), close));
        } else {
            refusals.spawn(refuse_connection(socket, tls.clone(), close));
            while refusals.len() > max_refusals && connections.len() >= max_connections {
                tokio::time::sleep(OVERLOAD_POLL_INTERVAL).await;
            }
        }
    }

    drop(listener);
    closing.cancel();
    connections.close();
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, connections.wait()).await;
}

/// Answers one request with a 503, and closes the connection. If it stayed open, a gRPC client
/// would keep using it, and be refused for ever.
async fn refuse_connection(socket: TcpStream, tls: Option<Tls>, close: CancellationToken) {
    let close_after_reply = close.clone();
    let refuse = async move |body| {
        // A client may read nothing until it has written its whole request.
        drop(read_body(body).await);
        close_after_reply.cancel();
        (
            StatusCode::SERVICE_UNAVAILABLE,
            [(RETRY_AFTER, "1"), (CONNECTION, "close")],
            "This server has too many connections; try again shortly.\n",
        )
    };
    serve_connection(socket, tls, Router::new().fallback(refuse), close).await;
}

/// Does the TLS handshake, if there is to be one, and then serves HTTP.
async fn serve_connection(
    socket: TcpStream,
    tls: Option<Tls>,
    router: Router,
    close: CancellationToken,
) {
    let _ = socket.set_nodelay(true);
    let Ok(peer) = socket.peer_addr() else { return };
    let Some(tls) = tls else {
        return serve_http(socket, peer, router, close).await;
    };
    let handshake = tokio::time::timeout(STALL_TIMEOUT, tls.acceptor.accept(socket));
    if let Ok(Ok(socket)) = handshake.await {
        serve_http(socket, peer, router, close).await;
    }
}

/// Serves requests until the client leaves or stalls. Once `close` is cancelled, it finishes the
/// responses in progress and takes no more requests.
async fn serve_http(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
    peer: SocketAddr,
    router: Router,
    close: CancellationToken,
) {
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(STALL_TIMEOUT));
    // Hyper needs a socket that is `Unpin`.
    let socket = TokioIo::new(Box::pin(socket));

    let router = TowerToHyperService::new(router);
    let has_seen_request = AtomicBool::new(false);
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        has_seen_request.store(true, Relaxed);
        router.call(request)
    });
    // Hyper starts its own timers only when the first bytes have shown which version of HTTP this
    // is, so a client that sends nothing needs another.
    let first_request_timeout = async {
        tokio::time::sleep(STALL_TIMEOUT).await;
        if has_seen_request.load(Relaxed) {
            std::future::pending().await
        }
    };

    let builder = connection_builder();
    let mut connection = pin!(builder.serve_connection(socket, service));
    // A connection's error is the client's doing: it left, stalled or did not speak HTTP.
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = first_request_timeout => return,
        () = close.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

fn connection_builder() -> auto::Builder<TokioExecutor> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(STALL_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE)
        .max_concurrent_streams(MAX_HTTP2_STREAMS);
    builder
}
