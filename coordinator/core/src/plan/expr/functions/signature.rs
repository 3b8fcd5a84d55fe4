//! What a function takes and gives.

use crate::plan::expr::time::Time;
use crate::plan::expr::value::Val;
use serde_json::Value;

/// A kind of value. It says nothing of what a list, a map or an optional holds.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(in crate::plan) enum Kind {
    /// As a parameter, every kind will do. As a result, the kind depends on the values.
    Any,
    Null,
    Bool,
    Number,
    String,
    Bytes,
    List,
    Map,
    Timestamp,
    Duration,
    Optional,
    Type,
}

impl Kind {
    pub(in crate::plan::expr) fn of(value: &Val<'_>) -> Self {
        match value {
            Val::Json(json) => match **json {
                Value::Null => Self::Null,
                Value::Bool(_) => Self::Bool,
                Value::Number(_) => Self::Number,
                Value::String(_) => Self::String,
                Value::Array(_) => Self::List,
                Value::Object(_) => Self::Map,
            },
            Val::Bytes(_) => Self::Bytes,
            Val::Time(Time::Timestamp(_)) => Self::Timestamp,
            Val::Time(Time::Duration(_)) => Self::Duration,
            Val::Type(_) => Self::Type,
            Val::Optional(_) => Self::Optional,
            Val::List(_) => Self::List,
            Val::Map(_) => Self::Map,
        }
    }

    /// Whether a value of kind `given` may fit. `Any` fits on either side.
    pub(in crate::plan::expr) fn admits(self, given: Self) -> bool {
        self == given || self == Self::Any || given == Self::Any
    }
}

/// How a function is called.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::plan) enum Style {
    /// `name(a, b)`.
    Global,
    /// `a.name(b)`.
    Method,
    Either,
}

impl Style {
    pub(in crate::plan::expr) fn allows(self, is_method: bool) -> bool {
        self == Self::Either || is_method == (self == Self::Method)
    }
}

pub(in crate::plan) struct Signature {
    /// A method's target is the first.
    pub parameters: &'static [Kind],
    /// The last parameter may be given more than once.
    pub is_variadic: bool,
    pub result: Kind,
}

impl Signature {
    /// Whether it takes this many arguments.
    pub(in crate::plan) fn takes(&self, count: usize) -> bool {
        count == self.parameters.len() || (self.is_variadic && count > self.parameters.len())
    }

    /// Whether arguments of these kinds may fit.
    pub(in crate::plan::expr) fn accepts(
        &self,
        given: impl ExactSizeIterator<Item = Kind>,
    ) -> bool {
        let repeats = self.parameters.last().into_iter().cycle();
        let wanted = self.parameters.iter().chain(repeats);
        self.takes(given.len())
            && wanted
                .zip(given)
                .all(|(wanted, given)| wanted.admits(given))
    }

    /// A call, with kinds in place of its arguments.
    pub(super) fn written(&self, name: &str, style: Style) -> String {
        let mut kinds: Vec<&str> = self.parameters.iter().map(|kind| kind.into()).collect();
        if self.is_variadic {
            kinds.push("…");
        }
        match kinds.split_first() {
            Some((target, rest)) if style == Style::Method => {
                format!("{target}.{name}({})", rest.join(", "))
            }
            _ => format!("{name}({})", kinds.join(", ")),
        }
    }
}
