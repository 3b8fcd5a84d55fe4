//! Checks an agent against A2A 1.0, as specified at v1.0.1, on every binding that its card declares.
//!
//! It sends real messages. It judges the JSON that comes back, with tables of its own, and not through the lenient
//! types that Muster's client reads.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let origin = format!("http://{}", listener.local_addr()?);
//! # tokio::spawn(a2a_server::serve(listener, sample_agents::router(&origin), std::future::pending()));
//! let report = conformance::check(&format!("{origin}/text").parse()?, &conformance::Options::default()).await;
//! assert!(report.conforms());
//! # Ok(()) }
//! ```

mod card;
mod checks;
mod fixtures;
mod habits;
mod probe;
mod reply;
mod report;

pub use report::{Exchange, Finding, Habit, Level, Report, Verdict};

use a2a_client::{Bearer, Client, Http, Url};
use a2a_types::Dialect;
use agent_card::{AgentCard, Interface};
use probe::{Probe, Stop};
use serde_json::{Value, json};
use std::time::Duration;

/// What to send, and how long to wait.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// A part, in JSON, that the agent understands and soon finishes with.
    pub message: Value,
    /// One that keeps it at work for ten seconds or more. Without it, checks of a running task may go untested.
    pub slow_message: Option<Value>,
    /// Sent as `metadata.skillId`.
    pub skill: Option<String>,
    /// Sent with each request but one, which checks that the extended card needs it.
    pub bearer: Option<Bearer>,
    /// How long to wait for any one reply or event.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let message =
            json!({"text": "Hello. This is a conformance check, and nothing needs to be done."});
        Self {
            message,
            slow_message: None,
            skill: None,
            bearer: None,
            timeout: Duration::from_secs(30),
        }
    }
}

/// The id of every check, in the order in which they run.
#[doc(hidden)]
pub fn check_ids() -> impl Iterator<Item = &'static str> {
    card::RULES
        .iter()
        .chain(checks::all().map(|check| &check.rule))
        .map(|rule| rule.id)
}

/// Checks the agent whose card is at or beneath `url`. It contacts no other host, whatever the card says.
pub async fn check(url: &Url, options: &Options) -> Report {
    let http = Http::default();
    let (mut report, card) = card::check(&http, url, options).await;
    let Some(card) = card else { return report };
    let mut earlier = None;
    for interface in &card.supported_interfaces {
        let mut name = format!(
            "{} {}",
            interface.protocol_binding, interface.protocol_version
        );
        if report
            .findings
            .iter()
            .any(|finding| finding.interface == name)
        {
            name += &format!(" at {}", interface.url);
        }
        match connect(&http, url, interface) {
            Err(why) => report.findings.push(checks::REACHABLE.finding(
                &name,
                Err(Stop::Untested(why)),
                Vec::new(),
            )),
            Ok((client, dialect)) => {
                let mut probe = Probe::new(client, dialect, &card, options, earlier.take());
                if run_all(&mut probe, &name, &mut report).await && report.habits.is_empty() {
                    report.habits = habits::observe(&mut probe).await;
                }
                earlier = probe.finish().await;
            }
        }
    }
    report
}

fn connect(http: &Http, given: &Url, interface: &Interface) -> Result<(Client, Dialect), String> {
    let dialect = interface
        .dialect()
        .filter(|dialect| *dialect != Dialect::JsonRpcV03);
    let dialect = dialect.ok_or("only the three standard bindings of A2A 1.0 are checked")?;
    let endpoint = interface
        .endpoint(Some(given))
        .map_err(|error| format!("its URL cannot be read: {error}"))?;
    let is_local = agent_card::is_loopback(given) && agent_card::is_loopback(&endpoint);
    if endpoint.host() != given.host() && !is_local {
        return Err(format!(
            "it is on another host, which is not contacted: {endpoint}"
        ));
    } else if given.scheme() == "https" && endpoint.scheme() != "https" {
        return Err(format!(
            "the card came over https, and {endpoint} would be called in the clear"
        ));
    }
    let client = Client::speaking(dialect, http, endpoint).map_err(|error| error.to_string())?;
    Ok((client.with_tenant(interface.tenant.clone()), dialect))
}

/// Says whether the interface answered at all.
async fn run_all(probe: &mut Probe<'_>, interface: &str, report: &mut Report) -> bool {
    let mut is_reachable = true;
    for check in checks::all()
        .filter(|check| check.bindings.contains(&probe.dialect))
        .collect::<Vec<_>>()
    {
        let outcome = match is_reachable {
            true => (check.run)(probe).await,
            false => Err(Stop::Untested("`interface.answers` did not pass".into())),
        };
        is_reachable &= outcome.is_ok() || check.rule.id != checks::REACHABLE.id;
        report.findings.push(
            check
                .rule
                .finding(interface, outcome, probe.take_evidence()),
        );
    }
    is_reachable
}

fn required_extensions(card: &AgentCard) -> Vec<&str> {
    card.capabilities
        .extensions
        .iter()
        .filter(|one| one.required)
        .map(|one| one.uri.as_str())
        .collect()
}
