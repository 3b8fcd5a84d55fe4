//! The signals that stop a command.

use muster_server::service::{ErrorCode, Service, ServiceError};
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) enum StopSignal {
    CtrlC,
    /// SIGTERM, which never cancels a task.
    Terminate,
}

/// Receives Ctrl-C and SIGTERM, including those that arrive before anything waits for them.
pub(crate) struct Signals {
    ctrl_c: Signal,
    terminate: Signal,
}

impl Signals {
    /// From this call on, neither signal kills the process.
    pub(crate) fn catch() -> Result<Self, ServiceError> {
        let catch = |kind| {
            signal(kind).map_err(|error| {
                ErrorCode::Unavailable.because(format!("cannot catch signals: {error}"))
            })
        };
        Ok(Self {
            ctrl_c: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
        })
    }

    pub(crate) async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.ctrl_c.recv() => StopSignal::CtrlC,
            _ = self.terminate.recv() => StopSignal::Terminate,
        }
    }

    /// Shuts the coordinator down once its open sends have been answered or `timeout` has passed.
    /// The next signal cuts that wait short.
    pub(crate) async fn drain_until_next(&mut self, service: &Service, timeout: Option<Duration>) {
        tokio::select! {
            () = service.drain(timeout) => {}
            _ = self.next() => service.drain(Some(Duration::ZERO)).await,
        }
    }
}
