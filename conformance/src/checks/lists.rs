//! `ListTasks`. Every list is of a context of the checker's own, so that it reads nobody else's tasks.

use crate::probe::{Outcome, Probe, Stop, ensure, given};
use crate::reply::{INVALID_PARAMS, Said, items, state};
use a2a_types::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

checks! {
    "list.tasks" Must "3.1.4" "ListTasks gives a context's tasks", ALL => tasks;
    "list.by-context" Must "3.1.4" "It gives none from another context", ALL => by_context;
    "list.by-state" Must "3.1.4" "It gives those in the state that is asked for, and no others", ALL => by_state;
    "list.page-fields" Must "3.1.4" "The last page has an empty nextPageToken, and its sizes", JSON => page_fields;
    "list.no-artifacts" Must "3.1.4" "Artifacts are left out unless they are asked for", ALL => no_artifacts;
    "list.order" Must "3.1.4" "The most recently updated task comes first", ALL => order;
    "list.pages" Must "3.1.4" "A page keeps to its size, and its token leads to the next", ALL => pages;
    "list.page-size" Should "3.1.4" "A pageSize past 100 is refused as invalid", ALL => page_size;
}

/// Lists the first task's context.
async fn list(probe: &mut Probe<'_>, mut params: Value) -> Result<Said, Stop> {
    let task = probe.task(0).await?;
    given(task["contextId"].is_string(), "its task has no context")?;
    params["contextId"] = task["contextId"].clone();
    probe.call(Method::ListTasks, params).await
}

async fn page(probe: &mut Probe<'_>, params: Value) -> Result<Value, Stop> {
    list(probe, params)
        .await?
        .needed("ListTasks failed")
        .cloned()
}

/// A whole page of two tasks or more.
async fn two(probe: &mut Probe<'_>) -> Result<Value, Stop> {
    probe.task(0).await?;
    probe.task(1).await?;
    let page = page(probe, json!({})).await?;
    given(
        items(&page["tasks"]).len() > 1,
        "no context with two tasks could be listed",
    )
    .map(|()| page)
}

async fn tasks(probe: &mut Probe<'_>) -> Outcome {
    let (task, said) = (probe.task(0).await?, list(probe, json!({})).await?);
    ensure(
        items(&said.ok()?["tasks"])
            .iter()
            .any(|listed| listed["id"] == task["id"]),
        || format!("task {} is missing", task["id"]),
    )
}

async fn by_context(probe: &mut Probe<'_>) -> Outcome {
    tasks(probe).await.map_err(Stop::in_set_up)?;
    let said = probe
        .call(
            Method::ListTasks,
            json!({"contextId": crate::fixtures::new_id(), "pageSize": 1}),
        )
        .await?;
    ensure(
        items(&said.needed("ListTasks failed")?["tasks"]).is_empty(),
        || "it listed a task for a context that has none".into(),
    )
}

async fn by_state(probe: &mut Probe<'_>) -> Outcome {
    let task = probe.ended_task().await?;
    tasks(probe).await.map_err(Stop::in_set_up)?;
    let own = page(
        probe,
        json!({"status": format!("TASK_STATE_{}", state(&task))}),
    )
    .await?;
    ensure(
        items(&own["tasks"])
            .iter()
            .any(|listed| listed["id"] == task["id"]),
        || "a task in that state is missing".into(),
    )?;
    let page = page(probe, json!({"status": "TASK_STATE_WORKING"})).await?;
    let other = items(&page["tasks"])
        .iter()
        .map(state)
        .find(|state| *state != "WORKING");
    other.map_or(Ok(()), |other| {
        Err(Stop::Failed(format!("it listed one that is {other}")))
    })
}

async fn page_fields(probe: &mut Probe<'_>) -> Outcome {
    let page = page(probe, json!({"pageSize": 100})).await?;
    ensure(page["nextPageToken"] == "", || {
        format!(
            "nextPageToken is {}",
            page.get("nextPageToken")
                .map_or("missing".into(), Value::to_string)
        )
    })?;
    given(!items(&page["tasks"]).is_empty(), "the list was empty")?;
    ensure(
        page["pageSize"].is_number() && page["totalSize"].is_number(),
        || "pageSize or totalSize is missing".into(),
    )
}

async fn no_artifacts(probe: &mut Probe<'_>) -> Outcome {
    let (task, page) = (probe.task(0).await?, page(probe, json!({})).await?);
    ensure(
        items(&page["tasks"])
            .iter()
            .all(|listed| listed.get("artifacts").is_none()),
        || "a task has the field `artifacts`".into(),
    )?;
    given(
        !items(&task["artifacts"]).is_empty() && !items(&page["tasks"]).is_empty(),
        "no task with artifacts was listed",
    )
}

async fn order(probe: &mut Probe<'_>) -> Outcome {
    let page = two(probe).await?;
    let times = items(&page["tasks"])
        .iter()
        .filter_map(|task| task["status"]["timestamp"].as_str()?.parse().ok());
    let times: Vec<Timestamp> = times.collect();
    given(
        times.windows(2).any(|pair| pair[0] != pair[1]),
        "the tasks' statuses have no times that differ",
    )?;
    ensure(times.is_sorted_by(|one, next| one >= next), || {
        "an older task comes first".into()
    })
}

async fn pages(probe: &mut Probe<'_>) -> Outcome {
    two(probe).await?;
    let first = list(probe, json!({"pageSize": 1})).await?.ok()?.clone();
    ensure(items(&first["tasks"]).len() == 1, || {
        format!("a page of 1 has {} tasks", items(&first["tasks"]).len())
    })?;
    let token = first["nextPageToken"]
        .as_str()
        .filter(|token| !token.is_empty());
    let token = token
        .ok_or_else(|| Stop::Failed("the first page has no token, though more follow".into()))?;
    let second = list(probe, json!({"pageSize": 1, "pageToken": token}))
        .await?
        .ok()?
        .clone();
    let next = &second["tasks"][0]["id"];
    ensure(next.is_string() && *next != first["tasks"][0]["id"], || {
        "the second page is empty, or repeats the first".into()
    })
}

async fn page_size(probe: &mut Probe<'_>) -> Outcome {
    page(probe, json!({})).await?;
    list(probe, json!({"pageSize": 101}))
        .await?
        .expect(INVALID_PARAMS)
}
