//! `muster schedules`.

mod describe;

use crate::cli::client::ApiClient;
use crate::cli::follow::{FollowMode, SettleArgs, follow};
use crate::cli::input::data::InputArgs;
use crate::cli::input::signals::Signals;
use crate::cli::output::{self, Printer, files};
use crate::cli::{CommandResult, Exit};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Subcommand};
use muster_base::{PlanName, ScheduleName};
use muster_core::schedule::{MissedPolicy, OverlapPolicy};
use muster_server::service::{
    AddSchedule, PlanChoice, Removed, ScheduleView, Submitted, WithWarnings,
};
use strum::VariantNames;

#[derive(Subcommand)]
pub(crate) enum SchedulesCommand {
    /// Have `muster serve` start a stored plan by a cron line, or at an interval; --input is read now
    Add(AddScheduleArgs),
    /// List the schedules, each with its next tick and its last
    List,
    /// Show a schedule, its next times, and what became of its latest ticks
    Show {
        /// The schedule's name
        name: ScheduleName,
    },
    /// Stop a schedule's ticks; its running tasks go on
    Pause {
        /// The schedule's name
        name: ScheduleName,
    },
    /// Let a paused schedule tick again; the time in between is not made up
    Resume {
        /// The schedule's name
        name: ScheduleName,
    },
    /// Start a schedule's task now, and print its result
    Run {
        /// The schedule's name
        name: ScheduleName,
        #[command(flatten)]
        settle: SettleArgs,
    },
    /// Remove a schedule, with its input and its history; its running tasks go on
    Remove {
        /// The schedule's name
        name: ScheduleName,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("timing").required(true).args(["cron", "every"]))]
pub(crate) struct AddScheduleArgs {
    /// A name for the schedule
    name: ScheduleName,
    /// A stored plan's name
    #[arg(long)]
    plan: PlanName,
    /// Minute, hour, day of the month, month and day of the week, in quotes; or @hourly, @daily,
    /// @weekly, @monthly or @yearly
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// With --cron: an IANA time zone, such as Europe/Berlin [default: UTC]
    #[arg(long)]
    zone: Option<String>,
    /// An interval of 1s or more, counted from now
    #[arg(long, value_name = "TIME")]
    every: Option<String>,
    #[command(flatten)]
    input: InputArgs,
    /// What a tick does while the schedule's last task runs
    #[arg(
        long,
        value_name = "POLICY",
        default_value_t,
        value_parser = PossibleValuesParser::new(OverlapPolicy::VARIANTS)
            .try_map(|word| word.parse::<OverlapPolicy>())
    )]
    overlap: OverlapPolicy,
    /// Which ticks run after downtime
    #[arg(
        long,
        value_name = "POLICY",
        default_value_t,
        value_parser = PossibleValuesParser::new(MissedPolicy::VARIANTS)
            .try_map(|word| word.parse::<MissedPolicy>())
    )]
    missed: MissedPolicy,
    /// Take the place of the schedule of this name, and keep its history
    #[arg(long)]
    replace: bool,
}

pub(super) async fn run(api: &ApiClient, command: SchedulesCommand, out: Printer) -> CommandResult {
    match command {
        SchedulesCommand::Add(args) => add(api, args, out).await,
        SchedulesCommand::List => list(api, out).await,
        SchedulesCommand::Show { name } => show(api, &name, out).await,
        SchedulesCommand::Pause { name } => pause(api, &name, out).await,
        SchedulesCommand::Resume { name } => resume(api, &name, out).await,
        SchedulesCommand::Run { name, settle } => run_now(api, &name, settle, out).await,
        SchedulesCommand::Remove { name } => remove(api, &name, out).await,
    }
}

async fn add(api: &ApiClient, args: AddScheduleArgs, out: Printer) -> CommandResult {
    let plan = PlanChoice::Name(args.plan.to_string());
    let schema = args.input.schema_of_plan(api, &plan).await?;
    let request = AddSchedule {
        name: args.name,
        plan: args.plan,
        cron: args.cron,
        zone: args.zone,
        every: args.every,
        input: args.input.read(schema.as_ref())?,
        overlap: args.overlap,
        missed: args.missed,
        replace: args.replace,
    };
    let done: WithWarnings<ScheduleView> = api.post("/schedules", &request).await?;
    out.warn_all(&done.warnings);
    out.json_or(&done, |done| describe::confirmation(&done.value, "is set"));
    warn_unless_served(api, out).await;
    Ok(Exit::Success)
}

async fn list(api: &ApiClient, out: Printer) -> CommandResult {
    let schedules: Vec<ScheduleView> = api.get("/schedules").await?;
    let hint = "No schedules yet. `muster schedules add` makes one.";
    out.list(&schedules, &describe::HEADING, hint, describe::list_row);
    if schedules.iter().any(|schedule| !schedule.paused) {
        warn_unless_served(api, out).await;
    }
    Ok(Exit::Success)
}

async fn show(api: &ApiClient, name: &ScheduleName, out: Printer) -> CommandResult {
    let schedule: ScheduleView = api.get(&format!("/schedules/{name}")).await?;
    out.json_or(&schedule, describe::in_full);
    if !schedule.paused {
        warn_unless_served(api, out).await;
    }
    Ok(Exit::Success)
}

async fn pause(api: &ApiClient, name: &ScheduleName, out: Printer) -> CommandResult {
    let schedule: ScheduleView = api.post(&format!("/schedules/{name}/pause"), &()).await?;
    out.json_or(&schedule, |_| {
        format!("schedule `{name}` is paused; its running tasks go on")
    });
    Ok(Exit::Success)
}

async fn resume(api: &ApiClient, name: &ScheduleName, out: Printer) -> CommandResult {
    let schedule: ScheduleView = api.post(&format!("/schedules/{name}/resume"), &()).await?;
    out.warn_all(schedule.problem.as_slice());
    out.json_or(&schedule, |schedule| {
        describe::confirmation(schedule, "is resumed")
    });
    warn_unless_served(api, out).await;
    Ok(Exit::Success)
}

async fn run_now(
    api: &ApiClient,
    name: &ScheduleName,
    settle: SettleArgs,
    out: Printer,
) -> CommandResult {
    let mut signals = Signals::catch()?;
    let Submitted { id, .. } = api.post(&format!("/schedules/{name}/run"), &()).await?;
    out.note(format_args!("task {id}"));
    let followed = follow(api, id, settle, &mut signals, FollowMode::Interactive, out).await?;
    output::task::print_result(&followed, out);
    files::offer_to_save(&followed.task, out);
    Ok(output::task::exit_status(&followed.task))
}

async fn remove(api: &ApiClient, name: &ScheduleName, out: Printer) -> CommandResult {
    let removed: Removed = api.delete(&format!("/schedules/{name}")).await?;
    out.json_or(&removed, |_| {
        format!("removed schedule `{name}`; its running tasks go on")
    });
    Ok(Exit::Success)
}

/// Only a server starts the tasks of ticks, so a schedule without one does nothing.
pub(super) async fn warn_unless_served(api: &ApiClient, out: Printer) {
    if let Some(service) = api.in_process_service()
        && let Ok(false) = service.schedules().is_served_by_a_cluster().await
    {
        out.warn("no server is running, and schedules tick only while `muster serve` does");
    }
}
