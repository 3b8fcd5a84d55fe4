//! Callers' keys, and what a caller is allowed.

use super::Rate;
use muster_base::{Caller, Digest, KeyId, Moment, PlanName, Role, SignalTopic};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::num::NonZeroU32;

/// What every token that Muster makes starts with.
pub const TOKEN_PREFIX: &str = "mst_";
const TOKEN_RANDOM_BYTES: usize = 32;

/// The flags of `keys create`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Grant {
    /// A role to hold; `operator` opens the operator API. May be given more than once
    #[arg(long = "role", value_name = "ROLE")]
    pub roles: Vec<Role>,
    /// A plan that it may run; may be given more than once [default: all]
    #[arg(long = "plan", value_name = "NAME")]
    pub plans: Vec<PlanName>,
    /// Let it send plans of its own with its messages
    #[arg(long)]
    pub own_plans: bool,
    /// An agent, model, tool server or SERVER/TOOL that those, and models on its behalf, may call;
    /// may be given more than once [default: all]
    #[arg(long = "may-call", value_name = "NAME")]
    pub may_call: Vec<muster_base::Callee>,
    /// Let it start no more tasks than this, such as 10/s or 100/min
    #[arg(long, value_name = "N/TIME")]
    pub rate: Option<Rate>,
    /// Let it have no more unfinished tasks than this
    #[arg(long, value_name = "N", value_parser = muster_base::parse_nonzero::<NonZeroU32>)]
    pub max_concurrent: Option<NonZeroU32>,
    /// Make a new task for each message, even if the caller reuses a messageId
    #[arg(long)]
    pub no_dedupe: bool,
    /// A signal that it may send; such a key can do nothing else. May be given more than once
    #[arg(long, value_name = "PLAN/NAME")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub may_signal: Vec<SignalTopic>,
    /// The one caller whose tasks its signals are for [default: each signal names one]
    #[arg(long = "for", value_name = "CALLER")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal_for: Option<Caller>,
}

impl Grant {
    pub fn is_operator(&self) -> bool {
        self.roles
            .iter()
            .any(|role| role.as_str() == Role::OPERATOR)
    }

    /// Whether it is for sending signals, and so allows nothing else.
    pub fn only_signals(&self) -> bool {
        !self.may_signal.is_empty()
    }

    /// Whether it allows the stored plan of this name.
    pub fn may_run(&self, plan: &str) -> bool {
        let is_listed = self.plans.iter().any(|allowed| allowed.as_str() == plan);
        !self.only_signals() && (self.plans.is_empty() || is_listed)
    }

    /// Copies from `old` each limit that this grant leaves out. Returns the flags of those limits.
    pub fn keep_limits_of(&mut self, old: &Self) -> Vec<&'static str> {
        let mut kept = Vec::new();
        if !self.only_signals() && old.only_signals() {
            self.may_signal.clone_from(&old.may_signal);
            kept.push("`--may-signal`");
        }
        if self.signal_for.is_none() && old.signal_for.is_some() {
            self.signal_for.clone_from(&old.signal_for);
            kept.push("`--for`");
        }
        if self.only_signals() {
            // The limits below are on tasks, and such a key starts none.
            return kept;
        }
        if !self.is_operator() && self.plans.is_empty() && !old.plans.is_empty() {
            self.plans.clone_from(&old.plans);
            kept.push("`--plan`");
        }
        if self.may_call.is_empty() && !old.may_call.is_empty() {
            self.may_call.clone_from(&old.may_call);
            kept.push("`--may-call`");
        }
        if self.rate.is_none() && old.rate.is_some() {
            self.rate.clone_from(&old.rate);
            kept.push("`--rate`");
        }
        if self.max_concurrent.is_none() && old.max_concurrent.is_some() {
            self.max_concurrent = old.max_concurrent;
            kept.push("`--max-concurrent`");
        }
        kept
    }

    pub fn role_set(&self) -> BTreeSet<Role> {
        self.roles.iter().cloned().collect()
    }
}

/// A key as the ledger stores it. A token is 256 random bits, so it cannot be found from its plain
/// digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Key")]
pub struct CallerKey {
    pub digest: Digest,
    pub expires_at: Option<Moment>,
    pub grant: Grant,
}

/// A key as the catalogue holds it, with what has happened to it since it was made.
#[derive(Clone, Debug)]
pub struct IssuedKey {
    /// A task stores this. It stays the same when the key is replaced, unless it was revoked first.
    pub id: KeyId,
    pub key: CallerKey,
    pub created_at: Moment,
    pub revoked_at: Option<Moment>,
    /// The key came back with a restored backup. It cannot authenticate, but its tasks go on.
    pub is_suspended: bool,
}

/// A new random token, for a caller's key or for the operator.
pub fn new_token() -> std::io::Result<String> {
    let mut secret = [0; TOKEN_RANDOM_BYTES];
    aws_lc_rs::rand::fill(&mut secret)
        .map_err(|_| std::io::Error::other("the system gives no random bytes"))?;
    Ok(format!("{TOKEN_PREFIX}{}", hex::encode(secret)))
}
