//! Finds passages in a folder of documents, for a caller that a coordinator vouches for, and checks citations of them.

mod caller;
mod documents;
mod index;

use crate::{About, Answer, answer, boxed, request};
use a2a_server::{Host, Incoming, Job};
use a2a_types::{Error, ErrorKind};
use agent_card::{AgentCard, Skill, WELL_KNOWN_PATH};
use axum::Router;
use axum::extract::Request;
use axum::routing::{any, get};
use caller::{Reader, Trust};
use documents::Document;
use index::Index;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const SKILLS: [About; 3] = [
    About {
        skill: "retrieve",
        description: "Finds the passages that bear on a question, each with an id to cite it by.",
        example: r#"{"question": "How many days of leave do I get?", "limit": 5}"#,
    },
    About {
        skill: "verify",
        description: "Checks that each citation names a passage, and that the passage holds its quotation.",
        example: r#"{"citations": [{"id": "leave.md@0123456789ab#L1-3", "quote": "25 days"}]}"#,
    },
    About {
        skill: "publish",
        description: "Indexes the folder anew. It is for operators.",
        example: r#"{"publish": true}"#,
    },
];

#[derive(Deserialize)]
#[serde(untagged, expecting = "it needs `question`, `citations` or `publish`")]
enum Order {
    Retrieve {
        question: String,
        limit: Option<f64>,
    },
    Verify {
        citations: Vec<Citation>,
    },
    Publish {
        publish: bool,
    },
}

#[derive(Deserialize)]
struct Citation {
    id: String,
    quote: String,
}

/// The documents as they were at one time. An index is made for each set of them that somebody may read.
struct Edition {
    documents: Vec<Document>,
    indexes: HashMap<Vec<bool>, Index>,
}

struct Library {
    folder: PathBuf,
    edition: Mutex<Edition>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Edition {
    fn of(folder: &Path) -> Result<Self, String> {
        std::fs::read_dir(folder)
            .map_err(|error| format!("the library's folder cannot be read: {error}"))?;
        Ok(Self {
            documents: documents::list(folder)
                .into_iter()
                .map(documents::File::read)
                .collect(),
            indexes: HashMap::new(),
        })
    }
}

fn verify(index: &Index, citations: &[Citation]) -> Value {
    let plain = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let fault = |Citation { id, quote }: &Citation| {
        let why = match index.passage(id) {
            None => "the index has no such passage",
            Some(passage)
                if quote.trim().is_empty() || !plain(&passage.text).contains(&plain(quote)) =>
            {
                "the passage does not hold that quotation"
            }
            Some(_) => return None,
        };
        Some(json!({"id": id, "why": why}))
    };
    let faults: Vec<_> = citations.iter().filter_map(fault).collect();
    json!({"resolved": faults.is_empty(), "faults": faults})
}

impl Library {
    fn serve(&self, reader: &Reader, order: Order) -> Answer {
        if let Order::Publish { publish: true } = order {
            if !reader.roles.iter().any(|role| role == "operator") {
                return Err("only an operator may publish an index".into());
            }
            let whole = Edition::of(&self.folder)?;
            *locked(&self.edition) = whole;
        }
        let (now, Edition { documents, indexes }) =
            (documents::list(&self.folder), &mut *locked(&self.edition));
        // A right that has been taken away is gone at once, though the index is older.
        let is_open = |document: &Document| {
            let mut present = now
                .iter()
                .filter(|file| file.source == document.file.source);
            document.file.is_open_to(reader) && present.all(|file| file.is_open_to(reader))
        };
        let (which, open): (Vec<_>, Vec<_>) = (
            documents.iter().map(is_open).collect(),
            documents.iter().filter(|one| is_open(one)).collect(),
        );
        if !indexes.contains_key(&which) {
            indexes.insert(
                which.clone(),
                Index::of(&open).map_err(|error| error.to_string())?,
            );
        }
        let index = &indexes[&which];
        let mut said = match order {
            Order::Retrieve { question, limit } => {
                let found = index
                    .search(&question, limit.unwrap_or(5.0).clamp(1.0, 50.0) as usize)
                    .map_err(|error| error.to_string())?;
                json!({"passages": found, "note": found.is_empty().then_some("No passage that you may read bears on this question.")})
            }
            Order::Verify { citations } => verify(index, &citations),
            Order::Publish { .. } => {
                json!({"documents": open.iter().filter(|one| one.content.is_ok()).count()})
            }
        };
        let unreadable = open.iter().filter_map(|one| {
            Some(json!({"source": one.file.source, "why": one.content.as_ref().err()?}))
        });
        (said["index"], said["unreadable"]) = (index.version.as_str().into(), unreadable.collect());
        said["stale"] = now
            .iter()
            .filter(|file| file.is_open_to(reader))
            .ne(open.iter().map(|one| &one.file))
            .into();
        answer(said)
    }

    async fn work(self: Arc<Self>, reader: Reader, job: Job) -> Answer {
        let order = match job.message().data() {
            Some(_) => request(job.message(), &SKILLS[0])?,
            None => Order::Retrieve {
                question: job.message().text(),
                limit: None,
            },
        };
        tokio::task::spawn_blocking(move || self.serve(&reader, order))
            .await
            .map_err(|error| error.to_string())?
    }
}

/// The routes of the agent `librarian`, which answers from `folder` to callers that one coordinator vouches for.
/// `public` is what that coordinator's `muster keys public` prints.
pub fn librarian(origin: &str, folder: &Path, public: &Value) -> Result<Router, String> {
    let endpoint = format!("{origin}/librarian/a2a");
    let trust =
        Trust::new(public, &endpoint).ok_or("the coordinator's public keys cannot be read")?;
    let library = Arc::new(Library {
        folder: folder.to_owned(),
        edition: Edition::of(folder)?.into(),
    });
    let mut card = AgentCard::new(
        "librarian",
        "Answers from a folder of documents.",
        "1.0.0",
        &endpoint,
    );
    card.skills = SKILLS.iter().map(About::skill).collect::<Vec<Skill>>();
    // Each reader has a host of its own, so that none can list another's tasks.
    let shared = Arc::new((
        card.clone(),
        trust,
        Mutex::<HashMap<Reader, Arc<crate::Answerer>>>::default(),
    ));
    let respond = async move |request: Request| {
        let (card, trust, hosts) = &*shared;
        let Some(reader) = trust.reader(request.headers()) else {
            let why = "the librarian needs a coordinator's word on who is asking; add it with `--assert-caller`";
            return Incoming::turn_away(request, Error::new(ErrorKind::Unauthenticated, why));
        };
        let (own, library) = (reader.clone(), Arc::clone(&library));
        let new_host = || {
            crate::agent(
                card.clone(),
                Host::new(boxed(move |job| {
                    Arc::clone(&library).work(own.clone(), job)
                })),
            )
            .1
        };
        let host = Arc::clone(locked(hosts).entry(reader).or_insert_with(new_host));
        crate::respond(request, &*host).await
    };
    let show = async move |headers| a2a_server::serve_card(&card, &headers);
    Ok(Router::new()
        .route(&format!("/librarian{WELL_KNOWN_PATH}"), get(show))
        .nest_service("/librarian/a2a", any(respond)))
}
