//! Small A2A agents that do real work, and one that misbehaves on request.
//!
//! ```
//! use a2a_client::{Client, Http};
//! use a2a_types::{Message, Part, SendMessageResponse};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let origin = format!("http://{}", listener.local_addr()?);
//! tokio::spawn(a2a_server::serve(listener, sample_agents::router(&origin), std::future::pending()));
//!
//! let metrics = Client::new(&Http::default(), format!("{origin}/metrics/a2a").parse()?)?;
//! let question = Part::data(serde_json::json!({"company": "Micron", "year": 2023}));
//! let SendMessageResponse::Task(task) = metrics.send_message(&Message::user(vec![question]).into()).await? else {
//!     panic!("the sample agents always make a task")
//! };
//! assert_eq!(task.artifacts[0].parts[0].as_data().unwrap()["intensity"], 439.94);
//! # Ok(()) }
//! ```

mod chaos;
mod editing;
mod fund;
mod help_desk;
mod librarian;
mod meeting;
mod metrics;
mod portfolio;
mod sentiment;
mod text;
mod travel;

pub use librarian::librarian;

use a2a_server::{Handler, Host, Incoming, Job};
use a2a_types::{Error, Message, Part};
use agent_card::{AgentCard, Skill, WELL_KNOWN_PATH};
use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::{any, get};
use futures::future::{BoxFuture, FutureExt, ready};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The agents' names. Each is served beneath `/NAME`.
#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "metrics", "portfolio", "text", "chaos", "tally", "negation", "last-word", "triage", "billing", "support", "writer",
    "editor", "chair", "sales", "design", "legal", "travel", "compliance", "book",
];

/// The routes of every sample agent, for a server that callers reach at `origin`.
pub fn router(origin: &str) -> Router {
    let card = |name: &str, about: About| {
        let mut card = AgentCard::new(
            name,
            about.description,
            "1.2.0",
            &format!("{origin}/{name}/a2a"),
        )
        .on_all_bindings(Some(name));
        card.skills.push(about.skill());
        card
    };
    let [compliance, book] = fund::agents();
    let agents = [
        ("compliance", fund::COMPLIANCE, boxed(compliance)),
        ("book", fund::BOOK, boxed(book)),
        ("metrics", metrics::ABOUT, boxed(metrics::work)),
        ("portfolio", portfolio::ABOUT, boxed(portfolio::work)),
        ("text", text::ABOUT, boxed(text::work)),
        (
            "tally",
            sentiment::ABOUT,
            boxed(|job| sentiment::work(job, sentiment::tally)),
        ),
        (
            "negation",
            sentiment::ABOUT,
            boxed(|job| sentiment::work(job, sentiment::with_negation)),
        ),
        (
            "last-word",
            sentiment::ABOUT,
            boxed(|job| sentiment::work(job, sentiment::last_word)),
        ),
        ("triage", help_desk::TRIAGE, boxed(help_desk::triage)),
        ("billing", help_desk::BILLING, boxed(help_desk::billing)),
        ("support", help_desk::SUPPORT, boxed(help_desk::support)),
        ("writer", editing::WRITER, boxed(editing::write)),
        ("editor", editing::EDITOR, boxed(editing::edit)),
        ("chair", meeting::CHAIR, boxed(meeting::chair)),
        (
            "sales",
            meeting::TEAM,
            boxed(|job| meeting::speak(job, &[9, 11, 14, 16])),
        ),
        (
            "design",
            meeting::TEAM,
            boxed(|job| meeting::speak(job, &[10, 11, 14, 15])),
        ),
        (
            "legal",
            meeting::TEAM,
            boxed(|job| meeting::speak(job, &[13, 14, 16])),
        ),
        ("travel", travel::ABOUT, boxed(travel::agency())),
    ];
    let mut all = BTreeMap::from(
        agents.map(|(name, about, work)| (name, agent(card(name, about), Host::new(work)))),
    );
    all.insert(
        "chaos",
        agent(card("chaos", chaos::ABOUT), chaos::handler()),
    );
    let mut router = Router::new();
    for (&name, (card, answer)) in &all {
        let (card, answer) = (Arc::clone(card), Arc::clone(answer));
        let endpoint = any(async move |request| respond(request, &*answer).await);
        let endpoint = if name == "chaos" {
            endpoint.layer(from_fn(chaos::lose_reply))
        } else {
            endpoint
        };
        router = router
            .route(
                &format!("/{name}{WELL_KNOWN_PATH}"),
                get(async move |headers| a2a_server::serve_card(&card, &headers)),
            )
            .nest_service(&format!("/{name}/a2a"), endpoint);
    }
    // A gRPC address has no path, so there the tenant names the agent.
    let by_tenant =
        Arc::new(
            move |incoming: Incoming| match all.get(incoming.tenant().unwrap_or_default()) {
                Some((_, answer)) => answer(incoming),
                None => Box::pin(ready(
                    incoming.refuse(Error::invalid_field("tenant", "must name a sample agent")),
                )),
            },
        );
    router.route(
        a2a_server::GRPC_ROUTE,
        any(async move |request| respond(request, &*by_tenant).await),
    )
}

type Answerer = dyn Fn(Incoming) -> BoxFuture<'static, Response> + Send + Sync;

fn agent(card: AgentCard, handler: impl Handler + 'static) -> (Arc<AgentCard>, Arc<Answerer>) {
    let both = Arc::new((card.clone(), handler));
    let answer = move |incoming: Incoming| {
        let both = Arc::clone(&both);
        async move { incoming.answer(&both.0, &both.1).await }.boxed()
    };
    (card.into(), Arc::new(answer))
}

async fn respond(request: Request, answer: &Answerer) -> Response {
    match Incoming::read(request).await {
        Ok(incoming) => answer(incoming).await,
        Err(refusal) => *refusal,
    }
}

type Answer = Result<Vec<Part>, String>;
type Work = Box<dyn Fn(Job) -> BoxFuture<'static, Answer> + Send + Sync>;

/// Agents of one type share one copy of the server's code.
fn boxed<F: Future<Output = Answer> + Send + 'static>(
    work: impl Fn(Job) -> F + Send + Sync + 'static,
) -> Work {
    Box::new(move |job| Box::pin(work(job)))
}

fn answer(data: serde_json::Value) -> Answer {
    Ok(vec![Part::data(data)])
}

/// In lower case, and without punctuation.
fn words(text: &str) -> Vec<String> {
    // An accent may be a character of its own.
    let is_in_a_word = |c: char| c.is_alphanumeric() || matches!(c, '\'' | '\u{300}'..='\u{36f}');
    let pieces = text
        .split(|c| !is_in_a_word(c))
        .map(|word| word.trim_matches('\''));
    pieces
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// What an agent's card says of its one skill.
struct About {
    skill: &'static str,
    description: &'static str,
    example: &'static str,
}

impl About {
    fn skill(&self) -> Skill {
        Skill {
            id: self.skill.into(),
            name: self.skill.replace('-', " "),
            description: self.description.into(),
            tags: vec!["sample".into()],
            examples: vec![self.example.into()],
            ..Skill::default()
        }
    }
}

/// The request in a message: its data part, or else its text as JSON.
fn request<T: DeserializeOwned>(message: &Message, about: &About) -> Result<T, String> {
    let request = message
        .data()
        .map_or_else(|| serde_json::from_str(&message.text()), T::deserialize);
    request.map_err(|error| {
        format!(
            "cannot read the request ({error}); send JSON such as {}",
            about.example
        )
    })
}

fn two_places(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}
