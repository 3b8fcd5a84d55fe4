//! `muster run`.

use crate::cli::client::Api;
use crate::cli::follow::{Settle, follow};
use crate::cli::input::files;
use crate::cli::input::signals::Interrupt;
use crate::cli::output::progress::Live;
use crate::cli::output::terminal::{Out, one_line};
use crate::cli::output::tree;
use crate::cli::{Exit, Outcome};
use a2a_types::MAX_JSON_DEPTH;
use a2a_types::unreadable::{describe_number, first_inexact_number};
use a2a_types::{Message, Part};
use clap::Args;
use muster_base::PlanName;
use muster_core::machine::Stage;
use muster_core::plan::json;
use muster_server::front::NewTask;
use muster_server::service::{Code, Failure, PlanChoice, Submitted, TaskView};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct RunArgs {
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

pub(crate) async fn run(api: &Api, args: RunArgs, out: Out) -> Outcome {
    let plan = match (&args.plan, &args.model) {
        (Some(plan), _) => choose(plan)?,
        (_, Some(model)) => pursue(api, model, &args).await?,
        _ => collect(&args)?,
    };
    let mut message = Message::user(parts(
        args.input.as_deref(),
        args.goal.or(args.text),
        &args.files,
    )?);
    if let Some(key) = args.id {
        message.message_id = key.into();
    }
    message.context_id = args.context.map(Into::into);
    let mut task = start_and_follow(api, NewTask { plan, message }, args.settle, out).await?;
    if args.model.is_some() && !args.dry_run && !out.json {
        task.standing.result = task
            .standing
            .text
            .take()
            .map(|answer| Value::from(answer).into());
    }
    Ok(conclude(&task, out))
}

/// Prints the result, and what else the person who ran the task should know.
pub(crate) fn conclude(task: &TaskView, out: Out) -> Exit {
    if out.json {
        out.pretty(task);
    } else {
        if task.state == Stage::Completed {
            out.line(tree::result(task));
        }
        task.text.iter().for_each(|text| out.note(text));
        if task.report.questions.is_empty()
            && (task.report.approvals.is_empty() || task.ended_at.is_some())
        {
            out.note(one_line(&task.status));
        }
        tree::questions(task)
            .chain(tree::undos(task))
            .for_each(|line| out.note(one_line(&line)));
        out.warn(tree::concerns(task));
    }
    exit_for(task)
}

pub(crate) fn exit_for(task: &TaskView) -> Exit {
    match task.state {
        Stage::Completed if task.report.complete => Exit::Done,
        Stage::Completed => Exit::Partial,
        Stage::InputRequired | Stage::AuthRequired => Exit::Waiting,
        _ => Exit::Fault,
    }
}

/// A file, if there is one by that name, and otherwise a stored plan.
pub(crate) fn choose(plan: &Path) -> Result<PlanChoice, Failure> {
    match stored_name(plan) {
        Some(name) => Ok(PlanChoice::Name(name.to_string())),
        None => files::plan(plan).map(PlanChoice::Source),
    }
}

/// The stored plan that an argument names, unless it names a file.
pub(crate) fn stored_name(plan: &Path) -> Option<PlanName> {
    let looks_like_a_file = plan
        .extension()
        .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known));
    plan.to_str()?
        .parse()
        .ok()
        .filter(|_| !plan.is_file() && !looks_like_a_file)
}

/// The plan that `--goal` stands for. The goal goes in the message, where nothing in it is taken for an expression.
async fn pursue(api: &Api, model: &str, args: &RunArgs) -> Result<PlanChoice, Failure> {
    let mut among = args.among.clone();
    if among.is_empty() {
        let all: Vec<muster_server::service::AgentView> = api.get("/agents").await?;
        let usable = all.iter().filter(|one| {
            one.kind != muster_base::Kind::Model && one.enabled && one.drifted_at.is_none()
        });
        among = usable.map(|one| one.name.to_string()).collect();
    }
    if among.is_empty() {
        return Err(Code::Invalid.because(
            "there is nothing for the model to call; add an agent or a tool server first",
        ));
    }
    let (text, mode) = (
        "${{ message.text }}",
        args.mode.as_deref().unwrap_or("plan"),
    );
    let goal = json!({"model": model, "text": text, "among": among, "mode": mode, "dry_run": args.dry_run});
    let mut plan = json!({"name": "goal", "steps": {"goal": {"goal": goal}}, "output": "${{ steps.goal.result }}"});
    if !args.dry_run {
        plan["text"] = "${{ steps.goal.result.answer }}".into();
    }
    Ok(PlanChoice::Source(files::with_schemas(
        "--goal".into(),
        format!("{plan:#}"),
        Path::new("."),
    )))
}

/// The plan that `--agent` stands for.
fn collect(args: &RunArgs) -> Result<PlanChoice, Failure> {
    let expect = match args.expect.as_deref().unwrap_or("any") {
        inline if inline.trim_start().starts_with('{') => json::parse(inline)
            .map_err(|why| Code::Invalid.because(format!("`--expect` is not valid JSON: {why}")))?,
        word_or_file => Value::from(word_or_file),
    };
    let ask = json!({"agent": args.agents, "combine": "collect", "expect": expect});
    let plan =
        json!({"name": "collect", "steps": {"ask": ask}, "output": "${{ steps.ask.result }}"});
    Ok(PlanChoice::Source(files::with_schemas(
        "--agent".into(),
        format!("{plan:#}"),
        Path::new("."),
    )))
}

pub(crate) fn parts(
    input: Option<&Path>,
    text: Option<String>,
    attached: &[PathBuf],
) -> Result<Vec<Part>, Failure> {
    let mut parts = Vec::new();
    if let Some(path) = input {
        if !path.exists() && path.to_string_lossy().starts_with(['{', '[']) {
            return Err(Code::Invalid.because("`--input` takes a file; pipe JSON to `--input -`"));
        }
        let text = files::text(path)?;
        if let Some((at, number)) = first_inexact_number(text.as_bytes()) {
            let line = text[..at].matches('\n').count() + 1;
            return Err(files::unusable(
                path,
                format!("line {line} has {}", describe_number(number)),
            ));
        }
        let input: Value = serde_json::from_str(&text).map_err(|error| {
            let why = match error.to_string() {
                _ if a2a_types::comment_in_json(&text).is_some() => {
                    format!(
                        "line {} has a comment, which JSON does not allow; remove it",
                        error.line()
                    )
                }
                cause if cause.starts_with("recursion limit") => {
                    format!("it nests more than {MAX_JSON_DEPTH} levels deep")
                }
                cause => format!("it is not valid JSON: {cause}; plain text goes with `--text`"),
            };
            files::unusable(path, why)
        })?;
        parts.push(Part::data(input));
    }
    parts.extend(text.map(Part::text));
    for path in attached {
        parts.push(files::part(path)?);
    }
    // A message needs a part, and a plan may need no input.
    Ok(if parts.is_empty() {
        vec![Part::data(serde_json::Map::new().into())]
    } else {
        parts
    })
}

pub(crate) async fn start_and_follow(
    api: &Api,
    task: NewTask,
    settle: Settle,
    out: Out,
) -> Result<TaskView, Failure> {
    let mut interrupt = Interrupt::catch()?;
    let Submitted {
        id,
        is_new,
        diagnostics,
    } = api.post("/tasks", &task).await.map_err(|mut failure| {
        failure.message = failure.message.replace("message.messageId:", "`--id`");
        failure
    })?;
    diagnostics
        .iter()
        .for_each(|warning| out.note(&warning.rendered));
    out.note(format_args!(
        "task {id}{}",
        if is_new {
            ""
        } else {
            ", which this `--id` made before; it keeps the plan that it began with"
        }
    ));
    follow(api, id, settle, &mut interrupt, Some(Live::new(out)), out).await
}
