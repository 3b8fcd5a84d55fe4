//! Reaches the operator API: over HTTP if a server is running, and otherwise through the same routes in this process.

use axum::Router;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use axum::http::{HeaderValue, Method, Request};
use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use muster_base::to_json;
use muster_engine::runtime::Capacity;
use muster_server::front;
use muster_server::front::ErrorBody;
use muster_server::service::{Code, DataDir, Failure, Service};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;
use tower::ServiceExt;
use url::Url;

/// How long a command that ran tasks itself waits, on leaving, for open sends to get their remote ids.
const DRAIN: Duration = Duration::from_secs(1);

pub(crate) struct Api {
    way: Way,
    authorization: HeaderValue,
}

enum Way {
    Here(Router, Arc<Service>),
    Server(reqwest::Client, Url),
}

/// A reply's body.
pub(crate) struct Reply {
    chunks: BoxStream<'static, Result<Bytes, Failure>>,
    buffer: bytes::BytesMut,
}

impl Api {
    /// Runs `work` against the coordinator for `data`, or the one at `server`.
    pub(crate) async fn with<T>(
        data: &DataDir,
        server: Option<Url>,
        work: impl AsyncFnOnce(&Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let token = || {
            std::env::var("MUSTER_TOKEN")
                .ok()
                .filter(|token| !token.is_empty())
                .map_or_else(|| data.operator_token(), Ok)
        };
        match server
            .map(|url| (url, false))
            .or_else(|| Some((data.server()?, true)))
        {
            Some((url, is_on_this_machine)) => {
                work(&Self::new(
                    Way::server(url, is_on_this_machine)?,
                    &token()?,
                )?)
                .await
            }
            None => Self::here(data, token, work).await,
        }
    }

    /// Runs `work` against a coordinator in this process.
    pub(crate) async fn here<T>(
        data: &DataDir,
        token: impl FnOnce() -> Result<String, Failure>,
        work: impl AsyncFnOnce(&Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        crate::cli::data_dir::make(data)?;
        let service = Service::open(data, Capacity::of_this_process()).await?;
        let way = Way::Here(
            front::router(Arc::clone(&service), front::Settings::default()),
            Arc::clone(&service),
        );
        let outcome = async { work(&Self::new(way, &token()?)?).await }.await;
        service.runtime.drain(Some(DRAIN)).await;
        outcome
    }

    /// The coordinator, if it is in this process.
    pub(crate) fn service(&self) -> Option<&Service> {
        if let Way::Here(_, service) = &self.way {
            Some(service)
        } else {
            None
        }
    }

    fn new(way: Way, token: &str) -> Result<Self, Failure> {
        let mut authorization = HeaderValue::try_from(format!(
            "Bearer {}",
            token.trim().trim_start_matches("Bearer ")
        ))
        .map_err(|_| {
            Code::Invalid
                .because("the token holds characters that no token has; check MUSTER_TOKEN")
        })?;
        authorization.set_sensitive(true);
        Ok(Self { way, authorization })
    }

    /// Whether tasks run in this process, and so pause when it ends.
    pub(crate) fn is_here(&self) -> bool {
        matches!(self.way, Way::Here(..))
    }

    /// Runs a task in this process until it has settled, or only a person can move it on. Nothing of it is shown.
    pub(crate) async fn carry_on(&self, id: muster_base::TaskId) {
        if let (Way::Here(_, service), Ok(mut interrupt)) =
            (&self.way, crate::cli::input::signals::Interrupt::catch())
        {
            tokio::select! {
                _ = service.runtime.look(id, muster_engine::runtime::Until::AtRest, |_| ()) => {}
                _ = interrupt.next() => {}
            }
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.open(path).await?.whole().await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        self.send(Method::POST, path, to_json(body))
            .await?
            .whole()
            .await
    }

    pub(crate) async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.send(Method::DELETE, path, String::new())
            .await?
            .whole()
            .await
    }

    pub(crate) async fn open(&self, path: &str) -> Result<Reply, Failure> {
        self.send(Method::GET, path, String::new()).await
    }

    async fn send(&self, method: Method, path: &str, body: String) -> Result<Reply, Failure> {
        let request = Request::builder()
            .method(method)
            .header(AUTHORIZATION, &self.authorization)
            .header(CONTENT_TYPE, "application/json");
        let invalid = |error| Code::Invalid.because(error);
        let (status, chunks) = match &self.way {
            Way::Here(router, _) => {
                let request = request
                    .uri(format!("/api/v1{path}"))
                    .header(HOST, "localhost")
                    .body(body)
                    .map_err(invalid)?;
                let Ok(response) = router.clone().oneshot(request).await;
                (
                    response.status(),
                    response
                        .into_body()
                        .into_data_stream()
                        .map_err(|error| Code::Unavailable.because(error))
                        .boxed(),
                )
            }
            Way::Server(client, base) => {
                let base = base.as_str().trim_end_matches('/').to_owned();
                let request = request
                    .uri(format!("{base}/api/v1{path}"))
                    .body(body)
                    .map_err(invalid)?;
                let lost = move |error: reqwest::Error| {
                    let cause = a2a_client::CallError::from(error);
                    Code::Unavailable
                        .because(format!("no answer from the coordinator at {base}: {cause}"))
                };
                let response = client
                    .execute(request.try_into().map_err(&lost)?)
                    .await
                    .map_err(&lost)?;
                (
                    response.status(),
                    response.bytes_stream().map_err(lost).boxed(),
                )
            }
        };
        let reply = Reply {
            chunks,
            buffer: bytes::BytesMut::new(),
        };
        if status.is_success() {
            return Ok(reply);
        }
        let body = reply.bytes().await?;
        Err(serde_json::from_slice(&body).map(|ErrorBody { error }| error).unwrap_or_else(|_| {
            Code::Unavailable.because(format!(
                "the server answered HTTP {status}, and not as Muster does; check `--server`. {:.300}",
                String::from_utf8_lossy(&body).trim()
            ))
        }))
    }
}

impl Way {
    fn server(url: Url, is_on_this_machine: bool) -> Result<Self, Failure> {
        let builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10));
        let builder = if is_on_this_machine {
            builder.no_proxy()
        } else {
            builder
        };
        let builder = if url.scheme() == "http" {
            builder.tls_certs_only([])
        } else {
            builder
        };
        let client = builder.pool_max_idle_per_host(0).build();
        Ok(Self::Server(
            client.map_err(|error| {
                Code::Unavailable.because(format!("cannot set up HTTP: {error}"))
            })?,
            url,
        ))
    }
}

impl Reply {
    async fn bytes(self) -> Result<Vec<u8>, Failure> {
        self.chunks.map_ok(Vec::from).try_concat().await
    }

    async fn whole<T: DeserializeOwned>(self) -> Result<T, Failure> {
        parse(&self.bytes().await?)
    }

    /// The next line of JSON Lines. It is safe to drop this future and call again.
    pub(crate) async fn line<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Failure> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.buffer[searched..]
                .iter()
                .position(|byte| *byte == b'\n')
            {
                let line = self.buffer.split_to(searched + end + 1);
                return if line.starts_with(b"{\"error\":") {
                    Err(parse::<ErrorBody>(&line)?.error)
                } else {
                    parse(&line).map(Some)
                };
            }
            searched = self.buffer.len();
            let Some(chunk) = self.chunks.try_next().await? else {
                let cut = || {
                    Code::Unavailable.because("the reply ended in the middle of a line; try again")
                };
                return self.buffer.is_empty().then_some(None).ok_or_else(cut);
            };
            self.buffer.extend_from_slice(&chunk);
        }
    }
}

/// A route with the fields of `query` that are set.
pub(crate) fn with_query(path: &str, query: &impl Serialize) -> String {
    format!(
        "{path}?{}",
        serde_urlencoded::to_string(query).unwrap_or_default()
    )
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| {
        Code::Unavailable.because(format!(
            "the reply cannot be read ({error}); is that a Muster server of this version?"
        ))
    })
}
