//! Stands in front of a server on a port of its own, and has the outages that a redeploy brings.

use crate::support::harness::{Muster, RUNTIME, host};
use axum::http::StatusCode;
use axum::response::Html;
use std::net::SocketAddr;
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

pub(crate) struct Gateway {
    pub url: String,
    server: String,
    /// It is bound and never listens, so that no other test gets the port.
    reserved: TcpSocket,
    running: Option<JoinHandle<()>>,
}

fn bound_to(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

impl Gateway {
    pub(crate) fn to(server: &str) -> Self {
        let reserved = TcpSocket::new_v4().unwrap();
        reserved.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        reserved.set_reuseport(true).unwrap();
        let url = format!("http://{}", reserved.local_addr().unwrap());
        let mut gateway = Self {
            url,
            server: server.into(),
            reserved,
            running: None,
        };
        gateway.come_back();
        gateway
    }

    /// Registers the mock agent at `server`, with its calls going through a gateway.
    pub(crate) fn to_agent(muster: &Muster, name: &str, server: &str) -> Self {
        let gateway = Self::to(server);
        muster.add_agent(name, &format!("{server} --endpoint {}/rpc", gateway.url));
        gateway
    }

    /// Cuts the connections that are open, and refuses new ones.
    pub(crate) fn go_down(&mut self) {
        if let Some(running) = self.running.take() {
            running.abort();
            let _ = RUNTIME.block_on(running);
        }
    }

    pub(crate) fn come_back(&mut self) {
        self.lead_to(&self.server.clone());
    }

    /// Answers every request with a page of its own.
    pub(crate) fn answer_with(&mut self, status: u16) {
        let page = (
            StatusCode::from_u16(status).unwrap(),
            Html("<html><h1>Back soon</h1></html>"),
        );
        self.lead_to(&host(|_| axum::Router::new().fallback(async move || page)));
    }

    pub(crate) fn lead_to(&mut self, origin: &str) {
        self.go_down();
        let port = url::Url::parse(origin).unwrap().port().unwrap();
        let _runtime = RUNTIME.enter();
        let listener = bound_to(self.reserved.local_addr().unwrap())
            .listen(1024)
            .unwrap();
        self.running = Some(RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut caller, _)) = listener.accept().await {
                connections.spawn(async move {
                    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                    [&caller, &server]
                        .iter()
                        .try_for_each(|side| side.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut caller, &mut server).await
                });
            }
        }));
    }
}
