//! Models and MCP servers. Each is pinned as an agent is, with a card that Muster writes for it, so that pace,
//! credentials, approvals and drift work alike for all three.

use agent_card::{AgentCard, Binding, Interface, Skill};
use muster_base::{AgentName, Kind, json_schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::PathBuf;
use url::Url;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Provider {
    Model(Model),
    Tools(Tools),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Model {
    /// The name that its server knows it by.
    pub id: String,
    /// Further fields of each request, such as `temperature`.
    #[serde(default)]
    #[schemars(with = "json_schemas::Object")]
    pub options: Map<String, Value>,
    /// Leave `response_format` out.
    #[serde(default)]
    pub no_structured_output: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Tools {
    /// Set for a server that is spoken to over its standard input and output.
    pub program: Option<Program>,
    /// The only tools that may be called. With none named, all that the server had when it was pinned.
    pub allow: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// An absolute path.
    pub path: PathBuf,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    /// Its whole environment: `NAME`, for the coordinator's variable of that name, or `NAME=VALUE`.
    pub env: Vec<String>,
}

/// A tool, as far as calls and models go by it. Its hints are not here, because nothing follows from them.
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input: Value,
    pub output: Option<Value>,
}

/// Media types do not tell cases apart, and tools' names do.
fn media_type(tool: &str, end: &str) -> String {
    let spell = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        other => format!(".{other:02x}"),
    };
    format!(
        "application/vnd.mcp.{}.{end}+json",
        tool.bytes().map(spell).collect::<String>()
    )
}

impl Tool {
    /// Whether the card has it with these very schemas.
    pub(crate) fn is_on(&self, card: &AgentCard) -> bool {
        let pinned = |end| {
            card.schemas()
                .flatten()
                .find(|entry| entry.media_type == media_type(&self.name, end))?
                .schema
        };
        pinned("input").as_ref() == Some(&self.input) && pinned("output") == self.output
    }
}

impl Provider {
    pub fn kind(&self) -> Kind {
        if matches!(self, Self::Model(_)) {
            Kind::Model
        } else {
            Kind::Tools
        }
    }

    pub fn card(&self, name: &AgentName, endpoint: &Url, mut tools: Vec<Tool>) -> AgentCard {
        let (description, version, binding) = match self {
            Self::Model(model) => ("A model", model.id.as_str(), "chat completions"),
            Self::Tools(_) => ("An MCP server", "", "MCP"),
        };
        let mut card = AgentCard::new(name.as_str(), description, version, "");
        card.capabilities.streaming = false;
        card.supported_interfaces = vec![Interface::new(
            Binding::Other(binding.into()),
            endpoint.as_str(),
        )];
        tools.retain(
            |tool| matches!(self, Self::Tools(Tools { allow, .. }) if allow.is_empty() || allow.contains(&tool.name)),
        );
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        for Tool {
            name,
            description,
            input,
            output,
        } in tools
        {
            let [takes, gives] =
                [("input", Some(input)), ("output", output)].map(|(end, schema)| {
                    let Some(schema) = schema else {
                        return "text/plain".into();
                    };
                    card.publish_schema(&media_type(&name, end), schema);
                    media_type(&name, end)
                });
            let (input_modes, output_modes) = (vec![takes], vec![gives]);
            card.skills.push(Skill {
                id: name.clone(),
                name,
                description,
                input_modes,
                output_modes,
                ..Skill::default()
            });
        }
        card
    }
}
