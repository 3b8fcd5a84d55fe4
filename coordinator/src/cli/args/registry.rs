//! The flags of the commands that change the registry.

use super::http_url;
use a2a_types::ProtocolVersion;
use agent_card::Binding;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use muster_base::{AgentName, KeyName, parse_duration};
use muster_engine::registry::{Credentials, Grant, Rate};
use semver::VersionReq;
use std::num::NonZeroU32;
use std::path::PathBuf;
use url::Url;

#[derive(Subcommand)]
pub(in crate::cli) enum AgentsCommand {
    /// Read an agent's card, and pin it under a name
    Add(Box<AddAgentArgs>),
    /// List the agents
    List,
    /// Show an agent's pin
    Show {
        /// The agent's name
        name: AgentName,
    },
    /// Fetch agents' cards now, and exit 1 if any has drifted from its pin
    Check {
        /// The agents [default: all]
        names: Vec<AgentName>,
    },
    /// Show how an agent's card differs from its pin, and which plans that would break
    Diff {
        /// The agent's name
        name: AgentName,
    },
    /// Pin the card that `diff` last showed; with no drift, end a rollout
    Approve {
        /// The agent's name
        name: AgentName,
        /// Approve only the card with this digest, or with its first 12 digits or more
        #[arg(long)]
        digest: Option<String>,
        /// Leave the card that was pinned until now approved too, for a rollout
        #[arg(long)]
        keep: bool,
    },
    /// Hold an agent's new work, as for a redeploy; children already running finish
    Pause {
        /// The agent's name
        name: AgentName,
    },
    /// Undo `pause`
    Resume {
        /// The agent's name
        name: AgentName,
    },
    /// Fail an agent's new work; children already running finish
    Disable {
        /// The agent's name
        name: AgentName,
        /// Do not ask at a terminal, although open tasks use the agent
        #[arg(long)]
        yes: bool,
    },
    /// Undo `disable`
    Enable {
        /// The agent's name
        name: AgentName,
    },
    /// Forget an agent; children already running finish
    Remove {
        /// The agent's name
        name: AgentName,
    },
}

#[derive(Args)]
pub(in crate::cli) struct AddAgentArgs {
    /// The name that plans call it by
    pub name: AgentName,
    /// Call this URL in place of the card's
    #[arg(long, value_name = "URL", value_parser = http_url)]
    pub endpoint: Option<Url>,
    /// A semver range that the card's version must meet, such as ^1.2
    #[arg(long, value_name = "REQ")]
    pub version: Option<VersionReq>,
    /// jsonrpc, http+json or grpc [default: the first that the card lists]
    #[arg(long, value_name = "BINDING", value_parser = binding)]
    pub binding: Option<Binding>,
    /// The version of A2A to speak: 1.0 or 0.3
    #[arg(long, value_name = "VERSION", default_value = "1.0")]
    pub protocol: ProtocolVersion,
    /// Activate this extension of the card's in every request; may be given more than once
    #[arg(long = "extension", value_name = "URI")]
    pub extensions: Vec<String>,
    /// Say, on the agent's behalf, that it runs a messageId once, so that a send in doubt may go again
    #[arg(long)]
    pub dedupes: bool,
    /// Send it no more messages than this, evenly spaced, such as 10/s or 100/min
    #[arg(long, value_name = "N/TIME")]
    pub rate: Option<Rate>,
    /// Have it work on no more children than this at once
    #[arg(long, value_name = "N", value_parser = muster_base::one_or_more::<NonZeroU32>)]
    pub max_concurrent: Option<NonZeroU32>,
    /// Replace the pin that the name has now
    #[arg(long)]
    pub replace: bool,
    /// Approve a new card with no person if all its changes are compatible; never a new endpoint or authentication
    #[arg(long)]
    pub allow_compatible: bool,
    /// Have someone with this role approve every call to the agent, whatever the plan says
    #[arg(long, value_name = "ROLE")]
    pub approval_role: Option<muster_base::Role>,
    #[command(flatten)]
    pub card: CardArgs,
}

#[derive(Args)]
pub(in crate::cli) struct CardArgs {
    /// The agent's origin or base URL, the card's own URL, or a file
    #[arg(value_name = "URL|FILE")]
    pub place: String,
    /// Verify the card's signature with the public keys in this file: a JWK, a JWK set or PEM; may be given more than once
    #[arg(long = "trust-key", value_name = "FILE")]
    pub trust_keys: Vec<PathBuf>,
    /// Refuse a card that none of those keys has signed
    #[arg(long, requires = "trust_keys")]
    pub require_signature: bool,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(Subcommand)]
pub(in crate::cli) enum CardCommand {
    /// Read a card and say whether its agent is usable; registers nothing
    Check(Box<CardArgs>),
}

#[derive(Args)]
pub(in crate::cli) struct ApplyArgs {
    /// A folder with agents/NAME.yaml and plans/*.yaml in it
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// Take endpoints and credentials from this entry of each agent's `env`
    #[arg(long, value_name = "NAME")]
    pub env: Option<String>,
    /// Fail if any card differs from the lock file, and leave that file as it is
    #[arg(long)]
    pub locked: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Remove the agents and plans that have no file
    #[arg(long)]
    pub prune: bool,
    /// Accept a new endpoint or authentication in this agent's card, or only in the one with this digest; may be given
    /// more than once
    #[arg(long, value_name = "NAME[=DIGEST]", conflicts_with = "locked", value_parser = card_of)]
    pub approve: Vec<(AgentName, Option<String>)>,
}

#[derive(Subcommand)]
pub(in crate::cli) enum KeysCommand {
    /// Make a key, and print its token, once; from the first key on, callers must authenticate
    Create {
        /// The caller's name in tasks and in the ledger
        name: KeyName,
        #[command(flatten)]
        grant: Grant,
        /// When it stops working: a duration such as 90d, a date, or a time with its offset [default: never]
        #[arg(long, value_name = "WHEN", value_parser = moment)]
        expires: Option<Timestamp>,
        /// Take the place of the name's present key; its tasks go on, and its limits stay unless they are named
        #[arg(long)]
        replace: bool,
        /// Drop the present key's limits
        #[arg(long, requires = "replace")]
        lift_limits: bool,
    },
    /// List the keys, without their tokens
    List,
    /// End a key, and all further attempts of its tasks
    Revoke {
        /// The key's name
        name: KeyName,
    },
    /// Print the JWK set that verifies this coordinator's cards and tokens
    Public,
}

fn binding(text: &str) -> Result<Binding, &'static str> {
    Some(Binding::named(text))
        .filter(|binding| !matches!(binding, Binding::Other(_)))
        .ok_or("expected jsonrpc, http+json or grpc")
}

fn card_of(text: &str) -> Result<(AgentName, Option<String>), String> {
    let (name, digest) = text
        .split_once('=')
        .map_or((text, None), |(name, digest)| (name, Some(digest.into())));
    Ok((name.parse()?, digest))
}

/// A date stands for its start in UTC.
pub(super) fn exact_time(text: &str) -> Result<Timestamp, jiff::Error> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
}

pub(super) fn or_a_date(why: String) -> String {
    format!("{why}; or give a date, or a time with its offset, such as 2030-01-31T10:00Z")
}

fn moment(text: &str) -> Result<Timestamp, String> {
    exact_time(text).or_else(|_| {
        parse_duration(text)
            .map(|life| Timestamp::now() + life)
            .map_err(or_a_date)
    })
}
