//! Opaque identifiers, one type for each kind.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// Defines an id type: a string that is cheap to clone.
macro_rules! define_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// Generates a new id, which is a time-ordered UUID.
            pub fn generate() -> Self {
                uuid::Uuid::now_v7().to_string().into()
            }

            /// The id as it is written on the wire.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id.into())
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

define_id! {
    /// Identifies a task. The agent that runs the task chooses it.
    TaskId
}
define_id! {
    /// Identifies a conversation, which may hold several tasks.
    ContextId
}
define_id! {
    /// Identifies a message. Its sender chooses it.
    MessageId
}
