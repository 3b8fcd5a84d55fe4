//! Every route, on every binding, against every kind of caller.

use crate::support::harness::*;
use crate::support::mock::{Mock, reply, task};
use a2a_client::{Bearer, Body, Client, Http};
use a2a_types::{Dialect, Method};
use futures::StreamExt;
use serde_json::{Value, json};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Nobody,
    Wrong,
    Expired,
    Revoked,
    Another,
    Owner,
    Operator,
    OperatorByRole,
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    ToAll,
    /// To all, with the status of a request that asks for nothing.
    AsAPage(u16),
    /// To no caller's token: each attempt has its own.
    ToItsChild,
    /// With the status that an operator gets for a request that changes nothing.
    ToOperators(u16),
    /// With the status that anyone with a token gets, who has nothing to approve.
    ToTokens(u16),
    /// See `a2a`.
    ByA2a,
}

const ROUTES: &[(&str, &str, Open)] = {
    use Open::*;
    &[
        ("GET", "/healthz", ToAll),
        ("GET", "/readyz", ToAll),
        ("GET", "/.well-known/agent-card.json", ToAll),
        ("GET", "/.well-known/jwks.json", ToAll),
        ("GET", "/plans/{name}/.well-known/agent-card.json", ToAll),
        ("POST", "/push/{task}/{child}/{attempt}", ToItsChild),
        ("A2A", "/a2a", ByA2a),
        ("A2A", "/plans/{name}/a2a", ByA2a),
        ("POST", "/lf.a2a.v1.A2AService/{method}", ByA2a),
        ("GET", "/console", ToAll),
        ("GET", "/console/", ToAll),
        ("GET", "/console/{file}", AsAPage(404)),
        ("POST", "/console/session", AsAPage(400)),
        ("DELETE", "/console/session", ToAll),
        ("GET", "/metrics", ToOperators(200)),
        ("GET", "/api/v1/routes", ToOperators(200)),
        ("GET", "/api/v1/openapi.json", ToOperators(200)),
        ("GET", "/api/v1/me", ToTokens(200)),
        ("GET", "/api/v1/overview", ToOperators(200)),
        ("GET", "/api/v1/agent-health", ToOperators(200)),
        ("POST", "/api/v1/card-checks", ToOperators(400)),
        ("POST", "/api/v1/conformance-checks", ToOperators(400)),
        ("POST", "/api/v1/plan-graphs", ToOperators(400)),
        ("POST", "/api/v1/plan-tests", ToOperators(400)),
        ("GET", "/api/v1/plan-schema", ToOperators(200)),
        ("GET", "/api/v1/tasks/{id}/outline", ToOperators(200)),
        ("GET", "/api/v1/tasks/{id}/children", ToOperators(200)),
        (
            "GET",
            "/api/v1/tasks/{id}/children/{number}",
            ToOperators(200),
        ),
        ("GET", "/api/v1/contexts", ToOperators(200)),
        ("GET", "/api/v1/contexts/turns", ToOperators(400)),
        ("POST", "/api/v1/contexts/erase", ToOperators(400)),
        ("GET", "/api/v1/usage", ToOperators(200)),
        ("GET", "/api/v1/ledger/backup", ToOperators(200)),
        ("GET", "/api/v1/agents", ToOperators(200)),
        ("POST", "/api/v1/agents", ToOperators(400)),
        ("GET", "/api/v1/agents/{name}", ToOperators(404)),
        ("DELETE", "/api/v1/agents/{name}", ToOperators(404)),
        ("POST", "/api/v1/agents/{name}/enable", ToOperators(404)),
        ("POST", "/api/v1/agents/{name}/disable", ToOperators(404)),
        ("POST", "/api/v1/agents/{name}/pause", ToOperators(404)),
        ("POST", "/api/v1/agents/{name}/resume", ToOperators(404)),
        ("GET", "/api/v1/agents/{name}/dependents", ToOperators(404)),
        ("POST", "/api/v1/agents/{name}/diff", ToOperators(404)),
        ("POST", "/api/v1/agents/{name}/approve", ToOperators(404)),
        ("POST", "/api/v1/agent-checks", ToOperators(200)),
        ("POST", "/mcp", ToTokens(406)),
        ("GET", "/api/v1/models", ToOperators(200)),
        ("POST", "/api/v1/models", ToOperators(400)),
        ("DELETE", "/api/v1/models/{name}", ToOperators(404)),
        ("GET", "/api/v1/tools", ToOperators(200)),
        ("POST", "/api/v1/tools", ToOperators(400)),
        ("DELETE", "/api/v1/tools/{name}", ToOperators(404)),
        ("GET", "/api/v1/plans", ToOperators(200)),
        ("POST", "/api/v1/plans", ToOperators(400)),
        ("POST", "/api/v1/plan-checks", ToOperators(400)),
        ("GET", "/api/v1/plans/{name}", ToOperators(404)),
        ("DELETE", "/api/v1/plans/{name}", ToOperators(404)),
        ("GET", "/api/v1/plans/{name}/graph", ToOperators(404)),
        ("POST", "/api/v1/apply", ToOperators(200)),
        ("GET", "/api/v1/keys", ToOperators(200)),
        ("POST", "/api/v1/keys", ToOperators(400)),
        ("POST", "/api/v1/keys/{name}/revoke", ToOperators(404)),
        ("GET", "/api/v1/public-keys", ToOperators(200)),
        ("GET", "/api/v1/tasks", ToOperators(200)),
        ("POST", "/api/v1/tasks", ToOperators(400)),
        ("GET", "/api/v1/tasks/{id}", ToOperators(200)),
        ("POST", "/api/v1/tasks/{id}/pause", ToOperators(409)),
        ("POST", "/api/v1/tasks/{id}/resume", ToOperators(409)),
        ("POST", "/api/v1/tasks/{id}/cancel", ToOperators(200)),
        ("POST", "/api/v1/tasks/{id}/resolve", ToOperators(400)),
        ("POST", "/api/v1/tasks/{id}/reply", ToOperators(400)),
        ("POST", "/api/v1/tasks/{id}/redrive", ToOperators(200)),
        ("GET", "/api/v1/tasks/{id}/watch", ToOperators(200)),
        ("GET", "/api/v1/ledger/tasks/{id}", ToOperators(200)),
        ("GET", "/api/v1/ledger/registry", ToOperators(200)),
        ("GET", "/api/v1/ledger/export", ToOperators(200)),
        ("GET", "/api/v1/ledger/export/{id}", ToOperators(200)),
        ("GET", "/api/v1/ledger/verify", ToOperators(200)),
        ("GET", "/api/v1/ledger/seal", ToOperators(200)),
        ("POST", "/api/v1/ledger/seal-checks", ToOperators(400)),
        ("GET", "/api/v1/approvals", ToTokens(200)),
        ("GET", "/api/v1/approvals/{id}", ToTokens(404)),
        ("POST", "/api/v1/approvals/{id}/approve", ToTokens(404)),
        ("POST", "/api/v1/approvals/{id}/deny", ToTokens(404)),
        ("POST", "/api/v1/ledger/tasks/{id}/erase", ToOperators(200)),
    ]
};

struct Rig {
    muster: Muster,
    server: Server,
    callers: Vec<(Who, Option<String>)>,
    owner: String,
    hook: String,
}

impl Rig {
    fn new() -> Self {
        let muster = Muster::new();
        let asking = Mock::polled(|call| {
            reply(
                call,
                task(
                    "t",
                    if call.method == "CancelTask" {
                        "CANCELED"
                    } else {
                        "INPUT_REQUIRED"
                    },
                ),
            )
        });
        muster.add_agent("a", &asking.url);
        muster.add_plan("p", "steps: { s: { agent: a, expect: any } }");
        let server = muster
            .serve("--allow-protocol 0.3 --allow-webhook 127.0.0.1 --public-url http://localhost");
        let callers = vec![
            (Who::Nobody, None),
            (Who::Wrong, Some(format!("mst_{}", "0".repeat(64)))),
            (Who::Wrong, Some("no.such.token".into())),
            (
                Who::Expired,
                Some(muster.key("expired --role operator --expires 5s")),
            ),
            (Who::Revoked, Some(muster.key("revoked --role operator"))),
            (Who::Another, Some(muster.key("another --role other"))),
            (Who::Owner, Some(muster.key("owner"))),
            (Who::Operator, Some(muster.token())),
            (Who::OperatorByRole, Some(muster.key("ops --role operator"))),
        ];
        muster.run("keys revoke revoked").exits(0);
        until(|| muster.run("keys list --json").json()[1]["state"] == "expired");
        let hook = host(|_| axum::Router::new().fallback(async || ()));
        Self {
            owner: callers[6].1.clone().unwrap(),
            muster,
            server,
            callers,
            hook,
        }
    }

    /// A task of the owner's that waits for a reply, with a webhook.
    fn task(&self) -> Value {
        let mut params = message(&uuid::Uuid::new_v4().to_string(), json!({}));
        params["configuration"] =
            json!({"taskPushNotificationConfig": {"id": "hook", "url": self.hook}});
        self.server.call_as(&self.owner, "SendMessage", params).1["task"].take()
    }

    /// The status, and the body or the first event.
    fn ask(
        &self,
        client: &Client,
        token: &Option<String>,
        method: Method,
        task: &Value,
    ) -> (u16, String) {
        let (id, mut reply) = (
            &task["id"],
            without_waiting(message(&uuid::Uuid::new_v4().to_string(), json!({}))),
        );
        reply["message"]["taskId"] = id.clone();
        let params = match method {
            Method::SendMessage | Method::SendStreamingMessage => reply,
            Method::GetTask | Method::CancelTask | Method::SubscribeToTask => json!({"id": id}),
            Method::ListTasks => json!({"contextId": task["contextId"]}),
            Method::GetExtendedAgentCard => json!({}),
            Method::CreateTaskPushNotificationConfig => json!({"taskId": id, "url": self.hook}),
            Method::ListTaskPushNotificationConfigs => json!({"taskId": id}),
            _ => json!({"taskId": id, "id": "hook"}),
        };
        let client = token
            .iter()
            .filter_map(|token| Bearer::new(token))
            .fold(client.clone(), Client::with_bearer);
        RUNTIME.block_on(async {
            let reply = client.exchange(method, &params).await.unwrap();
            let body = match reply.body {
                Body::Whole(body) => body,
                Body::Stream(mut frames) => frames.next().await.unwrap().unwrap().data,
            };
            (reply.status.as_u16(), String::from_utf8(body).unwrap())
        })
    }

    fn a2a(&self, path: &str, dialect: Dialect, tenant: Option<&str>) {
        let endpoint = format!("{}{path}", self.server.url).parse().unwrap();
        let client = Client::speaking(dialect, &Http::default(), endpoint)
            .unwrap()
            .with_tenant(tenant.map(Into::into));
        let nothing = uuid::Uuid::new_v4().to_string();
        for method in Method::all()
            .filter(|method| dialect != Dialect::JsonRpcV03 || method.name_in_v03().is_some())
        {
            let mut task = self.task();
            for (who, token) in &self.callers {
                let (status, said) = self.ask(&client, token, method, &task);
                let (id, case) = (
                    task["id"].as_str().unwrap(),
                    format!("{who:?}, {method}, {dialect:?} at {path}: {said}"),
                );
                match who {
                    Who::Nobody | Who::Wrong | Who::Expired | Who::Revoked => {
                        assert_eq!(status, 401, "{case}")
                    }
                    Who::Another if method != Method::GetExtendedAgentCard => {
                        let absent = self.ask(
                            &client,
                            token,
                            method,
                            &json!({"id": nothing, "contextId": nothing}),
                        );
                        assert_eq!((status, said.replace(id, &nothing)), absent, "{case}");
                        assert!(
                            said.contains("there is no task") || method == Method::ListTasks,
                            "{case}"
                        );
                    }
                    _ => {
                        let names_it = said.contains(id)
                            || !method.name().contains("Task")
                            || method.name().starts_with("Delete");
                        assert!(
                            status == 200 && names_it && !said.contains("\"error\""),
                            "{case}"
                        );
                        task = self.task();
                    }
                }
            }
        }
    }
}

#[test]
fn every_route_on_every_binding_answers_each_kind_of_caller_as_the_table_says() {
    let rig = Rig::new();
    let listed: Value = rig
        .server
        .get(
            "/api/v1/routes",
            &[("authorization", &format!("Bearer {}", rig.muster.token()))],
        )
        .1
        .parse()
        .unwrap();
    let listed = listed.as_array().unwrap().iter().map(|route| {
        (
            route["method"].as_str().unwrap(),
            route["path"].as_str().unwrap(),
        )
    });
    assert_eq!(
        listed.collect::<BTreeSet<_>>(),
        ROUTES
            .iter()
            .map(|(method, path, _)| (*method, *path))
            .collect()
    );

    let id = rig.task()["id"].take();
    rig.muster
        .run(&format!(
            "tasks cancel {} --settle 2m",
            id.as_str().unwrap()
        ))
        .exits(0);
    for (method, path, open) in ROUTES.iter().filter(|route| route.2 != Open::ByA2a) {
        let name = if *open == Open::ToAll { "p" } else { "absent" };
        let path = path
            .replace("{name}", name)
            .replace("{child}/{attempt}", "0/1")
            .replace("{task}", "{id}");
        let path = path
            .replace("{number}", "0")
            .replace("approvals/{id}", "approvals/{id}.a0")
            .replace("{id}", id.as_str().unwrap());
        for (who, token) in &rig.callers {
            let expected = match (open, who) {
                (Open::ToAll, _) => 200,
                (Open::AsAPage(status), _) => *status,

                (Open::ToOperators(status), Who::Operator | Who::OperatorByRole) => *status,
                (Open::ToOperators(_), Who::Another | Who::Owner) => 403,
                (
                    Open::ToTokens(status),
                    Who::Another | Who::Owner | Who::Operator | Who::OperatorByRole,
                ) => *status,
                _ => 401,
            };
            let bearer = token.as_ref().map(|token| format!("Bearer {token}"));
            let headers: Vec<_> = bearer
                .iter()
                .map(|bearer| ("authorization", bearer.as_str()))
                .collect();
            let (status, said) = rig.server.request(
                method,
                &path,
                &headers,
                if *method == "POST" { "{}" } else { "" }.into(),
            );
            assert_eq!(status, expected, "{who:?}, {method} {path}: {said}");
        }
    }
    for path in ["/a2a", "/plans/p/a2a"] {
        [Dialect::JsonRpc, Dialect::HttpJson, Dialect::JsonRpcV03]
            .into_iter()
            .for_each(|dialect| rig.a2a(path, dialect, None));
    }
    [None, Some("p")]
        .into_iter()
        .for_each(|tenant| rig.a2a("", Dialect::Grpc, tenant));
}

#[test]
fn no_route_is_added_behind_the_back_of_the_list() {
    let folders =
        ["coordinator/src", "coordinator/server/src"].map(|folder| repository().join(folder));
    for file in folders
        .into_iter()
        .flat_map(walkdir::WalkDir::new)
        .map(Result::unwrap)
    {
        let text = std::fs::read_to_string(file.path()).unwrap_or_default();
        let adds_one = [
            ".route(",
            "_service(",
            "Router::new",
            "router.merge(",
            "router.nest(",
        ]
        .iter()
        .any(|words| text.contains(words));
        assert_eq!(
            adds_one,
            file.path().ends_with("front/routes.rs"),
            "{file:?}"
        );
    }
}
