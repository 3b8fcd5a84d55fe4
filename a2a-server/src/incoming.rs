//! One request, in any binding, from reading it to answering it.
//!
//! 1. [`Incoming::read`] picks the binding by the path. The binding's module (`jsonrpc`, `rest` or
//!    `grpc`) decodes the request into a [`Call`], whose parameters are always A2A 1.0 JSON.
//! 2. The caller may now look at the headers and the tenant, to choose a card and a handler.
//! 3. [`Incoming::answer`] checks the version and the extensions against the card (`negotiate`),
//!    and calls the handler (`dispatch`).
//! 4. The same binding encodes the result or the error, as the [`ReplyFormat`] says.

use crate::body::drain_in_background;
use crate::dispatch::{Output, dispatch};
use crate::jsonrpc::A2aVersion;
use crate::{Handler, grpc, jsonrpc, negotiate, rest};
use a2a_types::{Dialect, EXTENSIONS_HEADER, Error, ErrorKind, Method, ProtocolVersion};
use agent_card::AgentCard;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, request::Parts};
use axum::response::Response;
use serde::Deserialize;
use serde_json::value::RawValue;

/// One request that has been read, and not yet answered.
///
/// Use it instead of [`router`](crate::router) to choose a card and a handler for each request.
pub struct Incoming {
    head: Parts,
    format: ReplyFormat,
    /// An error here is reported only after the version has been checked. If the version is wrong,
    /// that is the likely cause, and the more useful thing to report.
    call: Result<Call, Error>,
    tenant: Option<String>,
    version: Result<ProtocolVersion, Error>,
}

/// An operation and its parameters, whichever binding carried them.
pub(crate) struct Call {
    pub method: Method,
    /// JSON, in the shape of A2A 1.0.
    pub params: Bytes,
}

/// What a binding makes of a request that it can read well enough to reply to.
pub(crate) struct DecodedRequest {
    pub format: ReplyFormat,
    pub call: Result<Call, Error>,
}

/// The request's binding, with what that binding needs to know to write the reply.
pub(crate) enum ReplyFormat {
    JsonRpc {
        id: Box<RawValue>,
        version: A2aVersion,
    },
    HttpJson {
        media_type: &'static str,
    },
    Grpc,
}

/// The binding that a request's path selects.
enum Route<'a> {
    JsonRpc,
    HttpJson,
    Grpc { method_name: &'a str },
}

impl<'a> Route<'a> {
    fn of(head: &'a Parts) -> Self {
        let path = head.uri.path();
        if matches!(path, "" | "/") {
            Self::JsonRpc
        } else if let Some(method_name) = path.strip_prefix(a2a_types::grpc::SERVICE_PATH) {
            Self::Grpc { method_name }
        } else {
            Self::HttpJson
        }
    }
}

impl Incoming {
    /// Reads a request. If it cannot be read, the error is the response to send.
    ///
    /// The path must be relative to the agent's endpoint, as `Router::nest_service` leaves it.
    /// JSON-RPC is at the endpoint itself, and HTTP+JSON and gRPC are beneath it.
    pub async fn read(request: Request) -> Result<Self, Box<Response>> {
        let (head, body) = request.into_parts();
        let version = negotiate::requested_version(&head);
        let DecodedRequest { format, call } = match Route::of(&head) {
            Route::JsonRpc => {
                // An unsupported version is read as 1.0 here, and refused in `answer`.
                let read_as = match version {
                    Ok(ProtocolVersion::V0_3) => A2aVersion::V0_3,
                    _ => A2aVersion::V1_0,
                };
                jsonrpc::decode(&head, body, read_as).await?
            }
            Route::HttpJson => rest::decode(&head, body).await?,
            Route::Grpc { method_name } => grpc::decode(method_name, &head, body).await?,
        };
        let tenant = call.as_ref().ok().and_then(Call::tenant);
        Ok(Self {
            head,
            format,
            call,
            tenant,
            version,
        })
    }

    /// Answers a request with an error, in its own binding, without buffering its body. Use it for
    /// a caller who has not authenticated.
    pub fn turn_away(request: Request, error: Error) -> Response {
        let (head, body) = request.into_parts();
        drain_in_background(body.into_data_stream());
        let format = match Route::of(&head) {
            Route::JsonRpc => ReplyFormat::JsonRpc {
                id: RawValue::NULL.to_owned(),
                version: A2aVersion::V1_0,
            },
            Route::HttpJson => ReplyFormat::HttpJson {
                media_type: rest::reply_media_type(&head),
            },
            Route::Grpc { .. } => ReplyFormat::Grpc,
        };
        format.error_response(error)
    }

    /// The request's headers, which in gRPC are its metadata.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The request's parameters as unparsed A2A 1.0 JSON. Empty if the request is invalid.
    pub fn params(&self) -> &[u8] {
        self.call.as_ref().map_or(&[], |call| &call.params)
    }

    /// The `tenant` that the request names, if any.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The request's binding and version. A request that names a version which is not served in its
    /// binding counts as 1.0 here, and [`answer`](Self::answer) refuses it.
    pub fn dialect(&self) -> Dialect {
        match self.format {
            ReplyFormat::JsonRpc { version, .. } => match version {
                A2aVersion::V1_0 => Dialect::JsonRpc,
                A2aVersion::V0_3 => Dialect::JsonRpcV03,
            },
            ReplyFormat::HttpJson { .. } => Dialect::HttpJson,
            ReplyFormat::Grpc => Dialect::Grpc,
        }
    }

    /// Answers with an error, in the request's own binding.
    pub fn refuse(&self, error: Error) -> Response {
        self.format.error_response(error)
    }

    /// Answers the request with `handler`, or with an error if `card` does not offer what it asks
    /// for.
    pub async fn answer(self, card: &AgentCard, handler: &impl Handler) -> Response {
        let extensions = match self.negotiate(card) {
            Ok(extensions) => extensions,
            Err(error) => return self.format.error_response(error),
        };
        let call = match self.call {
            Ok(call) => call,
            Err(error) => return self.format.error_response(error),
        };
        let method = call.method;
        let last_event_id = last_event_id(&self.head.headers);
        let mut response = match dispatch(card, handler, call, last_event_id).await {
            Ok(output) => self.format.response(method, output),
            Err(error) => self.format.error_response(error),
        };

        let headers = response.headers_mut();
        if let Some(extensions) = extensions {
            headers.insert(EXTENSIONS_HEADER, extensions);
        }
        if method == Method::GetExtendedAgentCard {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        }
        response
    }

    /// Checks the version and the binding, and returns the header that lists the active extensions.
    fn negotiate(&self, card: &AgentCard) -> Result<Option<HeaderValue>, Error> {
        negotiate::check_dialect(card, self.dialect(), self.version.clone()?)?;
        negotiate::active_extensions(card, &self.head.headers)
    }
}

fn last_event_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get("last-event-id")?.to_str().ok()?;
    (!id.is_empty()).then(|| id.to_owned())
}

impl Call {
    fn tenant(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct TenantOnly {
            tenant: Option<String>,
        }

        let TenantOnly { tenant } = serde_json::from_slice(&self.params).ok()?;
        tenant.filter(|tenant| !tenant.is_empty())
    }
}

impl ReplyFormat {
    fn response(&self, method: Method, output: Output) -> Response {
        match self {
            Self::JsonRpc { id, version } => jsonrpc::response(id, *version, method, output),
            Self::HttpJson { media_type } => rest::response(media_type, output),
            Self::Grpc => grpc::response(method, output),
        }
    }

    fn error_response(&self, error: Error) -> Response {
        let retry_after = error.retry_after;
        let is_unauthenticated = error.kind == ErrorKind::Unauthenticated;
        let mut response = match self {
            Self::JsonRpc { id, .. } => jsonrpc::error_response(id, error),
            Self::HttpJson { media_type } => rest::error_response(media_type, error.into()),
            Self::Grpc => grpc::error_response(error),
        };
        let headers = response.headers_mut();
        if let Some(wait) = retry_after {
            let whole_seconds = wait.as_secs_f64().ceil() as u64;
            headers.insert(RETRY_AFTER, whole_seconds.max(1).into());
        } else if is_unauthenticated {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
