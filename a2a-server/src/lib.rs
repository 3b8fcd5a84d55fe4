//! Serves an agent over A2A 1.0, with JSON-RPC and SSE.
//!
//! ```
//! use a2a_server::{Host, Job};
//! use a2a_types::Part;
//! use agent_card::AgentCard;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let url = format!("http://{}/a2a", listener.local_addr()?);
//! let card = AgentCard::new("Shout", "Upper-cases text", "1.0.0", &url);
//! let host = Host::new(|job: Job| async move { Ok(vec![Part::text(job.message().text().to_uppercase())]) });
//! tokio::spawn(a2a_server::serve(listener, a2a_server::router(&card, host), std::future::pending()));
//!
//! let request = r#"{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params":
//!     {"message": {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "hello"}]}}}"#;
//! let post = reqwest::Client::builder().no_proxy().build()?.post(url).body(request);
//! let reply = post.header("Content-Type", "application/json").header("A2A-Version", "1.0").send().await?;
//! assert!(reply.text().await?.contains("HELLO"));
//! # Ok(()) }
//! ```
//!
//! [`Host`] keeps tasks in memory, which suits a simple agent. To keep them anywhere else, implement [`Handler`].

mod body;
mod handler;
mod host;
mod jsonrpc;
mod listen;

pub use body::{BodyError, read_body};
pub use handler::{Events, Handler};
pub use host::{Host, Job};
pub use jsonrpc::respond;
pub use listen::{serve, serve_at_most};

use agent_card::AgentCard;
use axum::Router;
use axum::extract::Request;
use axum::routing::{get, post};
use std::sync::Arc;

/// The routes of one agent: its card at the well-known path, and JSON-RPC at `/a2a`, with or without a final slash.
pub fn router(card: &AgentCard, handler: impl Handler + 'static) -> Router {
    let card = axum::Json(Arc::new(card.clone()));
    let handler = Arc::new(handler);
    let rpc = post(move |request: Request| async move { respond(&*handler, request).await });
    Router::new()
        .route(agent_card::WELL_KNOWN_PATH, get(move || async move { card }))
        .route("/a2a", rpc.clone())
        .route("/a2a/", rpc)
}
