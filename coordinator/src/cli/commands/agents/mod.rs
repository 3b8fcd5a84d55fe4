//! `muster agents`.

pub(crate) mod drift;

use crate::cli::client::Api;
use crate::cli::commands::card::CardArgs;
use crate::cli::input::files;
use crate::cli::input::values::http_url;
use crate::cli::output::terminal;
use crate::cli::output::terminal::{Out, columns, row};
use crate::cli::{Exit, Outcome};
use a2a_client::MAX_CARD_BYTES;
use a2a_types::ProtocolVersion;
use agent_card::{Binding, PublicKey};
use clap::{Args, Subcommand};
use muster_base::{AgentName, counted};
use muster_engine::registry::{Pace, PinOptions, Rate};
use muster_server::service::{
    AddAgent, AgentView, Approve, Approved, CardSource, Code, Dependents, Done, Failure, Removed,
};
use semver::VersionReq;
use std::io::IsTerminal;
use std::num::NonZeroU32;
use std::path::Path;
use url::Url;

#[derive(Subcommand)]
pub(crate) enum AgentsCommand {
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
pub(crate) struct AddAgentArgs {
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

fn binding(text: &str) -> Result<Binding, &'static str> {
    Some(Binding::named(text))
        .filter(|binding| !matches!(binding, Binding::Other(_)))
        .ok_or("expected jsonrpc, http+json or grpc")
}

pub(crate) async fn run(api: &Api, command: AgentsCommand, out: Out) -> Outcome {
    let report = |done: Done<AgentView>, verb: &str| {
        out.warn(&done.warnings);
        out.either(&done, |Done { what: agent, .. }| {
            let version = if agent.version.is_empty() {
                "unknown"
            } else {
                &agent.version
            };
            terminal::one_line(&format!(
                "{verb} `{}`: version {version} at {}",
                agent.name, agent.endpoint
            ))
        });
    };
    match command {
        AgentsCommand::Add(args) => report(
            api.post("/agents", &request(*args, Path::new(""))?).await?,
            "pinned",
        ),
        AgentsCommand::Check { names } => return drift::check(api, names, out).await,
        AgentsCommand::Diff { name } => return drift::diff(api, &name, out).await,
        AgentsCommand::Approve { name, digest, keep } => {
            let done: Done<Approved> = api
                .post(
                    &format!("/agents/{name}/approve"),
                    &Approve { digest, keep },
                )
                .await?;
            out.warn(&done.warnings);
            out.either(&done, |done| terminal::one_line(&done.what.outcome));
        }
        AgentsCommand::Pause { name } => report(
            api.post(&format!("/agents/{name}/pause"), &()).await?,
            "paused",
        ),
        AgentsCommand::Resume { name } => report(
            api.post(&format!("/agents/{name}/resume"), &()).await?,
            "resumed",
        ),
        AgentsCommand::Disable { name, yes } => {
            warn_of_disabling(api, &name, yes, out).await?;
            report(
                api.post(&format!("/agents/{name}/disable"), &()).await?,
                "disabled",
            );
        }
        AgentsCommand::Enable { name } => report(
            api.post(&format!("/agents/{name}/enable"), &()).await?,
            "enabled",
        ),
        AgentsCommand::Remove { name } => {
            let done: Done<Removed> = api.delete(&format!("/agents/{name}")).await?;
            out.warn(&done.warnings);
            out.either(&done, |_| format!("removed `{name}`"));
        }
        AgentsCommand::List => {
            let mut agents: Vec<AgentView> = api.get("/agents").await?;
            agents.retain(|agent| agent.provider.is_none());
            let heading = [
                "NAME", "STATE", "VERSION", "A2A", "BINDING", "ENDPOINT", "SKILLS",
            ];
            out.list(
                &agents,
                &heading,
                "No agents yet. `muster agents add NAME URL` registers one.",
                |agent| {
                    row([
                        &agent.name,
                        &state(agent),
                        &agent.version,
                        &agent.protocol_version,
                        &agent.binding,
                        &agent.endpoint,
                        &agent.skills.join(", "),
                    ])
                },
            );
        }
        AgentsCommand::Show { name } => {
            out.either(&api.get(&format!("/agents/{name}")).await?, describe)
        }
    }
    Ok(Exit::Done)
}

/// Says what will fail. At a terminal, it asks before it fails open tasks.
async fn warn_of_disabling(
    api: &Api,
    name: &AgentName,
    is_confirmed: bool,
    out: Out,
) -> Result<(), Failure> {
    let Dependents { open_tasks, plans } = api.get(&format!("/agents/{name}/dependents")).await?;
    let plans: Vec<_> = plans.iter().map(|plan| format!("`{plan}`")).collect();
    let victims = [
        (open_tasks > 0).then(|| counted(open_tasks, "open task")),
        (!plans.is_empty()).then(|| format!("new tasks of {}", plans.join(", "))),
    ];
    let victims: Vec<_> = victims.into_iter().flatten().collect();
    let of_whom = if victims.is_empty() {
        String::new()
    } else {
        format!(": those of {}", victims.join(", and of "))
    };
    out.note(format_args!(
        "Disabling `{name}` fails every further call to it, undos too{of_whom}."
    ));
    out.note(format_args!(
        "To have them wait instead: muster agents pause {name}"
    ));
    let must_ask = open_tasks > 0 && !is_confirmed && std::io::stdin().is_terminal();
    if must_ask && !terminal::confirm("Disable it?") {
        return Err(Code::Conflict.because("nothing was disabled"));
    }
    Ok(())
}

pub(crate) fn state(agent: &AgentView) -> &'static str {
    match (agent.enabled, agent.drifted_at) {
        (false, _) => "disabled",
        _ if agent.paused_at.is_some() => "paused",
        (true, Some(_)) => "drifted",
        (true, None) => "enabled",
    }
}

fn describe(agent: &AgentView) -> String {
    let following = if agent.streaming {
        "streamed"
    } else {
        "polled"
    };
    let listed = |all: Vec<String>| Some(all.join(", ")).filter(|all| !all.is_empty());
    let facts = [
        ("name", Some(agent.name.to_string())),
        ("state", Some(state(agent).into())),
        ("version", Some(agent.version.clone())),
        ("must meet", agent.version_range.clone()),
        ("endpoint", Some(agent.endpoint.to_string())),
        (
            "interface",
            Some(agent.provider.as_ref().map_or_else(
                || format!("{} {}, {following}", agent.binding, agent.protocol_version),
                muster_base::to_json,
            )),
        ),
        ("can push", agent.push.then(|| "yes".into())),
        ("extensions", listed(agent.extensions.clone())),
        ("dedupes", agent.dedupes.then(|| "yes".into())),
        ("rate", agent.pace.rate.clone().map(String::from)),
        (
            "at once",
            agent.pace.max_concurrent.map(|most| most.to_string()),
        ),
        ("tenant", agent.tenant.clone()),
        ("credentials", listed(agent.credentials.describe())),
        (
            "only to",
            listed(
                agent
                    .credentials
                    .credential_origins
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            ),
        ),
        (
            "authorities",
            agent
                .credentials
                .ca_file
                .as_ref()
                .map(|file| file.display().to_string()),
        ),
        (
            if agent.require_signature {
                "must be signed by"
            } else {
                "may be signed by"
            },
            listed(agent.trust_keys.clone()),
        ),
        (
            "calls approved by",
            agent.approval_role.as_ref().map(ToString::to_string),
        ),
        ("signed by", agent.signed_by.clone()),
        (
            "policy",
            agent
                .allow_compatible
                .then(|| "compatible changes are let through".into()),
        ),
        ("skills", Some(agent.skills.join(", "))),
        ("card", Some(agent.digest.clone())),
        ("also approved", agent.also_approved.clone()),
        ("paused", agent.paused_at.map(|since| format!("{since:.0}"))),
        (
            "drifted",
            agent.drifted_at.map(|since| format!("{since:.0}")),
        ),
        ("read from", Some(agent.source.clone())),
        ("pinned", Some(format!("{:.0}", agent.pinned_at))),
    ];
    columns(
        &facts
            .into_iter()
            .filter_map(|(name, value)| Some(vec![name.into(), value?]))
            .collect::<Vec<_>>(),
    )
}

/// Paths are from `folder`.
pub(crate) fn request(args: AddAgentArgs, folder: &Path) -> Result<AddAgent, Failure> {
    let options = PinOptions {
        endpoint: args.endpoint,
        binding: args.binding,
        protocol: Some(args.protocol),
        extensions: args.extensions,
        version: args.version,
        dedupes: args.dedupes,
        allow_compatible: args.allow_compatible,
        approval_role: args.approval_role,
        ..trust(&args.card, folder)?
    };
    let pace = Pace {
        rate: args.rate,
        max_concurrent: args.max_concurrent,
    };
    let (card, credentials) = (
        source(&args.card.place, folder)?,
        args.card.credentials.seen_from(folder),
    );
    Ok(AddAgent {
        options,
        credentials,
        pace,
        replace: args.replace,
        ..AddAgent::new(args.name, card)
    })
}

/// The options that say whose signature counts.
pub(crate) fn trust(args: &CardArgs, folder: &Path) -> Result<PinOptions, Failure> {
    let mut options = PinOptions {
        require_signature: args.require_signature,
        ..PinOptions::default()
    };
    for file in args.trust_keys.iter().map(|file| folder.join(file)) {
        options.trust_keys.extend(
            PublicKey::read_all(&files::text(&file)?).map_err(|why| files::unusable(&file, why))?,
        );
    }
    Ok(options)
}

pub(crate) fn source(place: &str, folder: &Path) -> Result<CardSource, Failure> {
    if let Ok(url) = http_url(place) {
        return Ok(CardSource::Url(url));
    }
    let path = &folder.join(place);
    let text = files::text(path).map_err(|failure| match path.exists() {
        true => failure,
        false => files::unusable(
            path,
            "there is no such file, and a URL starts with http:// or https://",
        ),
    })?;
    if text.len() > MAX_CARD_BYTES {
        return Err(files::unusable(
            path,
            "it is larger than the limit of 1 MiB for a card",
        ));
    }
    Ok(CardSource::File {
        name: place.to_owned(),
        text,
    })
}
