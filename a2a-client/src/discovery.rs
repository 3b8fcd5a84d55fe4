//! Finds an agent's card from an origin, a base URL or the card's own URL.

use crate::http::{FETCH_TIMEOUT, read_body};
use crate::pool::HttpVersion;
use crate::reply::header;
use crate::{CallError, Credentials, Http, Proof};
use a2a_types::VERSION_HEADER;
use reqwest::StatusCode;
use reqwest::header::{
    ACCEPT, AGE, CACHE_CONTROL, DATE, ETAG, EXPIRES, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED, LOCATION,
};
use std::time::Duration;
use url::Url;

/// The largest card that is read.
pub const MAX_CARD_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;
const NO_CACHE: reqwest::header::HeaderValue =
    reqwest::header::HeaderValue::from_static("no-cache");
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

impl FoundCard {
    /// How long its server said that it may be kept from when it came, if it named a time at all (RFC 9111).
    pub fn fresh_for(&self) -> Option<Duration> {
        let lists = self
            .headers
            .get_all(CACHE_CONTROL)
            .iter()
            .filter_map(|list| list.to_str().ok());
        let directives: Vec<_> = lists
            .flat_map(|list| list.split(','))
            .map(|one| one.trim().to_lowercase())
            .collect();
        let seconds = |text: &str| text.trim_matches('"').parse().ok().map(Duration::from_secs);
        let time = |name| {
            jiff::fmt::rfc2822::DateTimeParser::new()
                .parse_timestamp(header(&self.headers, name)?)
                .ok()
        };
        let lifetime = directives
            .iter()
            .find_map(|one| seconds(one.strip_prefix("max-age=")?));
        let lifetime =
            lifetime.or_else(|| time(DATE)?.duration_until(time(EXPIRES)?).try_into().ok())?;
        let may_be_kept = !directives
            .iter()
            .any(|one| one == "no-cache" || one == "no-store");
        let left = lifetime.checked_sub(
            header(&self.headers, AGE)
                .and_then(seconds)
                .unwrap_or_default(),
        );
        left.filter(|left| may_be_kept && !left.is_zero())
    }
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
pub async fn discover(
    http: &Http,
    url: &Url,
    credentials: Option<&dyn Credentials>,
) -> Result<FoundCard, DiscoveryError> {
    let mut tried = Vec::new();
    for candidate in candidates(url) {
        match fetch(http, &candidate, credentials, None).await {
            Ok((headers, text)) => {
                return Ok(FoundCard {
                    url: candidate,
                    headers,
                    text,
                    is_fallback: tried.len() == 2,
                });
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

/// Fetches the card at exactly `url`. With one that is `known` from there, it asks only whether that has changed.
pub async fn fetch_card(
    http: &Http,
    url: &Url,
    credentials: Option<&dyn Credentials>,
    known: Option<&FoundCard>,
) -> Result<FoundCard, DiscoveryError> {
    match fetch(http, url, credentials, known).await {
        Ok((headers, text)) => Ok(FoundCard {
            url: url.clone(),
            headers,
            text,
            is_fallback: false,
        }),
        Err(Miss::Absent(why) | Miss::Final(why)) => Err(DiscoveryError(vec![(url.clone(), why)])),
    }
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

async fn get(
    http: &Http,
    url: &Url,
    credentials: Option<&dyn Credentials>,
    known: Option<&FoundCard>,
) -> Result<(reqwest::Response, Proof), CallError> {
    let proof = match credentials {
        Some(credentials) => credentials.present(url).await?,
        None => Proof::default(),
    };
    let pool = proof.http_or(http).pool(url, HttpVersion::Http1)?;
    let request = pool
        .get(url.clone())
        .timeout(FETCH_TIMEOUT)
        .header(ACCEPT, "application/json");
    let mut request = request.header(VERSION_HEADER, "1.0").build()?;
    let conditions = [(IF_NONE_MATCH, ETAG), (IF_MODIFIED_SINCE, LAST_MODIFIED)];
    let condition = conditions
        .into_iter()
        .find_map(|(ask, told)| Some((ask, known?.headers.get(told)?.clone())));
    request
        .headers_mut()
        .extend(condition.or_else(|| known.is_none().then_some((CACHE_CONTROL, NO_CACHE))));
    proof.apply(&mut request);
    let mut response = pool.execute(request).await?;
    proof.secrets.redact_location(response.headers_mut());
    Ok((response, proof))
}

async fn fetch(
    http: &Http,
    url: &Url,
    credentials: Option<&dyn Credentials>,
    known: Option<&FoundCard>,
) -> Result<(HeaderMap, String), Miss> {
    let fatal = |error: CallError| Miss::Final(error.to_string());
    let mut at = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let (mut response, mut proof) = get(http, &at, credentials, known).await.map_err(fatal)?;
        if response.status() == StatusCode::UNAUTHORIZED
            && credentials.is_some_and(|source| source.renew(&proof))
        {
            (response, proof) = get(http, &at, credentials, known).await.map_err(fatal)?;
        }
        let status = response.status();
        if let Some(known) = known.filter(|_| status == StatusCode::NOT_MODIFIED) {
            let mut headers = known.headers.clone();
            headers.remove(AGE);
            headers.extend(response.headers().clone());
            return Ok((headers, known.text.clone()));
        } else if let Some(next) =
            header(response.headers(), LOCATION).filter(|_| status.is_redirection())
        {
            at = at.join(next).ok().filter(|next| next.origin() == url.origin()).ok_or_else(|| {
                Miss::Final(format!("it redirects to another origin, `{next:.200}`; give that URL if you trust it"))
            })?;
        } else if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let why = if credentials.is_some() {
                "the credentials were refused"
            } else {
                "it needs credentials"
            };
            return Err(Miss::Final(format!("HTTP {status}: {why}")));
        } else if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            return Err(Miss::Final(format!("HTTP {status}")));
        } else if !status.is_success() {
            return Err(Miss::Absent(format!("HTTP {status}")));
        } else {
            let headers = response.headers().clone();
            let body = proof
                .secrets
                .redact(read_body(response, MAX_CARD_BYTES).await.map_err(fatal)?);
            let text = String::from_utf8(body)
                .map_err(|_| Miss::Absent("the reply is not UTF-8 text".into()))?;
            // Web apps answer every path with their front page, and RPC endpoints answer a GET with an error.
            let looks_like_a_card = text
                .trim_start_matches('\u{feff}')
                .trim_start()
                .starts_with('{')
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
