//! Finds an agent's card from an origin, a base URL or the card's own URL.

use crate::http::read_body;
use crate::reply::header;
use crate::{Bearer, CallError, Http};
use a2a_types::VERSION_HEADER;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, LOCATION};
use std::time::Duration;
use url::Url;

/// The largest card that is read.
pub const MAX_CARD_BYTES: usize = 1 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 3;
const WELL_KNOWN: &str = "/.well-known/agent-card.json";

/// A card as it was served.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FoundCard {
    /// Where it was.
    pub url: Url,
    /// The headers that it came with.
    pub headers: HeaderMap,
    /// What it said.
    pub text: String,
    /// There was no card at or beneath the given path, and this is the origin's. It may be another agent's.
    pub is_fallback: bool,
}

/// No card was found. The message lists each address that was tried, with what came back.
#[derive(Clone, Debug, thiserror::Error)]
#[error("no Agent Card was found:{}", .0.iter().map(|(url, why)| format!("\n  {url}: {why}")).collect::<String>())]
pub struct DiscoveryError(Vec<(Url, String)>);

enum Miss {
    /// Nothing is here, so the next address is worth a try.
    Absent(String),
    /// Looking further could find another agent's card in place of the one that is meant.
    Final(String),
}

/// Fetches the card for `url`, contacting nothing but that URL's origin.
///
/// A URL with a query, or one that ends in `.json`, is the card's own. For any other, the card is looked for beneath
/// the path, then at the URL itself, then at the origin.
pub async fn discover(http: &Http, url: &Url, bearer: Option<&Bearer>) -> Result<FoundCard, DiscoveryError> {
    let mut tried = Vec::new();
    for candidate in candidates(url) {
        match fetch(http, &candidate, bearer).await {
            Ok((headers, text)) => {
                return Ok(FoundCard { url: candidate, headers, text, is_fallback: tried.len() == 2 });
            }
            Err(Miss::Absent(why)) => tried.push((candidate, why)),
            Err(Miss::Final(why)) => {
                tried.push((candidate, why));
                break;
            }
        }
    }
    Err(DiscoveryError(tried))
}

fn candidates(url: &Url) -> Vec<Url> {
    let base = url.path().trim_end_matches('/');
    let beneath = |base: &str| {
        let mut card = url.clone();
        card.set_path(&format!("{base}{WELL_KNOWN}"));
        card
    };
    if url.query().is_some() || base.ends_with(".json") {
        vec![url.clone()]
    } else if base.is_empty() {
        vec![beneath(""), url.clone()]
    } else {
        vec![beneath(base), url.clone(), beneath("")]
    }
}

async fn fetch(http: &Http, url: &Url, bearer: Option<&Bearer>) -> Result<(HeaderMap, String), Miss> {
    let fatal = |error: CallError| Miss::Final(error.to_string());
    let pool = http.pool_for(url, false).map_err(fatal)?;
    let mut at = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let mut request = pool
            .get(at.clone())
            .timeout(FETCH_TIMEOUT)
            .header(ACCEPT, "application/json")
            .header(VERSION_HEADER, "1.0");
        if let Some(bearer) = bearer {
            request = request.header(AUTHORIZATION, bearer.0.clone());
        }
        let response = request.send().await.map_err(|error| fatal(error.into()))?;
        let status = response.status();
        if let Some(next) = header(response.headers(), LOCATION).filter(|_| status.is_redirection()) {
            at = at.join(next).ok().filter(|next| next.origin() == url.origin()).ok_or_else(|| {
                Miss::Final(format!("it redirects to another origin, `{next:.200}`; give that URL if you trust it"))
            })?;
        } else if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let why = if bearer.is_some() { "the bearer token was refused" } else { "it needs a bearer token" };
            return Err(Miss::Final(format!("HTTP {status}: {why}")));
        } else if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Miss::Final(format!("HTTP {status}")));
        } else if !status.is_success() {
            return Err(Miss::Absent(format!("HTTP {status}")));
        } else {
            let headers = response.headers().clone();
            let body = read_body(response, MAX_CARD_BYTES).await.map_err(fatal)?;
            let text = String::from_utf8(body).map_err(|_| Miss::Absent("the reply is not UTF-8 text".into()))?;
            // Web apps answer every path with their front page, and RPC endpoints answer a GET with an error.
            let looks_like_a_card = text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
                && (text.contains("\"name\"") || url.path().ends_with(".json"));
            return if looks_like_a_card {
                Ok((headers, text))
            } else {
                Err(Miss::Absent("the reply is not a card".into()))
            };
        }
    }
    Err(Miss::Final(format!("more than {MAX_REDIRECTS} redirects")))
}
