//! Keeps web pages out. A browser can reach loopback, and DNS rebinding would even let a page read the replies.

use super::{Front, Settings};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::IpAddr;
use std::sync::Arc;
use url::Url;

pub(super) fn header(
    headers: &HeaderMap,
    name: impl axum::http::header::AsHeaderName,
) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// HTTP/2 has it in the URI.
pub(super) fn host(request: &Request) -> &str {
    header(request.headers(), HOST)
        .or(request.uri().authority().map(Authority::as_str))
        .unwrap_or_default()
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, AUTHORIZATION)?.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then_some(token.trim())
}

impl Settings {
    fn knows_host(&self, authority: &str) -> bool {
        let Some(authority) = authority
            .parse::<Authority>()
            .ok()
            .filter(|_| !authority.contains('@'))
        else {
            return false;
        };
        let host = authority.host();
        // An address, unlike a name, cannot be rebound.
        let is_own_address = host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|ip| ip.is_loopback() || self.is_exposed);
        let public = self.public_url.as_ref().and_then(Url::host_str);
        let mut names = self
            .allow_host
            .iter()
            .map(String::as_str)
            .chain(public)
            .chain(["localhost"]);
        is_own_address || names.any(|name| name.eq_ignore_ascii_case(host))
    }

    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        origin
            .split_once("://")
            .is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
            || self
                .public_url
                .as_ref()
                .is_some_and(|public| public.origin().ascii_serialization() == origin)
    }
}

pub(super) async fn refuse_foreigners(
    State(front): State<Arc<Front>>,
    request: Request,
    next: Next,
) -> Response {
    let host = host(&request);
    let why = if !front.settings.knows_host(host) {
        "This coordinator does not answer to that Host. Start it with --public-url, or list the name in `allow_host`.\n"
    } else if header(request.headers(), ORIGIN)
        .is_some_and(|origin| !front.settings.is_own_origin(origin, host))
    {
        "This coordinator refuses requests from a web page on another Origin.\n"
    } else {
        return next.run(request).await;
    };
    (StatusCode::FORBIDDEN, why).into_response()
}

pub(super) async fn refuse_all_but_the_api(request: Request, next: Next) -> Response {
    if request.uri().path().starts_with("/api/") {
        next.run(request).await
    } else {
        StatusCode::NOT_FOUND.into_response()
    }
}
