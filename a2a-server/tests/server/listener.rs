//! The limit on connections, and the pings that keep one alive.

use crate::{listen, spawn_server};
use axum::Router;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

async fn serve_one_connection_at_a_time() -> SocketAddr {
    let (listener, address) = listen().await;
    spawn_server(listener.at_most(1), Router::new().fallback(async || "ok"));
    address
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_to_come_back() {
    let address = serve_one_connection_at_a_time().await;
    let _first = TcpStream::connect(address).await.unwrap();

    let mut second = TcpStream::connect(address).await.unwrap();
    let request = b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n";
    second.write_all(request).await.unwrap();
    let mut response = String::new();
    second.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 503"), "{response}");
    assert!(response.contains("retry-after: 1"), "{response}");
}

#[tokio::test]
async fn an_http_2_client_that_was_turned_away_gets_in_once_there_is_room() {
    let address = serve_one_connection_at_a_time().await;
    let first = TcpStream::connect(address).await.unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .http2_prior_knowledge()
        .build()
        .unwrap();
    let get_status = async || {
        let response = client.get(format!("http://{address}")).send().await.ok()?;
        Some(response.status().as_u16())
    };
    assert_eq!(get_status().await, Some(503));

    drop(first);
    let retry_until_served = async { while get_status().await != Some(200) {} };
    tokio::time::timeout(Duration::from_secs(120), retry_until_served)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_quiet_http_2_connection_is_pinged() {
    const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    const PING: u8 = 6;

    let address = serve_one_connection_at_a_time().await;
    let mut socket = TcpStream::connect(address).await.unwrap();
    let greeting = [PREFACE, &EMPTY_SETTINGS].concat();
    socket.write_all(&greeting).await.unwrap();
    // The server closes a connection that makes no request, so this fails if no ping comes first.
    loop {
        let mut header = [0; 9];
        socket.read_exact(&mut header).await.unwrap();
        if header[3] == PING {
            break;
        }
        let length = u16::from_be_bytes([header[1], header[2]]);
        let mut payload = vec![0; length.into()];
        socket.read_exact(&mut payload).await.unwrap();
    }
}
