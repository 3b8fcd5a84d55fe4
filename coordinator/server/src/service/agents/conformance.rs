//! `muster conformance`: checks an agent against the A2A specification, by sending it real
//! messages. The agent need not be registered.

use super::secrets::has_userinfo;
use crate::service::{ErrorCode, ServiceError};
use muster_base::json_schemas;
use muster_engine::registry::bearer_from_env;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;
use url::Url;

/// It does not quote what was given, in case that is the token itself.
const NO_TOKEN: &str = "`--bearer-env` takes the name of an environment variable that holds a \
                        token; set that variable";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CheckConformance {
    pub url: Url,
    /// A message that the agent finishes quickly. A JSON object or list is sent as a data part.
    pub message: Option<String>,
    /// A message that keeps the agent at work for ten seconds or more.
    pub slow_message: Option<String>,
    pub skill: Option<String>,
    /// The environment variable that holds the agent's bearer token.
    pub bearer_env: Option<String>,
    /// How long to wait for any one reply. The default is 30,000.
    pub timeout_ms: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Conformance {
    #[serde(flatten)]
    #[schemars(with = "json_schemas::Findings")]
    pub report: conformance::Report,
    pub conforms: bool,
}

impl CheckConformance {
    /// Validates the request, and turns it into the checker's options.
    pub fn options(&self) -> Result<conformance::Options, ServiceError> {
        if has_userinfo(&self.url) {
            return Err(ErrorCode::Invalid.because(
                "the URL holds a user name or password, which would be printed; use `--bearer-env`",
            ));
        }
        let mut options = conformance::Options::default();
        if let Some(message) = &self.message {
            options.message = to_part(message);
        }
        options.slow_message = self.slow_message.as_deref().map(to_part);
        if let Some(variable) = &self.bearer_env {
            let bearer =
                bearer_from_env(variable).map_err(|_| ErrorCode::Invalid.because(NO_TOKEN))?;
            options.bearer = Some(bearer);
        }
        if let Some(millis) = self.timeout_ms {
            options.timeout = Duration::from_millis(millis.into());
        }
        options.skill.clone_from(&self.skill);
        Ok(options)
    }

    pub async fn run(self) -> Result<Conformance, ServiceError> {
        let report = conformance::check(&self.url, &self.options()?).await;
        Ok(Conformance {
            conforms: report.conforms(),
            report,
        })
    }
}

/// A data part if `text` is a JSON object or list, and otherwise a text part.
fn to_part(text: &str) -> Value {
    match text.parse() {
        Ok(data @ (Value::Object(_) | Value::Array(_))) => json!({"data": data}),
        _ => json!({"text": text}),
    }
}
