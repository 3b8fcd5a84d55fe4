//! What a step can call: agents, models and tool servers. They share one namespace.

use crate::AgentName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

const MAX_TOOL_NAME_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "CalleeKind")]
pub enum CalleeKind {
    #[default]
    Agent,
    Model,
    Tools,
}

impl CalleeKind {
    /// What messages call it.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Tools => "tool server",
        }
    }

    /// The group of commands that manages this kind, as in `muster models`.
    pub fn command_group(self) -> &'static str {
        match self {
            Self::Agent => "agents",
            Self::Model => "models",
            Self::Tools => "tools",
        }
    }

    /// The noun with its article, such as "an agent".
    pub fn with_article(self) -> String {
        let article = if self == Self::Agent { "an" } else { "a" };
        format!("{article} {}", self.noun())
    }

    /// The key with which a plan's step calls this kind.
    pub fn step_key(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Tools => "tool",
        }
    }
}

/// `name`, or `server/tool`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Callee {
    pub name: AgentName,
    pub tool: Option<String>,
}

impl std::str::FromStr for Callee {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, tool) = match text.split_once('/') {
            Some((server, tool)) => (server, Some(tool.trim())),
            None => (text, None),
        };
        if tool.is_some_and(|tool| tool.is_empty() || tool.len() > MAX_TOOL_NAME_BYTES) {
            return Err(format!("`{text:.64}` names no tool; write `server/tool`"));
        }
        Ok(Self {
            name: name.trim().parse()?,
            tool: tool.map(str::to_owned),
        })
    }
}

impl TryFrom<String> for Callee {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Callee> for String {
    fn from(callee: Callee) -> Self {
        callee.to_string()
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name)?;
        if let Some(tool) = &self.tool {
            write!(f, "/{tool}")?;
        }
        Ok(())
    }
}
