//! `muster agents`.

pub(super) mod add;
pub(super) mod canary;
mod drift;
pub(super) mod history;
pub(super) mod running_tasks;
pub(super) mod show;

use crate::cli::client::ApiClient;
use crate::cli::input::prompt::{can_ask, confirm};
use crate::cli::output::table::row;
use crate::cli::output::{Printer, comma_separated, one_line};
use crate::cli::{CommandResult, Exit};
use clap::Subcommand;
use muster_base::{AgentName, counted};
use muster_server::service::{AgentView, Dependents, ErrorCode, Removed, WithWarnings};
use std::io::{IsTerminal, stdin};

const NO_AGENTS_HINT: &str = "No agents yet. `muster agents add NAME URL` registers one.";

#[derive(Subcommand)]
pub(crate) enum AgentsCommand {
    /// Read an agent's card, and pin it under a name
    Add(Box<add::AddAgentArgs>),
    /// List the agents
    List,
    /// Show an agent's pin, the tasks on each of its versions, and how a canary compares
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
    Approve(drift::ApproveCardArgs),
    #[command(flatten)]
    Canary(canary::CanaryCommand),
    #[command(flatten)]
    History(history::HistoryCommand),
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

pub(super) async fn run(api: &ApiClient, command: AgentsCommand, out: Printer) -> CommandResult {
    match command {
        AgentsCommand::Add(args) => add::run(api, *args, out).await,
        AgentsCommand::List => list(api, out).await,
        AgentsCommand::Show { name } => show::run(api, &name, out).await,
        AgentsCommand::Check { names } => drift::check(api, names, out).await,
        AgentsCommand::Diff { name } => drift::diff(api, &name, out).await,
        AgentsCommand::Approve(args) => drift::approve(api, args, out).await,
        AgentsCommand::Canary(command) => canary::run(api, command, out).await,
        AgentsCommand::History(command) => history::run(api, "/agents", command, out).await,
        AgentsCommand::Pause { name } => change_state(api, &name, "pause", "paused", out).await,
        AgentsCommand::Resume { name } => change_state(api, &name, "resume", "resumed", out).await,
        AgentsCommand::Disable { name, yes } => disable(api, &name, yes, out).await,
        AgentsCommand::Enable { name } => change_state(api, &name, "enable", "enabled", out).await,
        AgentsCommand::Remove { name } => remove(api, "/agents", &name, out).await,
    }
}

async fn list(api: &ApiClient, out: Printer) -> CommandResult {
    let mut agents: Vec<AgentView> = api.get("/agents").await?;
    // Models and tool servers have lists of their own.
    agents.retain(|agent| agent.provider.is_none());
    let heading = [
        "NAME", "STATE", "VERSION", "A2A", "BINDING", "ENDPOINT", "SKILLS",
    ];
    let hint = NO_AGENTS_HINT;
    out.list_with_canaries(&agents, &heading, hint, canary::summary, |agent| {
        row([
            &agent.name,
            &state_name(agent),
            &agent.version,
            &agent.protocol_version,
            &agent.binding,
            &agent.endpoint,
            &agent.skills.join(", "),
        ])
    });
    Ok(Exit::Success)
}

/// `action` is the last segment of the route, and `past_tense` is what the output calls it.
async fn change_state(
    api: &ApiClient,
    name: &AgentName,
    action: &str,
    past_tense: &str,
    out: Printer,
) -> CommandResult {
    let done = api.post(&format!("/agents/{name}/{action}"), &()).await?;
    print_change(&done, past_tense, out);
    Ok(Exit::Success)
}

fn print_change(done: &WithWarnings<AgentView>, past_tense: &str, out: Printer) {
    out.warn_all(&done.warnings);
    out.json_or(done, |done| {
        one_line(&describe_change(&done.value, past_tense))
    });
}

fn describe_change(agent: &AgentView, past_tense: &str) -> String {
    let version = match agent.version.as_str() {
        "" => "unknown",
        version => version,
    };
    format!(
        "{past_tense} `{}`: version {version} at {}",
        agent.name, agent.endpoint
    )
}

/// Says what will fail. At a terminal, it asks before it fails open tasks.
async fn disable(
    api: &ApiClient,
    name: &AgentName,
    is_confirmed: bool,
    out: Printer,
) -> CommandResult {
    let dependents: Dependents = api.get(&format!("/agents/{name}/dependents")).await?;
    out.note(format_args!(
        "Disabling `{name}` fails every further call to it, undos too{}.",
        describe_dependents(&dependents)
    ));
    out.note(format_args!(
        "To have them wait instead: muster agents pause {name}"
    ));
    let must_ask = dependents.open_tasks > 0 && !is_confirmed && stdin().is_terminal();
    if must_ask && !can_ask() {
        return Err(ErrorCode::Invalid
            .because("nothing was disabled, because the question would not be seen; add `--yes`"));
    }
    if must_ask && !confirm("Disable it?") {
        return Err(ErrorCode::Conflict.because("nothing was disabled"));
    }
    change_state(api, name, "disable", "disabled", out).await
}

/// The end of a sentence, such as ": those of 2 open tasks". It is empty if nothing uses the agent.
fn describe_dependents(dependents: &Dependents) -> String {
    let mut users = Vec::new();
    if dependents.open_tasks > 0 {
        users.push(counted(dependents.open_tasks, "open task"));
    }
    if !dependents.plans.is_empty() {
        let plans = dependents.plans.iter().map(|plan| format!("`{plan}`"));
        users.push(format!("new tasks of {}", comma_separated(plans)));
    }
    if users.is_empty() {
        return String::new();
    }
    format!(": those of {}", users.join(", and of "))
}

/// Removes an agent, a model or a tool server. `collection` is its route, such as `/models`.
pub(super) async fn remove(
    api: &ApiClient,
    collection: &str,
    name: &AgentName,
    out: Printer,
) -> CommandResult {
    let done: WithWarnings<Removed> = api.delete(&format!("{collection}/{name}")).await?;
    out.warn_all(&done.warnings);
    out.json_or(&done, |_| format!("removed `{name}`"));
    Ok(Exit::Success)
}

pub(super) fn state_name(agent: &AgentView) -> &'static str {
    if !agent.enabled {
        "disabled"
    } else if agent.paused_at.is_some() {
        "paused"
    } else if agent.drifted_at.is_some() {
        "drifted"
    } else {
        "enabled"
    }
}
