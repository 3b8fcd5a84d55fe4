//! How much one process takes on. The defaults come from its limits on open files and on memory.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// A higher limit on open files is neither asked for nor used.
const MAX_OPEN_FILES: u64 = 65_536;
const MAX_CALLS_PER_AGENT: usize = 1024;
/// For a system that does not say how much memory it has.
const FALLBACK_MEMORY_BYTES: u64 = 4 << 30;

#[derive(Clone, Copy)]
pub struct Capacity {
    /// How many connections callers may have open.
    pub connections: usize,
    /// How many children, at all agents together, are followed by a stream. The rest are polled.
    pub streams: usize,
    /// How many unanswered sends each agent may have, and likewise how many unanswered cancels.
    pub calls: usize,
    /// How many tasks may be in memory.
    pub tasks: usize,
    /// How much memory the process may use, in bytes.
    pub memory: usize,
}

impl Capacity {
    pub const DEFAULT_TASKS: usize = 20_000;

    /// The defaults for this process. This first raises its limit on open files.
    ///
    /// Three eighths of those files are for callers, an eighth for streams, and an eighth for one
    /// agent's calls. The process may use three quarters of the memory that it could.
    pub fn of_this_process() -> Self {
        let files = raise_open_file_limit() as usize;
        let eighth_of_files = (files / 8).max(1);
        Self {
            connections: files * 3 / 8,
            streams: eighth_of_files,
            calls: eighth_of_files.min(MAX_CALLS_PER_AGENT),
            tasks: Self::DEFAULT_TASKS,
            memory: memory_limit() as usize / 4 * 3,
        }
    }
}

/// Raises the soft limit as far as it may, and returns how many files can be used. The usual soft
/// limit of 1,024 is there only for programs that use `select`.
fn raise_open_file_limit() -> u64 {
    // `None` means that there is no limit.
    let limits = getrlimit(Resource::Nofile);
    let current = limits.current.unwrap_or(u64::MAX).min(MAX_OPEN_FILES);
    let wanted = limits.maximum.unwrap_or(u64::MAX).min(MAX_OPEN_FILES);
    if wanted <= current {
        return current;
    }
    let raised = Rlimit {
        current: Some(wanted),
        maximum: limits.maximum,
    };
    match setrlimit(Resource::Nofile, raised) {
        Ok(()) => wanted,
        Err(_) => current,
    }
}

/// The least of the machine's memory, the container's limit, and the limit of this process's own
/// control group, in bytes.
fn memory_limit() -> u64 {
    let Ok(mut system) = System::new() else {
        return FALLBACK_MEMORY_BYTES;
    };
    let pid = Pid::from_u32(std::process::id());
    let remove_dead_processes = false;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        remove_dead_processes,
        ProcessRefreshKind::nothing(),
    );
    let container = system.cgroup_limits();
    let own_group = system.process(pid).and_then(Process::cgroup_limits);
    let limits = [
        container.map(|group| group.total_memory),
        own_group.map(|group| group.total_memory),
        Some(system.total_memory()),
    ];
    let known_limits = limits.into_iter().flatten().filter(|limit| *limit > 0);
    known_limits.min().unwrap_or(FALLBACK_MEMORY_BYTES)
}
