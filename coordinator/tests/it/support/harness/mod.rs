//! Runs `muster` in a folder of its own, and calls it.

use axum::Router;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub(crate) const REPORT: &str = "urn:muster:coordination:v1";

const CLUSTER_KEY: &str = "the key of every test's cluster";

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
pub(crate) static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder
        .pool_max_idle_per_host(0)
        .read_timeout(5 * patience())
        .build()
        .unwrap()
});

/// Serves the routes that `router` makes for an origin, and gives that origin.
pub(crate) fn host(router: impl FnOnce(&str) -> Router) -> String {
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(a2a_server::serve(
        listener,
        router(&origin),
        std::future::pending(),
    ));
    origin
}

/// It only turns a hang into a failure.
fn patience() -> Duration {
    Duration::from_secs(
        std::env::var("MUSTER_TEST_PATIENCE").map_or(120, |seconds| seconds.parse().unwrap()),
    )
}

/// Waits until `look` gives something.
#[track_caller]
pub(crate) fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < patience(), "the condition never held");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn until(mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()));
}

/// The value at `key` in each item of a list.
pub(crate) fn column(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|row| row[key].clone())
        .collect()
}

pub(crate) fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub(crate) struct Muster {
    pub folder: TempDir,
    pub env: Vec<(&'static str, String)>,
    pub database: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn stdout_has(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "no `{text}` on stdout: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub(crate) fn stderr_has(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no `{text}` on stderr: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        self.stdout.parse().unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// A process that is killed, as by `kill -9`, when this is dropped.
pub(crate) struct Process(Option<Child>, Option<JoinHandle<Vec<u8>>>);

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Process {
    fn of(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A log that nobody read would fill its pipe, and stop the process.
        let log = BufReader::new(child.stderr.take().unwrap());
        Self(
            Some(child),
            Some(std::thread::spawn(move || {
                log.bytes().map(Result::unwrap).collect()
            })),
        )
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    pub(crate) fn first_line(&mut self) -> Value {
        let mut line = String::new();
        BufReader::new(self.0.as_mut().unwrap().stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        line.parse()
            .unwrap_or_else(|_| panic!("{:?}", Self(self.0.take(), self.1.take()).finish()))
    }

    pub(crate) fn finish(mut self) -> Output {
        let child = self.0.take().unwrap();
        let id = rustix::process::Pid::from_child(&child);
        let watchdog = RUNTIME.spawn(async move {
            tokio::time::sleep(5 * patience()).await;
            rustix::process::kill_process(id, rustix::process::Signal::KILL)
        });
        let output = child.wait_with_output().unwrap();
        assert!(!watchdog.is_finished(), "the process never ended");
        watchdog.abort();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let log = self
            .1
            .take()
            .map(|reader| reader.join().unwrap())
            .unwrap_or_default();
        Output {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(log),
        }
    }
}

impl Muster {
    /// On SQLite, or with `MUSTER_TEST_STORE=postgres` on a database of its own.
    pub(crate) fn new() -> Self {
        let is_postgres = std::env::var("MUSTER_TEST_STORE").is_ok_and(|store| store == "postgres");
        Self::on(is_postgres.then(|| scratch_postgres::SHARED.database()))
    }

    pub(crate) fn on(database: Option<String>) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            env: Vec::new(),
            database,
        }
    }

    /// Runs statements on its store, with the guards off, and gives the rows of the last. On SQLite those are one id or number each.
    pub(crate) fn sql(&self, statements: &str) -> String {
        let Some(url) = &self.database else {
            let db =
                rusqlite::Connection::open(self.folder.path().join(".muster/ledger.db")).unwrap();
            db.set_db_config(
                rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER,
                false,
            )
            .unwrap();
            let (before, last) = statements.rsplit_once(';').unwrap_or(("", statements));
            db.execute_batch(before).unwrap();
            let mut query = db.prepare(last).unwrap();
            let rows = query
                .query_map([], |row| match row.get(0)? {
                    rusqlite::types::Value::Blob(id) => {
                        Ok(uuid::Uuid::from_slice(&id).unwrap().to_string())
                    }
                    _ => row.get::<_, i64>(0).map(|number| number.to_string()),
                })
                .unwrap();
            return rows.map(Result::unwrap).collect::<Vec<_>>().join("\n");
        };
        let force = if statements.contains("records SET") {
            "ALTER TABLE records DISABLE TRIGGER ALL;"
        } else {
            ""
        };
        scratch_postgres::sql(
            url,
            &format!("SET search_path = muster; {force} {statements}"),
        )
        .unwrap()
    }

    /// With the sample agents served, and the first four registered. Gives their origin too.
    pub(crate) fn with_samples() -> (Self, String) {
        let (muster, origin) = (Self::new(), host(sample_agents::router));
        sample_agents::NAMES[..4]
            .iter()
            .for_each(|name| muster.add_agent(name, &format!("{origin}/{name}")));
        (muster, origin)
    }

    pub(crate) fn add_agent(&self, name: &str, url: &str) {
        self.run(&format!("agents add {name} {url}")).exits(0);
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Writes `NAME.yaml`, with `rest` after its name, and stores it.
    pub(crate) fn add_plan(&self, name: &str, rest: &str) {
        self.write(&format!("{name}.yaml"), format!("name: {name}\n{rest}"))
            .run(&format!("plans add {name}.yaml"))
            .exits(0);
    }

    /// Runs a plan of one step, `s`, with these keys.
    pub(crate) fn run_step(&self, keys: &str) -> Output {
        self.write(
            "step.yaml",
            format!("name: step\nsteps: {{ s: {{ {keys} }} }}"),
        )
        .run("run step.yaml --json --settle 2m")
    }

    pub(crate) fn start_with(&self, args: &[&str]) -> Process {
        self.start_program(env!("CARGO_BIN_EXE_muster"), args)
    }

    pub(crate) fn start_program(&self, program: &str, args: &[&str]) -> Process {
        Process::of(self.command(program).args(args))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("MUSTER_CLUSTER_KEY", CLUSTER_KEY);
        command.envs(self.env.iter().cloned());
        command.envs(self.database.iter().map(|url| ("MUSTER_DATABASE", url)));
        command
    }

    /// Starts it at a terminal, where `keys` have been typed ahead. Gives the screen too.
    pub(crate) fn start_at_terminal(&self, words: &str, keys: &str) -> (Process, std::fs::File) {
        let rustix_openpty::Pty { controller, user } = rustix_openpty::openpty(None, None).unwrap();
        let (mut terminal, side) = (std::fs::File::from(controller), || {
            user.try_clone().unwrap()
        });
        terminal.write_all(keys.as_bytes()).unwrap();
        let mut command = self.command(env!("CARGO_BIN_EXE_muster"));
        command.args(words.split_whitespace()).env("TERM", "xterm");
        (
            Process(
                Some(
                    command
                        .stdin(side())
                        .stdout(side())
                        .stderr(side())
                        .spawn()
                        .unwrap(),
                ),
                None,
            ),
            terminal,
        )
    }

    /// The screen is the output's `stdout`.
    pub(crate) fn run_at_terminal(&self, words: &str, keys: &str) -> Output {
        let (process, mut terminal) = self.start_at_terminal(words, keys);
        let mut screen = Vec::new();
        // On Linux, a terminal whose other side has closed gives an error and not an end.
        let _ = terminal.read_to_end(&mut screen);
        Output {
            stdout: String::from_utf8(screen).unwrap(),
            ..process.finish()
        }
    }

    pub(crate) fn start(&self, words: &str) -> Process {
        self.start_with(&words.split_whitespace().collect::<Vec<_>>())
    }

    pub(crate) fn run(&self, words: &str) -> Output {
        self.start(words).finish()
    }

    pub(crate) fn run_as(&self, token: &str, words: &str) -> Output {
        let mut command = self.command(env!("CARGO_BIN_EXE_muster"));
        Process::of(
            command
                .args(words.split_whitespace())
                .env("MUSTER_TOKEN", token),
        )
        .finish()
    }

    pub(crate) fn serve(&self, flags: &str) -> Server {
        Server::of(self.start(&format!("serve --json --listen 127.0.0.1:0 {flags}")))
    }

    pub(crate) fn show(&self, id: &Value) -> Value {
        self.run(&format!("tasks show {} --json", id.as_str().unwrap()))
            .exits(0)
            .json()
    }

    /// The latest task, once `holds` for it.
    #[track_caller]
    pub(crate) fn task_once(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            self.run("tasks list --json")
                .json()
                .get(0)
                .map(|task| self.show(&task["id"]))
                .filter(&holds)
        })
    }

    /// The task's events of one type.
    pub(crate) fn events(&self, id: &Value, kind: &str) -> Vec<Value> {
        let all = self
            .run(&format!("ledger show {} --json", id.as_str().unwrap()))
            .exits(0)
            .json();
        all.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["event"]["type"] == kind)
            .cloned()
            .collect()
    }

    /// Makes a key with these words, and gives its token.
    pub(crate) fn key(&self, words: &str) -> String {
        self.run(&format!("keys create {words}"))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    /// Every file of the data directory, and the rows of any database, as text.
    pub(crate) fn stored(&self) -> String {
        let files = walkdir::WalkDir::new(self.folder.path().join(".muster")).into_iter();
        let bytes = files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
        let tables = [
            "settings", "chains", "records", "inbox", "webhooks", "marks", "tallies",
        ];
        let rows = |url| {
            tables.map(|table| {
                scratch_postgres::sql(
                    url,
                    &format!("SET bytea_output = escape; TABLE muster.{table}"),
                )
                .unwrap()
            })
        };
        String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
            + &self
                .database
                .as_deref()
                .map(rows)
                .unwrap_or_default()
                .concat()
    }

    pub(crate) fn token(&self) -> String {
        std::fs::read_to_string(self.folder.path().join(".muster/operator.token"))
            .unwrap()
            .trim()
            .to_owned()
    }
}

/// Whether this many of the task's children have a remote id.
pub(crate) fn acknowledged(count: usize) -> impl Fn(&Value) -> bool {
    move |task| {
        task["children"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|child| child["remoteTaskId"].is_string())
            .count()
            == count
    }
}

pub(crate) struct Server {
    pub url: String,
    pub process: Process,
}

impl Server {
    pub(crate) fn of(mut process: Process) -> Self {
        Self {
            url: process.first_line()["url"].as_str().unwrap().to_owned(),
            process,
        }
    }

    pub(crate) fn call(&self, method: &str, params: Value) -> Value {
        call(&format!("{}/a2a", self.url), method, params)
    }

    /// The HTTP status, and the call's result or else its error.
    pub(crate) fn call_as(&self, token: &str, method: &str, params: Value) -> (u16, Value) {
        let bearer = format!("Bearer {token}");
        let (status, body) = post(
            &format!("{}/a2a", self.url),
            &[("authorization", &bearer)],
            envelope(method, params),
        );
        (status, outcome(&body))
    }

    pub(crate) fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> (u16, String) {
        fetch(
            HTTP.request(method.parse().unwrap(), format!("{}{path}", self.url))
                .body(body),
            headers,
        )
        .unwrap()
    }

    pub(crate) fn get(&self, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
        fetch(HTTP.get(format!("{}{path}", self.url)), headers).unwrap()
    }
}

impl Server {
    /// What the operator API has at the path.
    #[track_caller]
    pub(crate) fn read(&self, token: &str, path: &str) -> Value {
        let (status, body) = self.get(
            &format!("/api/v1{path}"),
            &[("authorization", &format!("Bearer {token}"))],
        );
        assert_eq!(status, 200, "{body}");
        body.parse().unwrap()
    }

    /// The sum over all its labels.
    pub(crate) fn metric(&self, token: &str, name: &str) -> f64 {
        let text = self
            .get("/metrics", &[("authorization", &format!("Bearer {token}"))])
            .1;
        let lines = text
            .lines()
            .filter(|line| line.split([' ', '{']).next() == Some(name));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

/// Runs one of the tools that `tests/tools/install` installs, or that is on the `PATH`.
pub(crate) fn tool(
    folder: &std::path::Path,
    program: &str,
    args: &[&str],
    env: &[(&str, &str)],
) -> Output {
    let mut command = Command::new(program);
    command
        .args(args)
        .current_dir(folder)
        .envs(env.iter().copied());
    let output = Process::of(
        command
            .env("no_proxy", "127.0.0.1")
            .env("NO_PROXY", "127.0.0.1"),
    )
    .finish();
    println!("{}", output.stdout);
    output
}

fn fetch(
    request: reqwest::RequestBuilder,
    headers: &[(&str, &str)],
) -> reqwest::Result<(u16, String)> {
    RUNTIME.block_on(async {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let response = request.headers(headers.collect()).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
}

pub(crate) fn post(url: &str, headers: &[(&str, &str)], body: String) -> (u16, String) {
    try_post(url, headers, body).unwrap()
}

pub(crate) fn try_post(
    url: &str,
    headers: &[(&str, &str)],
    body: String,
) -> reqwest::Result<(u16, String)> {
    fetch(
        HTTP.post(url)
            .header("content-type", "application/json")
            .header("a2a-version", "1.0")
            .body(body),
        headers,
    )
}

pub(crate) fn envelope(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}

/// The call's result, or else its error.
pub(crate) fn call(url: &str, method: &str, params: Value) -> Value {
    outcome(&post(url, &[], envelope(method, params)).1)
}

fn outcome(body: &str) -> Value {
    let mut reply: Value = body.parse().unwrap();
    if reply.get("error").is_some() {
        reply["error"].take()
    } else {
        reply["result"].take()
    }
}

/// The parameters of `SendMessage`, for one data part.
pub(crate) fn message(id: &str, data: Value) -> Value {
    json!({"message": {"messageId": id, "role": "ROLE_USER", "parts": [{"data": data}]}})
}

pub(crate) fn without_waiting(mut params: Value) -> Value {
    params["configuration"] = json!({"returnImmediately": true});
    params
}
