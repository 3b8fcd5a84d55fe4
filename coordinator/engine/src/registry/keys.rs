//! Callers' keys, and what a caller is allowed.

use super::Rate;
use muster_base::{Digest, KeyId, Moment, PlanName, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::num::NonZeroU32;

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
    /// An agent, model, tool server or SERVER/TOOL that those, and models on its behalf, may call; may be given more than once [default: all]
    #[arg(long = "may-call", value_name = "NAME")]
    pub may_call: Vec<muster_base::Callee>,
    /// Let it start no more tasks than this, such as 10/s or 100/min
    #[arg(long, value_name = "N/TIME")]
    pub rate: Option<Rate>,
    /// Let it have no more unfinished tasks than this
    #[arg(long, value_name = "N", value_parser = muster_base::one_or_more::<NonZeroU32>)]
    pub max_concurrent: Option<NonZeroU32>,
    /// Make a new task for each message, even if the caller reuses a messageId
    #[arg(long)]
    pub no_dedupe: bool,
}

impl Grant {
    pub fn is_operator(&self) -> bool {
        self.roles
            .iter()
            .any(|role| role.as_str() == Role::OPERATOR)
    }

    pub fn may_run(&self, plan: &str) -> bool {
        self.plans.is_empty() || self.plans.iter().any(|allowed| allowed.as_str() == plan)
    }

    /// Takes over each limit of `old` that this grant leaves out. Gives their flags.
    pub fn keep_limits_of(&mut self, old: &Self) -> Vec<&'static str> {
        fn keep<T: Default + PartialEq + Clone>(new: &mut T, old: &T) -> bool {
            let is_left_out = *new == T::default() && new != old;
            if is_left_out {
                new.clone_from(old);
            }
            is_left_out
        }
        let kept = [
            (
                "`--plan`",
                !self.is_operator() && keep(&mut self.plans, &old.plans),
            ),
            ("`--may-call`", keep(&mut self.may_call, &old.may_call)),
            ("`--rate`", keep(&mut self.rate, &old.rate)),
            (
                "`--max-concurrent`",
                keep(&mut self.max_concurrent, &old.max_concurrent),
            ),
        ];
        kept.into_iter()
            .filter_map(|(flag, is_kept)| is_kept.then_some(flag))
            .collect()
    }

    pub fn role_set(&self) -> BTreeSet<Role> {
        self.roles.iter().cloned().collect()
    }
}

/// A key as the ledger has it. A token is 256 random bits, so a plain digest of it cannot be searched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Key {
    pub digest: Digest,
    pub expires_at: Option<Moment>,
    pub grant: Grant,
}

#[derive(Clone, Debug)]
pub struct IssuedKey {
    pub id: KeyId,
    pub key: Key,
    pub created_at: Moment,
    pub revoked_at: Option<Moment>,
    /// It came back with a restored backup. It cannot authenticate, but its tasks go on.
    pub is_suspended: bool,
}

/// A new token, in the form that the operator's has too.
pub fn new_token() -> std::io::Result<String> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret)
        .map_err(|_| std::io::Error::other("the system gives no random bytes"))?;
    Ok(format!("{TOKEN_PREFIX}{}", hex::encode(secret)))
}

pub const TOKEN_PREFIX: &str = "mst_";
