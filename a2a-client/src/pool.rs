//! One set of connections, and the way that a call takes through it.
//!
//! Reqwest's layers for redirects and retries parse and copy every request several times, even when they are turned
//! off. So a call that needs no proxy goes straight to the client beneath them.

use crate::CallError;
use crate::http::causes;
use futures::future::BoxFuture;
use hyper::http::header::{HOST, HeaderValue, USER_AGENT};
use hyper::http::{self, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use reqwest::{Body, Request};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio_rustls::rustls::ClientConfig;
use tower::Service;
use url::{Position, Url};

const NAME: HeaderValue = HeaderValue::from_static(concat!("muster/", env!("CARGO_PKG_VERSION")));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Servers drop idle connections after as little as 2 s, and a request that meets that close is in doubt.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long a connection may be silent before it is probed, and between the probes.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(crate) type Response = http::Response<Body>;

#[derive(Debug)]
pub(crate) struct Pool {
    pub general: reqwest::Client,
    direct: legacy::Client<Dialer, Body>,
    proxies: Option<Matcher>,
}

/// The way to one origin.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pool: Arc<Pool>,
    is_proxied: bool,
    /// HTTP/2 has no such header.
    host: Option<HeaderValue>,
}

impl Pool {
    pub(crate) fn new(
        mut tls: ClientConfig,
        may_use_proxy: bool,
        is_grpc: bool,
    ) -> Result<Self, String> {
        // On one HTTP/2 connection, streams that stay open could leave no room for a cancel.
        tls.alpn_protocols = vec![if is_grpc { "h2" } else { "http/1.1" }.into()];
        let general = reqwest::Client::builder()
            .user_agent(NAME)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .tls_backend_preconfigured(tls.clone());
        let general = if may_use_proxy {
            general
        } else {
            general.no_proxy()
        };
        let general = if is_grpc {
            general.http2_prior_knowledge()
        } else {
            general.http1_only()
        };
        let direct = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http2_only(is_grpc)
            .build(Dialer::new(tls));
        let general = general.build().map_err(|error| causes(&error))?;
        Ok(Self {
            general,
            direct,
            proxies: may_use_proxy.then(Matcher::from_system),
        })
    }
}

impl Route {
    pub(crate) fn new(pool: Arc<Pool>, to: &Url, is_grpc: bool) -> Self {
        let proxy = pool
            .proxies
            .as_ref()
            .and_then(|proxies| proxies.intercept(&to.as_str().parse().ok()?));
        let host = to[Position::BeforeHost..Position::AfterPort]
            .parse()
            .ok()
            .filter(|_| !is_grpc);
        Self {
            pool,
            is_proxied: proxy.is_some(),
            host,
        }
    }

    /// The future holds no more than the library's own, since one is kept for every call that is open.
    pub(crate) fn send(
        &self,
        request: Request,
    ) -> impl Future<Output = Result<Response, CallError>> + use<> {
        use futures::future::{Either, FutureExt, ready};

        if self.is_proxied {
            let sent = self.pool.general.execute(request);
            return Either::Left(sent.map(|reply| Ok(reply?.into())).boxed());
        }
        let mut request = match http::Request::try_from(request) {
            Ok(request) => request,
            Err(error) => return Either::Left(ready(Err(error.into())).boxed()),
        };
        for (name, value) in [(USER_AGENT, NAME)]
            .into_iter()
            .chain(self.host.clone().map(|host| (HOST, host)))
        {
            request.headers_mut().entry(name).or_insert(value);
        }
        Either::Right(self.pool.direct.request(request).map(|reply| match reply {
            Ok(reply) => Ok(reply.map(Body::wrap)),
            Err(error) => Err(CallError::of_transport(&error, error.is_connect())),
        }))
    }
}

/// The client copies this for every request, so it is only a pointer.
#[derive(Clone, Debug)]
struct Dialer(Arc<HttpsConnector<HttpConnector>>);

impl Dialer {
    fn new(tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is shared out among a name's addresses, so that a silent one leaves time for the next.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEP_ALIVE));
        Self(Arc::new((tcp, tls).into()))
    }
}

impl Service<Uri> for Dialer {
    type Response = <HttpsConnector<HttpConnector> as Service<Uri>>::Response;
    type Error = tower::BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, to: Uri) -> Self::Future {
        let dialled = tower::ServiceExt::oneshot(HttpsConnector::clone(&self.0), to);
        let late = |_| format!("no connection within {CONNECT_TIMEOUT:?}");
        Box::pin(async move {
            tokio::time::timeout(CONNECT_TIMEOUT, dialled)
                .await
                .map_err(late)?
        })
    }
}
