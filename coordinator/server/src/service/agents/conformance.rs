//! Checks any agent against the specification.

use crate::service::{Code, Failure};
use muster_base::json_schemas;
use muster_engine::registry::bearer_from;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;
use url::Url;

const NO_TOKEN: &str = "`--bearer-env` takes the name of an environment variable that holds a token; set that variable";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CheckConformance {
    pub url: Url,
    /// Something that the agent soon finishes. The text of a JSON object or list goes as a data part.
    pub message: Option<String>,
    /// Something that keeps it at work for ten seconds or more.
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
    pub fn options(&self) -> Result<conformance::Options, Failure> {
        if !self.url.username().is_empty() || self.url.password().is_some() {
            return Err(Code::Invalid.because(
                "the URL holds a user name or password, which would be printed; use `--bearer-env`",
            ));
        }
        let part = |words: &String| {
            let data = words
                .parse()
                .ok()
                .filter(|data: &Value| data.is_object() || data.is_array());
            data.map_or_else(|| json!({"text": words}), |data| json!({"data": data}))
        };
        let mut options = conformance::Options::default();
        options.message = self.message.as_ref().map_or(options.message, part);
        options.slow_message = self.slow_message.as_ref().map(part);
        options.bearer = self
            .bearer_env
            .as_deref()
            .map(bearer_from)
            .transpose()
            .map_err(|_| Code::Invalid.because(NO_TOKEN))?;
        options.timeout = self
            .timeout_ms
            .map_or(options.timeout, |ms| Duration::from_millis(ms.into()));
        options.skill.clone_from(&self.skill);
        Ok(options)
    }

    pub async fn run(self) -> Result<Conformance, Failure> {
        let report = conformance::check(&self.url, &self.options()?).await;
        Ok(Conformance {
            conforms: report.conforms(),
            report,
        })
    }
}
