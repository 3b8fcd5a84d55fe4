//! A request, whichever binding has carried it, and the way back.

use crate::dispatch::{self, Outcome};
use crate::{Handler, grpc, jsonrpc, rest};
use a2a_types::{
    Dialect, EXTENSIONS_HEADER, Error, ErrorKind, MEDIA_TYPE, Method, ProtocolVersion,
    VERSION_HEADER,
};
use agent_card::AgentCard;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, request::Parts};
use axum::response::Response;
use serde::Deserialize;
use serde_json::value::RawValue;

/// One request that has been read, and not yet answered.
///
/// Use it in place of [`router`](crate::router) to choose a card and a handler for each request.
pub struct Incoming {
    head: Parts,
    wire: Wire,
    /// An error here waits until the version is known to be right, since a wrong one would explain it.
    call: Result<Call, Error>,
    tenant: Option<String>,
    version: Result<ProtocolVersion, Error>,
}

pub(crate) struct Call {
    pub method: Method,
    /// In the JSON of A2A 1.0.
    pub params: Bytes,
}

/// What a reply needs to know of its request.
pub(crate) enum Wire {
    JsonRpc { id: Box<RawValue>, is_v03: bool },
    HttpJson { media_type: &'static str },
    Grpc,
}

/// What a binding makes of a request, unless it answers it at once.
pub(crate) type Opened = Result<(Wire, Result<Call, Error>), Box<Response>>;

impl Incoming {
    /// Reads a request whose path is relative to the agent's endpoint, as `Router::nest_service` leaves it: JSON-RPC at
    /// the endpoint itself, and HTTP+JSON and gRPC beneath it. An error is the reply to one that cannot be read.
    pub async fn read(request: Request) -> Result<Self, Box<Response>> {
        #[derive(Deserialize)]
        struct Addressed {
            tenant: Option<String>,
        }

        let (head, body) = request.into_parts();
        let version = version(&head);
        let (wire, call) = match head.uri.path() {
            "" | "/" => jsonrpc::open(&head, body, version == Ok(ProtocolVersion::V0_3)).await,
            path if let Some(name) = path.strip_prefix(a2a_types::grpc::SERVICE_PATH) => {
                grpc::open(name, &head, body).await
            }
            _ => rest::open(&head, body).await,
        }?;
        let tenant = call.as_ref().ok().and_then(|call| {
            serde_json::from_slice::<Addressed>(&call.params)
                .ok()?
                .tenant
        });
        Ok(Self {
            head,
            wire,
            call,
            tenant: tenant.filter(|tenant| !tenant.is_empty()),
            version,
        })
    }

    /// Answers with an error, in the request's own binding, and keeps none of its body. This is for strangers.
    pub fn turn_away(request: Request, error: Error) -> Response {
        let (head, body) = request.into_parts();
        crate::body::discard(body.into_data_stream());
        let wire = match head.uri.path() {
            "" | "/" => Wire::JsonRpc {
                id: RawValue::NULL.to_owned(),
                is_v03: false,
            },
            path if path.starts_with(a2a_types::grpc::SERVICE_PATH) => Wire::Grpc,
            _ => Wire::HttpJson {
                media_type: rest::media_type(&head),
            },
        };
        wire.refuse(error)
    }

    /// Its headers, which in gRPC are its metadata.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// Its parameters in the JSON of A2A 1.0, not parsed yet. They are empty if the request is wrong.
    pub fn params(&self) -> &[u8] {
        self.call.as_ref().map_or(&[], |call| &call.params)
    }

    /// The `tenant` that it names.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// Its binding and version, provided that the version is one which is answered.
    pub fn dialect(&self) -> Dialect {
        match self.wire {
            Wire::JsonRpc { is_v03: true, .. } => Dialect::JsonRpcV03,
            Wire::JsonRpc { .. } => Dialect::JsonRpc,
            Wire::HttpJson { .. } => Dialect::HttpJson,
            Wire::Grpc => Dialect::Grpc,
        }
    }

    /// Answers with an error, in the request's own binding.
    pub fn refuse(&self, error: Error) -> Response {
        self.wire.refuse(error)
    }

    /// Has `handler` answer it, if it is something that `card` offers.
    pub async fn answer(self, card: &AgentCard, handler: &impl Handler) -> Response {
        let extensions = self.check_version(card).and_then(|()| self.negotiate(card));
        let after = self
            .head
            .headers
            .get("last-event-id")
            .and_then(|id| id.to_str().ok())
            .filter(|id| !id.is_empty());
        let (after, Self { wire, call, .. }) = (after.map(str::to_owned), self);
        let (extensions, call) = match extensions.and_then(|extensions| Ok((extensions, call?))) {
            Ok(admitted) => admitted,
            Err(error) => return wire.refuse(error),
        };
        let method = call.method;
        let mut response = match dispatch::dispatch(card, handler, call, after).await {
            Ok(outcome) => wire.reply(method, outcome),
            Err(error) => wire.refuse(error),
        };
        response.headers_mut().extend(extensions.map(|active| {
            (
                const { axum::http::HeaderName::from_static(EXTENSIONS_HEADER) },
                active,
            )
        }));
        if method == Method::GetExtendedAgentCard {
            response
                .headers_mut()
                .insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        }
        response
    }

    fn check_version(&self, card: &AgentCard) -> Result<(), Error> {
        let (version, dialect) = (self.version.clone()?, self.dialect());
        let offers = |dialect| {
            card.supported_interfaces
                .iter()
                .any(|interface| interface.dialect() == Some(dialect))
        };
        if dialect.version() == version && offers(dialect) {
            return Ok(());
        } else if version == ProtocolVersion::V1_0 {
            let why = "this agent does not offer this binding; its card lists those that it does";
            return Err(Error::new(ErrorKind::UnsupportedOperation, why));
        }
        let why = match version {
            ProtocolVersion::V0_3 => {
                "the request names A2A 0.3, or no version, which means the same".to_owned()
            }
            other => format!("the request names version {other}"),
        };
        let also = if offers(Dialect::JsonRpcV03) {
            ", and 0.3 over JSON-RPC"
        } else {
            ""
        };
        Err(Error::new(
            ErrorKind::VersionNotSupported,
            format!("{why}; this agent speaks 1.0{also}, so send `A2A-Version: 1.0`"),
        ))
    }

    /// The extensions that are both asked for and declared, as a header. Others are passed over (section 4.6.3).
    fn negotiate(&self, card: &AgentCard) -> Result<Option<HeaderValue>, Error> {
        let lists = [EXTENSIONS_HEADER, "x-a2a-extensions"]
            .into_iter()
            .flat_map(|name| self.head.headers.get_all(name));
        let asked: Vec<_> = lists
            .filter_map(|list| list.to_str().ok())
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .collect();
        let mut active = Vec::new();
        for extension in &card.capabilities.extensions {
            if asked.contains(&extension.uri.as_str()) {
                active.push(extension.uri.as_str());
            } else if extension.required {
                let why = format!(
                    "this agent requires the extension {}; name it in `A2A-Extensions`",
                    extension.uri
                );
                return Err(Error::new(ErrorKind::ExtensionSupportRequired, why));
            }
        }
        Ok(Some(active)
            .filter(|active| !active.is_empty())
            .and_then(|active| active.join(",").try_into().ok()))
    }
}

impl Wire {
    fn reply(&self, method: Method, outcome: Outcome) -> Response {
        match self {
            Self::JsonRpc { id, is_v03 } => jsonrpc::reply(id, is_v03.then_some(method), outcome),
            Self::HttpJson { media_type } => rest::reply(media_type, outcome),
            Self::Grpc => grpc::reply(method, outcome),
        }
    }

    pub(crate) fn refuse(&self, error: Error) -> Response {
        let advice = match error.retry_after {
            Some(wait) => Some((
                RETRY_AFTER,
                (wait.as_secs_f64().ceil() as u64).max(1).into(),
            )),
            None => (error.kind == ErrorKind::Unauthenticated)
                .then(|| (WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        };
        let mut response = match self {
            Self::JsonRpc { id, .. } => jsonrpc::refuse(id, error),
            Self::HttpJson { media_type } => rest::refuse(media_type, error.into()),
            Self::Grpc => grpc::refuse(error),
        };
        response.headers_mut().extend(advice);
        response
    }
}

/// The one version that the header and the query name between them. None at all means 0.3 (section 3.6.2).
fn version(head: &Parts) -> Result<ProtocolVersion, Error> {
    let refusal = |why| Error::new(ErrorKind::VersionNotSupported, why);
    let headers = head
        .headers
        .get_all(VERSION_HEADER)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        .filter_map(|(name, value)| name.eq_ignore_ascii_case(VERSION_HEADER).then_some(value));
    let mut found = None;
    for named in headers
        .chain(query)
        .filter(|named| !named.trim().is_empty())
    {
        let version = named.parse().map_err(|_| {
            refusal(format!(
                "the request names version `{named:.20}`; send `A2A-Version: 1.0`"
            ))
        })?;
        if let Some(first) = found.replace(version).filter(|first| *first != version) {
            return Err(refusal(format!(
                "the request's header and query disagree: it names both {first} and {version}; name one"
            )));
        }
    }
    Ok(found.unwrap_or(ProtocolVersion::V0_3))
}

/// A web page can post a form to any address unasked, but not JSON.
pub(crate) fn check_content_type(head: &Parts) -> Result<(), Error> {
    let declared = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let essence = declared.split(';').next().unwrap_or_default().trim();
    if ["application/json", MEDIA_TYPE]
        .iter()
        .any(|known| essence.eq_ignore_ascii_case(known))
    {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::ContentTypeNotSupported,
        "send the header `Content-Type: application/json`",
    ))
}
