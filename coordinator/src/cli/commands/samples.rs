//! `muster samples` and `muster demo`.

use crate::cli::client::Api;
use crate::cli::commands::serve::ServeArgs;
use crate::cli::commands::{run, serve};
use crate::cli::follow::Settle;
use crate::cli::input::signals::Interrupt;
use crate::cli::output::terminal::{Out, columns};
use crate::cli::output::tree;
use crate::cli::{Exit, Outcome};
use a2a_types::{Message, Part};
use muster_core::plan::Source;
use muster_engine::registry::Credentials;
use muster_server::front::NewTask;
use muster_server::service::{
    AddAgent, AgentView, CardSource, CheckedPlan, Code, DataDir, Done, Failure, PlanChoice,
};
use std::collections::BTreeMap;
use std::path::PathBuf;
use url::Url;

/// The files of `examples/carbon-intensity`.
const PLAN: &str = include_str!("../../../demo/plan.yaml");
const INPUT: &str = include_str!("../../../demo/portfolio.json");
const SCHEMAS: [(&str, &str); 3] = [
    (
        "schemas/portfolio.json",
        include_str!("../../../demo/schemas/portfolio.json"),
    ),
    (
        "schemas/intensity.json",
        include_str!("../../../demo/schemas/intensity.json"),
    ),
    (
        "schemas/waci.json",
        include_str!("../../../demo/schemas/waci.json"),
    ),
];

/// Serves the sample agents for as long as the process lives, and gives each one's base URL.
/// A `library` is a folder, and the keys of the coordinator that says who is reading.
async fn start(
    listen: &str,
    library: Option<(PathBuf, serde_json::Value)>,
) -> Result<BTreeMap<&'static str, Url>, Failure> {
    let (listener, origin) = serve::bind(serve::resolve(listen).await?).await?;
    let base = origin.as_str().trim_end_matches('/');
    let librarian = library
        .map(|(folder, keys)| sample_agents::librarian(base, &folder, &keys))
        .transpose();
    let librarian = librarian.map_err(|why| Code::Invalid.because(why))?;
    let names = sample_agents::NAMES
        .iter()
        .copied()
        .chain(librarian.is_some().then_some("librarian"));
    let router = librarian
        .into_iter()
        .fold(sample_agents::router(base), axum::Router::merge);
    tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));
    Ok(names
        .filter_map(|name| Some((name, origin.join(name).ok()?)))
        .collect())
}

async fn register(api: &Api, agents: &BTreeMap<&str, Url>) -> Result<(), Failure> {
    let known: Vec<AgentView> = api.get("/agents").await?;
    for (name, url) in agents {
        // The samples may have moved to another port. An operator's own agent of that name is not replaced.
        let replace = known.iter().any(|old| {
            old.name.as_str() == *name
                && old.endpoint.path() == format!("/{name}/a2a")
                && old.endpoint.host() == url.host()
        });
        let credentials = Credentials {
            assert_caller: *name == "librarian",
            ..Credentials::default()
        };
        let name = name.parse().map_err(|why| Code::Invalid.because(why))?;
        let card = CardSource::Url(url.clone());
        let request = AddAgent {
            replace,
            credentials,
            ..AddAgent::new(name, card)
        };
        api.post::<Done<AgentView>>("/agents", &request).await?;
    }
    Ok(())
}

pub(crate) async fn serve(
    listen: &str,
    library: Option<PathBuf>,
    register_in: Option<(&DataDir, Option<Url>)>,
    out: Out,
) -> Outcome {
    let mut interrupt = Interrupt::catch()?;
    let agents = match register_in {
        None => start(listen, None).await?,
        Some((data, server)) => {
            let start_and_register = async |api: &Api| {
                let library = if let Some(folder) = library {
                    Some((folder, api.get("/public-keys").await?))
                } else {
                    None
                };
                let agents = start(listen, library).await?;
                register(api, &agents).await.map(|()| agents)
            };
            Api::with(data, server, start_and_register)
                .await
                .inspect(|_| out.note("The sample agents are registered."))?
        }
    };
    let rows: Vec<_> = agents
        .iter()
        .map(|(name, url)| vec![name.to_string(), url.to_string()])
        .collect();
    out.line(if out.json {
        muster_base::to_json(&agents)
    } else {
        columns(&rows)
    });
    interrupt.next().await;
    Ok(Exit::Done)
}

pub(crate) async fn demo(then_serve: Option<ServeArgs>, out: Out) -> Outcome {
    let scratch = tempfile::tempdir().map_err(|error| {
        Code::Unavailable.because(format!("cannot make a temporary folder: {error}"))
    })?;
    let data = DataDir::new(scratch.path().to_owned(), None);
    let agents = start("127.0.0.1:0", None).await?;
    let schemas = SCHEMAS
        .into_iter()
        .map(|(name, text)| (name.to_owned(), text.to_owned()))
        .collect();
    let plan = Source {
        file: "plan.yaml".into(),
        text: PLAN.into(),
        schemas,
        unreadable: BTreeMap::new(),
    };
    let message = Message::user(vec![Part::data(
        serde_json::from_str(INPUT).map_err(|error| Code::Invalid.because(error))?,
    )]);

    out.note("Running the worked example of arXiv:2610.14818 on sample A2A agents, over HTTP on this machine.");
    let task = Api::here(
        &data,
        || data.operator_token(),
        async |api| {
            register(api, &agents).await?;
            let plan = PlanChoice::Name(
                api.post::<CheckedPlan>("/plans", &plan)
                    .await?
                    .name
                    .to_string(),
            );
            run::start_and_follow(api, NewTask { plan, message }, Settle::default(), out).await
        },
    )
    .await?;
    out.either(&task, |task| {
        let report = serde_json::to_string_pretty(&task.report).unwrap_or_default();
        let text = task.text.as_deref().unwrap_or_default();
        format!(
            "\nResult\n{}\n\nReport\n{report}\n\n{}\n\n{text}",
            tree::result(task),
            tree::draw(task)
        )
    });
    if let Some(args) = then_serve {
        out.note(format_args!(
            "\nServing until Ctrl-C. Other commands reach it with `--data {}`.",
            data.store()
        ));
        return serve::serve(&data, args, out).await;
    }
    // The missing holding is the point of the example, so a partial result is a success here.
    Ok(if run::exit_for(&task) == Exit::Fault {
        Exit::Fault
    } else {
        Exit::Done
    })
}
