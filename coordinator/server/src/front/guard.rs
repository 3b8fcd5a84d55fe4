//! Refuses requests that another site's web page may have made.
//!
//! A page in a browser can send requests to loopback. The `Origin` check refuses those. With DNS
//! rebinding, a page points its own host name at this server, and so passes for the same origin and
//! can read the responses. The `Host` check refuses those.

use super::{FrontState, Settings, headers};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::ORIGIN;
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::IpAddr;
use url::Url;

pub(super) async fn check_host_and_origin(
    front: FrontState,
    request: Request,
    next: Next,
) -> Response {
    let host = headers::host(&request);
    if !front.settings.is_own_host(host) {
        let why = "This coordinator does not answer to that Host. \
            Start it with --public-url, or list the name in `allow_host`.\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    if let Some(origin) = headers::text(request.headers(), ORIGIN)
        && !front.settings.is_own_origin(origin, host)
    {
        let why = "This coordinator refuses requests from a web page on another Origin.\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    next.run(request).await
}

pub(super) async fn allow_only_the_api(request: Request, next: Next) -> Response {
    if request.uri().path().starts_with("/api/") {
        next.run(request).await
    } else {
        StatusCode::NOT_FOUND.into_response()
    }
}

impl Settings {
    /// Whether callers may reach this server by `authority`, such as `localhost:8080`. The port is
    /// not checked.
    fn is_own_host(&self, authority: &str) -> bool {
        let has_user_info = authority.contains('@');
        if has_user_info {
            return false;
        }
        let Ok(authority) = authority.parse::<Authority>() else {
            return false;
        };
        let host = authority.host();
        // An IP address, unlike a name, cannot be rebound.
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        if address.is_ok_and(|address| address.is_loopback() || self.is_exposed) {
            return true;
        }
        let public_name = self.public_url.as_ref().and_then(Url::host_str);
        let listed_names = self.allow_host.iter().map(String::as_str);
        let mut names = listed_names.chain(public_name).chain(["localhost"]);
        names.any(|name| name.eq_ignore_ascii_case(host))
    }

    /// Whether a page from `origin` is this server's own. `host` is the request's `Host`.
    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let matches_host = origin
            .split_once("://")
            .is_some_and(|(_scheme, authority)| authority.eq_ignore_ascii_case(host));
        let is_origin_of = |url: &Url| url.origin().ascii_serialization() == origin;
        matches_host || self.public_url.as_ref().is_some_and(is_origin_of)
    }
}
