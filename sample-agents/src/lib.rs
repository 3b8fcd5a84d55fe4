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
mod metrics;
mod portfolio;
mod text;

use a2a_server::Host;
use a2a_types::Message;
use agent_card::{AgentCard, Skill};
use axum::Router;
use serde::de::DeserializeOwned;

/// The agents' names. Each is served beneath `/NAME`.
pub const NAMES: [&str; 4] = ["metrics", "portfolio", "text", "chaos"];

/// The routes of every sample agent, for a server that callers reach at `origin`.
pub fn router(origin: &str) -> Router {
    let card = |name: &str, about: About| {
        let mut card = AgentCard::new(name, about.description, "1.2.0", &format!("{origin}/{name}/a2a"));
        card.skills.push(Skill {
            id: about.skill.into(),
            name: about.skill.replace('-', " "),
            description: about.description.into(),
            tags: vec!["sample".into()],
            examples: vec![about.example.into()],
            ..Skill::default()
        });
        card
    };
    Router::new()
        .nest("/metrics", a2a_server::router(&card("metrics", metrics::ABOUT), Host::new(metrics::work)))
        .nest("/portfolio", a2a_server::router(&card("portfolio", portfolio::ABOUT), Host::new(portfolio::work)))
        .nest("/text", a2a_server::router(&card("text", text::ABOUT), Host::new(text::work)))
        .nest("/chaos", chaos::router(&card("chaos", chaos::ABOUT)))
}

/// What an agent's card says of its one skill.
struct About {
    skill: &'static str,
    description: &'static str,
    example: &'static str,
}

/// The request in a message: its data part, or else its text as JSON.
fn request<T: DeserializeOwned>(message: &Message, about: &About) -> Result<T, String> {
    let request = message.data().map_or_else(|| serde_json::from_str(&message.text()), T::deserialize);
    request.map_err(|error| format!("cannot read the request ({error}); send JSON such as {}", about.example))
}

fn two_places(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}
