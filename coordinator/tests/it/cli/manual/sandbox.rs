//! A shell in a folder of its own, where each address that the manual makes up is a server on loopback.

use crate::support::chat::{Chat, data_in, said};
use crate::support::harness::*;
use crate::support::mock::{self, Mock};
use agent_card::SigningKey;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use std::path::Path;

const DATABASE: &str = "postgres://muster@db.example/muster";
const SECRET: &str = "sixteen-characters-or-more";
/// Variables and functions outlast a command, as they do at a prompt.
const KEEP: &str = "status=$?; { export -p; declare -f; } > .shell; exit $status";
const RESUME: &str = "source .shell; set -ao pipefail;";

pub(super) struct Stage {
    pub muster: Muster,
    stock: Mock,
    model: Chat,
    /// What the manual says, and what stands for it here. The first that fits is taken.
    stand_ins: Vec<(String, String)>,
    samples: Vec<Process>,
    server: Option<Process>,
    search: Option<(Muster, Server)>,
}

fn scripted_model(request: &Value, _: usize) -> Response {
    let steps = json!({"each": {"agent": "metrics", "send": {"company": "Micron", "year": 2023}}});
    said(
        match request
            .to_string()
            .contains("catalogue")
            .then(|| data_in(request))
        {
            None if request.to_string().contains("passages") => {
                let passage = &data_in(request)["passages"][0];
                json!({"answer": "See this.", "citations": [{"id": passage["id"], "quote": passage["text"]}]})
            }
            None => json!({"positive": true}),
            Some(briefing) if briefing["progress"] == json!([]) => {
                json!({"next": "plan", "plan": {"steps": steps}})
            }
            Some(_) => json!({"next": "answer", "text": "It is done."}),
        },
    )
}

impl Stage {
    pub(super) fn new() -> Self {
        let (mut muster, stock, model) = (
            Muster::on(None),
            Mock::answering(),
            Chat::new(scripted_model),
        );
        let example = "examples/carbon-intensity";
        for path in [
            "examples",
            "LICENSE",
            &format!("{example}/portfolio.json"),
            &format!("{example}/schemas"),
        ] {
            let link = muster
                .folder
                .path()
                .join(Path::new(path).file_name().unwrap());
            std::os::unix::fs::symlink(repository().join(path), link).unwrap();
        }
        let programs = Path::new(env!("CARGO_BIN_EXE_muster")).parent().unwrap();
        muster.env.push((
            "PATH",
            format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()),
        ));
        muster.env.push(("CURL_HOME", ".".into()));
        muster.env.extend(
            ["STOCK_TOKEN", "OPENAI_API_KEY", "API_TOKEN"].map(|name| (name, SECRET.into())),
        );
        muster
            .write(".curlrc", "fail-with-body")
            .write(".shell", "")
            .write("secret", SECRET)
            .write("muster.toml", "");

        let agents = ["stock.example", "stock.staging.example", "login.example"]
            .map(|host| format!("https://{host}"));
        let ports = ["127.0.0.1:8000", "127.0.0.1:2024", "localhost:4318"]
            .map(|place| format!("http://{place}"));
        let models = ["https://api.openai.com/v1", "http://127.0.0.1:8080/v1"]
            .map(|url| (url.into(), model.url.clone()));
        let words = [
            (
                "/run/secrets/stock",
                &*muster.folder.path().join("secret").to_string_lossy(),
            ),
            ("/var/lib/muster-new", "new"),
            ("--listen 0.0.0.0:7420", ""),
            ("=…", &format!("={SECRET}")),
        ]
        .map(|(said, here)| (said.to_owned(), here.to_owned()));
        let stand_ins = agents
            .into_iter()
            .chain(ports)
            .map(|url| (url, stock.url.clone()))
            .chain(models)
            .chain(words);
        let mut stage = Self {
            stand_ins: stand_ins.collect(),
            muster,
            stock,
            model,
            samples: Vec::new(),
            server: None,
            search: None,
        };
        stage.serve("muster samples --register");
        stage
    }

    pub(super) fn localised(&self, text: &str) -> String {
        self.stand_ins
            .iter()
            .fold(text.to_owned(), |text, (said, here)| {
                text.replace(said, here)
            })
    }

    fn stand_in(&mut self, said: &str, here: impl Into<String>) {
        self.stand_ins.insert(0, (said.into(), here.into()));
    }

    fn script(&mut self, command: &str) -> String {
        self.provide_for(command);
        let command = self.localised(command);
        assert!(
            !command
                .replace("https://muster.example", "")
                .contains(".example"),
            "nothing stands in for {command}"
        );
        command
    }

    pub(super) fn run(&mut self, command: &str) -> Output {
        let script = format!("{RESUME} {}\n{KEEP}", self.script(command));
        // It ends the shell's children too, which would keep the pipes open.
        self.muster
            .start_program("timeout", &["--signal=KILL", "300", "bash", "-c", &script])
            .finish()
    }

    /// Starts it on a free port, which stands for its usual one from then on.
    pub(super) fn serve(&mut self, command: &str) {
        // A data directory has one server at a time.
        self.server = None;
        let file = format!("server-{}.out", self.stand_ins.len());
        let script = format!(
            "{RESUME} exec env {} --json --listen 127.0.0.1:0 > {file}",
            self.script(command)
        );
        let process = self.muster.start_program("bash", &["-c", &script]);
        let said: Value = eventually(|| {
            let text = std::fs::read_to_string(self.muster.folder.path().join(&file)).ok()?;
            text.lines()
                .filter(|line| line.starts_with('{'))
                .find_map(|line| line.parse().ok())
        });
        match (said["url"].as_str(), said["text"].as_str()) {
            (Some(url), _) => self.stand_in("http://127.0.0.1:7420", url),
            (None, url) => self.stand_in(
                "http://127.0.0.1:7421",
                url.unwrap().trim_end_matches("/text"),
            ),
        }
        if command.contains("muster samples") {
            self.samples.push(process);
        } else {
            self.server = Some(process);
        }
    }

    fn has(&self, path: &str) -> bool {
        self.muster.folder.path().join(path).exists()
    }

    fn must(&self, words: &str) -> Output {
        self.muster.run(words).exits(0)
    }

    /// Sets up whatever a command or a plan names and does not make itself.
    pub(super) fn provide_for(&mut self, text: &str) {
        let names = |words: &[&str]| words.iter().any(|word| text.contains(word));
        if names(&["starter", "lengths"]) && !names(&["muster init"]) && !self.has("starter") {
            self.must("init starter");
            self.must("plans add starter/plan.yaml");
        }
        if names(&["maker-checker"]) {
            self.must("plans add examples/maker-checker.yaml");
        }
        if names(&["fast"]) && !names(&["models add"]) {
            ["fast", "local"]
                .iter()
                .for_each(|name| self.model.add_to(&self.muster, name));
        }
        if names(&["search"]) {
            self.provide_search(!names(&["tools add"]));
        }
        if names(&["node server.js"]) {
            self.stand_in(
                "node server.js",
                peers::Sdk::JavaScript.tools_command().unwrap().join(" "),
            );
        }
        if names(&["stock", "apply conf"]) {
            self.provide_stock(text);
        }
        if names(&["keys revoke reports"]) {
            self.muster.key("reports");
        }
        if names(&["chain.pem"]) {
            crate::server::tls::certify("own", [&self.muster; 2]);
            self.stand_in("chain.pem --tls-key key.pem", "own.pem --tls-key own.key");
        }
        if names(&[DATABASE]) {
            self.stand_in(DATABASE, scratch_postgres::SHARED.database());
        }
        if names(&["api() {"]) {
            self.serve("muster serve");
        }
        if names(&["all.jsonl"]) {
            self.muster
                .write("all.jsonl", self.must("ledger export").stdout);
        }
        if names(&["restore monday.db"]) {
            self.must("ledger backup monday.db");
            self.run(
                "muster keys public && mkdir safe && cp .muster/{signing.key,operator.token} safe",
            )
            .exits(0);
        }
        if names(&[" erase "]) && !names(&["--yes"]) {
            self.stand_in(" erase ", " erase --yes ");
        }
        if names(&["MUSTER_TOKEN=mst_…"]) {
            self.stand_in(
                "mst_…",
                self.muster.key("officer --role compliance-officer"),
            );
        }
        if text.split(' ').any(|word| word == "ID") {
            let id = self.provide_id(text);
            self.stand_in(" ID", format!(" {}", id.as_str().unwrap()));
        }
    }

    /// Another coordinator, whose plans are the tools.
    fn provide_search(&mut self, is_registered: bool) {
        let other = Muster::on(None);
        ["find", "fetch"].iter().for_each(|name| {
            other.add_plan(name, "input: { type: object }\nsteps: { s: { value: 1 } }")
        });
        let server = other.serve("");
        self.stand_in("https://mcp.example", &server.url);
        self.muster.env.push(("SEARCH_TOKEN", other.token()));
        if is_registered {
            self.must(&format!(
                "tools add search --url {}/mcp --replace",
                server.url
            ));
        }
        self.search = Some((other, server));
    }

    fn provide_stock(&mut self, text: &str) {
        let mut card = mock::card(&self.stock.url, &json!({"version": "1.2.0"}));
        card["supportedInterfaces"][0]["protocolVersion"] =
            if text.contains("0.3") { "0.3" } else { "1.0" }.into();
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
            self.must("apply conf --env prod");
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

    /// A task in the state that the command is for, or else an approval or a context.
    fn provide_id(&mut self, command: &str) -> Value {
        let step = |keys: &str, exit| self.muster.run_step(keys).exits(exit).json()["id"].take();
        let is = |verb: &str| command.contains(&format!(" {verb} "));
        if is("approvals") {
            let pending = || self.must("approvals list --json").json()[0]["id"].clone();
            if pending().is_null() {
                step(
                    "agent: text, send: a, expect: any, approval: { role: compliance-officer }",
                    3,
                );
            }
            let (id, name) = (pending(), format!("approver{}", self.stand_ins.len()));
            let token = self
                .muster
                .key(&format!("{name} --role compliance-officer"));
            self.run(&format!(": ${{MUSTER_TOKEN:={token}}}")).exits(0);
            id
        } else if ["reply", "cancel", "pause", "resume"].into_iter().any(is) {
            self.muster
                .run("run examples/handoff.yaml --text charged --json")
                .exits(3)
                .json()["id"]
                .take()
        } else if is("resolve") {
            let agent = Mock::polled(|call| match call.nth {
                3 => StatusCode::BAD_GATEWAY.into_response(),
                _ => mock::reply(call, mock::done("t", json!(1))),
            });
            self.must(&format!("agents add shaky {} --replace", agent.url));
            step(
                "agent: shaky, for_each: [0, 1, 2, 3], concurrency: 1, expect: any, on_unknown: escalate",
                3,
            )
        } else {
            step("value: 1", 0)
        }
    }
}
