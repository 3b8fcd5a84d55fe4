//! Reads, diagnoses, compares, signs and verifies A2A Agent Cards, with no I/O.
//!
//! Published cards often differ from the specification. [`read`] accepts what it can, and returns a
//! [`Warning`] for each difference. [`diff()`] compares two cards, [`AgentCard::sign`] signs one,
//! and [`verify`] checks its signatures. Section numbers refer to the A2A 1.0 specification.
//!
//! ```
//! use agent_card::Binding;
//!
//! let reading = agent_card::read(r#"{
//!     "name": "Echo", "description": "Says it back", "version": "1.2.0", "capabilities": {},
//!     "supportedInterfaces": [
//!         {"url": "https://echo.example/a2a", "transport": "json-rpc", "protocolVersion": "1.0"}
//!     ],
//!     "defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"],
//!     "skills": [{"id": "echo", "name": "Echo", "description": "Says it back", "tags": ["test"]}]
//! }"#)?;
//! assert_eq!(reading.card.usable_interfaces()?[0].protocol_binding, Binding::JsonRpc);
//! assert_eq!(reading.warnings[0].path, "supportedInterfaces[0].transport");
//! # Ok::<(), agent_card::CardError>(())
//! ```

mod canonical;
mod card;
mod diff;
mod fields;
mod interfaces;
mod keys;
mod modes;
mod proto_fields;
mod reader;
mod security;
mod signature;

pub use card::{AgentCard, Binding, Capabilities, Extension, Interface, Skill, is_loopback};
pub use diff::{Aspect, Difference, diff};
pub use keys::{KeyError, PublicKey, SigningKey};
pub use modes::{MediaSchema, SCHEMAS_URI, is_only_text, mode_covers};
pub use reader::{Reading, read};
pub use security::Security;
pub use signature::{Signature, SignatureError, Verified, verify};

use serde::{Deserialize, Serialize};
use std::fmt;

/// The path at which an agent publishes its card, relative to its origin or base URL.
pub const WELL_KNOWN_PATH: &str = "/.well-known/agent-card.json";

/// Some editors start a UTF-8 file with this character, which JSON parsers reject.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Something in a card that differs from the specification, and how it was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// The path of the field, such as `skills[0].tags`.
    pub path: String,
    /// How the field differs, as a phrase that follows the path, such as "is missing".
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

/// Why a card cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CardError {
    /// The text is not an Agent Card. This holds the reason.
    #[error("this is not an Agent Card: {0}")]
    NotACard(String),
    /// A value is missing, or of the wrong type.
    #[error("the card's `{path}` {problem}")]
    BadValue {
        /// The path of the field, such as `skills[0].tags`.
        path: String,
        /// What is wrong, as a phrase that follows the path, such as "is missing".
        problem: String,
    },
    /// No interface says which version of A2A it speaks.
    #[error(
        "the card declares no protocol version; \
         it needs `supportedInterfaces` with a `protocolVersion` of 1.0"
    )]
    NoVersion,
    /// The agent speaks 0.3 and nothing newer.
    #[error(
        "the agent speaks only A2A 0.3, which is used only \
         when you ask for it with `--protocol 0.3`"
    )]
    NeedsV03,
    /// The agent speaks neither 1.0 nor 0.3. This holds the versions that it declares.
    #[error(
        "the card declares an unsupported protocol version ({0}); \
         the agent needs to offer A2A 1.0"
    )]
    UnsupportedVersion(String),
    /// The agent speaks a supported version, but only on custom bindings. This holds the bindings
    /// that it declares.
    #[error("the card has no interface on JSONRPC, HTTP+JSON or GRPC; it offers only {0}")]
    UnsupportedBinding(String),
    /// The agent requires the unknown extension with this URI, so it would refuse every request.
    #[error(
        "the card requires the extension `{0}`, which Muster does not know; \
         if naming it in requests is all that it needs, add `--extension` with that URI"
    )]
    RequiredExtension(String),
}
