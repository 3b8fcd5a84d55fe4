//! `muster models` and `muster tools`, which register the two kinds of provider.

pub(super) mod models;
pub(super) mod tools;

use super::agents::running_tasks;
use crate::cli::client::ApiClient;
use crate::cli::output::Printer;
use clap::Args;
use muster_base::{AgentName, Role, parse_nonzero};
use muster_engine::registry::{AgentCredentials, Pace, Rate};
use muster_server::service::ProviderSettings;
use std::num::NonZeroU32;
use std::path::Path;

// The arguments that `models add` and `tools add` share.
#[derive(Args)]
struct ProviderArgs {
    /// The name that plans call it by
    name: AgentName,
    /// Make no more calls than this, evenly spaced, such as 10/s or 100/min
    #[arg(long, value_name = "N/TIME")]
    rate: Option<Rate>,
    /// Make no more calls than this at once
    #[arg(long, value_name = "N", value_parser = parse_nonzero::<NonZeroU32>)]
    max_concurrent: Option<NonZeroU32>,
    /// Have someone with this role approve every call, whatever the plan says
    #[arg(long, value_name = "ROLE")]
    approval_role: Option<Role>,
    /// Replace what has the name now
    #[arg(long)]
    replace: bool,
    /// Move running tasks off earlier versions now; by default each stays on the one it began with
    #[arg(long)]
    move_running: bool,
    #[command(flatten)]
    credentials: AgentCredentials,
}

/// After a replacement, says how many running tasks stay on earlier versions.
async fn report_running_tasks(api: &ApiClient, settings: &ProviderSettings, out: Printer) {
    if settings.replace || settings.move_running {
        running_tasks::report(api, &settings.name, out).await;
    }
}

impl ProviderArgs {
    fn into_request(self) -> ProviderSettings {
        let working_dir = Path::new("");
        ProviderSettings {
            name: self.name,
            replace: self.replace,
            approval_role: self.approval_role,
            move_running: self.move_running,
            credentials: self.credentials.with_absolute_paths(working_dir),
            pace: Pace {
                rate: self.rate,
                max_concurrent: self.max_concurrent,
            },
            unknown: Default::default(),
        }
    }
}
