//! The limit on connections.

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
