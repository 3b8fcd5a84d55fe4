//! Metrics, logs and traces. All three are read off events once those are committed, and never hold a task up.

mod export;
mod logs;
mod metrics;
mod spans;

pub(crate) use export::Tracer;
pub(crate) use metrics::Metrics;
pub use metrics::{CONTENT_TYPE, Readings};
pub(crate) use spans::Inputs;

use muster_core::machine::{Event, State};

pub struct Telemetry {
    pub metrics: Metrics,
    /// Set only if the environment asks for traces.
    pub tracer: Option<Tracer>,
}

impl Telemetry {
    pub fn from_env() -> Result<Self, String> {
        Ok(Self {
            metrics: Metrics::new(),
            tracer: Tracer::from_env()?,
        })
    }

    /// `state` has all of `events` folded in.
    pub(crate) fn committed(
        &self,
        state: &State,
        program: &muster_core::plan::Program,
        events: &[Event],
        inputs: &mut Inputs,
    ) {
        for event in events {
            self.metrics.count(state, event);
            logs::tell(state, event);
        }
        self.tracer
            .iter()
            .for_each(|tracer| tracer.trace(state, program, events, inputs));
    }
}
