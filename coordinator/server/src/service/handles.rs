//! The handles through which a [`Service`] offers its operations, one for each subject.
//!
//! A handle only borrows from the service, so get one where it is needed:
//! `service.tasks().cancel(id, by)`. Its methods are in the folder of its subject. Its fields are
//! private to `service`, so that the layers above cannot reach the runtime through it.

use super::Service;
use muster_engine::runtime::Runtime;
use std::sync::Arc;

/// Starting tasks, and the commands that change one: cancel, pause, reply, resolve and redrive.
#[derive(Clone, Copy)]
pub struct TaskOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Tasks as the operator API shows them.
#[derive(Clone, Copy)]
pub struct TaskViewOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// A task's state and events, for code that makes a view of its own.
#[derive(Clone, Copy)]
pub struct TaskStateOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Contexts: a caller's tasks that share a `contextId`.
#[derive(Clone, Copy)]
pub struct ContextOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// The webhooks at which callers are notified of their tasks' updates.
#[derive(Clone, Copy)]
pub struct WebhookOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// The push notifications that agents send to this coordinator.
#[derive(Clone, Copy)]
pub struct CallbackOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Registering, pausing and removing agents.
#[derive(Clone, Copy)]
pub struct AgentOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Registering and removing models and tool servers.
#[derive(Clone, Copy)]
pub struct ProviderOps<'a> {
    pub(super) service: &'a Service,
}

/// Checking agents' cards against their pins, and approving changed cards.
#[derive(Clone, Copy)]
pub struct DriftOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Making pins. It stores nothing.
#[derive(Clone, Copy)]
pub(super) struct PinningOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Checking, storing and removing plans, and `muster apply`.
#[derive(Clone, Copy)]
pub struct PlanOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Adding, showing, pausing, running and removing schedules.
#[derive(Clone, Copy)]
pub struct ScheduleOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Read access to the registered agents, plans and keys.
#[derive(Clone, Copy)]
pub struct CatalogueOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Showing and deciding approvals.
#[derive(Clone, Copy)]
pub struct ApprovalOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Finding out who a caller is.
#[derive(Clone, Copy)]
pub struct AuthOps<'a> {
    pub(super) service: &'a Service,
}

/// Creating and revoking callers' keys.
#[derive(Clone, Copy)]
pub struct KeyOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Signing and encrypting with the coordinator's own key.
#[derive(Clone, Copy)]
pub struct IdentityOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Reading, verifying, exporting and backing up the ledger.
#[derive(Clone, Copy)]
pub struct AuditOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Erasing tasks' content.
#[derive(Clone, Copy)]
pub struct ErasureOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Summaries of a task, of usage, and of the whole coordinator.
#[derive(Clone, Copy)]
pub struct ReportOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Running past tasks again on their recorded answers.
#[derive(Clone, Copy)]
pub struct ReplayOps<'a> {
    pub(super) service: &'a Service,
    pub(super) runtime: &'a Arc<Runtime>,
}

/// Readiness and metrics.
#[derive(Clone, Copy)]
pub struct MonitoringOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// The memory and the threads that requests share with running tasks.
#[derive(Clone, Copy)]
pub struct ResourceOps<'a> {
    pub(super) runtime: &'a Arc<Runtime>,
}

/// A server's background jobs.
#[derive(Clone, Copy)]
pub struct WorkerOps<'a> {
    pub(super) service: &'a Arc<Service>,
    pub(super) runtime: &'a Arc<Runtime>,
}

impl Service {
    pub fn tasks(&self) -> TaskOps<'_> {
        TaskOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn task_views(&self) -> TaskViewOps<'_> {
        TaskViewOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn task_states(&self) -> TaskStateOps<'_> {
        TaskStateOps {
            runtime: &self.runtime,
        }
    }

    pub fn contexts(&self) -> ContextOps<'_> {
        ContextOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn webhooks(&self) -> WebhookOps<'_> {
        WebhookOps {
            runtime: &self.runtime,
        }
    }

    pub fn callbacks(&self) -> CallbackOps<'_> {
        CallbackOps {
            runtime: &self.runtime,
        }
    }

    pub fn agents(&self) -> AgentOps<'_> {
        AgentOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn providers(&self) -> ProviderOps<'_> {
        ProviderOps { service: self }
    }

    pub fn drift(&self) -> DriftOps<'_> {
        DriftOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub(super) fn pinning(&self) -> PinningOps<'_> {
        PinningOps {
            runtime: &self.runtime,
        }
    }

    pub fn plans(&self) -> PlanOps<'_> {
        PlanOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn schedules(&self) -> ScheduleOps<'_> {
        ScheduleOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn catalogue(&self) -> CatalogueOps<'_> {
        CatalogueOps {
            runtime: &self.runtime,
        }
    }

    pub fn approvals(&self) -> ApprovalOps<'_> {
        ApprovalOps {
            runtime: &self.runtime,
        }
    }

    pub fn auth(&self) -> AuthOps<'_> {
        AuthOps { service: self }
    }

    pub fn keys(&self) -> KeyOps<'_> {
        KeyOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn identity(&self) -> IdentityOps<'_> {
        IdentityOps {
            runtime: &self.runtime,
        }
    }

    pub fn audit(&self) -> AuditOps<'_> {
        AuditOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn erasure(&self) -> ErasureOps<'_> {
        ErasureOps {
            runtime: &self.runtime,
        }
    }

    pub fn reports(&self) -> ReportOps<'_> {
        ReportOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn replays(&self) -> ReplayOps<'_> {
        ReplayOps {
            service: self,
            runtime: &self.runtime,
        }
    }

    pub fn monitoring(&self) -> MonitoringOps<'_> {
        MonitoringOps {
            runtime: &self.runtime,
        }
    }

    pub fn resources(&self) -> ResourceOps<'_> {
        ResourceOps {
            runtime: &self.runtime,
        }
    }

    pub fn workers(self: &Arc<Self>) -> WorkerOps<'_> {
        WorkerOps {
            service: self,
            runtime: &self.runtime,
        }
    }
}
