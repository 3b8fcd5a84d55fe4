//! The cookies that hold a console session.
//!
//! A session with a long token does not fit in one cookie, so it is split over several. They are
//! named `muster_ID_0`, `muster_ID_1` and so on, where `ID` stands for this coordinator.

use super::{Front, headers};
use crate::service::{ErrorCode, ServiceError};
use axum::http::header::{COOKIE, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use cookie::{Cookie, SameSite};
use muster_base::Digest;
use std::time::Duration;

/// Browsers keep 4,096 bytes of a cookie. This leaves space for its name and its attributes.
const VALUE_BYTES_PER_COOKIE: usize = 3800;
const MAX_COOKIES: usize = 4;
/// The length of the longest value that can be stored.
pub(super) const MAX_VALUE_BYTES: usize = MAX_COOKIES * VALUE_BYTES_PER_COOKIE;
/// How much of the digest of the coordinator's issuer goes into a cookie's name.
const ID_BYTES: usize = 4;

/// The value that the request's cookies hold between them. It is empty if there are none.
pub(super) fn read(front: &Front, request_headers: &HeaderMap) -> Result<String, ServiceError> {
    // Other sites on this host may have set cookies that are not UTF-8.
    let cookies: Vec<_> = request_headers
        .get_all(COOKIE)
        .iter()
        .flat_map(|header| Cookie::split_parse(String::from_utf8_lossy(header.as_bytes())))
        .filter_map(Result::ok)
        .collect();
    let mut value = String::new();
    for name in names(front)? {
        if let Some(cookie) = cookies.iter().find(|cookie| cookie.name() == name) {
            value.push_str(cookie.value());
        }
    }
    Ok(value)
}

/// The `Set-Cookie` headers that store `value`, which must be ASCII and within
/// [`MAX_VALUE_BYTES`]. They also clear the cookies that it does not need.
pub(super) fn store(
    front: &Front,
    request_headers: &HeaderMap,
    value: &str,
    lifetime: Duration,
) -> Result<HeaderMap, ServiceError> {
    let origin = headers::text(request_headers, ORIGIN);
    let is_https = origin.is_some_and(|origin| origin.starts_with("https:"));
    let mut set_cookies = HeaderMap::new();
    let mut rest = value;
    for name in names(front)? {
        let (piece, after) = rest.split_at(rest.len().min(VALUE_BYTES_PER_COOKIE));
        rest = after;
        let max_age_seconds = if piece.is_empty() {
            0
        } else {
            lifetime.as_secs() as i64
        };
        let cookie = Cookie::build((name, piece))
            .path("/")
            .max_age(cookie::time::Duration::seconds(max_age_seconds))
            .http_only(true)
            .same_site(SameSite::Strict)
            .secure(is_https);
        let header = HeaderValue::try_from(cookie.to_string())
            .map_err(|error| ErrorCode::Unavailable.because(error))?;
        set_cookies.append(SET_COOKIE, header);
    }
    Ok(set_cookies)
}

/// The `Set-Cookie` headers that clear all the cookies.
pub(super) fn clear(front: &Front, request_headers: &HeaderMap) -> Result<HeaderMap, ServiceError> {
    store(front, request_headers, "", Duration::ZERO)
}

/// The cookies' names, in order. A browser sends a cookie to every port of its host, so two
/// coordinators on one host must use different names.
fn names(front: &Front) -> Result<impl Iterator<Item = String>, ServiceError> {
    let issuer = front.service.identity().issuer()?;
    let id = hex::encode(&Digest::of(issuer.as_bytes()).0[..ID_BYTES]);
    Ok((0..MAX_COOKIES).map(move |number| format!("muster_{id}_{number}")))
}
