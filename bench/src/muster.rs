//! Sets up and runs the `muster` program.

use crate::process::{Server, Usage};
use crate::stub::{CHILDREN, StubBehavior};
use crate::{Harness, Result};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// The plan that asks each of the stub's children, and collects their results.
pub(crate) const FANOUT_PLAN: &str = include_str!("../fanout.yaml");

/// A data directory. Unless it is [`Self::empty`], it has one plan, and the stub's agents as
/// `child0` to `child7`.
pub(crate) struct Muster {
    pub folder: tempfile::TempDir,
    /// Added to the environment of every later command.
    pub env: Vec<(&'static str, String)>,
    /// The URL of a PostgreSQL database. `None` means SQLite, in `folder`.
    database: Option<String>,
    program: PathBuf,
}

/// The `muster` that was built beside the benchmark.
fn default_program() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("muster"))
}

impl Muster {
    /// Sets up the default program, on SQLite.
    pub(crate) fn new(harness: &Harness, behavior: StubBehavior, plan: &str) -> Result<Self> {
        Self::set_up(default_program()?, None, harness, behavior, plan)
    }

    pub(crate) fn on_postgres(
        url: &str,
        harness: &Harness,
        behavior: StubBehavior,
        plan: &str,
    ) -> Result<Self> {
        Self::set_up(default_program()?, Some(url), harness, behavior, plan)
    }

    /// Sets up another build of `muster`, on SQLite.
    pub(crate) fn with_program(
        program: PathBuf,
        harness: &Harness,
        behavior: StubBehavior,
        plan: &str,
    ) -> Result<Self> {
        Self::set_up(program, None, harness, behavior, plan)
    }

    /// The default program with no agent or plan, on PostgreSQL if there is a `database`.
    pub(crate) fn empty(database: Option<&str>, harness: &Harness) -> Result<Self> {
        Ok(Self {
            folder: harness.temp_folder()?,
            env: Vec::new(),
            database: database.map(str::to_owned),
            program: default_program()?,
        })
    }

    fn set_up(
        program: PathBuf,
        database: Option<&str>,
        harness: &Harness,
        behavior: StubBehavior,
        plan: &str,
    ) -> Result<Self> {
        let muster = Self {
            program,
            ..Self::empty(database, harness)?
        };
        for child in 0..CHILDREN {
            let url = harness.stub.agent_url(behavior, child);
            muster.run(&["agents", "add", &format!("child{child}"), &url])?;
        }
        muster.add_plan(plan)?;
        Ok(muster)
    }

    /// Adds a plan, which replaces any plan of the same name.
    pub(crate) fn add_plan(&self, plan: &str) -> Result<()> {
        let file = self.folder.path().join("plan.yaml");
        std::fs::write(&file, plan)?;
        self.run(&["plans", "add", &file.to_string_lossy()])
    }

    pub(crate) fn operator_token(&self) -> Result<String> {
        let token = std::fs::read_to_string(self.folder.path().join("operator.token"))?;
        Ok(token.trim().to_owned())
    }

    /// Makes a caller's key, and gives its token.
    pub(crate) fn create_key(&self, name: &str) -> Result<String> {
        Ok(self.stdout_of(&["keys", "create", name])?.trim().to_owned())
    }

    /// Runs a command to its end, and gives what it prints.
    pub(crate) fn stdout_of(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8(self.command(args).output()?.stdout)?)
    }

    fn command(&self, args: &[&str]) -> Command {
        let database = self.database.as_deref().unwrap_or_default();
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .arg("--data")
            .arg(self.folder.path())
            .envs(self.env.iter().cloned())
            .env("MUSTER_LOG", "warn")
            .env("MUSTER_DATABASE", database)
            .env("MUSTER_CLUSTER_KEY", "the key of the benchmark's cluster");
        command
    }

    /// Runs a command to its end, and discards what it prints unless it fails.
    pub(crate) fn run(&self, args: &[&str]) -> Result<()> {
        crate::process::run(self.command(args).stdout(Stdio::null()))
    }

    /// As [`Self::run`], and gives what the command took.
    pub(crate) async fn measure(&self, args: &[&str]) -> Result<Usage> {
        crate::process::measure(self.command(args).stdout(Stdio::null())).await
    }

    pub(crate) fn serve(&self) -> Result<Server> {
        self.serve_with(&[])
    }

    pub(crate) fn serve_with(&self, flags: &[&str]) -> Result<Server> {
        let mut command = self.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
        Server::start(command.args(flags))
    }

    /// How many tasks have had a second owner. This reads the SQLite ledger itself, because no
    /// route gives that for all tasks at once.
    pub(crate) fn count_resumed_tasks(&self) -> Result<usize> {
        let ledger = rusqlite::Connection::open(self.folder.path().join("ledger.db"))?;
        let query = "SELECT count(*) FROM chains WHERE epoch > 1";
        let count: u32 = ledger.query_row(query, [], |row| row.get(0))?;
        Ok(count as usize)
    }
}
