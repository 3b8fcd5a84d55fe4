//! The signals that end a command.

use muster_server::service::{Code, Failure, Service};
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) enum Stop {
    CtrlC,
    /// SIGTERM, which never cancels anything.
    Terminate,
}

/// Catches both signals from the moment that it is made.
pub(crate) struct Interrupt([Signal; 2]);

impl Interrupt {
    pub(crate) fn catch() -> Result<Self, Failure> {
        let catch = |kind| {
            signal(kind).map_err(|error| {
                Code::Unavailable.because(format!("cannot catch signals: {error}"))
            })
        };
        Ok(Self([
            catch(SignalKind::interrupt())?,
            catch(SignalKind::terminate())?,
        ]))
    }

    /// Shuts the coordinator down once its open sends have been answered, or at a further signal.
    pub(crate) async fn drain(&mut self, service: &Service, patience: Option<Duration>) {
        tokio::select! {
            () = service.runtime.drain(patience) => {}
            _ = self.next() => service.runtime.drain(Some(Duration::ZERO)).await,
        }
    }

    pub(crate) async fn next(&mut self) -> Stop {
        let [ctrl_c, terminate] = &mut self.0;
        tokio::select! {
            _ = ctrl_c.recv() => Stop::CtrlC,
            _ = terminate.recv() => Stop::Terminate,
        }
    }
}
