//! A data directory with the stub's agents and one plan in it.

use crate::process::Server;
use crate::stub::{CHILDREN, Manner};
use crate::{Result, Rig};
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub(crate) struct Muster {
    pub folder: tempfile::TempDir,
    database: Option<String>,
    program: PathBuf,
    pub env: Vec<(&'static str, String)>,
}

impl Muster {
    /// The agents are `child0` to `child7`.
    pub(crate) fn new(rig: &Rig, manner: Manner, plan: &str) -> Result<Self> {
        Self::on(rig, None, manner, plan)
    }

    pub(crate) fn on(
        rig: &Rig,
        database: Option<&str>,
        manner: Manner,
        plan: &str,
    ) -> Result<Self> {
        Self::of(
            std::env::current_exe()?.with_file_name("muster"),
            rig,
            database,
            manner,
            plan,
        )
    }

    pub(crate) fn of(
        program: PathBuf,
        rig: &Rig,
        database: Option<&str>,
        manner: Manner,
        plan: &str,
    ) -> Result<Self> {
        let muster = Self {
            folder: rig.folder()?,
            database: database.map(str::to_owned),
            program,
            env: Vec::new(),
        };
        for child in 0..CHILDREN {
            muster.run(&[
                "agents",
                "add",
                &format!("child{child}"),
                &rig.stub.url(manner, child),
            ])?;
        }
        muster.set_plan(plan).map(|()| muster)
    }

    pub(crate) fn with_fanout(rig: &Rig, manner: Manner) -> Result<Self> {
        Self::new(rig, manner, Self::FANOUT)
    }

    pub(crate) const FANOUT: &str = include_str!("../fanout.yaml");

    pub(crate) fn set_plan(&self, plan: &str) -> Result<()> {
        let file = self.folder.path().join("plan.yaml");
        std::fs::write(&file, plan)?;
        self.run(&["plans", "add", &file.to_string_lossy()])
    }

    pub(crate) fn token(&self) -> Result<String> {
        Ok(
            std::fs::read_to_string(self.folder.path().join("operator.token"))?
                .trim()
                .to_owned(),
        )
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(self.env.iter().cloned());
        command
            .args(words)
            .arg("--data")
            .arg(self.folder.path())
            .env("MUSTER_LOG", "warn");
        command.env(
            "MUSTER_DATABASE",
            self.database.as_deref().unwrap_or_default(),
        );
        command.env("MUSTER_CLUSTER_KEY", "the key of the benchmark's cluster");
        command
    }

    pub(crate) fn run(&self, words: &[&str]) -> Result<()> {
        let output = self.command(words).stdout(Stdio::null()).output()?;
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        }
    }

    pub(crate) fn serve(&self) -> Result<Server> {
        self.serve_with(&[])
    }

    pub(crate) fn serve_with(&self, flags: &[&str]) -> Result<Server> {
        Server::start(
            self.command(&["serve", "--json", "--listen", "127.0.0.1:0"])
                .args(flags),
        )
    }

    /// Makes a caller's key, and gives its token.
    pub(crate) fn key(&self, name: &str) -> Result<String> {
        Ok(
            String::from_utf8(self.command(&["keys", "create", name]).output()?.stdout)?
                .trim()
                .to_owned(),
        )
    }

    /// How many tasks have had a second owner. No route tells that for all of them at once.
    pub(crate) fn resumed(&self) -> Result<usize> {
        let db = rusqlite::Connection::open(self.folder.path().join("ledger.db"))?;
        Ok(
            db.query_row("SELECT count(*) FROM chains WHERE epoch > 1", [], |row| {
                row.get::<_, u32>(0)
            })? as usize,
        )
    }
}
