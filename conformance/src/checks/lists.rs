//! Checks of `ListTasks`.
//!
//! Every request names a context of the checker's own, so that it reads nobody else's tasks.

use crate::fixtures::new_id;
use crate::json::{items, page_includes, state};
use crate::outcome::{CheckError, CheckResult, assume, ensure};
use crate::probe::Probe;
use crate::reply::AgentReply;
use crate::spec_errors::INVALID_PARAMS;
use a2a_types::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

checks! {
    "list.tasks" Must "3.1.4" on ALL => list_tasks,
        "ListTasks gives a context's tasks";
    "list.by-context" Must "3.1.4" on ALL => list_by_context,
        "It gives none from another context";
    "list.by-state" Must "3.1.4" on ALL => list_by_state,
        "It gives those in the state that is asked for, and no others";
    "list.page-fields" Must "3.1.4" on JSONRPC_AND_REST => list_page_fields,
        "The last page has an empty nextPageToken, and its sizes";
    "list.no-artifacts" Must "3.1.4" on ALL => list_no_artifacts,
        "Artifacts are left out unless they are asked for";
    "list.order" Must "3.1.4" on ALL => list_order,
        "The most recently updated task comes first";
    "list.pages" Must "3.1.4" on ALL => list_pages,
        "A page keeps to its size, and its token leads to the next";
    "list.page-size" Should "3.1.4" on ALL => list_page_size,
        "A pageSize past 100 is refused as invalid";
}

/// The largest `pageSize` that the specification allows.
const MAX_PAGE_SIZE: usize = 100;

/// Calls `ListTasks` with these parameters, for the context of the first task.
async fn list_own_context(probe: &mut Probe<'_>, mut params: Value) -> CheckResult<AgentReply> {
    let task = probe.first_task().await?;
    assume(task["contextId"].is_string(), "its task has no context")?;
    params["contextId"] = task["contextId"].clone();
    probe.call(Method::ListTasks, params).await
}

/// The page that [`list_own_context`] gives. If the agent refuses, the check is untested.
async fn fetch_page(probe: &mut Probe<'_>, params: Value) -> CheckResult<Value> {
    let reply = list_own_context(probe, params).await?;
    reply.assume_result("ListTasks failed").cloned()
}

/// Makes sure that the context has two tasks or more, and gives the page that lists them.
async fn fetch_page_of_two_tasks(probe: &mut Probe<'_>) -> CheckResult<Value> {
    probe.first_task().await?;
    probe.second_task().await?;
    let page = fetch_page(probe, json!({})).await?;
    assume(
        items(&page["tasks"]).len() > 1,
        "no context with two tasks could be listed",
    )?;
    Ok(page)
}

async fn list_tasks(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.first_task().await?;
    let reply = list_own_context(probe, json!({})).await?;
    let page = reply.ensure_result()?;
    ensure(page_includes(page, &task), || {
        format!("task {} is missing", task["id"])
    })
}

async fn list_by_context(probe: &mut Probe<'_>) -> CheckResult {
    list_tasks(probe).await.map_err(CheckError::into_untested)?;
    let params = json!({"contextId": new_id(), "pageSize": 1});
    let reply = probe.call(Method::ListTasks, params).await?;
    let page = reply.assume_result("ListTasks failed")?;
    ensure(items(&page["tasks"]).is_empty(), || {
        "it listed a task for a context that has none".into()
    })
}

async fn list_by_state(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.ended_task().await?;
    list_tasks(probe).await.map_err(CheckError::into_untested)?;

    let own_state = format!("TASK_STATE_{}", state(&task));
    let page = fetch_page(probe, json!({"status": own_state})).await?;
    ensure(page_includes(&page, &task), || {
        "a task in that state is missing".into()
    })?;

    let page = fetch_page(probe, json!({"status": "TASK_STATE_WORKING"})).await?;
    for listed_state in items(&page["tasks"]).iter().map(state) {
        ensure(listed_state == "WORKING", || {
            format!("it listed one that is {listed_state}")
        })?;
    }
    Ok(())
}

async fn list_page_fields(probe: &mut Probe<'_>) -> CheckResult {
    let page = fetch_page(probe, json!({"pageSize": MAX_PAGE_SIZE})).await?;
    ensure(page["nextPageToken"] == "", || {
        let token = page
            .get("nextPageToken")
            .map_or("missing".into(), Value::to_string);
        format!("nextPageToken is {token}")
    })?;
    assume(!items(&page["tasks"]).is_empty(), "the list was empty")?;
    let has_sizes = page["pageSize"].is_number() && page["totalSize"].is_number();
    ensure(has_sizes, || "pageSize or totalSize is missing".into())
}

async fn list_no_artifacts(probe: &mut Probe<'_>) -> CheckResult {
    let task = probe.first_task().await?;
    let page = fetch_page(probe, json!({})).await?;
    let listed = items(&page["tasks"]);
    let shows_artifacts = listed.iter().any(|task| task.get("artifacts").is_some());
    ensure(!shows_artifacts, || {
        "a task has the field `artifacts`".into()
    })?;
    assume(
        !items(&task["artifacts"]).is_empty() && !listed.is_empty(),
        "no task with artifacts was listed",
    )
}

async fn list_order(probe: &mut Probe<'_>) -> CheckResult {
    let page = fetch_page_of_two_tasks(probe).await?;
    let times: Vec<Timestamp> = items(&page["tasks"])
        .iter()
        .filter_map(|task| task["status"]["timestamp"].as_str()?.parse().ok())
        .collect();
    assume(
        times.windows(2).any(|pair| pair[0] != pair[1]),
        "the tasks' statuses have no times that differ",
    )?;
    let is_newest_first = times.is_sorted_by(|time, next| time >= next);
    ensure(is_newest_first, || "an older task comes first".into())
}

async fn list_pages(probe: &mut Probe<'_>) -> CheckResult {
    fetch_page_of_two_tasks(probe).await?;

    let first_reply = list_own_context(probe, json!({"pageSize": 1})).await?;
    let first_page = first_reply.ensure_result()?;
    let count = items(&first_page["tasks"]).len();
    ensure(count == 1, || format!("a page of 1 has {count} tasks"))?;
    let token = first_page["nextPageToken"].as_str().unwrap_or_default();
    ensure(!token.is_empty(), || {
        "the first page has no token, though more follow".into()
    })?;

    let second_reply = list_own_context(probe, json!({"pageSize": 1, "pageToken": token})).await?;
    let second_page = second_reply.ensure_result()?;
    let first_id = &first_page["tasks"][0]["id"];
    let second_id = &second_page["tasks"][0]["id"];
    ensure(second_id.is_string() && second_id != first_id, || {
        "the second page is empty, or repeats the first".into()
    })
}

async fn list_page_size(probe: &mut Probe<'_>) -> CheckResult {
    // A refusal means something only from an agent that answers a valid request.
    fetch_page(probe, json!({})).await?;
    let reply = list_own_context(probe, json!({"pageSize": MAX_PAGE_SIZE + 1})).await?;
    reply.ensure_is(INVALID_PARAMS)
}
