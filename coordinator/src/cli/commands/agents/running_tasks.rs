//! What a new pin means for the tasks that are running.

use crate::cli::client::ApiClient;
use crate::cli::output::{Printer, one_line};
use muster_base::{AgentName, counted};
use muster_server::service::{VersionRole, VersionsInUse};

/// For a command that may be repeated with `--move-running`.
pub(in crate::cli) async fn report(api: &ApiClient, name: &AgentName, out: Printer) {
    report_with_hint(api, name, "`--move-running`", out).await;
}

/// For a command that would move the tasks if it were repeated with `flags`.
pub(super) async fn report_with_hint(api: &ApiClient, name: &AgentName, flags: &str, out: Printer) {
    if report_counts(api, name, out).await.is_some() {
        out.note(format_args!(
            "To move them now, run this command again with {flags}."
        ));
    }
}

/// A promotion cannot be repeated, so another command must move the tasks.
pub(super) async fn report_after_promotion(api: &ApiClient, name: &AgentName, out: Printer) {
    if let Some(present) = report_counts(api, name, out).await {
        out.note(format_args!(
            "To move them now, run `muster agents rollback {name} --to {present} --move-running`."
        ));
    }
}

/// Says how many tasks still use each earlier version of the agent. The pin has been made, so a
/// failure to count them is only a warning. If any could be moved, returns the present revision.
async fn report_counts(api: &ApiClient, name: &AgentName, out: Printer) -> Option<usize> {
    let in_use: VersionsInUse = match api.get(&format!("/agents/{name}/versions")).await {
        Ok(in_use) => in_use,
        Err(error) => {
            out.warn(format_args!(
                "the tasks on earlier versions of `{name}` cannot be counted: {error}"
            ));
            return None;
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
        } else if version.may_stand_again {
            format!("{tasks} may still call {which}, although it has drifted.")
        } else {
            format!("{tasks} will start nothing more on {which}; children already there finish.")
        }));
        may_move |= version.stands || version.may_stand_again;
    }
    let mut versions = in_use.versions.iter();
    let present = versions.find(|version| version.role == VersionRole::Present)?;
    may_move.then_some(present.revision)
}
