//! A connection to an MCP server, through the official SDK.

use super::http::ReadableHttp;
use super::incoming::ReadableOutput;
use crate::registry::{Access, Program, Tool, Tools};
use a2a_client::{Credentials, Http, Proof};
use a2a_types::MAX_BODY_BYTES;
use muster_base::clip;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService,
};
use rmcp::transport::child_process::process_wrap::tokio::CommandWrap;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport, TokioChildProcess};
use std::error::Error;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use url::Url;

/// For the handshake, and for the list of tools.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 100;
const LAST_WORDS_BYTES: usize = 600;
/// The values of variables with these in their names are kept out of the record.
const SECRET_NAMES: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL"];

pub struct Session {
    pub(super) service: RunningService<RoleClient, ClientConfig>,
    proof: Proof,
}

/// Why a request has no answer. The SDK's own words for it can quote a URL's query.
pub struct Fault {
    pub words: String,
    pub status: Option<(u16, Option<Duration>)>,
    pub was_unsent: bool,
    /// No connection could be made to a server, or it went without an answer.
    is_unreachable: bool,
}

impl Fault {
    fn plain(words: impl ToString) -> Self {
        Self {
            words: words.to_string(),
            status: None,
            was_unsent: true,
            is_unreachable: false,
        }
    }

    fn unanswered(words: &str) -> Self {
        Self {
            is_unreachable: true,
            ..Self::plain(words)
        }
    }

    /// Whether the server itself was not reached.
    pub(crate) fn is_away(&self) -> bool {
        self.is_unreachable || matches!(self.status, Some((502..=504, _)))
    }

    pub(super) fn of(error: &(dyn Error + 'static), proof: &Proof) -> Self {
        use rmcp::service::ClientInitializeError::{LegacyFallbackFailed, TransportError};
        use rmcp::transport::streamable_http_client::StreamableHttpError as Http;
        let mut fault = Self {
            words: error.to_string(),
            status: None,
            was_unsent: false,
            is_unreachable: false,
        };
        let mut next = Some(error);
        while let Some(cause) = next {
            next = cause.source();
            match (
                cause.downcast_ref(),
                cause.downcast_ref::<Http<reqwest::Error>>(),
            ) {
                (Some(LegacyFallbackFailed { fallback, .. }), _) => next = Some(&**fallback),
                (Some(TransportError { error, .. }), _) => next = Some(&*error.error),
                (_, Some(Http::Client(error))) => {
                    fault.was_unsent = error.is_connect();
                    fault.is_unreachable = error.is_connect() || error.is_request();
                    next = Some(error);
                }
                (_, Some(Http::HttpStatus(error))) => {
                    fault.status = Some((
                        error.status,
                        error
                            .retry_after
                            .as_ref()
                            .and_then(|text| text.parse().ok())
                            .map(Duration::from_secs),
                    ));
                }
                (_, Some(Http::AuthRequired(_))) => {
                    (fault.status, next) = (Some((401, None)), None)
                }
                (_, Some(Http::InsufficientScope(_))) => {
                    (fault.status, next) = (Some((403, None)), None)
                }
                (_, Some(Http::SessionExpired)) => fault.was_unsent = true,
                _ => {}
            }
            fault.words = cause.to_string();
        }
        Self {
            words: clip(&proof.redact(&fault.words), 600),
            ..fault
        }
    }
}

async fn greet<E: Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    proof: Proof,
) -> Result<Session, Fault> {
    let own = ClientConfig::new(
        Default::default(),
        Implementation::new("muster", env!("CARGO_PKG_VERSION")),
    );
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let greeting =
        tokio::time::timeout(PATIENCE, own.serve_with_lifecycle(transport, lifecycle)).await;
    let service = greeting
        .map_err(|_| Fault::unanswered("the server did not answer in 60s"))?
        .map_err(|error| Fault::of(&error, &proof))?;
    // A list from a cache would hide drift.
    service
        .set_response_cache_config(ClientCacheConfig::disabled())
        .await;
    Ok(Session { service, proof })
}

async fn start(
    Program {
        path,
        arguments,
        folder,
        env,
    }: &Program,
) -> Result<Session, Fault> {
    let (mut command, mut proof) = (tokio::process::Command::new(path), Proof::default());
    command
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .kill_on_drop(true);
    for entry in env {
        let (name, value) = match entry.split_once('=') {
            Some((name, value)) => (name, Ok(value.to_owned())),
            None => (entry.as_str(), std::env::var(entry)),
        };
        let value = value.map_err(|_| {
            Fault::plain(format!(
                "the variable {name:.100} is not set where the coordinator runs"
            ))
        })?;
        if SECRET_NAMES
            .iter()
            .any(|word| name.to_uppercase().contains(word))
        {
            proof = proof.hiding(&value);
        } else if let Some(password) = value
            .parse::<url::Url>()
            .ok()
            .as_ref()
            .and_then(url::Url::password)
        {
            proof = proof.hiding(password);
        }
        command.env(name, value);
    }
    let mut command = CommandWrap::from(command);
    command.wrap(ReadableOutput);
    let started = TokioChildProcess::builder(command)
        .stderr(Stdio::piped())
        .max_line_length(MAX_BODY_BYTES)
        .spawn();
    let (transport, log) = started
        .map_err(|error| Fault::plain(format!("cannot start {}: {error}", path.display())))?;
    let last_words = tokio::spawn(async move {
        let (mut log, mut tail) = (log?, Vec::new());
        while log.read_buf(&mut tail).await.is_ok_and(|count| count > 0) {
            tail.drain(..tail.len().saturating_sub(8 * LAST_WORDS_BYTES));
        }
        Some(String::from_utf8_lossy(&tail).into_owned())
    });
    match greet(transport, proof.clone()).await {
        Ok(session) => Ok(session),
        Err(fault) => {
            let said = tokio::time::timeout(Duration::from_secs(1), last_words).await;
            let said = proof.redact(
                said.ok()
                    .and_then(Result::ok)
                    .flatten()
                    .unwrap_or_default()
                    .trim(),
            );
            let said =
                &said[said.ceil_char_boundary(said.len().saturating_sub(LAST_WORDS_BYTES))..];
            let hint = "It has only the variables that `--env` names, and PATH only if that is one";
            Err(Fault::plain(format!(
                "{} did not speak MCP ({}). {hint}. It wrote: {said}",
                path.display(),
                fault.words
            )))
        }
    }
}

impl Session {
    pub async fn open(
        tools: &Tools,
        endpoint: &Url,
        http: &Http,
        access: &Access,
    ) -> Result<Self, Fault> {
        if let Some(program) = &tools.program {
            return start(program).await;
        }
        let proof = access.present(endpoint).await.map_err(|error| Fault {
            is_unreachable: error.delivery() == a2a_client::Delivery::NotStarted,
            ..Fault::plain(error)
        })?;
        let (client, url, headers) = http
            .prepare_request(endpoint, &proof)
            .map_err(Fault::plain)?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        config.custom_headers = headers
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        // The SDK would send the call again, which is the machine's to decide.
        config.reinit_on_expired_session = false;
        greet(
            StreamableHttpClientTransport::with_client(ReadableHttp(client), config),
            proof,
        )
        .await
    }

    pub(super) fn fault(&self, error: &(dyn Error + 'static)) -> Fault {
        Fault::of(error, &self.proof)
    }

    pub(super) fn redact(&self, words: &str) -> String {
        self.proof.redact(words)
    }

    /// A value of the server's, without the secrets that it was given.
    pub(super) fn clean(&self, value: &impl serde::Serialize) -> serde_json::Value {
        self.proof
            .redact(&muster_base::to_json(value))
            .parse()
            .unwrap_or_default()
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, Fault> {
        let listing = tokio::time::timeout(
            PATIENCE,
            self.service.list_all_tools_with_max_pages(MAX_PAGES),
        )
        .await;
        let listed = listing
            .map_err(|_| Fault::unanswered("the server did not list its tools in 60s"))?
            .map_err(|error| self.fault(&error))?;
        let tool = |tool: rmcp::model::Tool| Tool {
            name: tool.name.into(),
            description: self.proof.redact(&tool.description.unwrap_or_default()),
            input: self.clean(&tool.input_schema),
            output: tool.output_schema.map(|schema| self.clean(&schema)),
        };
        Ok(listed.items.into_iter().map(tool).collect())
    }
}
