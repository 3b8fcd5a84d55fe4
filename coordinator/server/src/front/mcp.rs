//! Each plan as an MCP tool. No session is kept, so any node takes any request.

use super::intake;
use super::intake::RequestRoom;
use super::{Front, guard};
use crate::service::audit::describe;
use crate::service::{ErrorCode, PlanChoice, Principal, ServiceError, Submission};
use a2a_types::{Message, Part};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use muster_base::TaskId;
use muster_core::machine;
use muster_core::machine::{RequestOptions, TaskEnd, Trace};
use muster_core::plan::Plan;
use muster_engine::runtime::WaitUntil;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, Value, json};
use std::sync::Arc;

/// In a call's `_meta`. A call that repeats it finds the same task.
const MESSAGE_ID: &str = "muster/messageId";

#[derive(Clone)]
struct Plans {
    front: Arc<Front>,
    who: Principal,
    trace: Option<Trace>,
    room: Arc<RequestRoom>,
}

pub(super) async fn answer(
    State(front): State<Arc<Front>>,
    request: Request,
) -> Result<Response, ServiceError> {
    let headers = request.headers();
    let trace = guard::header(headers, "traceparent")
        .and_then(|parent| Trace::parse(parent, guard::header(headers, "tracestate")));
    let who = front
        .service
        .auth()
        .authenticate(guard::bearer(headers))
        .await?;
    // The SDK would wait for a body for ever, and copy one of any number of values several times.
    let (request, room) = match intake::receive(&front.service, &who.caller, request).await {
        Ok(received) => received,
        Err(refusal) => return Ok(*refusal),
    };
    let plans = Plans {
        who,
        front,
        trace,
        room: Arc::new(RequestRoom::new(room)),
    };
    // `Host` and `Origin` have been checked already.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false);
    let config = config.with_max_request_body_bytes(a2a_types::MAX_BODY_BYTES);
    let server = StreamableHttpService::new(
        move || Ok(plans.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    Ok(server.handle(request).await.into_response())
}

/// A tool's arguments are an object, so any other input goes under `input`.
fn takes_an_object(plan: &Plan) -> bool {
    plan.document["input"]["type"] == "object"
}

fn tool(plan: &Plan) -> Option<Tool> {
    let mut own = plan
        .document
        .get("input")
        .cloned()
        .unwrap_or(json!({"description": "Text, or any JSON"}));
    let schema = if takes_an_object(plan) {
        own
    } else {
        // Its own references must go on meaning it.
        own.as_object_mut()
            .into_iter()
            .filter(|keys| keys.contains_key("$defs"))
            .for_each(|keys| _ = keys.entry("$id").or_insert("urn:muster:input".into()));
        json!({"type": "object", "properties": {"input": own}, "required": ["input"]})
    };
    let description = plan
        .description
        .clone()
        .unwrap_or_else(|| format!("Runs the plan {}.", plan.name));
    Some(Tool::new(
        plan.name.to_string(),
        description,
        schema.as_object()?.clone(),
    ))
}

fn outcome(state: &machine::State) -> CallToolResult {
    let ending = state.ending.as_ref();
    let waits = " The task goes on without this call, so do not start it again.";
    let said = json!({
        "taskId": state.id,
        "state": state.stage(),
        "complete": state.is_complete(),
        "status": describe::status(state) + if ending.is_none() { waits } else { "" },
        "result": ending.and_then(|ending| ending.result.as_ref()),
        "text": ending.and_then(|ending| ending.text.as_ref()),
    });
    if ending.is_some_and(|ending| ending.state == TaskEnd::Completed) {
        CallToolResult::structured(said)
    } else {
        CallToolResult::structured_error(said)
    }
}

impl Plans {
    async fn start(
        &self,
        name: &str,
        mut arguments: Map<String, Value>,
        meta: &Value,
    ) -> Result<TaskId, ServiceError> {
        let catalogue = self.front.service.catalogue().current();
        let is_wrapped = catalogue
            .plans
            .get(name)
            .and_then(|stored| stored.plan().ok())
            .is_some_and(|plan| !takes_an_object(&plan));
        let input = match is_wrapped {
            true => arguments
                .remove("input")
                .ok_or_else(|| ErrorCode::Invalid.because("the arguments need `input`"))?,
            false => arguments.into(),
        };
        if a2a_types::is_too_deep(&input) {
            return Err(ErrorCode::Invalid.because("the arguments nest too deeply"));
        } else if !(meta[MESSAGE_ID].is_null() || meta[MESSAGE_ID].is_string()) {
            return Err(
                ErrorCode::Invalid.because(format!("`{MESSAGE_ID}` in `_meta` must be a string"))
            );
        }
        let mut message = Message::user(vec![
            input
                .as_str()
                .map_or_else(|| Part::data(input.clone()), Part::text),
        ]);
        message.message_id = meta[MESSAGE_ID]
            .as_str()
            .map_or(message.message_id, Into::into);
        let trace = meta["traceparent"]
            .as_str()
            .and_then(|parent| Trace::parse(parent, meta["tracestate"].as_str()));
        let asking = RequestOptions {
            trace: trace.or(self.trace.clone()),
            ..RequestOptions::default()
        };
        let plan = PlanChoice::Name(name.to_owned());
        let submission = Submission {
            who: &self.who,
            plan,
            message,
            asking,
            webhook: None,
            dedupe: !self.who.grant.no_dedupe,
        };
        Ok(self.front.service.tasks().submit(submission).await?.id)
    }

    async fn run(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult, ServiceError> {
        let (meta, service) = (json!(context.meta), &self.front.service);
        let id = self
            .start(&request.name, request.arguments.unwrap_or_default(), &meta)
            .await?;
        self.room.give_back();
        if let Some(seen) = context
            .ct
            .run_until_cancelled(
                service
                    .task_states()
                    .read(id, WaitUntil::EndedOrWaiting, outcome),
            )
            .await
        {
            service.auth().recheck(&self.who)?;
            return Ok(seen?);
        }
        // Only the newer versions make a closed connection a cancel, and a caller that named its message may come back.
        let is_a_cancel = context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        if is_a_cancel && meta.get(MESSAGE_ID).is_none() && !service.monitoring().is_draining() {
            service.tasks().cancel(id, self.who.caller.clone()).await?;
        }
        Err(ErrorCode::Unavailable.because("the call was canceled"))
    }
}

impl ServerHandler for Plans {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("muster", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let catalogue = self.front.service.catalogue().current();
        let allowed = catalogue
            .plans
            .iter()
            .filter(|(name, _)| self.who.is_operator() || self.who.grant.may_run(name.as_str()));
        Ok(ListToolsResult::with_all_items(
            allowed
                .filter_map(|(_, stored)| tool(&*stored.plan().ok()?))
                .collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // It runs on, to cancel the task, even if the SDK drops this call.
        let plans = self.clone();
        let running = tokio::spawn(async move { plans.run(request, context).await });
        match running
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
        {
            Ok(result) => Ok(result.into()),
            Err(failure) if matches!(failure.code, ErrorCode::NotFound | ErrorCode::Forbidden) => {
                Err(ErrorData::invalid_params(failure.message, None))
            }
            // A model can mend its arguments only if it is shown what is wrong with them.
            Err(failure) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(failure.message)]).into())
            }
        }
    }
}
