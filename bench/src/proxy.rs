//! The floor to compare with: the same fan-out, with nothing checked and nothing stored.

use crate::Result;
use crate::load::complete;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use std::sync::Arc;

pub(crate) async fn run(children: Vec<String>) -> Result<()> {
    let (listener, children) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await?,
        Arc::new(children),
    );
    let fan_out = move |Json(request): Json<Value>| async move {
        let message = &request["params"]["message"];
        let id = message["messageId"].as_str().unwrap_or_default();
        let ask = async |child: usize| {
            complete(
                &children[child],
                &format!("{id}.{child}"),
                message["parts"][0].clone(),
            )
            .await
        };
        let results = futures::future::try_join_all((0..children.len()).map(ask)).await;
        let data = results.map_or_else(
            |error| error.to_string().into(),
            |results| json!({"results": results}),
        );
        let artifacts = json!([{"artifactId": "result", "parts": [{"data": data}]}]);
        let task =
            json!({"id": id, "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": artifacts});
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}))
    };
    println!(
        "{}",
        json!({"url": format!("http://{}", listener.local_addr()?)})
    );
    a2a_server::serve(
        listener,
        Router::new().route("/a2a", post(fan_out)),
        std::future::pending(),
    )
    .await;
    Ok(())
}
