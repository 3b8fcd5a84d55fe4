//! A TCP proxy in front of an agent, a model or a tool server, for simulating the outages of a
//! redeploy. Its own address stays the same throughout.

use crate::support::harness::{Muster, RUNTIME, spawn_http_server};
use axum::http::StatusCode;
use axum::response::Html;
use std::net::SocketAddr;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

const LISTEN_BACKLOG: u32 = 1024;

pub(crate) struct Gateway {
    /// The gateway's own origin.
    pub url: String,
    /// The URL of the server that it normally forwards to.
    upstream: String,
    /// Bound but never listening. It keeps other tests from taking the port during an outage.
    reserved_port: TcpSocket,
    /// The task that accepts and forwards connections, or `None` while the gateway is down.
    proxy_task: Option<JoinHandle<()>>,
}

impl Gateway {
    /// Starts a gateway that forwards to the port of `upstream`.
    pub(crate) fn to(upstream: &str) -> Self {
        let reserved_port = TcpSocket::new_v4().unwrap();
        reserved_port.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        reserved_port.set_reuseport(true).unwrap();
        let mut gateway = Self {
            url: format!("http://{}", reserved_port.local_addr().unwrap()),
            upstream: upstream.into(),
            reserved_port,
            proxy_task: None,
        };
        gateway.come_back();
        gateway
    }

    /// Registers the mock agent at `agent_url`, with its calls going through a new gateway. Its
    /// card is still fetched directly.
    pub(crate) fn to_agent(muster: &Muster, name: &str, agent_url: &str) -> Self {
        let gateway = Self::to(agent_url);
        muster.add_agent(name, &format!("{agent_url} --endpoint {}/rpc", gateway.url));
        gateway
    }

    /// Cuts the connections that are open, and refuses new ones.
    pub(crate) fn go_down(&mut self) {
        if let Some(task) = self.proxy_task.take() {
            task.abort();
            let _ = RUNTIME.block_on(task);
        }
    }

    /// Forwards to the original server again.
    pub(crate) fn come_back(&mut self) {
        self.forward_to(&self.upstream.clone());
    }

    /// Answers every request itself, with this status and an HTML maintenance page.
    pub(crate) fn serve_maintenance_page(&mut self, status: u16) {
        let status = StatusCode::from_u16(status).unwrap();
        let page = (status, Html("<html><h1>Back soon</h1></html>"));
        let origin = spawn_http_server(|_| axum::Router::new().fallback(async move || page));
        self.forward_to(&origin);
    }

    /// Cuts the connections that are open, and forwards new ones to the port of `origin`.
    pub(crate) fn forward_to(&mut self, origin: &str) {
        self.go_down();
        let upstream_port = url::Url::parse(origin).unwrap().port().unwrap();
        let _runtime = RUNTIME.enter();
        let listener = listen_on_shared_port(self.reserved_port.local_addr().unwrap());
        self.proxy_task = Some(RUNTIME.spawn(async move {
            // Aborting this task drops the set, which closes every connection.
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, upstream_port));
            }
        }));
    }
}

fn listen_on_shared_port(address: SocketAddr) -> TcpListener {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket.listen(LISTEN_BACKLOG).unwrap()
}

async fn forward(mut client: TcpStream, upstream_port: u16) -> std::io::Result<()> {
    let mut upstream = TcpStream::connect(("127.0.0.1", upstream_port)).await?;
    client.set_nodelay(true)?;
    upstream.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut upstream).await?;
    Ok(())
}
