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

/// How long replies in progress get to finish at shutdown.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many calls one HTTP/2 connection may have open.
const MAX_STREAMS: u32 = 256;

/// A socket to serve on, and how. A `TcpListener` will do for one with no TLS and no limit.
pub struct Listener {
    socket: TcpListener,
    most: usize,
    tls: Option<Tls>,
}

impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Self {
        Self {
            socket,
            most: usize::MAX,
            tls: None,
        }
    }
}

impl Listener {
    /// While `most` connections are open, a further one gets a 503 with `Retry-After` and is closed.
    #[must_use]
    pub fn at_most(self, most: usize) -> Self {
        Self { most, ..self }
    }

    /// Speaks only TLS, if there is any.
    #[must_use]
    pub fn with_tls(self, tls: Option<Tls>) -> Self {
        Self { tls, ..self }
    }
}

/// Serves `router`, over HTTP/1 and HTTP/2, until `shutdown` completes.
///
/// A connection is closed after 10 s without a request's headers, or 10 s in which the client reads nothing.
/// Each request has its client's address as the extension `ConnectInfo<SocketAddr>`.
pub async fn serve(
    listener: impl Into<Listener>,
    router: Router,
    shutdown: impl Future<Output = ()>,
) {
    let Listener {
        socket: listener,
        most,
        tls,
    } = listener.into();
    let refused = TaskTracker::new();
    // This turns each handler into a route once, and not for every request.
    let router = router.with_state(());
    let closing = CancellationToken::new();
    let connections = TaskTracker::new();
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) if connections.len() < most => {
                    connections.spawn(greet(socket, tls.clone(), router.clone(), closing.child_token()));
                }
                Ok((socket, _)) => {
                    refused.spawn(refuse(socket, tls.clone(), closing.child_token()));
                    // Refusals take sockets too.
                    while refused.len() > most / 4 && connections.len() >= most {
                        tokio::time::sleep(Duration::from_millis(1)).await;
                    }
                }
                Err(error) => {
                    // Usually no file descriptor is free, and trying again at once would only spin.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
        }
    }
    drop(listener);
    closing.cancel();
    connections.close();
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, connections.wait()).await;
}

/// It closes after one request, since a gRPC client would keep the connection, and be refused on it for ever.
async fn refuse(socket: TcpStream, tls: Option<Tls>, closing: CancellationToken) {
    let done = closing.clone();
    let refusal = async move |body| {
        // A client may read nothing until it has written everything.
        drop(read_body(body).await);
        done.cancel();
        let headers = [(RETRY_AFTER, "1"), (CONNECTION, "close")];
        (
            StatusCode::SERVICE_UNAVAILABLE,
            headers,
            "This server has too many connections; try again shortly.\n",
        )
    };
    greet(socket, tls, Router::new().fallback(refusal), closing).await;
}

async fn greet(socket: TcpStream, tls: Option<Tls>, router: Router, closing: CancellationToken) {
    let _ = socket.set_nodelay(true);
    let Ok(peer) = socket.peer_addr() else { return };
    let Some(tls) = tls else {
        return converse(socket, peer, router, closing).await;
    };
    if let Ok(Ok(socket)) = tokio::time::timeout(STALL_TIMEOUT, tls.0.accept(socket)).await {
        converse(socket, peer, router, closing).await;
    }
}

async fn converse(
    socket: impl AsyncRead + AsyncWrite + Send + 'static,
    peer: SocketAddr,
    router: Router,
    closing: CancellationToken,
) {
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(STALL_TIMEOUT));
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(STALL_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(KEEP_ALIVE)
        .max_concurrent_streams(MAX_STREAMS);
    let (router, has_asked) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|mut request: hyper::Request<_>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        has_asked.store(true, Relaxed);
        router.call(request)
    });
    // Neither version's own timer runs until the first bytes have shown which it is.
    let silence = async {
        tokio::time::sleep(STALL_TIMEOUT).await;
        if has_asked.load(Relaxed) {
            std::future::pending().await
        }
    };
    let mut connection = pin!(builder.serve_connection(TokioIo::new(Box::pin(socket)), service));
    // An error here is the client's own: it left, stalled or spoke no HTTP.
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = silence => return,
        () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
