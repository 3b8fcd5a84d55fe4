//! A throwaway PostgreSQL server on loopback, for tests and the benchmark.
//!
//! The server and its files are removed when its [`Postgres`] is dropped, or when the process that
//! started it dies. A failure to set it up is a panic.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The user and group `nobody`. PostgreSQL refuses to run as root, so root runs it as these.
const NOBODY: u32 = 65534;
/// These ports are below the kernel's ephemeral range, so a server's port is still free when the
/// server restarts.
const PORTS: Range<u16> = 20_000..32_000;
/// How many random ports are tried before giving up.
const START_ATTEMPTS: usize = 20;
/// A shell script that waits for its standard input to close, and then stops the server and removes
/// its folder. The input also closes if this process is killed. `$1` is `pg_ctl`, and `$2` is the
/// folder.
const CLEANUP_SCRIPT: &str =
    r#"trap '' INT TERM; read -r _; "$1" stop -D "$2" -m immediate; rm -rf "$2""#;

/// One server for all the tests of a process. For speed, it does not call `fsync`.
pub static SHARED: LazyLock<Postgres> =
    LazyLock::new(|| Postgres::start(&std::env::temp_dir(), "fsync = off\nmax_connections = 500"));

/// A running server, whose superuser `postgres` needs no password.
pub struct Postgres {
    folder: PathBuf,
    port: u16,
    /// How many databases have been created, which numbers the next one.
    database_count: AtomicUsize,
    /// The shell that runs [`CLEANUP_SCRIPT`].
    cleanup: Child,
}

/// Finds one of PostgreSQL's programs. Debian keeps them off the `PATH`, in a folder for each
/// version. Elsewhere, the bare name is left for the `PATH` to resolve.
fn find_program(name: &str) -> PathBuf {
    let Ok(versions) = fs::read_dir("/usr/lib/postgresql") else {
        return name.into();
    };
    versions
        .flatten()
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

/// A command that runs as the server's user, with no environment but the `PATH`.
fn command_as_server_user(program: &Path) -> Command {
    let mut command = Command::new(program);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
        .current_dir("/")
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

/// Runs one of PostgreSQL's programs. Gives its standard output, or its standard error if it fails.
fn run(program: &str, args: &[&str]) -> Result<String, String> {
    let output = command_as_server_user(&find_program(program))
        .args(args)
        .output()
        .unwrap_or_else(|error| {
            panic!("cannot run `{program}`: {error}; install PostgreSQL's server")
        });
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

fn chown_to_server_user(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))
            .expect("root can give a file away");
    }
}

fn spawn_cleanup(folder: &Path) -> Child {
    command_as_server_user("sh".as_ref())
        .args(["-c", CLEANUP_SCRIPT, "sh"])
        .arg(find_program("pg_ctl"))
        .arg(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("sh runs")
}

/// Runs statements with `psql`. Gives what it prints, with `|` between columns, or else its error.
pub fn sql(url: &str, statements: &str) -> Result<String, String> {
    run(
        "psql",
        &[
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--command",
            statements,
            url,
        ],
    )
}

/// The whole database as statements that [`sql`] can run in another.
pub fn dump(url: &str) -> String {
    let dump = run("pg_dump", &["--no-owner", "--inserts", url]).expect("the database can be read");
    // A line that starts with a backslash is a meta-command of `psql`, and not SQL.
    let is_statement =
        |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\');
    dump.lines()
        .filter(is_statement)
        .map(|line| format!("{line}\n"))
        .collect()
}

impl Postgres {
    /// Starts a server in a new folder under `parent`. `settings` are lines for `postgresql.conf`.
    pub fn start(parent: &Path, settings: &str) -> Self {
        let folder = tempfile::tempdir_in(parent)
            .expect("a folder can be made")
            .keep();
        chown_to_server_user(&folder);
        let mut server = Self {
            cleanup: spawn_cleanup(&folder),
            folder,
            port: 0,
            database_count: AtomicUsize::new(0),
        };
        let args = [
            "--no-sync",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            &server.folder.to_string_lossy(),
        ];
        run("initdb", &args).expect("a cluster can be made");
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n{settings}"
        ));
        server.start_on_free_port();
        server
    }

    /// Tries random ports until the server starts. If it never does, this panics with its log.
    fn start_on_free_port(&mut self) {
        for _ in 0..START_ATTEMPTS {
            self.port = fastrand::u16(PORTS);
            self.configure(&format!("port = {}", self.port));
            if self.pg_ctl("start", "fast").is_ok() {
                return;
            }
        }
        let log = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        panic!("{log}");
    }

    /// Appends lines to `postgresql.conf`. They take effect when the server next starts.
    pub fn configure(&self, settings: &str) {
        fs::OpenOptions::new()
            .append(true)
            .open(self.folder.join("postgresql.conf"))
            .and_then(|mut file| writeln!(file, "{settings}"))
            .expect("its configuration can be written");
    }

    /// Writes a file in the server's folder that only the server can read, such as a TLS key.
    pub fn write_private_file(&self, name: &str, content: &str) {
        let path = self.folder.join(name);
        let owner_only = fs::Permissions::from_mode(0o600);
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, owner_only))
            .expect("its folder can be written");
        chown_to_server_user(&path);
    }

    /// Runs `pg_ctl`, and waits for it. `action` is `start`, `stop` or `restart`. `mode` is how to
    /// stop: `fast`, or `immediate` to simulate a crash.
    pub fn pg_ctl(&self, action: &str, mode: &str) -> Result<(), String> {
        let folder = self.folder.to_string_lossy();
        let log = format!("{folder}/log");
        let args = [
            action, "--wait", "--mode", mode, "--pgdata", &folder, "--log", &log,
        ];
        run("pg_ctl", &args)?;
        Ok(())
    }

    /// The port that the server listens on, at 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The process id of the postmaster, which is the parent of the server's other processes.
    pub fn postmaster_pid(&self) -> u32 {
        let file = fs::read_to_string(self.folder.join("postmaster.pid")).unwrap_or_default();
        file.lines()
            .next()
            .and_then(|line| line.parse().ok())
            .expect("it is running")
    }

    /// Makes an empty database, and gives its URL.
    pub fn create_database(&self) -> String {
        let server = format!("postgres://postgres@127.0.0.1:{}", self.port);
        let number = self.database_count.fetch_add(1, Relaxed);
        sql(
            &format!("{server}/postgres"),
            &format!("CREATE DATABASE d{number}"),
        )
        .expect("a database can be made");
        format!("{server}/d{number}")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // `wait` first closes the script's standard input, which starts the cleanup.
        let _ = self.cleanup.wait();
    }
}
