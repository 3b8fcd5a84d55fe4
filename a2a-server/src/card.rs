//! Serves a card, with the headers that let a client keep it (section 8.6.1).

use a2a_types::{Dialect, ProtocolVersion, VERSION_HEADER};
use agent_card::AgentCard;
use aws_lc_rs::digest::{SHA256, digest};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

/// The reply to a request for `card` that has these headers.
pub fn serve_card(card: &AgentCard, headers: &HeaderMap) -> Response {
    let version = headers.get(VERSION_HEADER).and_then(|version| version.to_str().ok()?.parse().ok());
    let mut json = if version == Some(ProtocolVersion::V1_0) { json!(card) } else { for_both_versions(card) };
    let text = json.to_string();
    // A card that is signed again by the same key is the same card.
    for entry in json.get_mut("signatures").and_then(Value::as_array_mut).into_iter().flatten() {
        entry["signature"].take();
    }
    let tag = format!("\"{}\"", hex::encode(&digest(&SHA256, json.to_string().as_bytes()).as_ref()[..16]));
    let weak = format!("W/{tag}");
    let known = headers.get_all(IF_NONE_MATCH).iter().filter_map(|list| list.to_str().ok());
    let is_unchanged = known
        .flat_map(|list| list.split(','))
        .any(|one| one.trim() == "*" || one.trim().trim_start_matches("W/") == tag);
    let caching = [
        (ETAG, if card.signatures.is_empty() { &*tag } else { &*weak }),
        (CACHE_CONTROL, "max-age=60"),
        (VARY, VERSION_HEADER),
    ];
    if is_unchanged {
        (StatusCode::NOT_MODIFIED, caching).into_response()
    } else {
        (caching, [(CONTENT_TYPE, "application/json")], text).into_response()
    }
}

/// The card, and the fields that a client in 0.3 looks for, if the agent speaks that.
pub(crate) fn for_both_versions(card: &AgentCard) -> Value {
    let mut json = json!(card);
    let Some(old) = card.supported_interfaces.iter().find(|one| one.dialect() == Some(Dialect::JsonRpcV03)) else {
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
        schemes.map(|(name, scopes)| (name.clone(), scopes.get("list").cloned().unwrap_or(json!([])))).collect()
    };
    if !card.security_requirements.is_empty() {
        json["security"] = card.security_requirements.iter().map(as_in_v03).collect();
    }
    json
}
