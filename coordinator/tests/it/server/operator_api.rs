//! The operator API, and its OpenAPI document.

use crate::support::harness::*;

use serde_json::{Value, json};
use std::collections::BTreeSet;

/// These start a process or work on files, and so have no route.
const LOCAL: [&str; 7] = [
    "init",
    "completions",
    "serve",
    "demo",
    "samples",
    "ledger restore",
    "ledger move",
];

const COMMANDS: &str = "run POST /tasks; apply POST /apply; usage GET /usage; conformance POST /conformance-checks;
    card check POST /card-checks;
    models add POST /models; models list GET /models; models remove DELETE /models/{name};
    tools add POST /tools; tools list GET /tools; tools remove DELETE /tools/{name};
    agents add POST /agents; agents list GET /agents; agents show GET /agents/{name}; agents remove DELETE /agents/{name};
    agents enable POST /agents/{name}/enable; agents disable POST /agents/{name}/disable; agents check POST /agent-checks;
    agents pause POST /agents/{name}/pause; agents resume POST /agents/{name}/resume;
    tasks pause POST /tasks/{id}/pause; tasks resume POST /tasks/{id}/resume;
    agents diff POST /agents/{name}/diff; agents approve POST /agents/{name}/approve;
    plans add POST /plans; plans list GET /plans; plans show GET /plans/{name}; plans remove DELETE /plans/{name};
    plans check POST /plan-checks; plans graph POST /plan-graphs; plans test POST /plan-tests; plans schema GET /plan-schema;
    tasks list GET /tasks; tasks show GET /tasks/{id}; tasks watch GET /tasks/{id}/watch; tasks cancel POST /tasks/{id}/cancel;
    tasks reply POST /tasks/{id}/reply; tasks resolve POST /tasks/{id}/resolve; tasks redrive POST /tasks/{id}/redrive;
    approvals list GET /approvals; approvals show GET /approvals/{id}; approvals approve POST /approvals/{id}/approve;
    approvals deny POST /approvals/{id}/deny;
    contexts list GET /contexts; contexts show GET /contexts/turns; contexts erase POST /contexts/erase;
    keys create POST /keys; keys list GET /keys; keys revoke POST /keys/{name}/revoke; keys public GET /public-keys;
    ledger show GET /ledger/tasks/{id}; ledger verify GET /ledger/verify; ledger export GET /ledger/export;
    ledger seal GET /ledger/seal; ledger erase POST /ledger/tasks/{id}/erase; ledger backup GET /ledger/backup";

fn commands(muster: &Muster, above: &str) -> Vec<String> {
    let help = muster.run(&format!("{above} --help")).exits(0).stdout;
    let Some((_, listed)) = help.split_once("Commands:\n") else {
        return vec![above.trim().to_owned()];
    };
    let lines = listed
        .lines()
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    let names = lines
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    names
        .flat_map(|name| commands(muster, &format!("{above} {name}")))
        .collect()
}

#[test]
fn every_command_has_a_route_and_every_route_is_in_the_document() {
    let muster = Muster::new();
    let server = muster.serve("");
    let document = server.read(&muster.token(), "/openapi.json");
    let mut covered = BTreeSet::from(LOCAL);
    for entry in COMMANDS.split(';') {
        let [path, method, command] = entry.trim().rsplitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{entry}")
        };
        assert!(
            document["paths"][format!("/api/v1{path}")][method.to_lowercase()].is_object(),
            "{entry}"
        );
        covered.insert(command);
    }
    assert_eq!(
        commands(&muster, "")
            .iter()
            .map(String::as_str)
            .collect::<BTreeSet<_>>(),
        covered
    );
    for route in server.read(&muster.token(), "/routes").as_array().unwrap() {
        let (path, method) = (
            route["path"].as_str().unwrap(),
            route["method"].as_str().unwrap().to_lowercase(),
        );
        assert_eq!(
            document["paths"][path][method]["responses"]["200"].is_object(),
            path.starts_with("/api/"),
            "{route}"
        );
    }
}

#[test]
fn the_overview_leads_to_the_child_and_to_the_field_at_fault() {
    let (muster, _) = Muster::with_samples();
    let keys = "agent: chaos, for_each: [{}, { mode: invalid }, { mode: ask, value: Which? }], require: any";
    muster.add_plan(
        "p",
        &format!("steps: {{ s: {{ {keys}, expect: {{ type: object, properties: {{ ok: {{ type: boolean }} }} }} }} }}"),
    );
    let server = muster.serve("");
    let (read, id) = (
        |path: &str| server.read(&muster.token(), path),
        muster.run("run p --json").json()["id"].take(),
    );
    let at = format!("/tasks/{}", id.as_str().unwrap());
    until(|| {
        read(&format!("{at}/outline"))["steps"]["s"]["children"]
            == json!({"accepted": 1, "asking": 1, "invalid": 1})
    });

    let bearer = format!("Bearer {}", muster.token());
    assert_eq!(
        server
            .request(
                "POST",
                "/api/v1/agent-checks",
                &[("authorization", &bearer)],
                " []".into()
            )
            .0,
        400
    );
    let questions = read("/overview")["needs"]["question"].take();
    let case = &questions["tasks"][0];
    assert_eq!(
        json!([
            questions["total"],
            case["task"]["id"],
            case["child"]["label"],
            case["child"]["why"]
        ]),
        json!([1, id, "s[2]", "Which?"])
    );
    let numbers = |query: &str| {
        column(
            &read(&format!("{at}/children?{query}"))["children"],
            "number",
        )
    };
    let found = [
        "",
        "offset=1&limit=1",
        "state=accepted",
        "find=INVALID",
        "step=other",
    ]
    .map(numbers);
    assert_eq!(json!(found), json!([[2, 1, 0], [1], [0], [1], []]));
    let exchange = read(&format!("{at}/children/1"))["exchanges"][0].take();
    assert_eq!(
        (&exchange["sent"][0]["data"], &exchange["flaw"]["pointer"]),
        (&json!({"mode": "invalid"}), &json!("/ok"))
    );
}

#[test]
#[ignore = "needs schemathesis: run coordinator/tests/tools/install, then add `-- --include-ignored`"]
fn schemathesis_finds_nothing() {
    let (mut muster, samples) = Muster::with_samples();
    // The hooks point every generated address at a sample agent. Any that they missed would end at that server too.
    muster.env.push(("ALL_PROXY", samples.clone()));
    muster.env.push(("NO_PROXY", "127.0.0.1".into()));
    muster.add_plan(
        "chaos",
        "steps: { s: { agent: chaos, expect: { type: object, required: [absent] }, approval: { role: boss } } }",
    );
    let plan = "{ name: other, steps: { s: { agent: chaos, expect: any } } }";
    let server = muster.serve("");
    let held = |id: &str| server.call("SendMessage", message(id, json!({})))["task"]["id"].take();
    let (ended, open) = (held("ended"), held("open"));
    muster.run_as(
        &muster.key("boss --role boss"),
        &format!("approvals approve {}.a0", ended.as_str().unwrap()),
    );
    until(|| muster.show(&ended)["report"]["settled"] == true);

    let tools = repository().join("coordinator/tests/tools");
    let path = |name: &str| tools.join(name).to_str().unwrap().to_owned();
    let known: Value = json!({"agent": format!("{samples}/text"), "plan": plan, "name": "chaos", "task": ended, "approval": format!("{}.a0", open.as_str().unwrap())});
    let (config, document) = (
        path("schemathesis.toml"),
        format!("{}/api/v1/openapi.json", server.url),
    );
    let bearer = format!("Authorization: Bearer {}", muster.token());
    let env = [
        ("SCHEMATHESIS_HOOKS", path("hooks.py")),
        ("KNOWN", known.to_string()),
    ];
    let env = env.each_ref().map(|(name, value)| (*name, value.as_str()));
    let args = [
        "--config-file",
        &config,
        "run",
        &document,
        "--header",
        &bearer,
    ];
    let said = tool(
        muster.folder.path(),
        &path(".venv/bin/schemathesis"),
        &args,
        &env,
    )
    .exits(0)
    .stdout;
    assert!(
        !said.contains("- GET /api/v1/tasks/{id}/outline"),
        "no request named a real task"
    );
    muster.run("ledger verify").exits(0);
}

#[test]
fn a_binding_is_spelt_as_on_the_command_line_or_as_on_a_card() {
    let (muster, agent) = (Muster::new(), crate::support::mock::Mock::answering());
    let (server, bearer) = (muster.serve(""), format!("Bearer {}", muster.token()));
    for (binding, status) in [("jsonrpc", 200), ("JSONRPC", 200), ("grpc", 422)] {
        let body =
            json!({"name": "a", "card": {"url": agent.url}, "binding": binding, "replace": true});
        let reply = server.request(
            "POST",
            "/api/v1/agents",
            &[("authorization", &bearer)],
            body.to_string(),
        );
        assert_eq!(reply.0, status, "{reply:?}");
    }
}
