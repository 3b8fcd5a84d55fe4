//! What a new pin means for the tasks that are running.

use crate::cli::client::ApiClient;
use crate::cli::output::{Printer, one_line};
use muster_base::{AgentName, counted};
use muster_server::service::{VersionRole, VersionsInUse};

/// For a command that may be repeated with `--move-running`.
pub(in crate::cli) async fn report(api: &ApiClient, name: &AgentName, out: Printer) {
    report_with_hint(api, name, "`--move-running`", out).await;
}

/// Says how many tasks still use each earlier version of the agent. The pin has been made, so a
/// failure to count them is only a warning. `flags` are those that would move the tasks.
pub(super) async fn report_with_hint(api: &ApiClient, name: &AgentName, flags: &str, out: Printer) {
    let in_use: VersionsInUse = match api.get(&format!("/agents/{name}/versions")).await {
        Ok(in_use) => in_use,
        Err(error) => {
            return out.warn(format_args!(
                "the tasks on earlier versions of `{name}` cannot be counted: {error}"
            ));
        }
    };
    let mut may_move = false;
    for version in &in_use.versions {
        if version.role != VersionRole::Earlier || version.tasks.open == 0 {
            continue;
        }
        let tasks = counted(version.tasks.open as usize, "running task");
        let mut which = format!("revision {} of `{name}`", version.revision);
        if let Some(endpoint) = &version.endpoint {
            which += &format!(", at {endpoint}");
        }
        out.note(one_line(&if version.stands {
            format!("{tasks} will stay on {which}.")
        } else {
            format!("{tasks} will start nothing more on {which}; children already there finish.")
        }));
        may_move |= version.stands;
    }
    if may_move {
        out.note(format_args!(
            "To move them now, run this command again with {flags}."
        ));
    }
}
