//! A shell in a temporary folder, in which the manual's commands can run as they are written.
//!
//! Before a command runs, [`Sandbox::provide_for`] creates whatever it takes for granted, such as
//! an agent or a task. Then [`Sandbox::substitute`] replaces what the manual makes up, such as
//! `https://stock.example` or `ID`, with the real thing. Every address becomes one on loopback.

use crate::support::chat::{MockModel, model_reply, prompt_data};
use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use agent_card::SigningKey;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::path::Path;

/// The database URL that the manual shows.
const DATABASE: &str = "postgres://muster@db.example/muster";
const SECRET: &str = "sixteen-characters-or-more";

/// Each command runs in a new shell. These two scripts go before and after it, so that variables
/// and functions outlast it, as they do at a prompt.
const RESTORE_SHELL: &str = "source .shell; set -ao pipefail;";
const SAVE_SHELL: &str = "status=$?; { export -p; declare -f; } > .shell; exit $status";

pub(super) struct Sandbox {
    pub muster: Muster,
    /// The mock behind every agent's address that the manual makes up.
    stock: Mock,
    model: MockModel,
    /// They are applied in order, so an earlier one wins over a later one for the same text.
    substitutions: Vec<Substitution>,
    /// The running `muster samples` processes.
    samples: Vec<Process>,
    /// The running `muster serve`, if there is one.
    server: Option<Process>,
    /// The second Muster that acts as the manual's MCP server, `search`, once it is needed.
    search: Option<(Muster, Server)>,
}

struct Substitution {
    /// The text that the manual shows.
    shown: String,
    actual: String,
}

/// Answers each kind of prompt in the manual: a goal's, the library plan's, and a plain step's.
fn scripted_model(request: &Value, _: usize) -> Response {
    let prompt = request.to_string();
    if prompt.contains("catalogue") {
        let is_first_round = prompt_data(request)["progress"] == json!([]);
        if is_first_round {
            let step = json!({"agent": "metrics", "send": {"company": "Micron", "year": 2023}});
            model_reply(json!({"next": "plan", "plan": {"steps": {"each": step}}}))
        } else {
            model_reply(json!({"next": "answer", "text": "It is done."}))
        }
    } else if prompt.contains("passages") {
        let passage = &prompt_data(request)["passages"][0];
        let citation = json!({"id": passage["id"], "quote": passage["text"]});
        model_reply(json!({"answer": "See this.", "citations": [citation]}))
    } else {
        model_reply(json!({"positive": true}))
    }
}

/// A Muster with the files and the environment that the manual's reader is taken to have.
fn readers_folder() -> Muster {
    let mut muster = Muster::with_database(None);
    for path in [
        "examples",
        "LICENSE",
        "examples/carbon-intensity/portfolio.json",
        "examples/carbon-intensity/schemas",
    ] {
        let link = muster.path(Path::new(path).file_name().unwrap());
        std::os::unix::fs::symlink(repository().join(path), link).unwrap();
    }
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_muster")).parent().unwrap();
    let inherited_path = std::env::var("PATH").unwrap();
    let path = format!("{}:{inherited_path}", binary_folder.display());
    muster.env.push(("PATH", path));
    // With this `.curlrc`, an HTTP error fails the command.
    muster.env.push(("CURL_HOME", ".".into()));
    muster.write(".curlrc", "fail-with-body");
    for name in ["STOCK_TOKEN", "OPENAI_API_KEY", "API_TOKEN"] {
        muster.env.push((name, SECRET.into()));
    }
    muster
        .write(".shell", "")
        .write("secret", SECRET)
        .write("muster.toml", "");
    muster
}

/// The substitutions that every sandbox starts with.
fn initial_substitutions(muster: &Muster, stock: &Mock, model: &MockModel) -> Vec<Substitution> {
    let secret_file = muster.path("secret").display().to_string();
    let pairs: [(&str, &str); _] = [
        ("https://stock.example", &stock.url),
        ("https://stock.staging.example", &stock.url),
        ("https://login.example", &stock.url),
        ("http://127.0.0.1:8000", &stock.url),
        ("http://127.0.0.1:2024", &stock.url),
        ("http://localhost:4318", &stock.url),
        ("https://api.openai.com/v1", &model.url),
        ("http://127.0.0.1:8080/v1", &model.url),
        ("https://chat.example", "https://localhost:3001"),
        ("/run/secrets/stock", &secret_file),
        ("/var/lib/muster-new", "new"),
        ("--listen 0.0.0.0:7420", ""),
        ("=…", &format!("={SECRET}")),
    ];
    let substitutions = pairs.map(|(shown, actual)| Substitution {
        shown: shown.into(),
        actual: actual.into(),
    });
    substitutions.into()
}

impl Sandbox {
    /// A new sandbox, with the sample agents running and registered.
    pub(super) fn new() -> Self {
        let muster = readers_folder();
        let stock = Mock::answering();
        let model = MockModel::new(scripted_model);
        let mut sandbox = Self {
            substitutions: initial_substitutions(&muster, &stock, &model),
            muster,
            stock,
            model,
            samples: Vec::new(),
            server: None,
            search: None,
        };
        sandbox.serve("muster samples --register");
        sandbox
    }

    /// Replaces what the manual makes up with what exists in this sandbox.
    pub(super) fn substitute(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for Substitution { shown, actual } in &self.substitutions {
            text = text.replace(shown, actual);
        }
        text
    }

    /// Adds a substitution, which wins over all the earlier ones.
    fn add_substitution(&mut self, shown: &str, actual: impl Into<String>) {
        let substitution = Substitution {
            shown: shown.into(),
            actual: actual.into(),
        };
        self.substitutions.insert(0, substitution);
    }

    /// Sets up what the command needs, and returns the command as it must run here.
    fn prepare(&mut self, command: &str) -> String {
        self.provide_for(command);
        let command = self.substitute(command);
        // No made-up host may be left, except the one that the manual gives as Muster's own.
        let others = command.replace("https://muster.example", "");
        assert!(
            !others.contains(".example"),
            "nothing stands in for {command}"
        );
        command
    }

    /// Runs a shell command from the manual to its end.
    pub(super) fn run(&mut self, command: &str) -> Output {
        let script = format!("{RESTORE_SHELL} {}\n{SAVE_SHELL}", self.prepare(command));
        // `timeout` kills the shell's children too, which would otherwise keep the pipes open.
        self.muster
            .start_program("timeout", &["--signal=KILL", "300", "bash", "-c", &script])
            .finish()
    }

    /// Starts a server from the manual on a free port, and waits until it is listening. From then
    /// on, its address replaces the default one that the manual shows.
    pub(super) fn serve(&mut self, command: &str) {
        // A data directory has one server at a time.
        self.server = None;
        // Each server adds a substitution, so their count makes the name unique.
        let stdout_file = format!("server-{}.out", self.substitutions.len());
        let script = format!(
            "{RESTORE_SHELL} exec env {} --json --listen 127.0.0.1:0 > {stdout_file}",
            self.prepare(command)
        );
        let process = self.muster.start_program("bash", &["-c", &script]);
        let addresses: Value = eventually(|| {
            let text = std::fs::read_to_string(self.muster.path(&stdout_file)).ok()?;
            text.lines()
                .filter(|line| line.starts_with('{'))
                .find_map(|line| line.parse().ok())
        });
        // A coordinator prints its `url`. The samples print each agent's URL under its name.
        if let Some(url) = addresses["url"].as_str() {
            self.add_substitution("http://127.0.0.1:7420", url);
        } else {
            let origin = addresses["text"]
                .as_str()
                .unwrap()
                .trim_end_matches("/text");
            self.add_substitution("http://127.0.0.1:7421", origin);
        }
        if command.contains("muster samples") {
            self.samples.push(process);
        } else {
            self.server = Some(process);
        }
    }

    /// Runs `muster` directly, with no shell and no substitutions, and asserts that it succeeds.
    fn run_ok(&self, command_line: &str) -> Output {
        self.muster.run(command_line).exits(0)
    }

    /// Sets up whatever a command or a plan names and does not make itself.
    pub(super) fn provide_for(&mut self, text: &str) {
        let needs_starter = text.contains("starter") || text.contains("lengths");
        let has_starter = self.muster.path("starter").exists();
        if needs_starter && !text.contains("muster init") && !has_starter {
            self.run_ok("init starter");
            self.run_ok("plans add starter/plan.yaml");
        }
        if text.contains("muster replay") && needs_starter {
            self.run_ok("run lengths --input starter/input.json");
        }
        let uses_schedule = text.contains("muster schedules") && !text.contains(" add ");
        if uses_schedule && self.muster.run("schedules show nightly").code != 0 {
            self.provide_for("lengths");
            self.run_ok(
                "schedules add nightly --plan lengths --every 1d --input starter/input.json",
            );
        }
        if text.contains("payable") && !self.muster.path("payable.yaml").exists() {
            self.provide_payable_plan();
        }
        if text.contains("maker-checker") {
            self.run_ok("plans add examples/maker-checker.yaml");
        }
        if text.contains("fast") && !text.contains("models add") {
            self.model.add_to(&self.muster, "fast");
            self.model.add_to(&self.muster, "local");
        }
        if text.contains("search") {
            let url = self.start_search_server();
            if !text.contains("tools add") {
                self.run_ok(&format!("tools add search --url {url}/mcp --replace"));
            }
        }
        if text.contains("node server.js") {
            let command = peers::Sdk::JavaScript.mcp_stdio_command().unwrap();
            self.add_substitution("node server.js", command.join(" "));
        }
        if text.contains("stock") || text.contains("apply conf") {
            self.provide_stock(text);
        }
        if let ["muster", group, "canary" | "promote", name, ..] =
            text.split(' ').collect::<Vec<_>>()[..]
        {
            self.provide_canary(group, name);
        }
        self.provide_history(text);
        if text.contains("keys revoke reports") {
            self.muster.create_key("reports");
        }
        if text.contains("chain.pem") {
            crate::server::tls::write_certificates("own", [&self.muster; 2]);
            self.add_substitution("chain.pem --tls-key key.pem", "own.pem --tls-key own.key");
        }
        if text.contains(DATABASE) {
            self.add_substitution(DATABASE, scratch_postgres::SHARED.create_database());
        }
        if text.contains("api() {") {
            self.serve("muster serve");
        }
        if text.contains("all.jsonl") {
            self.muster
                .write("all.jsonl", self.run_ok("ledger export").stdout);
        }
        if text.contains("restore monday.db") {
            self.run_ok("ledger backup monday.db");
            self.run(
                "muster keys public && mkdir safe && cp .muster/{signing.key,operator.token} safe",
            )
            .exits(0);
        }
        if text.contains(" erase ") && !text.contains("--yes") {
            self.add_substitution(" erase ", " erase --yes ");
        }
        if text.contains("MUSTER_TOKEN=mst_…") {
            let token = self.muster.create_key("officer --role compliance-officer");
            self.add_substitution("mst_…", token);
        }
        if text.contains(" corrected.json") {
            self.muster.write("corrected.json", r#"{"rows": [1, 2]}"#);
        }
        if text.split(' ').any(|word| word == "ID") {
            let id = self.provide_id(text);
            self.add_substitution(" ID", format!(" {}", id.as_str().unwrap()));
        }
    }

    /// Starts a canary of what the examples of `--help` name. `group` is the word after `muster`.
    fn provide_canary(&self, group: &str, name: &str) {
        let new_version = match name {
            "stock" => format!("stock {}", Mock::answering().url),
            "fast" => format!("fast --base-url {} --model next", self.model.url),
            "search" => self.substitute("search --url https://mcp.example/mcp --allow find"),
            "lengths" => {
                let plan = "name: lengths\nsteps: { s: { value: 1 } }";
                self.muster.write("next.yaml", plan);
                "next.yaml".to_owned()
            }
            _ => return,
        };
        self.run_ok(&format!("{group} add {new_version} --canary 10%"));
    }

    /// Gives the name that a `rollback` or a `plans diff` is about a second version, unless it has
    /// one that is present.
    fn provide_history(&mut self, text: &str) {
        if text.contains("plans diff lengths") || text.contains("plans rollback lengths") {
            let plan = std::fs::read_to_string(self.muster.path("starter/plan.yaml")).unwrap();
            self.muster
                .write("starter/second.yaml", format!("{plan}\ndeadline: 2h\n"));
            self.run_ok("plans add starter/second.yaml");
        }
        if text.contains("agents rollback stock") {
            let second = Mock::answering();
            self.run_ok(&format!("agents add stock {} --replace", second.url));
        }
    }

    /// Writes and stores the plan that the page on signals shows.
    fn provide_payable_plan(&self) {
        let page = std::fs::read_to_string(repository().join("docs/signals.md")).unwrap();
        let (_, plan) = super::blocks(&page).next().unwrap();
        self.muster
            .write("payable.yaml", plan)
            .write("payment.json", r#"{"amount": 40}"#);
        self.run_ok("plans add payable.yaml");
    }

    /// Sends the signal that a task of that plan waits for, if its input is `order.json`.
    pub(super) fn provide_payment(&self) {
        self.provide_payable_plan();
        self.muster.write("order.json", r#"{"order": "A-1042"}"#);
        self.run_ok("signals send payable payment --key A-1042 --input payment.json");
    }

    /// Starts a second Muster, whose plans are the tools `find` and `fetch`. Returns its origin.
    fn start_search_server(&mut self) -> String {
        let other = Muster::with_database(None);
        for name in ["find", "fetch"] {
            other.add_plan(name, "input: { type: object }\nsteps: { s: { value: 1 } }");
        }
        let server = other.serve("");
        let url = server.url.clone();
        self.add_substitution("https://mcp.example", &url);
        self.muster
            .env
            .push(("SEARCH_TOKEN", other.operator_token()));
        self.search = Some((other, server));
        url
    }

    /// Gives the `stock` agent the card, the files and the registration that `text` assumes.
    fn provide_stock(&mut self, text: &str) {
        let mut card = mock::card(&self.stock.url, &json!({"version": "1.2.0"}));
        let protocol = if text.contains("0.3") { "0.3" } else { "1.0" };
        card["supportedInterfaces"][0]["protocolVersion"] = protocol.into();
        let key = SigningKey::from_pem(&SigningKey::generate().unwrap()).unwrap();
        if text.contains("--trust-key") {
            let mut signed = agent_card::read(&card.to_string()).unwrap().card;
            signed.sign(&key).unwrap();
            card = json!(signed);
        }
        self.stock.change_card(card);
        self.muster
            .write("stock.jwks", json!({"keys": [key.public()]}).to_string());
        self.muster.write(
            "conf/agents/stock.yaml",
            format!("card: {}\nenv: {{ prod: {{}} }}", self.stock.url),
        );
        if text.contains("--locked") {
            self.run_ok("apply conf --env prod");
        } else if text.starts_with("muster agents") && !text.contains(" add ") {
            self.muster.add_agent("stock", &self.stock.url);
        }
        if text.contains("agents approve") {
            self.stock.change_card(json!({"version": "1.3.0"}));
            self.muster
                .run("agents diff stock")
                .stdout_has("has drifted");
        }
    }

    /// Makes what `ID` stands for in the command, and returns its id. That is an approval, or a
    /// task in the state that the command needs. For `contexts`, a task's id serves as well.
    fn provide_id(&mut self, command: &str) -> Value {
        let has_word = |word: &str| command.contains(&format!(" {word} "));
        if has_word("approvals") {
            self.provide_approval(command)
        } else if ["reply", "cancel", "pause", "resume"]
            .into_iter()
            .any(has_word)
        {
            // This task stops to ask a question.
            let output = self
                .muster
                .run("run examples/handoff.yaml --text charged --json");
            output.exits(3).json()["id"].take()
        } else if has_word("results") || command.contains("examples/batch") {
            let batch = "run examples/batch/plan.yaml --input examples/batch/suppliers.csv --json";
            self.muster.run(batch).exits(4).json()["id"].take()
        } else if has_word("resolve") {
            self.provide_task_in_doubt()
        } else {
            self.muster.run_step("value: 1").exits(0).json()["id"].take()
        }
    }

    /// Returns the id of a pending approval. Unless the shell or the command has a token already,
    /// the shell gets that of someone who may decide the approval.
    fn provide_approval(&mut self, command: &str) -> Value {
        let first_pending = || self.run_ok("approvals list --json").json()[0]["id"].clone();
        if first_pending().is_null() {
            let step = "agent: text, send: a, expect: any, approval: { role: compliance-officer }";
            self.muster.run_step(step).exits(3).json();
        }
        let id = first_pending();
        if command.starts_with("MUSTER_TOKEN=") {
            return id;
        }
        let unique_name = format!("approver{}", self.substitutions.len());
        let token = self
            .muster
            .create_key(&format!("{unique_name} --role compliance-officer"));
        self.run(&format!(": ${{MUSTER_TOKEN:={token}}}")).exits(0);
        id
    }

    /// Returns the id of a task whose child 3 is in doubt, and waits for an operator.
    fn provide_task_in_doubt(&self) -> Value {
        let agent = Mock::polled(|call| match call.nth {
            3 => StatusCode::BAD_GATEWAY.into_response(),
            _ => mock::reply(call, mock::completed_task("t", json!(1))),
        });
        self.run_ok(&format!("agents add shaky {} --replace", agent.url));
        let step = "agent: shaky, for_each: [0, 1, 2, 3], concurrency: 1, expect: any, \
                    on_unknown: escalate";
        self.muster.run_step(step).exits(3).json()["id"].take()
    }
}
