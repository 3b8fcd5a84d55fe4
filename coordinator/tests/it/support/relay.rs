//! A TCP proxy between a node and PostgreSQL, for simulating network faults.

use crate::support::harness::RUNTIME;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

const BUFFER_BYTES: usize = 1 << 16;

/// The SQL by which the relay recognises a commit to the ledger.
const COMMIT_MARKER: &[u8] = b"muster.append(";

/// The moment in a commit at which the relay closes its connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    /// The database never sees the commit.
    BeforeItArrives,
    /// The database carries on with the commit, and the node does not hear how it ends.
    WhileItRuns,
    /// The database has answered, and the node does not get the answer.
    BeforeItsAnswer,
}

/// A handle on the proxy. A test causes faults by setting its fields.
#[derive(Clone)]
pub(crate) struct Relay {
    /// The database's URL, with the relay's port.
    pub url: String,
    /// While this is `true`, all traffic is delayed, and no connection is closed.
    pub is_silent: watch::Sender<bool>,
    /// A send on this makes the open connections discard all traffic for good. New ones work.
    pub abandoned: watch::Sender<()>,
    /// How to cut the next commit. The relay resets it to `None` when that commit comes.
    pub next_cut: Arc<Mutex<Option<Cut>>>,
    /// While this is `true`, every commit is cut before it arrives, and all else gets through.
    pub cuts_commits: watch::Sender<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToDatabase,
    ToNode,
}

impl Relay {
    /// Starts a relay to the database at this URL, with no faults.
    pub(crate) fn to(database_url: &str) -> Self {
        let mut url = url::Url::parse(database_url).unwrap();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let database_port = url.port().unwrap();
        let relay_port = listener.local_addr().unwrap().port();
        url.set_port(Some(relay_port)).unwrap();
        let relay = Self {
            url: url.into(),
            is_silent: watch::Sender::new(false),
            abandoned: watch::Sender::default(),
            next_cut: Arc::default(),
            cuts_commits: watch::Sender::new(false),
        };
        let handle = relay.clone();
        RUNTIME.spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                tokio::spawn(handle.clone().forward(node, database_port));
            }
        });
        relay
    }

    /// Forwards one connection in both directions, until either side closes it or it is cut.
    async fn forward(self, mut node: TcpStream, database_port: u16) -> std::io::Result<()> {
        let mut database = TcpStream::connect(("127.0.0.1", database_port)).await?;
        node.set_nodelay(true)?;
        database.set_nodelay(true)?;
        let mut from_node = vec![0; BUFFER_BYTES];
        let mut from_database = vec![0; BUFFER_BYTES];
        let mut cut = None;
        let abandoned = self.abandoned.subscribe();
        loop {
            let (bytes, destination, direction) = tokio::select! {
                read = node.read(&mut from_node) => {
                    (&from_node[..read?], &mut database, Direction::ToDatabase)
                }
                read = database.read(&mut from_database) => {
                    (&from_database[..read?], &mut node, Direction::ToNode)
                }
            };
            self.wait_while_silent().await;
            let is_closed = bytes.is_empty();
            if is_closed {
                return Ok(());
            }
            let is_abandoned = abandoned.has_changed().unwrap();
            if is_abandoned {
                continue;
            }
            if direction == Direction::ToDatabase && is_commit(bytes) {
                cut = self.take_cut();
            }
            let cut_that_drops_these_bytes = match direction {
                Direction::ToDatabase => Cut::BeforeItArrives,
                Direction::ToNode => Cut::BeforeItsAnswer,
            };
            if cut == Some(cut_that_drops_these_bytes) {
                return Ok(());
            }
            destination.write_all(bytes).await?;
            if cut == Some(Cut::WhileItRuns) {
                return Ok(());
            }
        }
    }

    async fn wait_while_silent(&self) {
        let mut is_silent = self.is_silent.subscribe();
        let _ = is_silent.wait_for(|is_silent| !is_silent).await;
    }

    /// How to cut the commit that has just come, if at all. It uses up a one-off cut.
    fn take_cut(&self) -> Option<Cut> {
        let one_off = self.next_cut.lock().unwrap().take();
        one_off.or(self.cuts_commits.borrow().then_some(Cut::BeforeItArrives))
    }
}

fn is_commit(bytes: &[u8]) -> bool {
    let mut windows = bytes.windows(COMMIT_MARKER.len());
    windows.any(|window| window == COMMIT_MARKER)
}
