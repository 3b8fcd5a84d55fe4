//! How users name a version: `3`, the start of a digest or `canary`, alone or after `NAME@`.

use crate::service::agents::repinning::{MIN_DIGEST_DIGITS, parse_digest_prefix};
use muster_base::PlanName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A revision's number, at least the first 12 digits of a digest, or `canary`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum VersionRef {
    Revision(usize),
    /// It begins with `sha256:`.
    DigestPrefix(String),
    Canary,
}

/// `NAME` for a stored plan's present version, or `NAME@VERSION` for any that it has had.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct PlanRef {
    pub name: PlanName,
    pub version: Option<VersionRef>,
}

impl PlanRef {
    /// `NAME.yaml`.
    pub fn usual_file(&self) -> String {
        format!("{}.yaml", self.name)
    }
}

impl FromStr for VersionRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim_start_matches("sha256:");
        let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        match (parse_digest_prefix(text), text.parse()) {
            (Ok(prefix), _) if is_hex => Ok(Self::DigestPrefix(prefix.to_lowercase())),
            (_, Ok(revision)) => Ok(Self::Revision(revision)),
            _ if text == "canary" => Ok(Self::Canary),
            _ => Err(format!(
                "`{text:.80}` is not a version; give a revision's number, or at least the first \
                 {MIN_DIGEST_DIGITS} digits of a digest"
            )),
        }
    }
}

impl fmt::Display for VersionRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Revision(revision) => revision.fmt(formatter),
            Self::DigestPrefix(prefix) => prefix.fmt(formatter),
            Self::Canary => formatter.write_str("canary"),
        }
    }
}

impl TryFrom<String> for VersionRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<VersionRef> for String {
    fn from(version: VersionRef) -> Self {
        version.to_string()
    }
}

impl FromStr for PlanRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, version) = match text.split_once('@') {
            Some((name, version)) => (name, Some(version.parse()?)),
            None => (text, None),
        };
        let name = name.parse()?;
        Ok(Self { name, version })
    }
}

impl fmt::Display for PlanRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(formatter, "{}@{version}", self.name),
            None => write!(formatter, "{}", self.name),
        }
    }
}

impl TryFrom<String> for PlanRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PlanRef> for String {
    fn from(plan: PlanRef) -> Self {
        plan.to_string()
    }
}
