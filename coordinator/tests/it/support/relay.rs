//! Stands between a node and its database, and fails as a network does.

use crate::support::harness::RUNTIME;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    BeforeItArrives,
    /// It goes on at the database, and nobody hears the end.
    WhileItRuns,
    BeforeItsAnswer,
}

#[derive(Clone)]
pub(crate) struct Relay {
    /// The database, by way of the relay.
    pub url: String,
    /// While this is set, everything is held up, and no connection is closed.
    pub is_silent: watch::Sender<bool>,
    /// A change makes the connections that are open go silent for good. New ones work.
    pub abandoned: watch::Sender<()>,
    /// How the next commit's connection is to be cut. It is taken when that is done.
    pub cut: Arc<Mutex<Option<Cut>>>,
    /// While this is set, every commit is cut before it arrives, and all else gets through.
    pub cuts_commits: watch::Sender<bool>,
}

impl Relay {
    pub(crate) fn to(database: &str) -> Self {
        let (mut url, listener) = (
            url::Url::parse(database).unwrap(),
            RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(),
        );
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let relay = Self {
            url: url.into(),
            is_silent: watch::Sender::new(false),
            abandoned: watch::Sender::default(),
            cut: Arc::default(),
            cuts_commits: watch::Sender::new(false),
        };
        let own = relay.clone();
        RUNTIME.spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                tokio::spawn(own.clone().carry(node, port));
            }
        });
        relay
    }

    async fn carry(self, mut node: TcpStream, port: u16) -> std::io::Result<()> {
        let mut database = TcpStream::connect(("127.0.0.1", port)).await?;
        [&node, &database]
            .iter()
            .try_for_each(|side| side.set_nodelay(true))?;
        let (mut up, mut down, mut cut) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
        let abandoned = self.abandoned.subscribe();
        loop {
            let (bytes, to, is_up) = tokio::select! {
                read = node.read(&mut up) => (&up[..read?], &mut database, true),
                read = database.read(&mut down) => (&down[..read?], &mut node, false),
            };
            let _ = self
                .is_silent
                .subscribe()
                .wait_for(|is_silent| !is_silent)
                .await;
            if abandoned.has_changed().unwrap() && !bytes.is_empty() {
                continue;
            }
            if is_up && bytes.windows(14).any(|window| window == b"muster.append(") {
                cut = self
                    .cut
                    .lock()
                    .unwrap()
                    .take()
                    .or(self.cuts_commits.borrow().then_some(Cut::BeforeItArrives));
            }
            if bytes.is_empty()
                || cut
                    == Some(if is_up {
                        Cut::BeforeItArrives
                    } else {
                        Cut::BeforeItsAnswer
                    })
            {
                return Ok(());
            }
            to.write_all(bytes).await?;
            if cut == Some(Cut::WhileItRuns) {
                return Ok(());
            }
        }
    }
}
