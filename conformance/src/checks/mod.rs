//! The checks of an interface. Each table gives a check's id, level, section, rule and bindings.

use crate::probe::{Outcome, Probe};
use crate::report::Rule;
use a2a_types::Dialect;
use futures::future::BoxFuture;

macro_rules! rule {
    ($id:literal $level:ident $section:literal $words:literal) => {
        $crate::report::Rule {
            id: $id,
            level: $crate::Level::$level,
            section: $section,
            words: $words,
        }
    };
}

macro_rules! checks {
    ($($id:literal $level:ident $section:literal $words:literal, $bindings:ident => $run:path;)*) => {
        pub(super) const CHECKS: &[super::Check] = &[$(super::Check {
            rule: super::rule!($id $level $section $words),
            bindings: super::$bindings,
            run: |probe| Box::pin($run(probe)),
        }),*];
    };
}

mod capabilities;
mod errors;
mod lists;
mod messages;
mod shapes;
mod streams;
mod tasks;
mod versions;

pub(crate) use rule;
pub(crate) use shapes::snake_case_key;

const ALL: &[Dialect] = &[Dialect::JsonRpc, Dialect::HttpJson, Dialect::Grpc];
const JSON: &[Dialect] = &[Dialect::JsonRpc, Dialect::HttpJson];
const STATUSES: &[Dialect] = &[Dialect::HttpJson, Dialect::Grpc];
const RPC: &[Dialect] = &[Dialect::JsonRpc];
const REST: &[Dialect] = &[Dialect::HttpJson];

/// The first check. If it does not pass, no other is tried.
pub(crate) const REACHABLE: Rule = versions::CHECKS[0].rule;

pub(crate) struct Check {
    pub rule: Rule,
    pub bindings: &'static [Dialect],
    pub run: for<'p> fn(&'p mut Probe<'_>) -> BoxFuture<'p, Outcome>,
}

/// Those of errors and shapes come last, because they go over all that has been heard.
pub(crate) fn all() -> impl Iterator<Item = &'static Check> {
    [
        versions::CHECKS,
        messages::CHECKS,
        tasks::CHECKS,
        lists::CHECKS,
        streams::CHECKS,
        capabilities::CHECKS,
        errors::CHECKS,
        shapes::CHECKS,
    ]
    .into_iter()
    .flatten()
}
