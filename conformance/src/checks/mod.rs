//! The checks of an interface.
//!
//! Each module opens with a `checks!` table, followed by the functions that the table names. A
//! function calls the agent through the [`Probe`], and gives its verdict as a [`CheckResult`].
//! Checks run one at a time, in the order of [`all`], and a later one may use what an earlier one
//! recorded in the probe.
//!
//! The ids and the texts in the tables are a compatibility promise. Each check also needs an agent
//! that breaks it, in `tests/checker/faults.rs`.

use crate::outcome::{CheckResult, assume};
use crate::probe::Probe;
use crate::reply::AgentReply;
use crate::report::Rule;
use a2a_types::Dialect;
use futures::future::BoxFuture;

macro_rules! rule {
    ($id:literal $level:ident $section:literal $text:literal) => {
        $crate::report::Rule {
            id: $id,
            level: $crate::Level::$level,
            section: $section,
            text: $text,
        }
    };
}

/// Defines a module's `CHECKS`. An entry has this form:
///
/// ```text
/// "id" Level "section of the specification" on BINDINGS => function,
///     "What should hold";
/// ```
macro_rules! checks {
    ($(
        $id:literal $level:ident $section:literal on $bindings:ident => $run:path, $text:literal;
    )*) => {
        pub(super) const CHECKS: &[super::Check] = &[$(super::Check {
            rule: super::rule!($id $level $section $text),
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

// The sets of bindings that a check can apply to.
const ALL: &[Dialect] = &[Dialect::JsonRpc, Dialect::HttpJson, Dialect::Grpc];
const JSONRPC_AND_REST: &[Dialect] = &[Dialect::JsonRpc, Dialect::HttpJson];
const REST_AND_GRPC: &[Dialect] = &[Dialect::HttpJson, Dialect::Grpc];
const JSONRPC: &[Dialect] = &[Dialect::JsonRpc];
const REST: &[Dialect] = &[Dialect::HttpJson];

/// The rule of the first check, `interface.answers`. If it does not pass, no other is tried.
pub(crate) const REACHABLE: Rule = versions::CHECKS[0].rule;

pub(crate) struct Check {
    pub rule: Rule,
    pub bindings: &'static [Dialect],
    pub run: for<'p> fn(&'p mut Probe<'_>) -> BoxFuture<'p, CheckResult>,
}

/// Every check, in the order in which they run. The checks of errors and shapes come last, because
/// they go over the replies that all the others got.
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

/// Applies `judge` to every reply so far, and fails with the first reply that it rejects.
///
/// `judge` gives `None` for a reply that the rule does not apply to. If the rule applies to no
/// reply, the check is untested, and `if_none` says why.
fn judge_replies(
    probe: &mut Probe<'_>,
    if_none: &str,
    judge: impl Fn(&AgentReply) -> Option<CheckResult>,
) -> CheckResult {
    let mut has_judged_any = false;
    for reply in &probe.replies {
        match judge(reply) {
            None => {}
            Some(Ok(())) => has_judged_any = true,
            Some(Err(error)) => {
                probe.cite(reply.exchange_index);
                return Err(error);
            }
        }
    }
    assume(has_judged_any, if_none)
}
