//! What can be called: agents, models and tool servers, which share one set of names.

use crate::AgentName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "CalleeKind")]
pub enum Kind {
    #[default]
    Agent,
    Model,
    Tools,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        ["agent", "model", "tool server"][self as usize]
    }

    pub fn with_article(self) -> String {
        format!(
            "{} {}",
            if self == Self::Agent { "an" } else { "a" },
            self.noun()
        )
    }

    /// The key of a step that calls one.
    pub fn key(self) -> &'static str {
        ["agent", "model", "tool"][self as usize]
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
        let (name, tool) = text
            .split_once('/')
            .map_or((text, None), |(name, tool)| (name, Some(tool.trim())));
        if tool.is_some_and(|tool| tool.is_empty() || tool.len() > 200) {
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
        self.tool.iter().try_for_each(|tool| write!(f, "/{tool}"))
    }
}
