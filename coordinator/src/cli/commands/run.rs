//! `muster run`.
//!
//! `--goal` and `--agent` are shorthands: each is turned into a plan of one step here, and that
//! plan is then run like any other.

use crate::cli::CommandResult;
use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, FollowedTask, SettleArgs, follow};
use crate::cli::input::data::InputArgs;
use crate::cli::input::signals::Signals;
use crate::cli::input::{message, plan};
use crate::cli::output::files::{self, SaveArgs};
use crate::cli::output::{self, Printer};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use muster_base::{CalleeKind, Label};
use muster_server::front::CreateTaskRequest;
use muster_server::service::{AgentView, ErrorCode, PlanChoice, ServiceError, Submitted};
use serde_json::{Map, Value, json};
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct RunArgs {
    /// A plan's file, or a stored plan's name
    #[arg(
        required_unless_present_any = ["agents", "goal"],
        conflicts_with_all = ["agents", "expect", "goal"]
    )]
    pub plan: Option<PathBuf>,
    /// In place of a plan: have a model propose how to achieve this
    #[arg(
        long,
        value_name = "TEXT",
        requires = "model",
        conflicts_with_all = ["agents", "expect", "text", "files"],
        allow_hyphen_values = true
    )]
    goal: Option<String>,
    /// With --goal: the model
    #[arg(long, value_name = "NAME", requires = "goal", conflicts_with_all = ["plan", "agents"])]
    model: Option<String>,
    /// With --goal: an agent, tool server or SERVER/TOOL that it may call; may be given more than
    /// once [default: all]
    #[arg(long, value_name = "NAME", requires = "goal", conflicts_with_all = ["plan", "agents"])]
    among: Vec<String>,
    /// With --goal: whether the model writes a whole plan, or chooses one call at a time [default:
    /// plan]
    #[arg(
        long,
        value_parser = ["plan", "step"],
        requires = "goal",
        conflicts_with_all = ["plan", "agents"]
    )]
    mode: Option<String>,
    /// With --goal: print the model's plan, and run nothing
    #[arg(long, requires = "goal", conflicts_with_all = ["plan", "agents", "mode"])]
    dry_run: bool,
    /// In place of a plan: ask this agent, and collect the answers; may be given more than once
    #[arg(long = "agent", value_name = "NAME")]
    agents: Vec<String>,
    /// With --agent: a JSON Schema or the path of one, or text, parts or any [default: any]
    #[arg(long, value_name = "SCHEMA")]
    expect: Option<String>,
    #[command(flatten)]
    input: InputArgs,
    /// Text to send
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// A file to send; may be given more than once
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Run again with the same key, and it attaches to the same task
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Continue this context, for plans with `history` or `session: context`
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// A label to find the task by; may be given more than once
    #[arg(long = "label", value_name = "KEY=VALUE")]
    labels: Vec<Label>,
    #[command(flatten)]
    save: SaveArgs,
    #[command(flatten)]
    settle: SettleArgs,
}

pub(super) async fn run(api: &ApiClient, args: RunArgs, out: Printer) -> CommandResult {
    let plan = if let Some(argument) = &args.plan {
        plan::file_or_stored(argument)?
    } else if let Some(model) = &args.model {
        plan_for_goal(api, model, &args).await?
    } else {
        plan_for_agents(&args)?
    };

    let text = args.goal.or(args.text);
    let schema = args.input.schema_of_plan(api, &plan).await?;
    let mut message = message::from_flags(&args.input, schema.as_ref(), text, &args.files)?;
    if let Some(key) = args.id {
        message.message_id = key.into();
    }
    message.context_id = args.context.map(Into::into);
    let request = CreateTaskRequest {
        plan,
        message,
        labels: labels_by_key(&args.labels)?,
    };
    let folder = args.save.prepare()?;

    let mut followed = submit_and_follow(api, request, args.settle, out).await?;
    // For a goal, a person wants the model's answer on stdout, and not the step's whole result.
    let has_goal_answer = args.model.is_some() && !args.dry_run;
    let whole_result = followed.task.result.clone();
    if has_goal_answer && !out.json {
        let answer = followed.task.header.text.take();
        followed.task.header.result = answer.map(|answer| Value::from(answer).into());
    }
    output::task::print_result(&followed, out);

    let mut task = followed.task;
    task.header.result = whole_result;
    match folder {
        Some(folder) => folder.save(&task, out)?,
        None => files::offer_to_save(&task, out),
    }
    Ok(output::task::exit_status(&task))
}

pub(super) async fn submit_and_follow(
    api: &ApiClient,
    task: CreateTaskRequest,
    settle: SettleArgs,
    out: Printer,
) -> Result<FollowedTask, ServiceError> {
    let mut signals = Signals::catch()?;
    let submitted: Submitted = api.post("/tasks", &task).await.map_err(name_the_id_flag)?;
    // The input may be large, and the task has a copy of its own.
    drop(task);
    out.diagnostics(&submitted.diagnostics);
    let id = submitted.id;
    if submitted.is_new {
        out.note(format_args!("task {id}"));
    } else {
        out.note(format_args!(
            "task {id}, which this `--id` made before; it keeps the plan that it began with"
        ));
    }
    follow(api, id, settle, &mut signals, FollowMode::Interactive, out).await
}

fn labels_by_key(labels: &[Label]) -> Result<Map<String, Value>, ServiceError> {
    let mut by_key = Map::new();
    for label in labels {
        let key = label.key();
        let earlier = by_key.insert(key.to_owned(), label.value().into());
        if earlier.is_some_and(|earlier| earlier != label.value()) {
            return Err(ErrorCode::Invalid.because(format!(
                "`--label` gives `{key}` two values, and a label has only one; use two keys"
            )));
        }
    }
    Ok(by_key)
}

/// The API names the request's field, which the user knows as `--id`.
fn name_the_id_flag(mut failure: ServiceError) -> ServiceError {
    if let Some(violation) = &failure.violation
        && violation.field == "message.messageId"
    {
        failure.message = format!("`--id` {}", violation.description);
    }
    failure
}

/// The plan that `--goal` stands for. The goal's text travels in the message rather than in the
/// plan, so that nothing in it is taken for an expression.
async fn plan_for_goal(
    api: &ApiClient,
    model: &str,
    args: &RunArgs,
) -> Result<PlanChoice, ServiceError> {
    let among = if args.among.is_empty() {
        callable_agents(api).await?
    } else {
        args.among.clone()
    };
    if among.is_empty() {
        return Err(ErrorCode::Invalid.because(
            "there is nothing for the model to call; add an agent or a tool server first",
        ));
    }
    let goal = json!({
        "model": model,
        "text": "${{ message.text }}",
        "among": among,
        "mode": args.mode.as_deref().unwrap_or("plan"),
        "dry_run": args.dry_run,
    });
    let mut plan = json!({
        "name": "goal",
        "steps": {"goal": {"goal": goal}},
        "output": "${{ steps.goal.result }}",
    });
    if !args.dry_run {
        plan["text"] = "${{ steps.goal.result.answer }}".into();
    }
    Ok(PlanChoice::Source(plan::from_flag("--goal", &plan)))
}

/// The names of the agents and tool servers that are neither disabled nor drifted.
async fn callable_agents(api: &ApiClient) -> Result<Vec<String>, ServiceError> {
    let mut agents: Vec<AgentView> = api.get("/agents").await?;
    agents.retain(|agent| {
        agent.kind != CalleeKind::Model && agent.enabled && agent.drifted_at.is_none()
    });
    Ok(agents.iter().map(|agent| agent.name.to_string()).collect())
}

/// The plan that `--agent` stands for.
fn plan_for_agents(args: &RunArgs) -> Result<PlanChoice, ServiceError> {
    let expect = args.expect.as_deref().unwrap_or("any");
    let is_inline_schema = expect.trim_start().starts_with('{');
    let expect = if is_inline_schema {
        muster_core::plan::json::parse(expect).map_err(|why| {
            ErrorCode::Invalid.because(format!("`--expect` is not valid JSON: {why}"))
        })?
    } else {
        Value::from(expect)
    };
    let plan = json!({
        "name": "collect",
        "steps": {"ask": {"agent": args.agents, "combine": "collect", "expect": expect}},
        "output": "${{ steps.ask.result }}",
    });
    Ok(PlanChoice::Source(plan::from_flag("--agent", &plan)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_about_the_message_id_names_the_flag_after_it_has_been_through_json() {
        let shown = |field| {
            let sent = ServiceError::from(a2a_types::Error::invalid_field(field, "is wrong"));
            name_the_id_flag(serde_json::from_value(json!(sent)).unwrap()).message
        };
        assert_eq!(shown("message.messageId"), "`--id` is wrong");
        assert_eq!(shown("message.parts"), "message.parts: is wrong");
    }
}
