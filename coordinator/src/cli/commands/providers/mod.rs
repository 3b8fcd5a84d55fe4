//! `muster models` and `muster tools`, which register the two kinds of provider.

pub(super) mod models;
pub(super) mod tools;

use clap::Args;
use muster_base::{AgentName, Role, one_or_more};
use muster_engine::registry::{Credentials, Pace, Rate};
use muster_server::service::Terms;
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
    #[arg(long, value_name = "N", value_parser = one_or_more::<NonZeroU32>)]
    max_concurrent: Option<NonZeroU32>,
    /// Have someone with this role approve every call, whatever the plan says
    #[arg(long, value_name = "ROLE")]
    approval_role: Option<Role>,
    /// Replace what has the name now
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    credentials: Credentials,
}

impl ProviderArgs {
    fn into_request(self) -> Terms {
        let working_dir = Path::new("");
        Terms {
            name: self.name,
            replace: self.replace,
            approval_role: self.approval_role,
            credentials: self.credentials.seen_from(working_dir),
            pace: Pace {
                rate: self.rate,
                max_concurrent: self.max_concurrent,
            },
            unknown: Default::default(),
        }
    }
}
