//! `muster tasks reply`.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::data::InputArgs;
use crate::cli::input::ids;
use crate::cli::input::message;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer, files};
use clap::{ArgGroup, Args};
use muster_base::{ShortTaskId, TaskId};
use muster_server::service::{ReplyRequest, ServiceError, TaskView};
use serde_json::Value;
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
    #[command(flatten)]
    input: InputArgs,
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
    let schema = schema_of_question(api, id, &args).await?;
    let text = args.positional_text.or(args.text);
    let request = ReplyRequest {
        child: args.child,
        question: args.question.map(Into::into),
        message: message::from_flags(&args.input, schema.as_ref(), text, &args.files)?,
    };
    let mut signals = Signals::catch()?;
    let path = format!("/tasks/{id}/reply?brief=true");
    api.post::<TaskView>(&path, &request).await?;

    let followed = follow(api, id, args.settle, &mut signals, FollowMode::Quiet, out).await?;
    output::task::print_result(&followed, out);
    files::offer_to_save(&followed.task, out);
    Ok(output::task::exit_status(&followed.task))
}

/// The schema of the question that is being answered, if it has one and the reply is a table.
async fn schema_of_question(
    api: &ApiClient,
    id: TaskId,
    args: &ReplyArgs,
) -> Result<Option<Value>, ServiceError> {
    if !args.input.uses_schema() {
        return Ok(None);
    }
    let task: TaskView = api.get(&format!("/tasks/{id}?brief=true")).await?;
    let mut questions = task.header.report.questions.into_iter();
    let answered = questions.find(|open| match (&args.question, &args.child) {
        (Some(wanted), _) => open.id.as_ref().is_some_and(|id| id.as_str() == wanted),
        // A child is known by the number at the end of its id, which may also be given alone.
        (_, Some(wanted)) => {
            let number = open.child.as_ref().and_then(|id| id.rsplit('.').next());
            number == wanted.rsplit('.').next()
        }
        _ => true,
    });
    Ok(answered.and_then(|question| question.schema))
}
