//! Runs Restate's server, with the Node.js service that holds the workflow. The figures count both,
//! because together they do the job that Muster does.

use crate::Result;
use crate::client::{fan_out, post};
use crate::process::{Server, wait_for};
use std::path::Path;
use std::process::{Command, Stdio};

const SERVICE_PORT: &str = "9080";
/// Runs the workflow. [`fan_out`] fills in `{id}`.
const WORKFLOW_URL: &str = "http://127.0.0.1:8080/fanout/{id}/run";
/// Where a service is registered, in Restate's admin API.
const DEPLOYMENTS_URL: &str = "http://127.0.0.1:9070/deployments";

/// Starts both processes, with Restate's store in `data`, and waits until a task completes.
pub(crate) async fn start(data: &Path, child_urls: impl Iterator<Item = String>) -> Result<Server> {
    // Restate tries to reach the internet to check its version.
    if !has_only_loopback()? {
        return Err(
            "Restate runs only where there is no network but loopback; start this with bench/run"
                .into(),
        );
    }
    let home = Path::new(env!("CARGO_MANIFEST_DIR")).join("restate");
    let mut server = Server::new(WORKFLOW_URL.into());
    server.spawn(&mut service_command(&home, child_urls))?;
    server.spawn(&mut server_command(&home, data))?;

    let deployment = serde_json::json!({"uri": format!("http://127.0.0.1:{SERVICE_PORT}")});
    let try_to_register = async || {
        let response = post(DEPLOYMENTS_URL, deployment.to_string()).await;
        Ok(response.is_ok_and(|response| response.status().is_success()))
    };
    wait_for("Restate's start", try_to_register).await?;
    let try_a_task = async || Ok(fan_out(&server.endpoint).await.is_ok());
    wait_for("Restate's first task", try_a_task).await?;
    Ok(server)
}

fn has_only_loopback() -> Result<bool> {
    const HEADER_LINES: usize = 2;
    let table = std::fs::read_to_string("/proc/net/dev")?;
    let mut interfaces = table.lines().skip(HEADER_LINES);
    Ok(interfaces.all(|line| line.trim_start().starts_with("lo:")))
}

fn server_command(home: &Path, data: &Path) -> Command {
    let arch = if cfg!(target_arch = "aarch64") {
        "arm64"
    } else {
        "x64"
    };
    let package = home.join(format!(
        "node_modules/@restatedev/restate-server-linux-{arch}"
    ));
    let mut command = Command::new(package.join("bin/restate-server"));
    command
        .args(["--no-logo", "--config-file"])
        .arg(home.join("server.toml"))
        .arg("--base-dir")
        .arg(data)
        .stdout(Stdio::null());
    command
}

fn service_command(home: &Path, child_urls: impl Iterator<Item = String>) -> Command {
    let mut command = Command::new("node");
    command
        .arg(home.join("service.mjs"))
        .arg(SERVICE_PORT)
        .args(child_urls)
        .env("NODE_ENV", "production")
        .env("RESTATE_LOGGING", "ERROR")
        .stdout(Stdio::null());
    command
}
