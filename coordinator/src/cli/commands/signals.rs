//! `muster signals`.

use crate::cli::client::{ApiClient, with_query};
use crate::cli::input::data::InputArgs;
use crate::cli::input::signals::Signals as ProcessSignals;
use crate::cli::output::Printer;
use crate::cli::output::table::row;
use crate::cli::{CommandResult, Exit};
use clap::{Args, Subcommand};
use muster_base::{PlanName, SignalName, parse_nonzero};
use muster_core::plan::Plan;
use muster_ledger::SignalState;
use muster_server::service::{
    ErrorCode, PlanView, SendSignal, SentSignal, Service, ServiceError, SignalPage, SignalQuery,
    SignalView,
};
use serde_json::Value;
use std::fmt::Display;
use std::num::NonZeroU32;

#[derive(Subcommand)]
pub(crate) enum SignalsCommand {
    /// Send a signal to the task that waits for it, or keep it until one does
    Send(SendArgs),
    /// List signals, newest first, with what became of each
    List(ListArgs),
}

#[derive(Args)]
pub(crate) struct SendArgs {
    /// The plan that has the `signal` step
    plan: PlanName,
    /// The signal's name
    name: SignalName,
    /// What the step's `key` came to, such as an order number; required
    // The server refuses a signal with no key, and says where to find the key.
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    #[command(flatten)]
    input: InputArgs,
    /// Your own id for it; the same id again is the same signal
    #[arg(long)]
    id: Option<String>,
    /// The caller whose tasks it is for; needed once callers authenticate, unless your key names one
    #[arg(long = "for", value_name = "CALLER")]
    for_caller: Option<String>,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Only those of this plan
    #[arg(long)]
    plan: Option<PlanName>,
    /// Only those with this name
    #[arg(long)]
    name: Option<SignalName>,
    /// Only those with this key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Only those that are pending, offered, used, rejected or expired
    #[arg(long, value_parser = parse_state)]
    state: Option<SignalState>,
    /// Only those for this caller's tasks
    #[arg(long = "for", value_name = "CALLER")]
    for_caller: Option<String>,
    /// How many to list
    #[arg(long, value_name = "N", default_value = "50", value_parser = parse_nonzero::<NonZeroU32>)]
    limit: NonZeroU32,
}

fn parse_state(text: &str) -> Result<SignalState, &'static str> {
    text.parse()
        .map_err(|_| "expected pending, offered, used, rejected or expired")
}

pub(super) async fn run(api: &ApiClient, command: SignalsCommand, out: Printer) -> CommandResult {
    match command {
        SignalsCommand::Send(args) => send(api, args, out).await,
        SignalsCommand::List(args) => list(api, args, out).await,
    }
}

async fn send(api: &ApiClient, args: SendArgs, out: Printer) -> CommandResult {
    let schema = schema_of_signal(api, &args).await?;
    let body = args.input.read(schema.as_ref())?;
    let body = body.unwrap_or_else(|| serde_json::json!({}));
    let request = SendSignal {
        key: args.key,
        key_from: None,
        for_caller: args.for_caller,
        id: args.id,
        id_from: None,
    };
    let path = format!("/signals/{}/{}", args.plan, args.name);
    let mut sent: SentSignal = api.post(&with_query(&path, &request), &body).await?;

    // With no server, the task runs only for as long as this command does.
    if let Some(service) = api.in_process_service()
        && sent.signal.state == SignalState::Offered
    {
        sent.signal = run_recipient(service, sent.signal).await?;
        sent.signal.fail_if_rejected()?;
    }
    if sent.is_repeat {
        out.note("It had been sent before under this id.");
    }
    out.warn_all(&sent.warnings);
    out.json_or(&sent, |sent| describe(&sent.signal));
    Ok(Exit::Success)
}

/// The `expect` of the step that waits for the signal, if that is a schema and the body is a table.
async fn schema_of_signal(api: &ApiClient, args: &SendArgs) -> Result<Option<Value>, ServiceError> {
    if !args.input.uses_schema() {
        return Ok(None);
    }
    let document = match api.get::<PlanView>(&format!("/plans/{}", args.plan)).await {
        Ok(plan) => plan.document,
        // A key that may only send signals cannot read the plan, so its cells stay text.
        Err(refusal) if matches!(refusal.code, ErrorCode::Forbidden | ErrorCode::Unauthorized) => {
            None
        }
        Err(failure) => return Err(failure),
    };
    let Some(Ok(plan)) = document.map(Plan::compile) else {
        return Ok(None);
    };
    let steps = plan.signal_steps();
    let mut awaiting = steps.iter().filter(|step| step.name == args.name.as_str());
    Ok(awaiting.find_map(|step| step.schema()))
}

/// Runs the task that has been offered the signal, and returns the signal as it is afterwards.
async fn run_recipient(service: &Service, signal: SignalView) -> Result<SignalView, ServiceError> {
    let mut interruptions = ProcessSignals::catch()?;
    tokio::select! {
        // The signal is stored, so a failure of its task is no failure of this command.
        _ = service.signals().run_recipient(signal.id) => {}
        _ = interruptions.next() => {}
    }
    let latest = service.signals().show(signal.id).await?;
    Ok(SignalView {
        // A sender that was not shown the task is not shown it now.
        task: signal.task.and(latest.task),
        ..latest
    })
}

fn describe(signal: &SignalView) -> String {
    let id = signal.id;
    let task = match signal.task {
        Some(task) => format!("task {task}"),
        None => "a waiting task".to_owned(),
    };
    match (signal.state, signal.expires_at) {
        (SignalState::Pending, Some(expiry)) => {
            format!(
                "signal {id} is pending: no task waits for it yet. It is kept until {expiry:.0}"
            )
        }
        (SignalState::Offered, _) => format!("signal {id} is offered to {task}"),
        (SignalState::Used, _) => format!("signal {id} was used by {task}"),
        (state, _) => format!("signal {id} is {state}"),
    }
}

async fn list(api: &ApiClient, args: ListArgs, out: Printer) -> CommandResult {
    let limit = args.limit.get();
    let mut query = SignalQuery {
        plan: args.plan,
        name: args.name,
        key: args.key,
        state: args.state,
        for_caller: args.for_caller,
        ..SignalQuery::default()
    };
    let mut signals = Vec::new();
    loop {
        query.limit = Some(limit - signals.len() as u32);
        let page: SignalPage = api.get(&with_query("/signals", &query)).await?;
        signals.extend(page.signals);
        query.after = page.next;
        if query.after.is_none() || signals.len() >= limit as usize {
            break;
        }
    }

    let heading = ["SENT", "SIGNAL", "KEY", "ID", "FOR", "BY", "STATE", "TASK"];
    out.list(&signals, &heading, "No signals.", |signal| {
        row([
            &format!("{:.0}", signal.sent_at),
            &format!("{}/{}", signal.plan, signal.name),
            &signal.key,
            &or_dash(signal.idempotency_key.as_ref()),
            &or_dash(signal.for_caller.as_ref()),
            &signal.sent_by,
            &signal.state,
            &or_dash(signal.task),
        ])
    });
    if query.after.is_some() {
        out.note("There are older ones; raise `--limit` to see them.");
    }
    Ok(Exit::Success)
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
