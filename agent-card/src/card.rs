//! A card in the shape of A2A 1.0, whatever shape it was published in.

use crate::CardError;
use crate::SCHEMAS_URI;
use a2a_types::{COORDINATION_URI, Dialect, Metadata, ProtocolVersion};
use serde::{Deserialize, Serialize};
use std::fmt;
use url::{Host, Url};

/// How an interface carries the protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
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

impl Binding {
    /// The binding of this name, however people spell it.
    pub fn named(name: &str) -> Self {
        let letters: String = name
            .chars()
            .filter(char::is_ascii_alphabetic)
            .map(|c| c.to_ascii_uppercase())
            .collect();
        match letters.trim_start_matches("TRANSPORTPROTOCOL") {
            "JSONRPC" => Self::JsonRpc,
            "HTTPJSON" | "REST" => Self::HttpJson,
            "GRPC" => Self::Grpc,
            _ => Self::Other(name.to_owned()),
        }
    }

    /// How to speak this binding in that version, if Muster can.
    pub fn dialect(&self, version: ProtocolVersion) -> Option<Dialect> {
        match (self, version) {
            (Self::JsonRpc, ProtocolVersion::V1_0) => Some(Dialect::JsonRpc),
            (Self::HttpJson, ProtocolVersion::V1_0) => Some(Dialect::HttpJson),
            (Self::Grpc, ProtocolVersion::V1_0) => Some(Dialect::Grpc),
            (Self::JsonRpc, ProtocolVersion::V0_3) => Some(Dialect::JsonRpcV03),
            _ => None,
        }
    }
}

impl Interface {
    /// An interface in A2A 1.0, with no tenant.
    pub fn new(protocol_binding: Binding, url: &str) -> Self {
        Self {
            url: url.into(),
            protocol_binding,
            protocol_version: ProtocolVersion::V1_0.to_string(),
            tenant: None,
        }
    }

    fn speaks(&self, version: ProtocolVersion) -> bool {
        self.protocol_version.parse() == Ok(version)
    }

    /// How to speak to it, if Muster can.
    pub fn dialect(&self) -> Option<Dialect> {
        self.protocol_binding
            .dialect(self.protocol_version.parse().ok()?)
    }

    /// Its address as an http or https URL, which gRPC's often is not. A bare host and port is reached with TLS, unless
    /// the host is this machine, or the card itself came from `card_url` without it.
    pub fn endpoint(&self, card_url: Option<&Url>) -> Result<Url, url::ParseError> {
        let address = self.url.trim_start_matches("dns:///");
        match address.split_once("://") {
            Some(("grpc", rest)) => format!("http://{rest}").parse(),
            Some(("grpcs", rest)) => format!("https://{rest}").parse(),
            Some(_) => address.parse(),
            None => {
                let plain: Url = format!("http://{address}").parse()?;
                let is_plain = card_url.map_or(is_loopback(&plain), |card| card.scheme() == "http");
                if is_plain {
                    Ok(plain)
                } else {
                    format!("https://{address}").parse()
                }
            }
        }
    }
}

/// Whether the URL names the machine that it is used on.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        _ => url.host_str() == Some("localhost"),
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
#[non_exhaustive]
pub struct Capabilities {
    /// `SendStreamingMessage` and `SubscribeToTask`.
    pub streaming: bool,
    /// Webhooks.
    pub push_notifications: bool,
    /// `GetExtendedAgentCard`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub extended_agent_card: bool,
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
    /// The ways to authenticate that it knows, by name, as the card writes them.
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub security_schemes: Metadata,
    /// The ways to be let in, as the card writes them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_requirements: Vec<serde_json::Value>,
    /// The media types that it takes.
    pub default_input_modes: Vec<String>,
    /// The media types that it gives.
    pub default_output_modes: Vec<String>,
    /// What it can do.
    pub skills: Vec<Skill>,
    /// What [`sign`](Self::sign) has added. A card that was read has none: [`verify`](crate::verify) takes its text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<crate::Signature>,
}

impl AgentCard {
    /// The card of an agent at `url` that streams over JSON-RPC, and takes and gives text and JSON.
    pub fn new(name: &str, description: &str, version: &str, url: &str) -> Self {
        let modes = vec!["application/json".to_owned(), "text/plain".to_owned()];
        Self {
            name: name.into(),
            description: description.into(),
            version: version.into(),
            supported_interfaces: vec![Interface::new(Binding::JsonRpc, url)],
            security_schemes: Metadata::new(),
            capabilities: Capabilities {
                streaming: true,
                ..Capabilities::default()
            },
            default_input_modes: modes.clone(),
            default_output_modes: modes,
            skills: Vec::new(),
            security_requirements: Vec::new(),
            signatures: Vec::new(),
        }
    }

    /// Offers HTTP+JSON beneath the first interface's URL, and gRPC at that URL's origin.
    ///
    /// A gRPC address has no path, so agents that share an origin each need a `tenant`.
    #[must_use]
    pub fn on_all_bindings(mut self, tenant: Option<&str>) -> Self {
        let url = self
            .supported_interfaces
            .first()
            .map(|first| first.url.clone())
            .unwrap_or_default();
        self.supported_interfaces
            .push(Interface::new(Binding::HttpJson, &url));
        let grpc = url
            .parse()
            .ok()
            .map(|url: Url| url.origin().ascii_serialization());
        let tenant = tenant.map(str::to_owned);
        self.supported_interfaces
            .extend(grpc.map(|address| Interface {
                tenant,
                ..Interface::new(Binding::Grpc, &address)
            }));
        self
    }

    /// The interfaces that speak A2A 1.0 on a standard binding, in the agent's order of preference. There is at least
    /// one, or else the error says why the agent cannot be called.
    pub fn usable_interfaces(&self) -> Result<Vec<&Interface>, CardError> {
        let usable = self.standard_interfaces()?;
        self.check_extensions(&[]).map(|()| usable)
    }

    /// Fails if the agent requires an extension that Muster does not know, and that is not one of `vouched`.
    pub fn check_extensions(&self, vouched: &[String]) -> Result<(), CardError> {
        let is_known = |uri: &String| {
            [COORDINATION_URI, SCHEMAS_URI].contains(&uri.as_str()) || vouched.contains(uri)
        };
        let unknown = self
            .capabilities
            .extensions
            .iter()
            .find(|one| one.required && !is_known(&one.uri));
        unknown.map_or(Ok(()), |extension| {
            Err(CardError::RequiredExtension(extension.uri.clone()))
        })
    }

    /// As [`usable_interfaces`](Self::usable_interfaces), whatever extensions the agent requires.
    pub fn standard_interfaces(&self) -> Result<Vec<&Interface>, CardError> {
        let all = &self.supported_interfaces;
        let standard = |version| {
            all.iter().filter(move |one| {
                one.speaks(version) && !matches!(one.protocol_binding, Binding::Other(_))
            })
        };
        let usable: Vec<_> = standard(ProtocolVersion::V1_0).collect();

        let listed = |describe: fn(&Interface) -> String| {
            let mut names: Vec<_> = all
                .iter()
                .map(describe)
                .filter(|name| !name.is_empty())
                .collect();
            names.dedup();
            names.join(", ")
        };
        if !usable.is_empty() {
            Ok(usable)
        } else if standard(ProtocolVersion::V0_3).next().is_some() {
            Err(CardError::NeedsV03)
        } else if all
            .iter()
            .any(|one| one.speaks(ProtocolVersion::V1_0) || one.speaks(ProtocolVersion::V0_3))
        {
            Err(CardError::UnsupportedBinding(listed(|one| {
                one.protocol_binding.to_string()
            })))
        } else if all.iter().all(|one| one.protocol_version.is_empty()) {
            Err(CardError::NoVersion)
        } else {
            Err(CardError::UnsupportedVersion(listed(|one| {
                one.protocol_version.clone()
            })))
        }
    }

    /// The agent's version as semver. `v1.2` is read as 1.2.0.
    pub fn semver(&self) -> Option<semver::Version> {
        let bare = self.version.trim().trim_start_matches(['v', 'V']);
        ["", ".0", ".0.0"]
            .iter()
            .find_map(|padding| format!("{bare}{padding}").parse().ok())
    }

    /// The declaration of the extension with this URI.
    pub fn extension(&self, uri: &str) -> Option<&Extension> {
        self.capabilities
            .extensions
            .iter()
            .find(|extension| extension.uri == uri)
    }
}
