//! The flags of `contexts` and `usage`.

use super::evidence::past;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use muster_server::service::Grouping;

#[derive(Subcommand)]
pub(in crate::cli) enum ContextsCommand {
    /// List contexts, most recently updated first
    List {
        /// Only this caller's
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// How many to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show a context's tasks, each with what it was asked and what it answered
    Show {
        /// The context's id
        id: String,
        /// Whose it is, if several callers use the id
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// How many of the latest turns to show
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Remove the content of all its tasks for good
    Erase {
        /// The context's id
        id: String,
        /// Whose it is, if several callers use the id
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(in crate::cli) struct UsageArgs {
    /// What each row is for
    #[arg(long, default_value = "agent")]
    pub by: Grouping,
    /// Tasks last updated at or after this: a date in UTC, a time with its offset, or so long ago [default: a day before --until]
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub since: Option<Timestamp>,
    /// Tasks last updated before this [default: now]
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub until: Option<Timestamp>,
    /// Only calls to this agent
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Only tasks of this plan
    #[arg(long, value_name = "NAME")]
    pub plan: Option<String>,
    /// Only this caller's tasks
    #[arg(long, value_name = "NAME")]
    pub caller: Option<String>,
}
