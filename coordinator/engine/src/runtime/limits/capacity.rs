//! How much one process takes on. Sockets are shared out from its limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

const MOST_FILES: u64 = 65_536;
/// For a system that does not say how much it has.
const UNKNOWN_MEMORY: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub struct Capacity {
    /// Callers' connections.
    pub connections: usize,
    /// Children's streams, at all agents. Further children are polled.
    pub streams: usize,
    /// For each agent: sends that have not been answered, and likewise cancels.
    pub calls: usize,
    /// Tasks in memory.
    pub tasks: usize,
    /// In bytes.
    pub memory: usize,
}

/// The least of the machine's memory, the container's limit, and that of this process's own control group.
fn memory_limit() -> usize {
    let Ok(mut system) = System::new() else {
        return UNKNOWN_MEMORY as usize;
    };
    let me = Pid::from_u32(std::process::id());
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[me]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let groups = [
        system.cgroup_limits(),
        system.process(me).and_then(Process::cgroup_limits),
    ];
    let limits = groups
        .into_iter()
        .flatten()
        .map(|group| group.total_memory)
        .chain([system.total_memory()]);
    limits
        .filter(|limit| *limit > 0)
        .min()
        .unwrap_or(UNKNOWN_MEMORY) as usize
}

impl Capacity {
    pub const DEFAULT_TASKS: usize = 20_000;

    /// Raises the limit first, as far as it may: the usual 1,024 is there for programs that use `select`.
    pub fn of_this_process() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let (current, wanted) = (
            current.unwrap_or(MOST_FILES),
            maximum.unwrap_or(MOST_FILES).min(MOST_FILES),
        );
        let is_raised = wanted > current
            && setrlimit(
                Resource::Nofile,
                Rlimit {
                    current: Some(wanted),
                    maximum,
                },
            )
            .is_ok();
        let files = if is_raised {
            wanted
        } else {
            current.min(MOST_FILES)
        } as usize;
        let eighth = (files / 8).clamp(1, 1024);
        Self {
            connections: files * 3 / 8,
            streams: eighth.min(512),
            calls: eighth,
            tasks: Self::DEFAULT_TASKS,
            memory: memory_limit() / 4 * 3,
        }
    }
}
