//! What is left for a caller beside a greedy one, who takes all the tasks and webhooks it can.

use super::{MAX_MEMORY_FLAG, SCALES, within_limits};
use crate::client::{
    any_part, jsonrpc_body, jsonrpc_result, nonblocking_send_params, post_with_token,
};
use crate::growth::one_step_plan;
use crate::muster::Muster;
use crate::process::Server;
use crate::stub::StubBehavior;
use crate::{Harness, Result, load};
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::{Duration, Instant};
use tokio::net::TcpListener;

const USUAL_MAX_TASKS: usize = 2000;
/// A silent webhook is one whose receiver never answers.
const USUAL_SILENT_WEBHOOKS: usize = 300;
const CALLERS: usize = 16;

/// The tokens of the two callers' keys.
struct CallerTokens {
    greedy: String,
    other: String,
}

/// How long the other caller's webhook takes to be called.
struct WebhookDelays {
    alone: Duration,
    beside_silent: Duration,
}

pub(in crate::growth) async fn run(harness: &Harness) -> Result<()> {
    for scale in SCALES {
        let muster = Muster::new(harness, StubBehavior::Held, &one_step_plan())?;
        harness.stub.hold_tasks();
        let tokens = CallerTokens {
            greedy: muster.create_key("greedy")?,
            other: muster.create_key("other")?,
        };
        let max_tasks = USUAL_MAX_TASKS * scale;
        let max_tasks_arg = max_tasks.to_string();
        let mut flags = MAX_MEMORY_FLAG.to_vec();
        flags.extend([
            "--max-tasks",
            &max_tasks_arg,
            "--allow-webhook",
            "127.0.0.1",
        ]);
        let server = muster.serve_with(&flags)?;

        let silent = USUAL_SILENT_WEBHOOKS * scale;
        let delays = within_limits(&server, measure_webhooks(&server, &tokens, silent)).await?;
        println!(
            "Beside {silent} silent webhooks, another caller's is called after {:.0?}; \
             alone, after {:.0?}",
            delays.beside_silent, delays.alone
        );

        // The greedy key already has one task for each of its silent webhooks.
        let offers = offer_tasks(&server, &tokens.greedy, max_tasks);
        let greedy_tasks = silent + within_limits(&server, offers).await?;
        let offers = offer_tasks(&server, &tokens.other, max_tasks);
        let other_tasks = within_limits(&server, offers).await?;
        println!(
            "Of {max_tasks} tasks allowed, one key gets {greedy_tasks}, \
             and the next then gets {other_tasks}"
        );
    }
    Ok(())
}

/// Sends a message, and returns whether the server accepted its task.
async fn try_start_task(server: &Server, token: &str, params: &Value) -> Result<bool> {
    let body = jsonrpc_body("SendMessage", params);
    let response = post_with_token(&server.endpoint, token, body).await?;
    if response.status() == 503 {
        return Ok(false);
    }
    jsonrpc_result(response).await?;
    Ok(true)
}

/// Tries to start so many tasks, and returns how many the server accepted.
async fn offer_tasks(server: &Server, token: &str, tasks: usize) -> Result<usize> {
    let accepted = Cell::new(0);
    let offer_task = async || {
        if try_start_task(server, token, &nonblocking_send_params(any_part())).await? {
            accepted.set(accepted.get() + 1);
        }
        Ok(())
    };
    load::for_calls(CALLERS, tasks, offer_task).await?;
    Ok(accepted.get())
}

async fn start_task_with_webhook(
    server: &Server,
    token: &str,
    receiver: &TcpListener,
) -> Result<()> {
    let url = format!("http://{}/", receiver.local_addr()?);
    let mut params = nonblocking_send_params(any_part());
    params["configuration"]["taskPushNotificationConfig"] = json!({"url": url});
    try_start_task(server, token, &params).await?;
    Ok(())
}

/// How long it takes from a send until the server connects to the new task's webhook.
async fn time_webhook(server: &Server, token: &str) -> Result<Duration> {
    let receiver = TcpListener::bind("127.0.0.1:0").await?;
    let start = Instant::now();
    start_task_with_webhook(server, token, &receiver).await?;
    receiver.accept().await?;
    Ok(start.elapsed())
}

/// Times the other caller's webhook, before and after the greedy one adds `silent` webhooks.
async fn measure_webhooks(
    server: &Server,
    tokens: &CallerTokens,
    silent: usize,
) -> Result<WebhookDelays> {
    let alone = time_webhook(server, &tokens.other).await?;

    let silent_receiver = TcpListener::bind("127.0.0.1:0").await?;
    let add_silent =
        async || start_task_with_webhook(server, &tokens.greedy, &silent_receiver).await;
    load::for_calls(CALLERS, silent, add_silent).await?;
    // Give the server time to begin calling them.
    tokio::time::sleep(Duration::from_secs(1)).await;

    let beside_silent = time_webhook(server, &tokens.other).await?;
    Ok(WebhookDelays {
        alone,
        beside_silent,
    })
}
