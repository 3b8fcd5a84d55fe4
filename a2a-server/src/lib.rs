//! Serves an agent over A2A 1.0, with JSON-RPC, HTTP+JSON and gRPC on one port, and over 0.3 if its card says so.
//!
//! ```
//! use a2a_server::{Host, Job};
//! use a2a_types::Part;
//! use agent_card::AgentCard;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! let url = format!("http://{}/a2a", listener.local_addr()?);
//! let card = AgentCard::new("Shout", "Upper-cases text", "1.0.0", &url).on_all_bindings(None);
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
mod card;
mod dispatch;
mod grpc;
mod handler;
mod host;
mod incoming;
mod jsonrpc;
mod listen;
mod rest;
mod sse;
mod tls;
mod webhooks;

pub use body::{BodyError, read_body};
pub use card::{PreparedCard, serve_card};
pub use handler::{Event, Events, Handler};
pub use host::{Host, Job};
pub use incoming::Incoming;
pub use listen::{Listener, serve};
pub use tls::{Tls, TlsError};
pub use webhooks::{Allowance, Webhooks};

use agent_card::AgentCard;
use axum::Router;
use axum::extract::Request;
use axum::routing::{any, get};
use std::sync::Arc;

/// The route of gRPC's methods, which is always at a server's root.
pub const GRPC_ROUTE: &str = "/lf.a2a.v1.A2AService/{method}";

/// The routes of one agent: its card at the well-known path, JSON-RPC at `/a2a`, HTTP+JSON beneath that, and gRPC.
///
/// The card says what is answered: its bindings and versions, its capabilities, extensions and input modes.
pub fn router(card: &AgentCard, handler: impl Handler + 'static) -> Router {
    let (card, agent) = (Arc::new(card.clone()), Arc::new((card.clone(), handler)));
    let endpoint = any(
        async move |request: Request| match Incoming::read(request).await {
            Ok(incoming) => incoming.answer(&agent.0, &agent.1).await,
            Err(refusal) => *refusal,
        },
    );
    Router::new()
        .route(
            agent_card::WELL_KNOWN_PATH,
            get(async move |headers| serve_card(&card, &headers)),
        )
        .route(GRPC_ROUTE, endpoint.clone())
        .nest_service("/a2a", endpoint)
}
