//! Ids and validated names. Each kind has its own type, so that one cannot be passed for another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use uuid::Uuid;

const MAX_NAME_BYTES: usize = 64;

/// Names one of Muster's own tasks. A child's task at its agent has an [`a2a_types::TaskId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TaskId(pub Uuid);

impl TaskId {
    /// The id of the task's child with this number, as users see it: `TASK.NUMBER`.
    pub fn child_id(self, number: usize) -> String {
        format!("{self}.{number}")
    }

    /// When the id was made, which a version 7 UUID records. `None` for other versions that hold no
    /// time.
    pub fn created_at(self) -> Option<crate::Moment> {
        let (seconds, nanos) = self.0.get_timestamp()?.to_unix();
        let millis = seconds * 1000 + u64::from(nanos) / 1_000_000;
        Some(crate::Moment(millis as i64))
    }
}

impl FromStr for TaskId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let id = text.trim().parse().ok().filter(|id: &Uuid| !id.is_nil());
        id.map(Self).ok_or_else(|| {
            format!("`{text:.100}` is not a task id; `muster tasks list` shows them")
        })
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<TaskId> for a2a_types::TaskId {
    fn from(id: TaskId) -> Self {
        format_uuid(id.0)
    }
}

/// Formats a UUID as one of A2A's id types, without an intermediate `String`.
pub fn format_uuid<Id: for<'a> From<&'a str>>(uuid: Uuid) -> Id {
    Id::from(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
}

/// Names a pin by the number of the registry event that made it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct PinId(pub u32);

/// Names a key, through all its replacements, by the number of the registry event that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeyId(pub u32);

/// Who asked for a task, or made a change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
pub enum Caller {
    /// Whoever has the data directory's token.
    Operator,
    Anonymous,
    /// The coordinator itself.
    Muster,
    Key(KeyName),
    /// `ISSUER#SUBJECT`, which no key can be called.
    Subject(Arc<str>),
}

impl Caller {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Operator => "operator",
            Self::Anonymous => "anonymous",
            Self::Muster => "muster",
            Self::Key(name) => name.as_str(),
            Self::Subject(name) => name,
        }
    }
}

impl From<String> for Caller {
    fn from(name: String) -> Self {
        let reserved = [Self::Operator, Self::Anonymous, Self::Muster]
            .into_iter()
            .find(|caller| caller.as_str() == name);
        if let Some(caller) = reserved {
            return caller;
        }
        match name.parse() {
            Ok(key_name) => Self::Key(key_name),
            Err(_) => Self::Subject(name.into()),
        }
    }
}

impl From<Caller> for String {
    fn from(caller: Caller) -> Self {
        caller.as_str().to_owned()
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a task keeps of its caller's credentials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Badge")]
pub struct CallerAuth {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyId>,
    /// The roles in the caller's token. A key's roles can change, so they are looked up when
    /// needed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub roles: BTreeSet<Role>,
}

/// Defines a validated name type. `$what` and `$rule` go into its error message. `$first` tests the
/// first character, and `$rest` tests every character.
macro_rules! name {
    ($name:ident, $what:literal, $rule:literal, $first:expr, $rest:expr) => {
        #[derive(
            Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(try_from = "String")]
        #[schemars(with = "crate::json_schemas::Name", inline)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                if text.len() <= MAX_NAME_BYTES
                    && text.starts_with($first)
                    && text.chars().all($rest)
                {
                    return Ok(Self(text.into()));
                }
                Err(format!(
                    "`{text:.100}` cannot name {}: use up to {MAX_NAME_BYTES} {}",
                    $what, $rule
                ))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

fn starts_slug(c: char) -> bool {
    c.is_ascii_alphanumeric()
}

fn in_slug(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

name!(
    AgentName,
    "an agent",
    "letters, digits, `-`, `_` and `.`, starting with a letter or digit",
    starts_slug,
    in_slug
);
name!(
    PlanName,
    "a plan",
    "letters, digits, `-`, `_` and `.`, starting with a letter or digit",
    starts_slug,
    in_slug
);
name!(
    ScheduleName,
    "a schedule",
    "letters, digits, `-`, `_` and `.`, starting with a letter or digit",
    starts_slug,
    in_slug
);
name!(
    KeyName,
    "a key",
    "letters, digits, `-`, `_` and `.`, starting with a letter or digit",
    starts_slug,
    in_slug
);
name!(
    SignalName,
    "a signal",
    "letters, digits, `-`, `_` and `.`, starting with a letter or digit",
    starts_slug,
    in_slug
);
name!(
    Role,
    "a role",
    "letters, digits, `-`, `_`, `.`, `:` and `/`",
    |c| in_slug(c) || c == '/',
    |c| in_slug(c) || ":/".contains(c)
);

impl Role {
    /// The roles that Muster itself gives a meaning to.
    pub const OPERATOR: &str = "operator";
    pub const METRICS: &str = "metrics";
}

name!(
    StepName,
    "a step",
    "letters, digits and `_`, not starting with a digit; an expression would read a hyphen as a \
     minus",
    |c: char| c.is_ascii_alphabetic() || c == '_',
    |c: char| c.is_ascii_alphanumeric() || c == '_'
);
