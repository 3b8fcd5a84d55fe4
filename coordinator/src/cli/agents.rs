//! `muster agents` and `muster card`.

use super::api::Api;
use super::args::{AddAgentArgs, AgentsCommand, CardArgs, http_url};
use super::terminal::{Out, columns, row};
use super::{Exit, Outcome, files};
use crate::registry::{Pace, PinOptions};
use crate::service::{AddAgent, AgentView, CardSource, Code, Done, Failure, Removed, fallback_warning, fetch_card};
use a2a_client::{Http, MAX_CARD_BYTES};
use agent_card::{CardError, Interface, Reading, Warning};
use serde::Serialize;
use std::path::Path;

pub(super) async fn run(api: &Api, command: AgentsCommand, out: Out) -> Outcome {
    let report = |done: Done<AgentView>, verb: &str| {
        out.warn(&done.warnings);
        out.either(&done, |Done { what: agent, .. }| {
            let version = if agent.version.is_empty() { "unknown" } else { &agent.version };
            super::terminal::one_line(&format!("{verb} `{}`: version {version} at {}", agent.name, agent.endpoint))
        });
    };
    match command {
        AgentsCommand::Add(args) => report(api.post("/agents", &request(*args)?).await?, "pinned"),
        AgentsCommand::Disable { name } => report(api.post(&format!("/agents/{name}/disable"), &()).await?, "disabled"),
        AgentsCommand::Enable { name } => report(api.post(&format!("/agents/{name}/enable"), &()).await?, "enabled"),
        AgentsCommand::Remove { name } => {
            let done: Done<Removed> = api.delete(&format!("/agents/{name}")).await?;
            out.warn(&done.warnings);
            out.either(&done, |_| format!("removed `{name}`"));
        }
        AgentsCommand::List => {
            let agents: Vec<AgentView> = api.get("/agents").await?;
            let heading = ["NAME", "STATE", "VERSION", "A2A", "BINDING", "ENDPOINT", "SKILLS"];
            out.list(&agents, &heading, "No agents yet. `muster agents add NAME URL` registers one.", |agent| {
                row([
                    &agent.name,
                    &state(agent),
                    &agent.version,
                    &agent.protocol_version,
                    &agent.binding,
                    &agent.endpoint,
                    &agent.skills.join(", "),
                ])
            });
        }
        AgentsCommand::Show { name } => out.either(&api.get(&format!("/agents/{name}")).await?, describe),
    }
    Ok(Exit::Done)
}

fn state(agent: &AgentView) -> &'static str {
    if agent.enabled { "enabled" } else { "disabled" }
}

fn describe(agent: &AgentView) -> String {
    let following = if agent.streaming { "streamed" } else { "polled" };
    let facts = [
        ("name", Some(agent.name.to_string())),
        ("state", Some(state(agent).into())),
        ("version", Some(agent.version.clone())),
        ("must meet", agent.version_range.clone()),
        ("endpoint", Some(agent.endpoint.to_string())),
        ("interface", Some(format!("{} {}, {following}", agent.binding, agent.protocol_version))),
        ("can push", agent.push.then(|| "yes".into())),
        ("extensions", Some(agent.extensions.join(", ")).filter(|all| !all.is_empty())),
        ("dedupes", agent.dedupes.then(|| "yes".into())),
        ("rate", agent.pace.rate.clone().map(String::from)),
        ("at once", agent.pace.max_concurrent.map(|most| most.to_string())),
        ("tenant", agent.tenant.clone()),
        ("token from", agent.bearer_env.clone()),
        ("skills", Some(agent.skills.join(", "))),
        ("card", Some(agent.digest.clone())),
        ("read from", Some(agent.source.clone())),
        ("pinned", Some(format!("{:.0}", agent.pinned_at))),
    ];
    columns(&facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?])).collect::<Vec<_>>())
}

fn request(args: AddAgentArgs) -> Result<AddAgent, Failure> {
    let options = PinOptions {
        endpoint: args.endpoint,
        binding: args.binding,
        protocol: Some(args.protocol),
        extensions: args.extensions,
        version: args.version,
        bearer_env: args.card.bearer_env,
        dedupes: args.dedupes,
    };
    let pace = Pace { rate: args.rate, max_concurrent: args.max_concurrent };
    Ok(AddAgent { name: args.name, card: source(&args.card.place)?, options, pace, replace: args.replace })
}

fn source(place: &str) -> Result<CardSource, Failure> {
    if let Ok(url) = http_url(place) {
        return Ok(CardSource::Url(url));
    }
    let path = Path::new(place);
    let text = files::text(path).map_err(|failure| match path.exists() {
        true => failure,
        false => files::unusable(path, "there is no such file, and a URL starts with http:// or https://"),
    })?;
    if text.len() > MAX_CARD_BYTES {
        return Err(files::unusable(path, "it is larger than the limit of 1 MiB for a card"));
    }
    Ok(CardSource::File { name: place.to_owned(), text })
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Verdict<'a> {
    usable: bool,
    error: Option<String>,
    name: Option<&'a str>,
    version: Option<&'a str>,
    digest: Option<&'a str>,
    interfaces: Vec<&'a Interface>,
    skills: Vec<&'a str>,
    needs_credentials: Option<bool>,
    warnings: &'a [Warning],
}

impl<'a> Verdict<'a> {
    fn of(reading: &'a Result<Reading, CardError>) -> Self {
        let reading = match reading {
            Ok(reading) => reading,
            Err(error) => return Self { error: Some(error.to_string()), ..Self::default() },
        };
        let interfaces = reading.card.usable_interfaces();
        Self {
            usable: interfaces.is_ok(),
            error: interfaces.as_ref().err().map(ToString::to_string),
            name: Some(&reading.card.name),
            version: Some(&reading.card.version),
            digest: Some(&reading.digest),
            interfaces: interfaces.unwrap_or_default(),
            skills: reading.card.skills.iter().map(|skill| skill.id.as_str()).collect(),
            needs_credentials: Some(reading.security.is_required()),
            warnings: &reading.warnings,
        }
    }

    fn in_words(&self) -> String {
        let mut rows =
            vec![row([&"usable", &format!("{} {}", self.name.unwrap_or_default(), self.version.unwrap_or_default())])];
        rows.extend(
            self.interfaces
                .iter()
                .map(|one| row([&"interface", &format!("{} 1.0 at {}", one.protocol_binding, one.url)])),
        );
        rows.push(row([&"skills", &self.skills.join(", ")]));
        rows.push(row([
            &"credentials",
            &if self.needs_credentials == Some(true) { "required" } else { "not required" },
        ]));
        rows.push(row([&"digest", &self.digest.unwrap_or_default()]));
        columns(&rows)
    }
}

pub(super) async fn check_card(args: CardArgs, out: Out) -> Outcome {
    let text = match source(&args.place)? {
        CardSource::Url(url) => {
            let found = fetch_card(&Http::default(), &url, args.bearer_env.as_deref()).await?;
            out.warn(fallback_warning(&url, &found));
            found.text
        }
        CardSource::File { text, .. } => text,
    };
    let reading = agent_card::read(&text);
    let verdict = Verdict::of(&reading);
    if out.json || verdict.usable {
        out.warn(verdict.warnings);
        out.either(&verdict, Verdict::in_words);
    }

    verdict.error.map_or(Ok(Exit::Done), |why| Err(Code::BadCard.because(why)))
}
