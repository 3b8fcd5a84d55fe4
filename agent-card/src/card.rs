//! A card in the shape of A2A 1.0, whatever shape it was published in.

use crate::CardError;
use a2a_types::{COORDINATION_URI, Metadata, ProtocolVersion};
use serde::{Deserialize, Serialize};
use std::fmt;

/// How an interface carries the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// JSON-RPC 2.0 over HTTP, with SSE for streams.
    #[serde(rename = "JSONRPC")]
    JsonRpc,
    /// REST-style routes.
    #[serde(rename = "HTTP+JSON")]
    HttpJson,
    /// gRPC.
    #[serde(rename = "GRPC")]
    Grpc,
    /// A custom binding.
    #[serde(untagged)]
    Other(String),
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::JsonRpc => "JSONRPC",
            Self::HttpJson => "HTTP+JSON",
            Self::Grpc => "GRPC",
            Self::Other(name) => name,
        })
    }
}

/// One way to reach an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Interface {
    /// The address, exactly as the card gives it.
    pub url: String,
    /// How it carries the protocol.
    pub protocol_binding: Binding,
    /// The version that it speaks, as the card gives it. Empty if the card does not say.
    pub protocol_version: String,
    /// To be sent with every request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
}

impl Interface {
    fn speaks(&self, version: ProtocolVersion) -> bool {
        self.protocol_version.parse() == Ok(version)
    }
}

/// An extension that an agent declares.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Extension {
    /// Names the extension.
    pub uri: String,
    /// How the agent uses it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Whether every client must support it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// The extension's own settings.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub params: Metadata,
}

/// The optional parts of the protocol that an agent offers.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    /// `SendStreamingMessage` and `SubscribeToTask`.
    pub streaming: bool,
    /// Webhooks.
    pub push_notifications: bool,
    /// Extensions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<Extension>,
}

/// Something that an agent can do.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Skill {
    /// What callers ask for it by.
    pub id: String,
    /// A name for people.
    pub name: String,
    /// What it does.
    pub description: String,
    /// Keywords.
    pub tags: Vec<String>,
    /// Sample requests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<String>,
    /// The media types that it takes, where they differ from the agent's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub input_modes: Vec<String>,
    /// The media types that it gives, where they differ from the agent's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub output_modes: Vec<String>,
}

/// What an agent says about itself. Get one from [`read`](crate::read), or build one to publish.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentCard {
    /// A name for people.
    pub name: String,
    /// What the agent is for.
    pub description: String,
    /// The agent's own version.
    pub version: String,
    /// Ways to reach it, the preferred one first.
    pub supported_interfaces: Vec<Interface>,
    /// The optional parts of the protocol that it offers.
    pub capabilities: Capabilities,
    /// The media types that it takes.
    pub default_input_modes: Vec<String>,
    /// The media types that it gives.
    pub default_output_modes: Vec<String>,
    /// What it can do.
    pub skills: Vec<Skill>,
}

impl AgentCard {
    /// The card of an agent at `url` that streams over JSON-RPC, and takes and gives text and JSON.
    pub fn new(name: &str, description: &str, version: &str, url: &str) -> Self {
        let modes = vec!["application/json".to_owned(), "text/plain".to_owned()];
        Self {
            name: name.into(),
            description: description.into(),
            version: version.into(),
            supported_interfaces: vec![Interface {
                url: url.into(),
                protocol_binding: Binding::JsonRpc,
                protocol_version: ProtocolVersion::V1_0.to_string(),
                tenant: None,
            }],
            capabilities: Capabilities { streaming: true, ..Capabilities::default() },
            default_input_modes: modes.clone(),
            default_output_modes: modes,
            skills: Vec::new(),
        }
    }

    /// The interfaces that speak A2A 1.0 on a standard binding, in the agent's order of preference. There is at least
    /// one, or else the error says why the agent cannot be called.
    pub fn usable_interfaces(&self) -> Result<Vec<&Interface>, CardError> {
        let all = &self.supported_interfaces;
        let standard = |version| {
            all.iter().filter(move |one| one.speaks(version) && !matches!(one.protocol_binding, Binding::Other(_)))
        };
        let usable: Vec<_> = standard(ProtocolVersion::V1_0).collect();
        let unknown = self.capabilities.extensions.iter().find(|one| one.required && one.uri != COORDINATION_URI);
        let listed = |describe: fn(&Interface) -> String| {
            let mut names: Vec<_> = all.iter().map(describe).filter(|name| !name.is_empty()).collect();
            names.dedup();
            names.join(", ")
        };
        if !usable.is_empty() {
            unknown.map_or(Ok(usable), |extension| Err(CardError::RequiredExtension(extension.uri.clone())))
        } else if standard(ProtocolVersion::V0_3).next().is_some() {
            Err(CardError::NeedsV03)
        } else if all.iter().any(|one| one.speaks(ProtocolVersion::V1_0) || one.speaks(ProtocolVersion::V0_3)) {
            Err(CardError::UnsupportedBinding(listed(|one| one.protocol_binding.to_string())))
        } else if all.iter().all(|one| one.protocol_version.is_empty()) {
            Err(CardError::NoVersion)
        } else {
            Err(CardError::UnsupportedVersion(listed(|one| one.protocol_version.clone())))
        }
    }

    /// The agent's version as semver. `v1.2` is read as 1.2.0.
    pub fn semver(&self) -> Option<semver::Version> {
        let bare = self.version.trim().trim_start_matches(['v', 'V']);
        ["", ".0", ".0.0"].iter().find_map(|padding| format!("{bare}{padding}").parse().ok())
    }

    /// Whether the agent, or that skill of it, takes nothing but text.
    pub fn takes_only_text(&self, skill: Option<&str>) -> bool {
        let own = self.skills.iter().find(|one| Some(one.id.as_str()) == skill).map(|one| &one.input_modes);
        let modes = own.filter(|modes| !modes.is_empty()).unwrap_or(&self.default_input_modes);
        let takes_data = |mode: &String| mode.contains("json") || ["data", "*/*", "application/*"].contains(&&**mode);
        modes.iter().any(|mode| mode.starts_with("text")) && !modes.iter().any(takes_data)
    }

    /// The declaration of the extension with this URI.
    pub fn extension(&self, uri: &str) -> Option<&Extension> {
        self.capabilities.extensions.iter().find(|extension| extension.uri == uri)
    }
}
