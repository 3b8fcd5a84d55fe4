//! `muster samples`.

use super::serve::listener;
use crate::cli::client::{ApiClient, Coordinator};
use crate::cli::input::signals::Signals;
use crate::cli::output::Printer;
use crate::cli::output::table::{self, row};
use crate::cli::{CommandResult, Exit};
use clap::Args;
use muster_base::to_json;
use muster_engine::registry::AgentCredentials;
use muster_server::service::{
    AddAgent, AgentView, CardSource, ErrorCode, ServiceError, WithWarnings,
};
use std::collections::BTreeMap;
use std::path::PathBuf;
use url::Url;

const LIBRARIAN: &str = "librarian";

#[derive(Args)]
pub(crate) struct SamplesArgs {
    /// Where to listen
    #[arg(long, default_value = "127.0.0.1:7421", value_name = "ADDR")]
    listen: String,
    /// Register them in the data directory too
    #[arg(long)]
    register: bool,
    /// Serve the librarian too, on the documents in this folder
    #[arg(long, value_name = "DIR", requires = "register")]
    library: Option<PathBuf>,
}

/// Each sample agent's base URL, by its name.
type AgentUrls = BTreeMap<&'static str, Url>;

pub(super) struct LibrarianSettings {
    documents: PathBuf,
    /// The JWK set that verifies the tokens in which the coordinator says who is reading.
    coordinator_keys: serde_json::Value,
}

pub(super) async fn run(
    coordinator: &Coordinator,
    args: SamplesArgs,
    out: Printer,
) -> CommandResult {
    let mut signals = Signals::catch()?;
    let agents = if args.register {
        let agents = coordinator
            .connect(async |api| spawn_and_register(api, args).await)
            .await?;
        out.note("The sample agents are registered.");
        agents
    } else {
        spawn_agents(&args.listen, None).await?
    };

    if out.json {
        out.line(to_json(&agents));
    } else {
        let rows: Vec<_> = agents.iter().map(|(name, url)| row([name, url])).collect();
        out.line(table::render(&rows));
    }
    signals.next().await;
    Ok(Exit::Success)
}

async fn spawn_and_register(api: &ApiClient, args: SamplesArgs) -> Result<AgentUrls, ServiceError> {
    let librarian = match args.library {
        Some(documents) => Some(LibrarianSettings {
            documents,
            coordinator_keys: api.get("/public-keys").await?,
        }),
        None => None,
    };
    let agents = spawn_agents(&args.listen, librarian).await?;
    register(api, &agents).await?;
    Ok(agents)
}

/// Serves the sample agents in the background, for as long as the process lives.
pub(super) async fn spawn_agents(
    listen: &str,
    librarian: Option<LibrarianSettings>,
) -> Result<AgentUrls, ServiceError> {
    let address = listener::resolve(listen).await?;
    let (socket, origin) = listener::bind(address)?;
    let base = origin.as_str().trim_end_matches('/');

    let mut names = sample_agents::NAMES.to_vec();
    let mut router = sample_agents::router(base);
    if let Some(settings) = librarian {
        let routes =
            sample_agents::librarian(base, &settings.documents, &settings.coordinator_keys)
                .map_err(|why| ErrorCode::Invalid.because(why))?;
        router = router.merge(routes);
        names.push(LIBRARIAN);
    }
    tokio::spawn(a2a_server::serve(socket, router, std::future::pending()));

    let urls = names
        .into_iter()
        .filter_map(|name| Some((name, origin.join(name).ok()?)));
    Ok(urls.collect())
}

pub(super) async fn register(api: &ApiClient, agents: &AgentUrls) -> Result<(), ServiceError> {
    let registered: Vec<AgentView> = api.get("/agents").await?;
    for (&name, url) in agents {
        // The samples may have moved to another port since they were last registered. An operator's
        // own agent of the same name must not be replaced.
        let is_same_sample = |agent: &AgentView| {
            agent.name.as_str() == name
                && agent.endpoint.path() == format!("/{name}/a2a")
                && agent.endpoint.host() == url.host()
        };
        let agent_name = name
            .parse()
            .map_err(|why| ErrorCode::Invalid.because(why))?;
        let request = AddAgent {
            replace: registered.iter().any(is_same_sample),
            credentials: AgentCredentials {
                assert_caller: name == LIBRARIAN,
                ..AgentCredentials::default()
            },
            ..AddAgent::new(agent_name, CardSource::Url(url.clone()))
        };
        api.post::<WithWarnings<AgentView>>("/agents", &request)
            .await?;
    }
    Ok(())
}
