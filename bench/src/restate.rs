//! Restate's server, with the Node.js service that holds the workflow. Both count as the coordinator.

use crate::Result;
use crate::load::post;
use crate::process::{Server, until};
use std::path::Path;
use std::process::{Command, Stdio};

const SERVICE_PORT: &str = "9080";

pub(crate) async fn start(data: &Path, children: impl Iterator<Item = String>) -> Result<Server> {
    let interfaces = std::fs::read_to_string("/proc/net/dev")?;
    if interfaces
        .lines()
        .skip(2)
        .any(|line| !line.trim_start().starts_with("lo:"))
    {
        return Err(
            "Restate runs only where there is no network but loopback; start this with bench/run"
                .into(),
        );
    }
    let home = Path::new(env!("CARGO_MANIFEST_DIR")).join("restate");
    let arch = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "x64"
    };
    let mut engine = Command::new(home.join(format!(
        "node_modules/@restatedev/restate-server-linux-{arch}/bin/restate-server"
    )));
    engine
        .args(["--no-logo", "--config-file"])
        .arg(home.join("server.toml"))
        .arg("--base-dir")
        .arg(data);
    let mut service = Command::new("node");
    service
        .arg(home.join("service.mjs"))
        .arg(SERVICE_PORT)
        .args(children);
    service
        .env("NODE_ENV", "production")
        .env("RESTATE_LOGGING", "ERROR");

    let mut server = Server::at("http://127.0.0.1:8080/fanout/{id}/run".into());
    server.add(service.stdout(Stdio::null()))?;
    server.add(engine.stdout(Stdio::null()))?;
    let deployment = serde_json::json!({"uri": format!("http://127.0.0.1:{SERVICE_PORT}")});
    let register = async || post("http://127.0.0.1:9070/deployments", deployment.to_string()).await;
    until("Restate's start", async || {
        Ok(register()
            .await
            .is_ok_and(|response| response.status().is_success()))
    })
    .await?;
    until("Restate's first task", async || {
        Ok(crate::load::fan_out(&server.endpoint).await.is_ok())
    })
    .await?;
    Ok(server)
}
