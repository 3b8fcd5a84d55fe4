//! Serves a card, with the headers that let a client cache it (section 8.6.1).
//!
//! A request that names A2A 1.0 gets the card as it is. Any other request may come from a 0.3
//! client, so it gets the card with the fields of 0.3 added.

use a2a_types::{Dialect, ProtocolVersion, VERSION_HEADER};
use agent_card::AgentCard;
use aws_lc_rs::digest::{SHA256, digest};
use axum::body::Bytes;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// How much of the SHA-256 digest goes into an `ETag`.
const ETAG_BYTES: usize = 16;
const WEAK_ETAG_PREFIX: &str = "W/";

/// The response to a request for `card`. `headers` are the request's.
pub fn serve_card(card: &AgentCard, headers: &HeaderMap) -> Response {
    let json = if asks_for_v1(headers) {
        json!(card)
    } else {
        with_v03_fields(card)
    };
    SerializedCard::new(json).serve(headers)
}

/// A card that is serialized once, to be served many times.
pub struct PreparedCard {
    v1_only: SerializedCard,
    with_v03_fields: SerializedCard,
}

impl PreparedCard {
    /// Serializes the card for each version of A2A.
    pub fn new(card: &AgentCard) -> Self {
        Self {
            v1_only: SerializedCard::new(json!(card)),
            with_v03_fields: SerializedCard::new(with_v03_fields(card)),
        }
    }

    /// Like [`serve_card`].
    pub fn serve(&self, headers: &HeaderMap) -> Response {
        if asks_for_v1(headers) {
            self.v1_only.serve(headers)
        } else {
            self.with_v03_fields.serve(headers)
        }
    }

    /// The length of the card's JSON in bytes, including any fields for A2A 0.3.
    pub fn bytes(&self) -> usize {
        self.with_v03_fields.body.len()
    }
}

fn asks_for_v1(headers: &HeaderMap) -> bool {
    let version = headers
        .get(VERSION_HEADER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    version == Some(ProtocolVersion::V1_0)
}

struct SerializedCard {
    body: Bytes,
    etag: String,
}

impl SerializedCard {
    fn new(json: Value) -> Self {
        Self {
            body: json.to_string().into(),
            etag: etag(json),
        }
    }

    fn serve(&self, headers: &HeaderMap) -> Response {
        let caching = [
            (ETAG, self.etag.as_str()),
            (CACHE_CONTROL, "max-age=60"),
            (VARY, VERSION_HEADER),
        ];
        if self.matches_if_none_match(headers) {
            return (StatusCode::NOT_MODIFIED, caching).into_response();
        }
        let content_type = [(CONTENT_TYPE, "application/json")];
        (caching, content_type, self.body.clone()).into_response()
    }

    /// Whether the client already has this card. Weak and strong tags compare as equal.
    fn matches_if_none_match(&self, headers: &HeaderMap) -> bool {
        let own_tag = self.etag.trim_start_matches(WEAK_ETAG_PREFIX);
        headers
            .get_all(IF_NONE_MATCH)
            .iter()
            .filter_map(|list| list.to_str().ok())
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .any(|tag| tag == "*" || tag.trim_start_matches(WEAK_ETAG_PREFIX) == own_tag)
    }
}

/// A hash of the card without its signature values.
///
/// A card that the same key signs again is the same card, though its bytes may differ. So the tag
/// of a signed card is a weak one.
fn etag(mut json: Value) -> String {
    let mut prefix = "";
    if let Some(signatures) = json.get_mut("signatures").and_then(Value::as_array_mut) {
        for entry in signatures {
            entry["signature"] = Value::Null;
            prefix = WEAK_ETAG_PREFIX;
        }
    }
    let hash = digest(&SHA256, json.to_string().as_bytes());
    format!("{prefix}\"{}\"", hex::encode(&hash.as_ref()[..ETAG_BYTES]))
}

/// The card's JSON, plus the fields that a 0.3 client looks for if the agent offers 0.3.
pub(crate) fn with_v03_fields(card: &AgentCard) -> Value {
    let mut json = json!(card);
    let v03_interface = card
        .supported_interfaces
        .iter()
        .find(|interface| interface.dialect() == Some(Dialect::JsonRpcV03));
    let Some(v03_interface) = v03_interface else {
        return json;
    };
    json["url"] = json!(v03_interface.url);
    json["protocolVersion"] = json!("0.3.0");
    json["preferredTransport"] = json!("JSONRPC");
    json["supportsAuthenticatedExtendedCard"] = json!(card.capabilities.extended_agent_card);
    for (name, scheme) in &card.security_schemes {
        if let Some(kind) = scheme["httpAuthSecurityScheme"].get("scheme") {
            json["securitySchemes"][name]["type"] = json!("http");
            json["securitySchemes"][name]["scheme"] = kind.clone();
        } else if let Some(url) = scheme["openIdConnectSecurityScheme"].get("openIdConnectUrl") {
            json["securitySchemes"][name]["type"] = json!("openIdConnect");
            json["securitySchemes"][name]["openIdConnectUrl"] = url.clone();
        }
    }
    if !card.security_requirements.is_empty() {
        json["security"] = card
            .security_requirements
            .iter()
            .map(requirement_in_v03)
            .collect();
    }
    json
}

/// Turns `{"schemes": {"oidc": {"list": ["read"]}}}` into `{"oidc": ["read"]}`.
fn requirement_in_v03(requirement: &Value) -> Value {
    let schemes = requirement["schemes"].as_object().into_iter().flatten();
    schemes
        .map(|(name, scopes)| {
            let scopes = scopes.get("list").cloned().unwrap_or(json!([]));
            (name.clone(), scopes)
        })
        .collect()
}
