//! A caller beside one who takes all that it can.

use super::{MAX_MEMORY, SCALES, capped, without_waiting};
use crate::growth::plan;
use crate::load::{Load, envelope, post_as};
use crate::muster::Muster;
use crate::process::Server;
use crate::stub::Manner;
use crate::{Result, Rig};
use serde_json::{Value, json};
use std::cell::Cell;
use std::time::{Duration, Instant};
use tokio::net::TcpListener;

const PLACES: usize = 2000;
const SILENT_WEBHOOKS: usize = 300;

pub(in crate::growth) async fn shares(rig: &Rig) -> Result<()> {
    for scale in SCALES {
        let muster = Muster::new(rig, Manner::Held, &plan("", ""))?;
        rig.stub.shared.is_released.send_replace(false);
        let [greedy, other] = [muster.key("greedy")?, muster.key("other")?];
        let places = (PLACES * scale).to_string();
        let flags = [
            &MAX_MEMORY[..],
            &["--max-tasks", &places, "--allow-webhook", "127.0.0.1"],
        ]
        .concat();
        let server = muster.serve_with(&flags)?;

        let silent = SILENT_WEBHOOKS * scale;
        let [alone, crowded] =
            capped(&server, webhooks(&server, [&greedy, &other], silent)).await?;
        println!(
            "Beside {silent} silent webhooks, another caller's is called after {crowded:.0?}; alone, after {alone:.0?}"
        );
        let taken = silent + capped(&server, fill(&server, &greedy, PLACES * scale)).await?;
        let left = capped(&server, fill(&server, &other, PLACES * scale)).await?;
        println!("Of {places} places, one key gets {taken}, and the next then gets {left}");
    }
    Ok(())
}

/// Says whether the task was taken.
async fn start(server: &Server, token: &str, params: &Value) -> Result<bool> {
    let response = post_as(&server.endpoint, token, envelope("SendMessage", params)).await?;
    if response.status() == 503 {
        return Ok(false);
    }
    crate::load::result_of(response).await.map(|_| true)
}

/// Gives how many of so many tasks were taken.
async fn fill(server: &Server, token: &str, tasks: usize) -> Result<usize> {
    let taken = Cell::new(0);
    let one = async || {
        let is_taken = start(server, token, &without_waiting(json!({"text": "go"}))).await?;
        taken.set(taken.get() + usize::from(is_taken));
        Ok(())
    };
    Load::counted(16, tasks, one).await.map(|_| taken.get())
}

/// How long the second caller's webhook takes to be called, before and after the first has added silent ones.
async fn webhooks(
    server: &Server,
    [greedy, other]: [&str; 2],
    silent: usize,
) -> Result<[Duration; 2]> {
    let start_with = async |token: &str, receiver: &TcpListener| {
        let mut params = without_waiting(json!({"text": "go"}));
        params["configuration"]["taskPushNotificationConfig"] =
            json!({"url": format!("http://{}/", receiver.local_addr()?)});
        start(server, token, &params).await.map(drop)
    };
    let delay = async || {
        let (receiver, began) = (TcpListener::bind("127.0.0.1:0").await?, Instant::now());
        start_with(other, &receiver).await?;
        receiver.accept().await?;
        Result::Ok(began.elapsed())
    };
    let (alone, never_read) = (delay().await?, TcpListener::bind("127.0.0.1:0").await?);
    Load::counted(16, silent, async || start_with(greedy, &never_read).await).await?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok([alone, delay().await?])
}
