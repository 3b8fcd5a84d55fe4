//! The operator API. The command line and the console have no other way in, with or without a server.

use super::routes::Routes;
use super::wire::{Asked, Backup, Lines, Named, Sent, json, lines};
use super::{Front, intake, openapi, session};
use crate::service::{
    CheckCard, CheckConformance, ErrorCode, Graph, Period, PlanChoice, Principal, Progress,
    ReplyRequest, Resolve, ServiceError, Submission, Submitted, TaskView, TestPlan, TrailEntry,
};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Extension, Json};
use futures::StreamExt;
use muster_base::{AgentName, CalleeKind, Caller, PlanName, Role, TaskId, json_schemas};
use muster_core::machine::{ApprovalId, ChildNo};
use muster_core::plan::Source;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

type Api = State<Arc<Front>>;
type Who = Extension<Principal>;
type Reply<T> = Result<Json<T>, ServiceError>;

const GET: Method = Method::GET;
const POST: Method = Method::POST;
const DELETE: Method = Method::DELETE;

pub(super) fn routes(front: &Arc<Front>) -> Routes {
    let nothing = async || ErrorCode::NotFound.because("the operator API has no such route");
    let for_operators = [
        agents(),
        providers(),
        plans(),
        tasks(),
        accounts(),
        ledger(),
    ]
    .into_iter()
    .fold(itself(), Routes::merge);
    for_operators
        .wrap(|router| {
            router
                .fallback(nothing)
                .layer(middleware::from_fn(require_operator))
        })
        .merge(for_any_token())
        .wrap(|router| {
            router.layer(middleware::from_fn_with_state(
                Arc::clone(front),
                require_token,
            ))
        })
}

/// It names agents and plans, and so takes a token: an operator's, or one with the role for it.
pub(super) fn metrics(front: &Arc<Front>) -> Routes {
    let scrape = async |api: Api, who: Who| {
        who.check_may_read_metrics()?;
        api.service.monitoring().metrics().await.map(|text| {
            (
                [(CONTENT_TYPE, muster_engine::telemetry::CONTENT_TYPE)],
                text,
            )
        })
    };
    let gate = middleware::from_fn_with_state(Arc::clone(front), require_token);
    Routes::default()
        .get("/metrics", scrape)
        .wrap(|router| router.route_layer(gate))
}

fn itself() -> Routes {
    let all = |api: &Api| api.routes.get().cloned().unwrap_or_default();
    Routes::default()
        .operation(
            GET,
            "/openapi.json",
            "This document",
            async move |api: Api| Json(openapi::document(&all(&api))),
        )
        .operation(
            GET,
            "/routes",
            "Every route of the server",
            async move |api: Api| Json(all(&api)),
        )
        .operation(
            GET,
            "/overview",
            "What needs a person, and what is slow",
            async |api: Api| json(api.service.reports().overview().await),
        )
        .operation(
            POST,
            "/apply",
            "Bring the agents and plans in line with these",
            async |api: Api, who: Who, Sent(all)| {
                json(api.service.plans().apply(&who.caller, all).await)
            },
        )
        .operation(GET, "/keys", "List callers' keys", async |api: Api| {
            json(api.service.keys().list().await)
        })
        .operation(
            POST,
            "/keys",
            "Make a key",
            async |api: Api, who: Who, Sent(key)| {
                json(api.service.keys().create(&who.caller, key).await)
            },
        )
        .operation(
            POST,
            "/keys/{name}/revoke",
            "Revoke a key",
            async |api: Api, who: Who, Named::<_>(name)| {
                json(api.service.keys().revoke(&who.caller, &name).await)
            },
        )
        .operation(
            GET,
            "/public-keys",
            "The keys that verify its cards and seals",
            async |api: Api| json(api.service.identity().public_keys()),
        )
}

fn agents() -> Routes {
    type Name = Named<AgentName>;
    let set_enabled = |enabled| {
        async move |api: Api, who: Who, Named(name): Name| {
            json(
                api.service
                    .agents()
                    .set_enabled(&who.caller, &name, enabled)
                    .await,
            )
        }
    };
    let set_paused = |is_paused| {
        async move |api: Api, who: Who, Named(name): Name| {
            json(
                api.service
                    .agents()
                    .set_paused(&who.caller, &name, is_paused)
                    .await,
            )
        }
    };
    Routes::default()
        .operation(
            GET,
            "/agents",
            "List the agents, models and tool servers",
            async |api: Api| json(api.service.agents().list().await),
        )
        .operation(
            POST,
            "/agents",
            "Register an agent",
            async |api: Api, who: Who, Sent(agent)| {
                json(api.service.agents().add(&who.caller, agent).await)
            },
        )
        .operation(
            GET,
            "/agents/{name}",
            "An agent, with its card",
            async |api: Api, Named(name): Name| json(api.service.agents().show(&name).await),
        )
        .operation(
            DELETE,
            "/agents/{name}",
            "Remove an agent",
            async |api: Api, who: Who, Named(name): Name| {
                json(api.service.agents().remove(&who.caller, &name).await)
            },
        )
        .operation(
            POST,
            "/agents/{name}/enable",
            "Let an agent take work",
            set_enabled(true),
        )
        .operation(
            POST,
            "/agents/{name}/disable",
            "Keep work from an agent",
            set_enabled(false),
        )
        .operation(
            POST,
            "/agents/{name}/pause",
            "Hold an agent's new work",
            set_paused(true),
        )
        .operation(
            POST,
            "/agents/{name}/resume",
            "Let an agent's held work go on",
            set_paused(false),
        )
        .operation(
            GET,
            "/agents/{name}/dependents",
            "What disabling it would fail",
            async |api: Api, Named(name): Name| json(api.service.agents().dependents(&name).await),
        )
        .operation(
            POST,
            "/agents/{name}/diff",
            "Fetch its card, and review that",
            async |api: Api, who: Who, Named(name): Name| {
                json(api.service.drift().diff(&who.caller, &name).await)
            },
        )
        .operation(
            POST,
            "/agents/{name}/approve",
            "Pin its new card",
            async |api: Api, who: Who, Named(name): Name, Sent(which)| {
                json(api.service.drift().approve(&who.caller, &name, which).await)
            },
        )
        .operation(
            POST,
            "/agent-checks",
            "Check cards for drift",
            async |api: Api, who: Who, Sent(which)| {
                json(api.service.drift().check(&who.caller, which).await)
            },
        )
        .operation(
            GET,
            "/agent-health",
            "How this node finds each agent",
            async |api: Api| Json(api.service.monitoring().agent_health()),
        )
        .operation(
            POST,
            "/card-checks",
            "Say whether a card is usable",
            async |Sent::<CheckCard>(check)| json(check.run().await),
        )
        .operation(
            POST,
            "/conformance-checks",
            "Send an agent real messages",
            async |Sent::<CheckConformance>(check)| json(check.run().await),
        )
}

fn providers() -> Routes {
    let list = |kind| async move |api: Api| json(api.service.providers().list(kind).await);
    let remove = |kind| {
        async move |api: Api, who: Who, Named::<AgentName>(name)| {
            json(
                api.service
                    .providers()
                    .remove(&who.caller, kind, &name)
                    .await,
            )
        }
    };
    Routes::default()
        .operation(GET, "/models", "List the models", list(CalleeKind::Model))
        .operation(
            POST,
            "/models",
            "Register a model",
            async |api: Api, who: Who, Sent(model)| {
                json(api.service.providers().add_model(&who.caller, model).await)
            },
        )
        .operation(
            DELETE,
            "/models/{name}",
            "Remove a model",
            remove(CalleeKind::Model),
        )
        .operation(
            GET,
            "/tools",
            "List the tool servers",
            list(CalleeKind::Tools),
        )
        .operation(
            POST,
            "/tools",
            "Pin an MCP server's tools",
            async |api: Api, who: Who, Sent(tools)| {
                json(api.service.providers().add_tools(&who.caller, tools).await)
            },
        )
        .operation(
            DELETE,
            "/tools/{name}",
            "Remove a tool server",
            remove(CalleeKind::Tools),
        )
}

fn plans() -> Routes {
    type Name = Named<PlanName>;
    Routes::default()
        .operation(GET, "/plans", "List the stored plans", async |api: Api| {
            json(api.service.plans().list().await)
        })
        .operation(
            POST,
            "/plans",
            "Store a plan",
            async |api: Api, who: Who, Sent(plan)| {
                json(api.service.plans().add(&who.caller, plan).await)
            },
        )
        .operation(
            GET,
            "/plans/{name}",
            "A plan, with its source",
            async |api: Api, Named(name): Name| json(api.service.plans().show(&name).await),
        )
        .operation(
            DELETE,
            "/plans/{name}",
            "Withdraw a plan",
            async |api: Api, who: Who, Named(name): Name| {
                json(api.service.plans().remove(&who.caller, &name).await)
            },
        )
        .operation(
            GET,
            "/plans/{name}/graph",
            "Draw a stored plan",
            async |api: Api, Named(name): Name| json(api.service.plans().graph(&name).await),
        )
        .operation(
            POST,
            "/plan-graphs",
            "Draw a plan",
            async |Sent::<Source>(plan)| {
                json(
                    tokio::task::block_in_place(|| plan.compile())
                        .map(|(plan, _)| Graph::of(&plan)),
                )
            },
        )
        .operation(
            POST,
            "/plan-checks",
            "Check a plan",
            async |api: Api, Sent(plan)| json(api.service.plans().check(plan).await),
        )
        .operation(
            POST,
            "/plan-tests",
            "Run a plan's tests",
            async |Sent::<TestPlan>(tests)| json(tokio::task::block_in_place(|| tests.run())),
        )
        .operation(
            GET,
            "/plan-schema",
            "The JSON Schema of a plan file",
            async || Json(muster_core::plan::json_schema()),
        )
}

fn tasks() -> Routes {
    type Id = Named<TaskId>;
    Routes::default()
        .operation(
            GET,
            "/tasks",
            "List tasks",
            async |api: Api, who: Who, Asked(query)| {
                json(api.service.task_views().list(&who, query).await)
            },
        )
        .operation(POST, "/tasks", "Start a task", create_task)
        .operation(
            GET,
            "/tasks/{id}",
            "A task, with every step and child",
            show_task,
        )
        .operation(
            GET,
            "/tasks/{id}/outline",
            "A task, with its graph and counts",
            async |api: Api, Named(id): Id| json(api.service.reports().outline(id).await),
        )
        .operation(
            GET,
            "/tasks/{id}/children",
            "A page of its children",
            async |api: Api, Named(id): Id, Asked(query)| {
                json(api.service.task_views().children(id, query).await)
            },
        )
        .operation(
            GET,
            "/tasks/{id}/children/{number}",
            "What a child was sent and answered",
            async |api: Api, Named(id): Id, Named::<u32, 1>(child)| {
                json(
                    api.service
                        .task_views()
                        .exchanges(id, ChildNo(child as usize))
                        .await,
                )
            },
        )
        .operation(
            POST,
            "/tasks/{id}/pause",
            "Hold a task's new sends",
            async |api: Api, who: Who, id: Id| {
                api.service
                    .tasks()
                    .set_paused(id.0, who.0.caller, true)
                    .await?;
                show_task(api, id).await
            },
        )
        .operation(
            POST,
            "/tasks/{id}/resume",
            "Let a paused task go on",
            async |api: Api, who: Who, id: Id| {
                api.service
                    .tasks()
                    .set_paused(id.0, who.0.caller, false)
                    .await?;
                show_task(api, id).await
            },
        )
        .operation(
            POST,
            "/tasks/{id}/cancel",
            "Cancel a task",
            async |api: Api, who: Who, id: Id| {
                api.service.tasks().cancel(id.0, who.0.caller).await?;
                show_task(api, id).await
            },
        )
        .operation(
            POST,
            "/tasks/{id}/resolve",
            "Say what became of unknown work",
            async |api: Api, who: Who, id: Id, Sent::<Resolve>(word)| {
                api.service.tasks().resolve(&who.caller, id.0, word).await?;
                show_task(api, id).await
            },
        )
        .operation(
            POST,
            "/tasks/{id}/reply",
            "Answer a child's question",
            async |api: Api, who: Who, id: Id, Sent::<ReplyRequest>(reply)| {
                api.service
                    .tasks()
                    .reply(&who.caller, id.0, reply, true)
                    .await?;
                show_task(api, id).await
            },
        )
        .operation(
            POST,
            "/tasks/{id}/redrive",
            "Run a settled task again",
            async |api: Api, who: Who, Named(id): Id, Sent(how)| {
                json(api.service.tasks().redrive(&who.caller, id, how).await)
            },
        )
        .operation(
            GET,
            "/tasks/{id}/watch",
            "Its events, until it settles",
            watch_task,
        )
}

fn accounts() -> Routes {
    Routes::default()
        .operation(
            GET,
            "/contexts",
            "List contexts",
            async |api: Api, Asked(query)| json(api.service.contexts().list(query).await),
        )
        .operation(
            GET,
            "/contexts/turns",
            "A context's tasks and turns",
            async |api: Api, Asked(query)| json(api.service.contexts().show(query).await),
        )
        .operation(
            POST,
            "/contexts/erase",
            "Erase a context's tasks",
            async |api: Api, who: Who, Sent(which)| {
                json(api.service.contexts().erase(&who.caller, which).await)
            },
        )
        .operation(
            GET,
            "/usage",
            "Calls, time and tokens",
            async |api: Api, Asked(query)| json(api.service.reports().usage(query).await),
        )
}

fn ledger() -> Routes {
    type Id = Named<TaskId>;
    Routes::default()
        .operation(
            GET,
            "/ledger/tasks/{id}",
            "A task's events, in words",
            tell_task,
        )
        .operation(
            POST,
            "/ledger/tasks/{id}/erase",
            "Erase a task's content",
            async |api: Api, who: Who, Named(id): Id| {
                json(api.service.erasure().erase(&who.caller, id).await)
            },
        )
        .operation(
            GET,
            "/ledger/registry",
            "The registry's events",
            async |api: Api| api.service.audit().registry_events().await.map(lines),
        )
        .operation(
            GET,
            "/ledger/seal",
            "A signed list of all chains",
            async |api: Api| lines(api.service.audit().seal()),
        )
        .operation(
            POST,
            "/ledger/seal-checks",
            "Hold chains against a seal's lines",
            async |api: Api, Sent(SealCheck { chains })| {
                json(api.service.audit().check_seal(chains).await)
            },
        )
        .operation(
            GET,
            "/ledger/export",
            "Export the ledger",
            async |api: Api, Asked(period)| {
                api.service.audit().export(None, period).await.map(lines)
            },
        )
        .operation(
            GET,
            "/ledger/export/{id}",
            "Export a task",
            async |api: Api, Named(id): Id| {
                api.service
                    .audit()
                    .export(Some(id), Period::default())
                    .await
                    .map(lines)
            },
        )
        .operation(
            GET,
            "/ledger/verify",
            "Check every chain",
            async |api: Api| json(api.service.audit().verify().await),
        )
        .operation(
            GET,
            "/ledger/backup",
            "A consistent copy of the ledger",
            async |api: Api| api.service.audit().backup().await.map(Backup),
        )
}

/// Approvals are for whoever holds their role.
fn for_any_token() -> Routes {
    type Id = Named<ApprovalId>;
    let decide = |is_granted| {
        async move |api: Api, who: Who, Named(id): Id, Sent(how)| {
            json(
                api.service
                    .approvals()
                    .decide(&who, id, is_granted, how)
                    .await,
            )
        }
    };
    Routes::default()
        .operation(
            GET,
            "/me",
            "Whose token this is",
            async |Extension(who): Who| {
                let roles = if who.caller == Caller::Operator {
                    Role::OPERATOR.parse().into_iter().collect()
                } else {
                    who.grant.roles.clone()
                };
                Json(Me {
                    is_operator: who.is_operator(),
                    caller: who.caller,
                    roles,
                })
            },
        )
        .operation(
            GET,
            "/approvals",
            "What waits for a role of yours",
            async |api: Api, Extension(who): Who, Asked::<Stretch>(stretch)| {
                lines(stretch.of(api.service.approvals().list_pending(who)))
            },
        )
        .operation(
            GET,
            "/approvals/{id}",
            "An approval",
            async |api: Api, who: Who, Named(id): Id| {
                json(api.service.approvals().show(&who, id).await)
            },
        )
        .operation(
            POST,
            "/approvals/{id}/approve",
            "Let exactly that message be sent",
            decide(true),
        )
        .operation(POST, "/approvals/{id}/deny", "Refuse it", decide(false))
}

async fn require_operator(
    who: Who,
    request: Request,
    next: Next,
) -> Result<Response, ServiceError> {
    who.check_operator()?;
    Ok(next.run(request).await)
}

async fn require_token(api: Api, request: Request, next: Next) -> Result<Response, ServiceError> {
    let token = session::token(&api, &request)?;
    let who = api.service.auth().require_token(token.as_deref()).await?;
    let (mut request, _room) = match intake::receive(&api.service, &who.caller, request).await {
        Ok(received) => received,
        Err(refusal) => return Ok(*refusal),
    };
    request.extensions_mut().insert(who);
    let mut response = next.run(request).await;
    let safeguards = [
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(safeguards.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Me {
    caller: Caller,
    roles: Vec<Role>,
    is_operator: bool,
}

#[derive(Deserialize, JsonSchema)]
struct SealCheck {
    chains: Vec<muster_ledger::SealedHead>,
}

/// A part of a long list.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Stretch {
    offset: u32,
    /// The default is all that there are.
    limit: Option<u32>,
}

impl Stretch {
    /// A failure is never skipped.
    fn of<T, S: futures::Stream<Item = Result<T, ServiceError>>>(
        self,
        items: S,
    ) -> impl futures::Stream<Item = S::Item> + use<T, S> {
        let wanted = items.enumerate().filter(move |(position, item)| {
            std::future::ready(*position >= self.offset as usize || item.is_err())
        });
        wanted
            .map(|(_, item)| item)
            .take(self.limit.map_or(usize::MAX, |limit| limit as usize))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewTask {
    pub plan: PlanChoice,
    #[schemars(with = "json_schemas::Message")]
    pub message: a2a_types::Message,
}

async fn create_task(
    State(api): Api,
    who: Who,
    Sent(NewTask { plan, message }): Sent<NewTask>,
) -> Reply<Submitted> {
    let submission = Submission {
        who: &who,
        plan,
        message,
        asking: muster_core::machine::RequestOptions::default(),
        webhook: None,
        dedupe: true,
    };
    json(api.service.tasks().submit(submission).await)
}

async fn show_task(State(api): Api, Named(id): Named<TaskId>) -> Reply<TaskView> {
    json(api.service.task_views().show(id).await)
}

async fn tell_task(
    api: Api,
    Named(id): Named<TaskId>,
    Asked(stretch): Asked<Stretch>,
) -> Result<Lines<TrailEntry>, ServiceError> {
    Ok(lines(stretch.of(api.service.audit().trail(id).await?)))
}

async fn watch_task(
    api: Api,
    who: Who,
    Named(id): Named<TaskId>,
) -> Result<Lines<Progress>, ServiceError> {
    let events = api
        .service
        .task_views()
        .watch(id)
        .await?
        .map(move |event| api.service.auth().recheck(&who).and(event));
    // It ends with its first failure.
    Ok(lines(events.scan(false, |has_failed, event| {
        std::future::ready((!std::mem::replace(has_failed, event.is_err())).then_some(event))
    })))
}
