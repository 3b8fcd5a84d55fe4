//! Writes a call as its dialect carries it.

use crate::{CallError, Client, grpc};
use a2a_types::{
    Dialect, Error, ErrorKind, MEDIA_TYPE, Metadata, Method, Translation, VERSION_HEADER,
};
use jsonrpsee_types::TwoPointZero;
use reqwest::Request;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, TE};
use serde::Serialize;
use serde_json::Value;
use url::Url;

const JSON: &str = "application/json";
const SSE: &str = "text/event-stream";

#[derive(Serialize)]
struct Envelope<T> {
    jsonrpc: TwoPointZero,
    id: u8,
    method: &'static str,
    params: T,
}

pub(crate) fn unwritable(why: impl ToString) -> CallError {
    let why = format!("the request cannot be written: {}", why.to_string());
    CallError::Protocol(Error::new(ErrorKind::InvalidParams, why))
}

fn with_body(verb: reqwest::Method, url: Url, body: impl Into<reqwest::Body>) -> Request {
    let mut request = Request::new(verb, url);
    *request.body_mut() = Some(body.into());
    request
}

impl Client {
    fn with_its_tenant(&self, params: &impl Serialize) -> Result<Value, CallError> {
        let mut params = serde_json::to_value(params).map_err(unwritable)?;
        if let Some((fields, tenant)) = params.as_object_mut().zip(self.tenant.as_deref()) {
            fields.entry("tenant").or_insert(tenant.into());
        }
        Ok(params)
    }

    pub(crate) fn request(
        &self,
        method: Method,
        params: &impl Serialize,
    ) -> Result<Request, CallError> {
        let json = || self.with_its_tenant(params);
        let accept = |usual| (ACCEPT, if method.streams() { SSE } else { usual });
        let (mut request, content_type, further) = match self.dialect {
            Dialect::HttpJson => (
                self.route(method, json()?),
                MEDIA_TYPE,
                accept("application/a2a+json, application/json"),
            ),
            Dialect::Grpc => {
                let url = self.beneath(&format!("{}{method}", &a2a_types::grpc::SERVICE_PATH[1..]));
                (
                    with_body(reqwest::Method::POST, url, grpc::body(method, json()?)?),
                    "application/grpc",
                    (TE, "trailers"),
                )
            }
            Dialect::JsonRpcV03 => {
                let missing = || {
                    CallError::Protocol(Error::new(
                        ErrorKind::MethodNotFound,
                        format!("A2A 0.3 has no {method}"),
                    ))
                };
                let name = method.name_in_v03().ok_or_else(missing)?;
                (
                    self.envelope(name, Translation::Down.params(method, json()?))?,
                    JSON,
                    accept(JSON),
                )
            }
            _ if self.tenant.is_some() => {
                (self.envelope(method.name(), json()?)?, JSON, accept(JSON))
            }
            _ => (self.envelope(method.name(), params)?, JSON, accept(JSON)),
        };
        let version = if self.dialect == Dialect::JsonRpcV03 {
            "0.3"
        } else {
            "1.0"
        };
        let own = [
            (CONTENT_TYPE, content_type),
            further,
            (const { HeaderName::from_static(VERSION_HEADER) }, version),
        ];
        let own = own.map(|(name, value)| (name, HeaderValue::from_static(value)));
        for (name, value) in own.into_iter().chain(self.headers.iter().cloned()) {
            request.headers_mut().insert(name, value);
        }
        Ok(request)
    }

    /// The request that [`exchange`](Self::exchange) would make, for a person to read. It leaves out credentials.
    #[doc(hidden)]
    pub fn describe(&self, method: Method, params: &impl Serialize) -> Result<String, CallError> {
        let request = self.request(method, params)?;
        let headers = request
            .headers()
            .iter()
            .filter(|(_, value)| !value.is_sensitive());
        let headers: String = headers
            .map(|(name, value)| format!("\n{name}: {}", value.to_str().unwrap_or_default()))
            .collect();
        let body = match request.body().map(reqwest::Body::as_bytes) {
            None => String::new(),
            Some(Some(bytes)) => String::from_utf8_lossy(bytes).into(),
            Some(None) => self.with_its_tenant(params)?.to_string(),
        };
        Ok(
            format!("{} {}{headers}\n{body}", request.method(), request.url())
                .trim_end()
                .to_owned(),
        )
    }

    fn envelope(&self, method: &'static str, params: impl Serialize) -> Result<Request, CallError> {
        let mut body = Vec::with_capacity(1024);
        serde_json::to_writer(
            &mut body,
            &Envelope {
                jsonrpc: TwoPointZero,
                id: 1,
                method,
                params,
            },
        )
        .map_err(unwritable)?;
        Ok(with_body(
            reqwest::Method::POST,
            Url::clone(&self.endpoint),
            body,
        ))
    }

    fn beneath(&self, path: &str) -> Url {
        let mut url = Url::clone(&self.endpoint);
        url.set_path(&format!(
            "{}/{path}",
            self.endpoint.path().trim_end_matches('/')
        ));
        url
    }

    fn route(&self, method: Method, params: Value) -> Request {
        let body = (method.verb() == "POST").then(|| params.to_string());
        let mut rest = if let Value::Object(fields) = params {
            fields
        } else {
            Metadata::new()
        };
        let mut url = self.beneath(&method.path(&mut rest));
        if let Some(body) = body {
            return with_body(reqwest::Method::POST, url, body);
        }
        for (name, value) in rest {
            url.query_pairs_mut().append_pair(
                &name,
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            );
        }
        Request::new(method.verb().parse().unwrap_or_default(), url)
    }
}
