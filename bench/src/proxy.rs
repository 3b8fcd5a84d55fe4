//! A stateless proxy that does the same fan-out, but checks nothing and stores nothing. It shows
//! the least that any coordinator could cost.

use crate::Result;
use crate::client::run_task;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use std::sync::Arc;

/// Serves until the process is killed. It first prints its URL, as `muster serve --json` does.
pub(crate) async fn serve(router: Router) -> Result<()> {
    let serve = async {
        let listener = crate::stub::listen()?;
        let url = format!("http://{}", listener.local_addr()?);
        println!("{}", json!({"url": url}));
        a2a_server::serve(listener, router, std::future::pending()).await;
        Ok(())
    };
    // The load generator has one thread, but a proxy gets all cores, as its rivals do.
    tokio::task::spawn_blocking(|| tokio::runtime::Runtime::new()?.block_on(serve)).await?
}

pub(crate) fn router(child_urls: Vec<String>) -> Router {
    Router::new()
        .route("/a2a", post(fan_out))
        .with_state(Arc::new(child_urls))
}

async fn fan_out(
    State(child_urls): State<Arc<Vec<String>>>,
    Json(request): Json<Value>,
) -> Json<Value> {
    let message = &request["params"]["message"];
    let id = message["messageId"].as_str().unwrap_or_default();
    let call_child = async |child: usize| {
        let part = message["parts"][0].clone();
        run_task(&child_urls[child], &format!("{id}.{child}"), part).await
    };
    let calls = (0..child_urls.len()).map(call_child);
    let data = match futures::future::try_join_all(calls).await {
        Ok(results) => json!({"results": results}),
        Err(error) => error.to_string().into(),
    };
    let artifacts = json!([{"artifactId": "result", "parts": [{"data": data}]}]);
    let task =
        json!({"id": id, "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": artifacts});
    Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"task": task}}))
}
