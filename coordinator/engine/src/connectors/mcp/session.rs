//! A connection to an MCP server, through the official SDK.

use super::failure::McpFailure;
use super::http::ReadableHttp;
use super::program;
use crate::registry::{AgentAuth, Tool, Tools};
use a2a_client::{Credentials as _, Delivery, Http, Proof};
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{
    ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService,
};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use serde::Serialize;
use serde_json::Value;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;
use url::Url;

/// For the handshake, and again for the list of tools.
const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TOOL_PAGES: usize = 100;

/// Dropping it closes the connection, and stops the server if that is a program.
pub struct McpSession {
    pub(super) service: RunningService<RoleClient, ClientConfig>,
    /// Knows the secrets that the server was given, to redact them from what it sends.
    proof: Proof,
}

impl McpSession {
    /// Starts the server if it is a program, and otherwise connects to `endpoint`.
    pub async fn open(
        tools: &Tools,
        endpoint: &Url,
        http: &Http,
        auth: &AgentAuth,
    ) -> Result<Self, McpFailure> {
        match &tools.program {
            Some(program) => program::start(program).await,
            None => Self::connect(endpoint, http, auth).await,
        }
    }

    /// Opens a session over HTTP.
    pub(super) async fn connect(
        endpoint: &Url,
        http: &Http,
        auth: &AgentAuth,
    ) -> Result<Self, McpFailure> {
        let proof = auth.present(endpoint).await.map_err(|error| {
            if error.delivery() == Delivery::NotStarted {
                McpFailure::no_answer(error)
            } else {
                McpFailure::unsent(error)
            }
        })?;
        let (client, url, headers) = http
            .prepare_request(endpoint, &proof)
            .map_err(McpFailure::unsent)?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        config.custom_headers = headers
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        // The SDK would send the call again in a new session, which only the machine may decide.
        config.reinit_on_expired_session = false;
        let transport = StreamableHttpClientTransport::with_client(ReadableHttp { client }, config);
        Self::handshake(transport, proof).await
    }

    pub(super) async fn handshake<E: Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        proof: Proof,
    ) -> Result<Self, McpFailure> {
        let config = ClientConfig::new(
            Default::default(),
            Implementation::new("muster", env!("CARGO_PKG_VERSION")),
        );
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let handshake = config.serve_with_lifecycle(transport, lifecycle);
        let service = timeout(SETUP_TIMEOUT, handshake)
            .await
            .map_err(|_| McpFailure::no_answer("the server did not answer in 60s"))?
            .map_err(|error| McpFailure::from_sdk(&error, &proof))?;
        // A cached list of tools would hide drift.
        service
            .set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        Ok(Self { service, proof })
    }

    /// Asks the server for its tools.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, McpFailure> {
        let request = self.service.list_all_tools_with_max_pages(MAX_TOOL_PAGES);
        let listed = timeout(SETUP_TIMEOUT, request)
            .await
            .map_err(|_| McpFailure::no_answer("the server did not list its tools in 60s"))?
            .map_err(|error| self.failure(&error))?;
        let tools = listed.items.into_iter();
        Ok(tools.map(|tool| redacted_tool(tool, &self.proof)).collect())
    }

    pub(super) fn failure(&self, error: &(dyn Error + 'static)) -> McpFailure {
        McpFailure::from_sdk(error, &self.proof)
    }

    /// Text from the server, without the secrets that the server was given.
    pub(super) fn redact(&self, text: &str) -> String {
        self.proof.redact(text)
    }

    /// See [`redacted_json`].
    pub(super) fn redacted_json(&self, value: &impl Serialize) -> Option<Value> {
        redacted_json(value, &self.proof)
    }
}

/// A value from the server as JSON, without the secrets that the server was given. `None` if taking
/// one out leaves no valid JSON, as when it stood in a number.
fn redacted_json(value: &impl Serialize, proof: &Proof) -> Option<Value> {
    proof.redact(&muster_base::to_json(value)).parse().ok()
}

fn redacted_tool(tool: rmcp::model::Tool, proof: &Proof) -> Tool {
    let mut has_lost_a_schema = false;
    let mut redact = |schema| {
        let redacted = redacted_json(&schema, proof);
        has_lost_a_schema |= redacted.is_none();
        redacted
    };
    Tool {
        name: tool.name.into(),
        description: proof.redact(&tool.description.unwrap_or_default()),
        input: redact(tool.input_schema).unwrap_or_default(),
        output: tool.output_schema.and_then(redact),
        has_lost_a_schema,
    }
}

/// Holds on to a session for this long, so that it does not close sooner.
pub(super) async fn keep_open(session: Arc<McpSession>, duration: Duration) {
    tokio::time::sleep(duration).await;
    drop(session);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::Provider;
    use serde_json::json;

    const SECRET: u64 = 4_815_162_342;

    /// Checks a server whose tool `t` has `bound` in the schema under `key`.
    fn check_for_pinning(key: &str, bound: Value, allow: &[&str]) -> Result<(), String> {
        let mut listed = json!({"name": "t", "inputSchema": {"type": "object"}});
        listed[key] = json!({"type": "object", "properties": {"pin": {"const": bound}}});
        let proof = Proof::default().hiding(&SECRET.to_string());
        let tool = redacted_tool(serde_json::from_value(listed).unwrap(), &proof);
        let provider = Provider::Tools(Tools {
            program: None,
            allow: allow.iter().map(ToString::to_string).collect(),
        });
        provider.check_tools(&[tool])
    }

    #[test]
    fn a_tool_whose_schema_is_broken_by_redaction_is_not_pinned() {
        for key in ["inputSchema", "outputSchema"] {
            let error = check_for_pinning(key, json!(SECRET), &[]).unwrap_err();
            assert!(
                error.contains("`t`") && error.contains("`--allow`"),
                "{error}"
            );
            assert!(!error.contains(&SECRET.to_string()), "{error}");

            assert_eq!(check_for_pinning(key, json!(SECRET), &["other"]), Ok(()));
            assert_eq!(
                check_for_pinning(key, json!(SECRET.to_string()), &[]),
                Ok(())
            );
        }
    }
}
