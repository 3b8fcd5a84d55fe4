//! What a signal is about: a plan, and the name of one of its signals.

use crate::{PlanName, SignalName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A plan and the name of one of its signals, as `PLAN/NAME`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct SignalTopic {
    pub plan: PlanName,
    pub name: SignalName,
}

impl FromStr for SignalTopic {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((plan, name)) = text.split_once('/') else {
            return Err(format!(
                "`{text:.100}` is not PLAN/NAME; give a plan and the name of one of its signals, \
                 such as order/payment"
            ));
        };
        Ok(Self {
            plan: plan.parse()?,
            name: name.parse()?,
        })
    }
}

impl TryFrom<String> for SignalTopic {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<SignalTopic> for String {
    fn from(topic: SignalTopic) -> Self {
        topic.to_string()
    }
}

impl fmt::Display for SignalTopic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.plan, self.name)
    }
}
