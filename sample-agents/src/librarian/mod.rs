//! The librarian: an agent that finds passages in a folder of documents, and checks citations of
//! them.
//!
//! Each request must carry a token in which the coordinator asserts who the caller is (`caller`).
//! The request is then answered (`library`) from a full-text index (`index`) of only those files
//! that the caller may read (`documents`).

mod caller;
mod documents;
mod index;
mod library;

use crate::hosting::{Responder, boxed, respond, responder};
use crate::skill::{JobResult, SkillInfo, lock, parse_request};
use a2a_server::{Host, Incoming, Job};
use a2a_types::{Error, ErrorKind};
use agent_card::{AgentCard, WELL_KNOWN_PATH};
use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use axum::routing::{any, get};
use caller::{AssertedCaller, CallerVerifier};
use library::{Library, LibraryRequest};
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

const RETRIEVE: SkillInfo = SkillInfo {
    id: "retrieve",
    description: "Finds the passages that bear on a question, each with an id to cite it by.",
    example: r#"{"question": "How many days of leave do I get?", "limit": 5}"#,
};
const VERIFY: SkillInfo = SkillInfo {
    id: "verify",
    description: "Checks that each citation names a passage, and that the passage holds its \
                  quotation.",
    example: r#"{"citations": [{"id": "leave.md@0123456789ab#L1-3", "quote": "25 days"}]}"#,
};
const PUBLISH: SkillInfo = SkillInfo {
    id: "publish",
    description: "Indexes the folder anew. It is for operators.",
    example: r#"{"publish": true}"#,
};

/// The routes of the agent `librarian`, which answers from the documents in `folder`, for a server
/// that callers reach at `origin`.
///
/// It serves only callers whose identity one coordinator asserts. `public_keys` is what
/// `muster keys public` prints for that coordinator.
pub fn librarian(origin: &str, folder: &Path, public_keys: &Value) -> Result<Router, String> {
    let url = format!("{origin}/librarian/a2a");
    let verifier = CallerVerifier::new(public_keys, &url)
        .ok_or("the coordinator's public keys cannot be read")?;
    let library = Library::open(folder)?;
    let description = "Answers from a folder of documents.";
    let mut card = AgentCard::new("librarian", description, "1.0.0", &url);
    card.skills = [RETRIEVE, VERIFY, PUBLISH]
        .iter()
        .map(SkillInfo::to_card_skill)
        .collect();

    let librarian = Arc::new(Librarian {
        card: card.clone(),
        verifier,
        library: Arc::new(library),
        responders: Mutex::default(),
    });
    let card_route = get(async move |headers| a2a_server::serve_card(&card, &headers));
    let endpoint = any(async move |request: Request| librarian.handle(request).await);
    Ok(Router::new()
        .route(&format!("/librarian{WELL_KNOWN_PATH}"), card_route)
        .nest_service("/librarian/a2a", endpoint))
}

struct Librarian {
    card: AgentCard,
    verifier: CallerVerifier,
    library: Arc<Library>,
    /// Each caller has a responder with a task store of its own, so that no caller can see
    /// another's tasks.
    responders: Mutex<HashMap<AssertedCaller, Arc<Responder>>>,
}

impl Librarian {
    async fn handle(&self, request: Request) -> Response {
        let Some(caller) = self.verifier.verify(request.headers()) else {
            let message = "the librarian needs a coordinator's word on who is asking; \
                           add it with `--assert-caller`";
            return Incoming::turn_away(request, Error::new(ErrorKind::Unauthenticated, message));
        };
        let responder = self.get_or_create_responder(caller);
        respond(request, &*responder).await
    }

    fn get_or_create_responder(&self, caller: AssertedCaller) -> Arc<Responder> {
        let mut responders = lock(&self.responders);
        let entry = responders.entry(caller).or_insert_with_key(|caller| {
            let caller = caller.clone();
            let library = Arc::clone(&self.library);
            let work = boxed(move |job| run_job(Arc::clone(&library), caller.clone(), job));
            responder(self.card.clone(), Host::new(work))
        });
        Arc::clone(entry)
    }
}

async fn run_job(library: Arc<Library>, caller: AssertedCaller, job: Job) -> JobResult {
    let message = job.message();
    let request = if message.data().is_some() {
        parse_request(message, &RETRIEVE)?
    } else {
        // Plain text is a question.
        LibraryRequest::Retrieve {
            question: message.text(),
            limit: None,
        }
    };
    tokio::task::spawn_blocking(move || library.handle(&caller, request))
        .await
        .map_err(|error| error.to_string())?
}
