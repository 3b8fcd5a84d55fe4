//! Makes connections, to whichever of the URL's hosts takes writes.

use super::statements::Failed;
use deadpool::managed::{self, Metrics, RecycleError, RecycleResult};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio_postgres::Client;
use tokio_postgres::config::{Config, Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

/// For one host's whole handshake, unless the URL has `connect_timeout`.
const PATIENCE: Duration = Duration::from_secs(3);
const SLOW: Duration = Duration::from_secs(1);
const FILE_PAUSE: Duration = Duration::from_millis(20);
/// How long a connection may be silent before it is probed, and data may go unacknowledged.
const SILENCE: Duration = Duration::from_secs(10);

pub(super) type Pool = managed::Pool<Dialer>;
pub(crate) type Pooled = managed::Object<Dialer>;

/// The driver would try the hosts itself, but always from the first, and would wait for ever on a silent one.
#[derive(Clone)]
pub(crate) struct Dialer {
    pub hosts: Arc<[Config]>,
    tls: MakeRustlsConnect,
    /// The host to try first.
    favourite: Arc<AtomicUsize>,
    hang_ups: watch::Sender<()>,
}

pub(crate) struct Connection {
    client: Client,
    _socket: AbortOnDropHandle<()>,
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Connection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

fn for_one_host(all: &Config, place: usize) -> Config {
    let mut one = Config::new();
    match &all.get_hosts()[place] {
        Host::Tcp(name) => one.host(name),
        Host::Unix(folder) => one.host_path(folder),
    };
    one.port(
        *all.get_ports()
            .get(place)
            .or(all.get_ports().first())
            .unwrap_or(&5432),
    );
    all.get_hostaddrs()
        .get(place)
        .map(|address| one.hostaddr(*address));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    one.application_name(all.get_application_name().unwrap_or("muster"))
        .connect_timeout(*all.get_connect_timeout().unwrap_or(&PATIENCE))
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .keepalives_idle(SILENCE)
        .tcp_user_timeout(SILENCE);
    one
}

/// A try that has been slow makes the next host the favourite, even if it is dropped before it is over.
struct Try<'a>(&'a Dialer, usize, Instant);

impl Drop for Try<'_> {
    fn drop(&mut self) {
        let Self(
            Dialer {
                hosts, favourite, ..
            },
            host,
            began,
        ) = *self;
        if began.elapsed() >= SLOW {
            let _ = favourite.compare_exchange(host, (host + 1) % hosts.len(), Relaxed, Relaxed);
        }
    }
}

impl Dialer {
    pub(super) fn new(config: &Config, tls: MakeRustlsConnect) -> Self {
        let hosts = (0..config.get_hosts().len())
            .map(|place| for_one_host(config, place))
            .collect();
        Self {
            hosts,
            tls,
            favourite: Arc::default(),
            hang_ups: watch::Sender::default(),
        }
    }

    /// Closes every connection of every pool, so that the statements that wait on them are sent again on new ones.
    pub(super) fn hang_up(&self) {
        self.hang_ups.send_replace(());
    }

    async fn dial(&self, host: usize) -> Result<Connection, Failed> {
        let (config, attempt) = (&self.hosts[host], Try(self, host, Instant::now()));
        let dialled = tokio::time::timeout(
            *config.get_connect_timeout().unwrap_or(&PATIENCE),
            config.connect(self.tls.clone()),
        );
        let (client, socket) = dialled
            .await
            .map_err(|_| Failed::because("it does not answer"))??;
        drop(attempt);
        self.favourite.store(host, Relaxed);
        let mut hang_ups = self.hang_ups.subscribe();
        let socket = async move {
            tokio::select! {
                _ = socket => {}
                Ok(()) = hang_ups.changed() => {}
            }
        };
        Ok(Connection {
            client,
            _socket: AbortOnDropHandle::new(tokio::spawn(socket)),
        })
    }
}

/// While sockets to agents use up the process's files, this waits for a file or for a connection that comes back.
pub(super) async fn connection_from(pool: &Pool) -> Result<Pooled, Failed> {
    loop {
        match pool.get().await.map_err(Failed::from) {
            Err(failed) if failed.is_out_of_files => tokio::time::sleep(FILE_PAUSE).await,
            outcome => return outcome,
        }
    }
}

impl managed::Manager for Dialer {
    type Type = Connection;
    type Error = Failed;

    async fn create(&self) -> Result<Connection, Failed> {
        let (first, mut causes) = (self.favourite.load(Relaxed), Vec::new());
        for host in (first..self.hosts.len()).chain(0..first) {
            match self.dial(host).await {
                Ok(connection) => return Ok(connection),
                Err(failed) if failed.is_out_of_files => return Err(failed),
                Err(failed) => causes.push(failed.why),
            }
        }
        causes.dedup();
        Err(Failed::because(causes.join("; at another host: ")))
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<Failed> {
        if connection.is_closed() {
            Err(RecycleError::message("it is closed"))
        } else {
            Ok(())
        }
    }
}
