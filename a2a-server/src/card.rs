//! Serves a card, with the headers that let a client keep it (section 8.6.1).

use a2a_types::{Dialect, ProtocolVersion, VERSION_HEADER};
use agent_card::AgentCard;
use aws_lc_rs::digest::{SHA256, digest};
use axum::body::Bytes;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// The reply to a request for `card` that has these headers.
pub fn serve_card(card: &AgentCard, headers: &HeaderMap) -> Response {
    Document::new(if asks_for_v1(headers) {
        json!(card)
    } else {
        for_both_versions(card)
    })
    .serve(headers)
}

/// A card that is written out once, to be served many times.
pub struct PreparedCard {
    for_v1: Document,
    for_both: Document,
}

impl PreparedCard {
    /// Writes it out.
    pub fn new(card: &AgentCard) -> Self {
        Self {
            for_v1: Document::new(json!(card)),
            for_both: Document::new(for_both_versions(card)),
        }
    }

    /// As [`serve_card`].
    pub fn serve(&self, headers: &HeaderMap) -> Response {
        if asks_for_v1(headers) {
            &self.for_v1
        } else {
            &self.for_both
        }
        .serve(headers)
    }

    /// The length of its JSON.
    pub fn bytes(&self) -> usize {
        self.for_both.text.len()
    }
}

fn asks_for_v1(headers: &HeaderMap) -> bool {
    headers
        .get(VERSION_HEADER)
        .and_then(|version| version.to_str().ok()?.parse().ok())
        == Some(ProtocolVersion::V1_0)
}

struct Document {
    text: Bytes,
    tag: String,
}

impl Document {
    fn new(mut json: Value) -> Self {
        let (text, mut weakness) = (json.to_string().into(), "");
        // A card that is signed again by the same key is the same card.
        for entry in json
            .get_mut("signatures")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            entry["signature"].take();
            weakness = "W/";
        }
        let hash = hex::encode(&digest(&SHA256, json.to_string().as_bytes()).as_ref()[..16]);
        Self {
            text,
            tag: format!("{weakness}\"{hash}\""),
        }
    }

    fn serve(&self, headers: &HeaderMap) -> Response {
        let known = headers
            .get_all(IF_NONE_MATCH)
            .iter()
            .filter_map(|list| list.to_str().ok());
        let is_unchanged = known.flat_map(|list| list.split(',')).any(|one| {
            one.trim() == "*"
                || one.trim().trim_start_matches("W/") == self.tag.trim_start_matches("W/")
        });
        let caching = [
            (ETAG, &*self.tag),
            (CACHE_CONTROL, "max-age=60"),
            (VARY, VERSION_HEADER),
        ];
        if is_unchanged {
            (StatusCode::NOT_MODIFIED, caching).into_response()
        } else {
            (
                caching,
                [(CONTENT_TYPE, "application/json")],
                self.text.clone(),
            )
                .into_response()
        }
    }
}

/// The card, and the fields that a client in 0.3 looks for, if the agent speaks that.
pub(crate) fn for_both_versions(card: &AgentCard) -> Value {
    let mut json = json!(card);
    let Some(old) = card
        .supported_interfaces
        .iter()
        .find(|one| one.dialect() == Some(Dialect::JsonRpcV03))
    else {
        return json;
    };
    json["url"] = json!(old.url);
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
    let as_in_v03 = |requirement: &Value| -> Value {
        let schemes = requirement["schemes"].as_object().into_iter().flatten();
        schemes
            .map(|(name, scopes)| {
                (
                    name.clone(),
                    scopes.get("list").cloned().unwrap_or(json!([])),
                )
            })
            .collect()
    };
    if !card.security_requirements.is_empty() {
        json["security"] = card.security_requirements.iter().map(as_in_v03).collect();
    }
    json
}
