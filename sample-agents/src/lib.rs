//! Small A2A agents that do real work, and one that misbehaves on request.
//!
//! ```
//! use a2a_client::{Client, Http};
//! use a2a_types::{Message, Part, SendMessageResponse};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let origin = format!("http://{}", listener.local_addr()?);
//! let router = sample_agents::router(&origin);
//! tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));
//!
//! let metrics = Client::new(&Http::default(), format!("{origin}/metrics/a2a").parse()?)?;
//! let question = Part::data(serde_json::json!({"company": "Micron", "year": 2023}));
//! let response = metrics.send_message(&Message::user(vec![question]).into()).await?;
//! let SendMessageResponse::Task(task) = response else {
//!     panic!("the sample agents always make a task")
//! };
//! assert_eq!(task.artifacts[0].parts[0].as_data().unwrap()["intensity"], 439.94);
//! # Ok(()) }
//! ```

mod chaos;
mod chat;
mod editing;
mod fund;
mod help_desk;
mod hosting;
mod librarian;
mod meeting;
mod metrics;
mod portfolio;
mod purchasing;
mod sentiment;
mod shop;
mod skill;
mod text;
mod travel;

pub use librarian::librarian;

use a2a_server::{Handler, Host, Incoming};
use a2a_types::Error;
use agent_card::{AgentCard, WELL_KNOWN_PATH};
use axum::Router;
use axum::middleware::from_fn;
use axum::routing::{any, get};
use chat::{accountant, analyst, storyteller, with_memory};
use futures::future::{FutureExt, ready};
use hosting::{Responder, boxed, respond, responder};
use skill::SkillInfo;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The agents' names. Each agent is served under `/NAME`.
#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "metrics", "portfolio", "text", "chaos", "tally", "negation", "last-word", "triage", "billing",
    "support", "writer", "editor", "chair", "sales", "design", "legal", "travel", "compliance",
    "book", "router", "storyteller", "accountant", "analyst", "shop", "carrier", "purchasing",
];

/// The routes of every sample agent in [`NAMES`], for a server that callers reach at `origin`.
pub fn router(origin: &str) -> Router {
    let agents = all_agents(origin);
    let mut router = Router::new();
    for (name, agent) in &agents {
        router = add_http_routes(router, name, agent);
    }
    add_grpc_route(router, agents)
}

struct SampleAgent {
    card: Arc<AgentCard>,
    responder: Arc<Responder>,
}

impl SampleAgent {
    fn new(origin: &str, name: &str, skill: &SkillInfo, handler: impl Handler + 'static) -> Self {
        let url = format!("{origin}/{name}/a2a");
        let mut card =
            AgentCard::new(name, skill.description, "1.2.0", &url).on_all_bindings(Some(name));
        card.skills.push(skill.to_card_skill());
        if skill.id == analyst::SKILL.id {
            // Callers label text files in many ways, so the analyst judges a file by its bytes.
            card.default_input_modes.push("*/*".into());
            card.default_output_modes.push("text/csv".into());
        }
        Self {
            responder: responder(card.clone(), handler),
            card: Arc::new(card),
        }
    }
}

type AgentsByName = BTreeMap<&'static str, SampleAgent>;

fn all_agents(origin: &str) -> AgentsByName {
    let mut agents = AgentsByName::new();
    let mut add = |name, skill, work| {
        agents.insert(
            name,
            SampleAgent::new(origin, name, &skill, Host::new(work)),
        );
    };

    add("metrics", metrics::SKILL, boxed(metrics::work));
    add("portfolio", portfolio::SKILL, boxed(portfolio::work));
    add("text", text::SKILL, boxed(text::work));
    add("travel", travel::SKILL, boxed(travel::agency()));
    add("shop", shop::SHOP, boxed(shop::shop()));
    add("carrier", shop::CARRIER, boxed(shop::carrier()));
    add("purchasing", purchasing::SKILL, boxed(purchasing::work));

    let fund = fund::SharedFund::default();
    add(
        "compliance",
        fund::COMPLIANCE,
        boxed(fund.compliance_desk()),
    );
    add("book", fund::BOOK, boxed(fund.book()));

    let judge = |scorer: sentiment::Scorer| boxed(move |job| sentiment::work(job, scorer));
    add("tally", sentiment::SKILL, judge(sentiment::tally));
    add(
        "negation",
        sentiment::SKILL,
        judge(sentiment::with_negation),
    );
    add("last-word", sentiment::SKILL, judge(sentiment::last_word));

    add("triage", help_desk::TRIAGE, boxed(help_desk::triage));
    add("billing", help_desk::BILLING, boxed(help_desk::billing));
    add("support", help_desk::SUPPORT, boxed(help_desk::support));

    add("writer", editing::WRITER, boxed(editing::revise));
    add("editor", editing::EDITOR, boxed(editing::review));

    let team_free_at = |hours: &'static [u8]| boxed(move |job| meeting::propose_hour(job, hours));
    add("chair", meeting::CHAIR, boxed(meeting::choose_speaker));
    add("sales", meeting::TEAM, team_free_at(&[9, 11, 14, 16]));
    add("design", meeting::TEAM, team_free_at(&[10, 11, 14, 15]));
    add("legal", meeting::TEAM, team_free_at(&[13, 14, 16]));

    add(
        "router",
        chat::router::SKILL,
        with_memory(chat::router::work),
    );
    add(
        "storyteller",
        storyteller::SKILL,
        with_memory(storyteller::work),
    );
    add(
        "accountant",
        accountant::SKILL,
        with_memory(accountant::work),
    );
    add("analyst", analyst::SKILL, with_memory(analyst::work));

    let chaos = SampleAgent::new(origin, "chaos", &chaos::SKILL, chaos::handler());
    agents.insert("chaos", chaos);
    agents
}

/// Adds the agent's card, and its endpoint for JSON-RPC and HTTP+JSON.
fn add_http_routes(router: Router, name: &str, agent: &SampleAgent) -> Router {
    let card = Arc::clone(&agent.card);
    let card_route = get(async move |headers| a2a_server::serve_card(&card, &headers));

    let responder = Arc::clone(&agent.responder);
    let mut endpoint = any(async move |request| respond(request, &*responder).await);
    if name == "chaos" {
        endpoint = endpoint.layer(from_fn(chaos::lose_reply_if_asked));
    }
    router
        .route(&format!("/{name}{WELL_KNOWN_PATH}"), card_route)
        .nest_service(&format!("/{name}/a2a"), endpoint)
}

/// Adds one gRPC route for all the agents. A gRPC address has no path, so the request's tenant
/// names the agent.
fn add_grpc_route(router: Router, agents: AgentsByName) -> Router {
    let dispatch = Arc::new(move |incoming: Incoming| {
        let name = incoming.tenant().unwrap_or_default();
        match agents.get(name) {
            Some(agent) => (agent.responder)(incoming),
            None => {
                let error = Error::invalid_field("tenant", "must name a sample agent");
                ready(incoming.refuse(error)).boxed()
            }
        }
    });
    let endpoint = any(async move |request| respond(request, &*dispatch).await);
    router.route(a2a_server::GRPC_ROUTE, endpoint)
}
