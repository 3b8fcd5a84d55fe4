//! A task's state as lists show it, and as its row in the ledger stores it.

use super::{Stage, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

/// A task's state, or `partial` for one that has completed with something missing.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ListedState {
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Partial,
    Failed,
    Canceled,
}

impl ListedState {
    pub const ALL: [Self; 7] = [
        Self::Working,
        Self::InputRequired,
        Self::AuthRequired,
        Self::Completed,
        Self::Partial,
        Self::Failed,
        Self::Canceled,
    ];

    pub fn of(state: &State) -> Self {
        match state.stage() {
            Stage::Completed if !state.is_complete() => Self::Partial,
            stage => stage.into(),
        }
    }

    /// What the row of this task stores as its state.
    pub fn stored_for(state: &State) -> &'static str {
        let listed = Self::of(state);
        let superseded = state.redrive().superseded_by().and(listed.if_superseded());
        superseded.unwrap_or(listed.into_str())
    }

    /// What a row stores in place of this state, once a redrive has completed in the task's place.
    /// `None` for a state in which a task has not fallen short.
    pub fn if_superseded(self) -> Option<&'static str> {
        match self {
            Self::Partial => Some("partial_superseded"),
            Self::Failed => Some("failed_superseded"),
            Self::Canceled => Some("canceled_superseded"),
            _ => None,
        }
    }

    /// The state as A2A has it, where a partial task is completed.
    pub fn stage(self) -> Stage {
        match self {
            Self::Working => Stage::Working,
            Self::InputRequired => Stage::InputRequired,
            Self::AuthRequired => Stage::AuthRequired,
            Self::Completed | Self::Partial => Stage::Completed,
            Self::Failed => Stage::Failed,
            Self::Canceled => Stage::Canceled,
        }
    }
}

impl From<Stage> for ListedState {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Working => Self::Working,
            Stage::InputRequired => Self::InputRequired,
            Stage::AuthRequired => Self::AuthRequired,
            Stage::Completed => Self::Completed,
            Stage::Failed => Self::Failed,
            Stage::Canceled => Self::Canceled,
        }
    }
}
