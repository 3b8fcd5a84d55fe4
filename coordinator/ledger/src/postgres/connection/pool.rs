//! Pools of connections to whichever of the URL's hosts accepts writes.

use super::PgError;
use deadpool::managed::{self, Metrics, RecycleError, RecycleResult};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;
use tokio_postgres::config::{Config, Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

const DEFAULT_PORT: u16 = 5432;
/// The time for one host's whole handshake, unless the URL has `connect_timeout`.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// After a host has kept a connection waiting for this long, the next host is tried first.
const SLOW_CONNECT: Duration = Duration::from_secs(1);
const OUT_OF_FILES_PAUSE: Duration = Duration::from_millis(20);
/// How long a connection may be silent before TCP probes it, and how long data may go
/// unacknowledged.
const TCP_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type PgPool = managed::Pool<ConnectionManager>;
pub(crate) type PooledConnection = managed::Object<ConnectionManager>;

/// Opens the connections of all pools to one database. Its clones share their state.
///
/// The driver could try a URL's hosts itself. But it would always begin with the first, and would
/// wait for ever on one that accepts the socket and then stays silent.
#[derive(Clone)]
pub(crate) struct ConnectionManager {
    /// One configuration for each of the URL's hosts. There is at least one.
    pub hosts: Arc<[Config]>,
    tls: MakeRustlsConnect,
    /// The index of the host to try first.
    preferred_host: Arc<AtomicUsize>,
    /// Every open connection closes when this is sent to.
    close_signal: watch::Sender<()>,
}

pub(crate) struct PgConnection {
    client: Client,
    /// The task that drives the socket.
    _socket_task: AbortOnDropHandle<()>,
}

impl Deref for PgConnection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for PgConnection {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

/// Takes a connection from the pool. If sockets to agents have used up the process's file
/// descriptors, this waits until one is free, or until a connection returns to the pool.
pub(crate) async fn get_connection(pool: &PgPool) -> Result<PooledConnection, PgError> {
    loop {
        match pool.get().await.map_err(PgError::from) {
            Err(error) if error.is_out_of_files => sleep(OUT_OF_FILES_PAUSE).await,
            result => return result,
        }
    }
}

pub(crate) fn close_idle_connections(pool: &PgPool) {
    pool.retain(|_, _| false);
}

fn connect_timeout(config: &Config) -> Duration {
    *config
        .get_connect_timeout()
        .unwrap_or(&DEFAULT_CONNECT_TIMEOUT)
}

/// The configuration for one of the hosts in `all`. A `Config` cannot drop hosts, so this copies
/// the settings into a new one.
fn config_for_host(all: &Config, index: usize) -> Config {
    let mut config = Config::new();
    match &all.get_hosts()[index] {
        Host::Tcp(name) => config.host(name),
        Host::Unix(folder) => config.host_path(folder),
    };
    // A single port applies to all hosts.
    let port = all.get_ports().get(index).or(all.get_ports().first());
    config.port(*port.unwrap_or(&DEFAULT_PORT));
    if let Some(address) = all.get_hostaddrs().get(index) {
        config.hostaddr(*address);
    }
    if let Some(user) = all.get_user() {
        config.user(user);
    }
    if let Some(password) = all.get_password() {
        config.password(password);
    }
    if let Some(name) = all.get_dbname() {
        config.dbname(name);
    }
    if let Some(options) = all.get_options() {
        config.options(options);
    }
    config
        .application_name(all.get_application_name().unwrap_or("muster"))
        .connect_timeout(connect_timeout(all))
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .keepalives_idle(TCP_TIMEOUT)
        .tcp_user_timeout(TCP_TIMEOUT);
    config
}

/// Moves the preference on to the next host if connecting was slow. That is done on drop, so that
/// it also happens when a caller's own timeout abandons the try.
struct SlowHostGuard<'a> {
    manager: &'a ConnectionManager,
    host: usize,
    started: Instant,
}

impl Drop for SlowHostGuard<'_> {
    fn drop(&mut self) {
        if self.started.elapsed() >= SLOW_CONNECT {
            let next_host = (self.host + 1) % self.manager.hosts.len();
            let preferred = &self.manager.preferred_host;
            let _ = preferred.compare_exchange(self.host, next_host, Relaxed, Relaxed);
        }
    }
}

impl ConnectionManager {
    pub(super) fn new(config: &Config, tls: MakeRustlsConnect) -> Self {
        let hosts = (0..config.get_hosts().len())
            .map(|index| config_for_host(config, index))
            .collect();
        Self {
            hosts,
            tls,
            preferred_host: Arc::default(),
            close_signal: watch::Sender::default(),
        }
    }

    /// Closes every connection of every pool, even those in use. The statements that were waiting
    /// on them are then sent again on new ones.
    pub(crate) fn close_all_connections(&self) {
        self.close_signal.send_replace(());
    }

    async fn connect_to(&self, host: usize) -> Result<PgConnection, PgError> {
        let config = &self.hosts[host];
        let guard = SlowHostGuard {
            manager: self,
            host,
            started: Instant::now(),
        };
        let connecting = timeout(connect_timeout(config), config.connect(self.tls.clone()));
        let (client, socket) = connecting.await.map_err(|_| PgError::timed_out())??;
        // A host that has answered is preferred, even if it was slow.
        drop(guard);
        self.preferred_host.store(host, Relaxed);

        let mut close_signal = self.close_signal.subscribe();
        let socket_task = tokio::spawn(async move {
            tokio::select! {
                _ = socket => {}
                Ok(()) = close_signal.changed() => {}
            }
        });
        Ok(PgConnection {
            client,
            _socket_task: AbortOnDropHandle::new(socket_task),
        })
    }
}

impl managed::Manager for ConnectionManager {
    type Type = PgConnection;
    type Error = PgError;

    /// Tries each host once, beginning with the preferred one.
    async fn create(&self) -> Result<PgConnection, PgError> {
        let first = self.preferred_host.load(Relaxed);
        let mut messages = Vec::new();
        for host in (first..self.hosts.len()).chain(0..first) {
            match self.connect_to(host).await {
                Ok(connection) => return Ok(connection),
                Err(error) if error.is_out_of_files => return Err(error),
                Err(error) => messages.push(error.message),
            }
        }
        messages.dedup();
        Err(PgError::new(messages.join("; at another host: ")))
    }

    async fn recycle(&self, connection: &mut PgConnection, _: &Metrics) -> RecycleResult<PgError> {
        if connection.is_closed() {
            Err(RecycleError::message("it is closed"))
        } else {
            Ok(())
        }
    }
}
