//! Why an operation was not done. The operator API sends this as it is.

use muster_core::plan::Diagnostic;
use muster_engine::runtime::RuntimeError;
use muster_ledger::LedgerError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The request is wrong, or something that it names cannot be read.
    Invalid,
    NotFound,
    /// It clashes with what is there.
    Conflict,
    /// The plan has faults, which `diagnostics` lists.
    BadPlan,
    /// The card's agent cannot be used.
    BadCard,
    /// The card could not be fetched.
    Unreachable,
    Unauthorized,
    /// The caller is known, and may not do this.
    Forbidden,
    OverQuota,
    /// It may work later.
    Unavailable,
    /// The ledger was altered.
    Damaged,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
    /// How to say it to an A2A caller, where the code alone does not tell.
    #[serde(skip)]
    pub as_a2a: Option<Box<a2a_types::Error>>,
    /// What was asked may have been done all the same.
    #[serde(skip)]
    pub is_in_doubt: bool,
}

impl Code {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure {
            code: self,
            message: message.to_string(),
            diagnostics: Vec::new(),
            as_a2a: None,
            is_in_doubt: false,
        }
    }
}

impl From<a2a_types::Error> for Failure {
    fn from(error: a2a_types::Error) -> Self {
        let code = if error.kind == a2a_types::ErrorKind::InvalidParams {
            Code::Invalid
        } else {
            Code::Conflict
        };
        Self {
            as_a2a: Some(Box::new(error.clone())),
            ..code.because(error.message)
        }
    }
}

impl From<Vec<Diagnostic>> for Failure {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        let first = diagnostics
            .first()
            .map(|first| format!(": {}:{}: {}", first.file, first.line, first.message));
        Self {
            diagnostics,
            ..Code::BadPlan.because(format!("the plan is refused{}", first.unwrap_or_default()))
        }
    }
}

impl From<LedgerError> for Failure {
    fn from(error: LedgerError) -> Self {
        Self {
            is_in_doubt: true,
            ..Code::Unavailable.because(error)
        }
    }
}

impl From<RuntimeError> for Failure {
    fn from(error: RuntimeError) -> Self {
        match error {
            RuntimeError::NotFound(_) | RuntimeError::Erased(_) => Code::NotFound.because(error),
            RuntimeError::Damaged(..) => Code::Damaged.because(error),
            RuntimeError::Draining | RuntimeError::Busy(_) | RuntimeError::OutOfMemory(_) => {
                Code::Unavailable.because(error)
            }
            RuntimeError::TooLarge(..) => {
                a2a_types::Error::new(a2a_types::ErrorKind::InvalidParams, error.to_string()).into()
            }
            RuntimeError::Ledger(error) => error.into(),
        }
    }
}
