//! The flags of `run` and `tasks`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use muster_base::{PlanName, TaskId, parse_duration};
use muster_core::machine::{Need, Stage};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub(in crate::cli) struct RunArgs {
    /// A plan's file, or a stored plan's name
    #[arg(required_unless_present_any = ["agents", "goal"], conflicts_with_all = ["agents", "expect", "goal"])]
    pub plan: Option<PathBuf>,
    /// In place of a plan: have a model propose how to achieve this
    #[arg(long, value_name = "TEXT", requires = "model", conflicts_with_all = ["agents", "expect", "text", "files"], allow_hyphen_values = true)]
    pub goal: Option<String>,
    /// With --goal: the model
    #[arg(long, value_name = "NAME", requires = "goal", conflicts_with_all = ["plan", "agents"])]
    pub model: Option<String>,
    /// With --goal: an agent, tool server or SERVER/TOOL that it may call; may be given more than once [default: all]
    #[arg(long, value_name = "NAME", requires = "goal", conflicts_with_all = ["plan", "agents"])]
    pub among: Vec<String>,
    /// With --goal: whether the model writes a whole plan, or chooses one call at a time [default: plan]
    #[arg(long, value_parser = ["plan", "step"], requires = "goal", conflicts_with_all = ["plan", "agents"])]
    pub mode: Option<String>,
    /// With --goal: print the model's plan, and run nothing
    #[arg(long, requires = "goal", conflicts_with_all = ["plan", "agents", "mode"])]
    pub dry_run: bool,
    /// In place of a plan: ask this agent, and collect the answers; may be given more than once
    #[arg(long = "agent", value_name = "NAME")]
    pub agents: Vec<String>,
    /// With --agent: a JSON Schema or the path of one, or text, parts or any [default: any]
    #[arg(long, value_name = "SCHEMA")]
    pub expect: Option<String>,
    /// A JSON file to send as the input, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// Text to send
    #[arg(long, allow_hyphen_values = true)]
    pub text: Option<String>,
    /// A file to send; may be given more than once
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Run again with the same key, and it attaches to the same task
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub id: Option<String>,
    /// Continue this context, for plans with `history` or `session: context`
    #[arg(long, value_name = "ID")]
    pub context: Option<String>,
    #[command(flatten)]
    pub settle: Settle,
}

#[derive(Args, Clone, Copy, Default)]
pub(in crate::cli) struct Settle {
    /// How long to wait, once the task has ended, for its clean-up [default: 5s, or 1m once an undo has begun]
    #[arg(long = "settle", value_name = "TIME", value_parser = parse_duration)]
    pub patience: Option<Duration>,
}

#[derive(Subcommand)]
pub(in crate::cli) enum TasksCommand {
    /// List tasks, most recently updated first
    List {
        /// Only tasks in this state
        #[arg(long, value_parser = one_of::<Stage>(Stage::ALL.map(<&str>::from)))]
        state: Option<Stage>,
        /// Only tasks of this plan
        #[arg(long)]
        plan: Option<PlanName>,
        /// Only this caller's tasks
        #[arg(long, value_name = "NAME")]
        caller: Option<String>,
        /// Only tasks in this context
        #[arg(long, value_name = "ID")]
        context: Option<String>,
        /// Only tasks that need a person for this
        #[arg(long, value_name = "WHAT", value_parser = one_of::<Need>(Need::ALL.map(<&str>::from)))]
        needs: Option<Need>,
        /// Begin with the one that has gone the longest without an update
        #[arg(long)]
        oldest: bool,
        /// How many to list
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show a task, its steps and its children
    Show {
        /// The task's id
        id: TaskId,
    },
    /// Print a task's events as they happen, until it settles
    Watch {
        /// The task's id
        id: TaskId,
    },
    /// Answer a child's question, and go on with its task
    #[command(group = clap::ArgGroup::new("reply").required(true).multiple(true).args(["words", "text", "input", "files"]))]
    Reply {
        /// The task's id
        id: TaskId,
        /// The reply, in words
        #[arg(value_name = "TEXT", conflicts_with = "text")]
        words: Option<String>,
        /// The same, for words that start with a hyphen
        #[arg(long, allow_hyphen_values = true)]
        text: Option<String>,
        /// A JSON file to reply with, or - for standard input; --data is the data directory
        #[arg(long, value_name = "FILE")]
        input: Option<PathBuf>,
        /// A file to send; may be given more than once
        #[arg(long = "file", value_name = "PATH")]
        files: Vec<PathBuf>,
        /// The child to answer, if not the one whose question is shown
        #[arg(long, value_name = "ID")]
        child: Option<String>,
        #[command(flatten)]
        settle: Settle,
    },
    /// Run a settled task again, keeping the results that stand
    Redrive {
        /// The task's id
        id: TaskId,
        /// A plan's file, or a stored plan's name, to run in place of the task's own
        #[arg(long)]
        plan: Option<PathBuf>,
        #[command(flatten)]
        settle: Settle,
    },
    /// Say what became of work whose outcome is unknown, and go on with its task
    #[command(group = clap::ArgGroup::new("word").required(true).args(["happened", "did_not_happen"]))]
    Resolve {
        /// The task's id
        id: TaskId,
        /// The child's id, if several wait
        #[arg(long, value_name = "ID")]
        child: Option<String>,
        /// The attempt that this is about; needed if the child has been resolved before
        #[arg(long, value_name = "N")]
        attempt: Option<usize>,
        /// It happened, and this is its result, as JSON
        #[arg(long, value_name = "JSON", allow_hyphen_values = true, value_parser = muster_core::plan::json::parse)]
        happened: Option<Value>,
        /// It did not happen; a child that waits, or an undo, is sent again
        #[arg(long)]
        did_not_happen: bool,
        #[command(flatten)]
        settle: Settle,
    },
    /// Hold a task's new sends; children already running finish
    Pause {
        /// The task's id
        id: TaskId,
    },
    /// Undo `pause`
    Resume {
        /// The task's id
        id: TaskId,
        #[command(flatten)]
        settle: Settle,
    },
    /// Cancel a task and its children
    Cancel {
        /// The task's id
        id: TaskId,
        #[command(flatten)]
        settle: Settle,
    },
}

fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.into()))
}
