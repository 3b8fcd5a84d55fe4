//! `muster tasks reply`.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::ids;
use crate::cli::input::message;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer, files};
use clap::{ArgGroup, Args};
use muster_base::ShortTaskId;
use muster_server::service::{ReplyRequest, TaskView};
use std::path::PathBuf;

#[derive(Args)]
#[command(
    group = ArgGroup::new("reply")
        .required(true)
        .multiple(true)
        .args(["positional_text", "text", "input", "files"])
)]
pub(crate) struct ReplyArgs {
    /// The task's id, or its last 8 digits
    id: ShortTaskId,
    /// The reply, in words
    #[arg(value_name = "TEXT", conflicts_with = "text")]
    positional_text: Option<String>,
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
    /// The question to answer, by its id; the reply is refused if that is no longer open
    #[arg(long, value_name = "ID", conflicts_with = "child")]
    question: Option<String>,
    #[command(flatten)]
    settle: SettleArgs,
}

pub(super) async fn run(api: &ApiClient, args: ReplyArgs, out: Printer) -> CommandResult {
    let id = ids::task(api, args.id).await?;
    let text = args.positional_text.or(args.text);
    let request = ReplyRequest {
        child: args.child,
        question: args.question.map(Into::into),
        message: message::from_flags(args.input.as_deref(), text, &args.files)?,
    };
    let mut signals = Signals::catch()?;
    let path = format!("/tasks/{id}/reply?brief=true");
    api.post::<TaskView>(&path, &request).await?;

    let followed = follow(api, id, args.settle, &mut signals, FollowMode::Quiet, out).await?;
    output::task::print_result(&followed, out);
    files::offer_to_save(&followed.task, out);
    Ok(output::task::exit_status(&followed.task))
}
