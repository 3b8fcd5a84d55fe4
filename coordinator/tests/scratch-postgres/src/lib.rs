//! A PostgreSQL server of one's own, on loopback, which is gone when its user is. Anything that goes wrong is a panic.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// It cleans up when its input ends, and so also after a process that was killed.
const JANITOR: &str = r#"trap '' INT TERM; read -r _; "$1" stop -D "$2" -m immediate; rm -rf "$2""#;

/// One server for all the tests of a process. It does not wait for the disk.
pub static SHARED: LazyLock<Postgres> =
    LazyLock::new(|| Postgres::start(&std::env::temp_dir(), "fsync = off\nmax_connections = 500"));

/// A running server, whose superuser `postgres` needs no password.
pub struct Postgres {
    folder: PathBuf,
    port: u16,
    databases: AtomicUsize,
    janitor: Child,
}

/// Debian keeps the server's programs off the `PATH`.
fn path_of(program: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let found = versions
        .map(|version| version.path().join("bin").join(program))
        .filter(|path| path.exists());
    found.max().unwrap_or(program.into())
}

fn command(program: &Path) -> Command {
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

fn run(program: &str, args: &[&str]) -> Result<String, String> {
    let output = command(&path_of(program)).args(args).output();
    let output = output.unwrap_or_else(|error| {
        panic!("cannot run `{program}`: {error}; install PostgreSQL's server")
    });
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

fn give_to_the_server(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY))
            .expect("root can give a file away");
    }
}

/// What `psql` prints for these statements, with `|` between columns, or else its error.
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
    // A line that starts with a backslash is a command of psql's own.
    let is_statement =
        |line: &&str| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\');
    dump.lines()
        .filter(is_statement)
        .map(|line| format!("{line}\n"))
        .collect()
}

impl Postgres {
    /// Starts one in a new folder under `parent`, with these lines added to its configuration.
    pub fn start(parent: &Path, settings: &str) -> Self {
        let folder = tempfile::tempdir_in(parent)
            .expect("a folder can be made")
            .keep();
        give_to_the_server(&folder);
        let mut janitor = command("sh".as_ref());
        janitor
            .args(["-c", JANITOR, "sh"])
            .arg(path_of("pg_ctl"))
            .arg(&folder);
        let janitor = janitor
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh runs");
        let mut server = Self {
            folder,
            port: 0,
            databases: 0.into(),
            janitor,
        };
        let words = [
            "--no-sync",
            "--auth=trust",
            "--username=postgres",
            "--encoding=UTF8",
            &server.folder.to_string_lossy(),
        ];
        run("initdb", &words).expect("a cluster can be made");
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n{settings}"
        ));
        let has_started = (0..20).any(|_| {
            // These are below the ports that are given out unasked, so it is still free after a restart.
            server.port = fastrand::u16(20_000..32_000);
            server.configure(&format!("port = {}", server.port));
            server.control("start", "fast").is_ok()
        });
        assert!(
            has_started,
            "{}",
            fs::read_to_string(server.folder.join("log")).unwrap_or_default()
        );
        server
    }

    /// Adds lines to its configuration, for its next start.
    pub fn configure(&self, settings: &str) {
        let file = fs::OpenOptions::new()
            .append(true)
            .open(self.folder.join("postgresql.conf"));
        file.and_then(|mut file| writeln!(file, "{settings}"))
            .expect("its configuration can be written");
    }

    /// Writes a file in its folder, for it alone.
    pub fn write(&self, name: &str, content: &str) {
        let (path, private) = (
            self.folder.join(name),
            std::os::unix::fs::PermissionsExt::from_mode(0o600),
        );
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, private))
            .expect("its folder can be written");
        give_to_the_server(&path);
    }

    /// `pg_ctl`'s `start`, `stop` or `restart`, with a way to stop: `fast`, or `immediate` for a crash.
    pub fn control(&self, action: &str, mode: &str) -> Result<(), String> {
        let folder = self.folder.to_string_lossy();
        run(
            "pg_ctl",
            &[
                action,
                "--wait",
                "--mode",
                mode,
                "--pgdata",
                &folder,
                "--log",
                &format!("{folder}/log"),
            ],
        )
        .map(drop)
    }

    /// On 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The id of its first process, whose children the others are.
    pub fn process(&self) -> u32 {
        let file = fs::read_to_string(self.folder.join("postmaster.pid")).unwrap_or_default();
        file.lines()
            .next()
            .and_then(|line| line.parse().ok())
            .expect("it is running")
    }

    /// Makes an empty database, and gives its URL.
    pub fn database(&self) -> String {
        let (server, number) = (
            format!("postgres://postgres@127.0.0.1:{}", self.port),
            self.databases.fetch_add(1, Relaxed),
        );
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
        // This closes its input first.
        let _ = self.janitor.wait();
    }
}
