//! Agrees on the protocol version and the extensions, between a request and the agent's card.

use a2a_types::{Dialect, EXTENSIONS_HEADER, Error, ErrorKind, ProtocolVersion, VERSION_HEADER};
use agent_card::AgentCard;
use axum::http::{HeaderMap, HeaderValue, request::Parts};

/// What A2A 0.3 calls the extensions header.
const V03_EXTENSIONS_HEADER: &str = "x-a2a-extensions";

/// The version that the request names in its headers or its query. If it names one more than once,
/// they must all agree. Naming none means 0.3 (section 3.6.2).
pub(crate) fn requested_version(head: &Parts) -> Result<ProtocolVersion, Error> {
    let in_headers = head
        .headers
        .get_all(VERSION_HEADER)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    let query = head.uri.query().unwrap_or_default();
    let in_query = url::form_urlencoded::parse(query.as_bytes())
        .filter(|(name, _)| name.eq_ignore_ascii_case(VERSION_HEADER))
        .map(|(_, value)| value);

    let mut requested = None;
    for text in in_headers.chain(in_query) {
        if text.trim().is_empty() {
            continue;
        }
        let Ok(version) = text.parse::<ProtocolVersion>() else {
            return Err(version_error(format!(
                "the request names version `{text:.20}`; send `A2A-Version: 1.0`"
            )));
        };
        if let Some(first) = requested
            && first != version
        {
            return Err(version_error(format!(
                "the request's header and query disagree: \
                 it names both {first} and {version}; name one"
            )));
        }
        requested = Some(version);
    }
    Ok(requested.unwrap_or(ProtocolVersion::V0_3))
}

/// Fails unless the request was read in the version that it names, and the card offers that
/// dialect.
pub(crate) fn check_dialect(
    card: &AgentCard,
    dialect: Dialect,
    requested: ProtocolVersion,
) -> Result<(), Error> {
    if dialect.version() == requested && offers(card, dialect) {
        return Ok(());
    }
    if requested == ProtocolVersion::V1_0 {
        let why = "this agent does not offer this binding; its card lists those that it does";
        return Err(Error::new(ErrorKind::UnsupportedOperation, why));
    }
    let why = match requested {
        ProtocolVersion::V0_3 => {
            "the request names A2A 0.3, or no version, which means the same".to_owned()
        }
        other => format!("the request names version {other}"),
    };
    let also_v03 = if offers(card, Dialect::JsonRpcV03) {
        ", and 0.3 over JSON-RPC"
    } else {
        ""
    };
    Err(version_error(format!(
        "{why}; this agent speaks 1.0{also_v03}, so send `A2A-Version: 1.0`"
    )))
}

fn offers(card: &AgentCard, dialect: Dialect) -> bool {
    card.supported_interfaces
        .iter()
        .any(|interface| interface.dialect() == Some(dialect))
}

fn version_error(why: String) -> Error {
    Error::new(ErrorKind::VersionNotSupported, why)
}

/// The extensions that the request asks for and the card declares, as the value of a response
/// header. `None` if there are none.
///
/// An extension that the card does not declare is ignored (section 4.6.3). It is an error not to
/// ask for one that the card requires.
pub(crate) fn active_extensions(
    card: &AgentCard,
    headers: &HeaderMap,
) -> Result<Option<HeaderValue>, Error> {
    let requested: Vec<_> = [EXTENSIONS_HEADER, V03_EXTENSIONS_HEADER]
        .into_iter()
        .flat_map(|name| headers.get_all(name))
        .filter_map(|list| list.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .collect();
    let mut active = Vec::new();
    for extension in &card.capabilities.extensions {
        let uri = extension.uri.as_str();
        if requested.contains(&uri) {
            active.push(uri);
        } else if extension.required {
            let why =
                format!("this agent requires the extension {uri}; name it in `A2A-Extensions`");
            return Err(Error::new(ErrorKind::ExtensionSupportRequired, why));
        }
    }
    if active.is_empty() {
        return Ok(None);
    }
    Ok(active.join(",").try_into().ok())
}
