//! The in-memory host, over JSON-RPC.

use crate::{TestAgent, read_events, send_params};
use serde_json::{Value, json};

#[tokio::test]
async fn a_stream_opens_with_the_task_and_closes_with_its_end() {
    let agent = TestAgent::start().await;
    let stream = agent
        .open_stream("SendStreamingMessage", send_params("a b", ""))
        .await;
    let events = read_events(stream).await;
    let kinds: Vec<_> = events
        .iter()
        .map(|event| event.as_object().unwrap().keys().next().unwrap())
        .collect();
    assert_eq!(
        kinds,
        [
            "task",
            "statusUpdate",
            "artifactUpdate",
            "artifactUpdate",
            "statusUpdate"
        ]
    );
    assert_eq!(events[3]["artifactUpdate"]["append"], true);

    let params = json!({"id": events[0]["task"]["id"], "historyLength": 0});
    let task = &agent.call("GetTask", params).await["result"];
    assert_eq!(
        task["artifacts"][0]["parts"],
        json!([{"text": "a"}, {"text": "b"}])
    );
    assert_eq!(task.get("history"), None);
}

#[tokio::test]
async fn a_job_that_panics_fails_its_task() {
    let agent = TestAgent::start().await;
    let task = agent.send("panic", "").await;
    assert_eq!(task["status"]["state"], "TASK_STATE_FAILED");
}

#[tokio::test]
async fn a_cancel_reaches_subscribers_and_an_ended_task_refuses_one() {
    const TASK_NOT_CANCELABLE: i32 = -32002;
    const UNSUPPORTED_OPERATION: i32 = -32004;
    let agent = TestAgent::start().await;
    let waiting = json!({"id": agent.send("wait", "").await["id"]});
    let subscription = agent.open_stream("SubscribeToTask", waiting.clone()).await;

    let canceled = agent.call("CancelTask", waiting.clone()).await;
    assert_eq!(canceled["result"]["status"]["state"], "TASK_STATE_CANCELED");
    let events = read_events(subscription).await;
    let last_update = &events.last().unwrap()["statusUpdate"];
    assert_eq!(last_update["status"]["state"], "TASK_STATE_CANCELED");
    let late_subscription = agent.call("SubscribeToTask", waiting).await;
    assert_eq!(late_subscription["error"]["code"], UNSUPPORTED_OPERATION);

    let completed = json!({"id": agent.send("done", "").await["id"]});
    let late_cancel = agent.call("CancelTask", completed).await;
    assert_eq!(late_cancel["error"]["code"], TASK_NOT_CANCELABLE);
}

#[tokio::test]
async fn a_job_that_ends_its_own_task_sets_its_final_status() {
    let agent = TestAgent::start().await;
    for (command, state, text) in [
        ("complete", "TASK_STATE_COMPLETED", "all done"),
        ("reject", "TASK_STATE_REJECTED", "not for me"),
    ] {
        let params = json!({"id": agent.send(command, "").await["id"]});
        let status = &agent.call("GetTask", params).await["result"]["status"];
        assert_eq!(status["state"], state);
        assert_eq!(status["message"]["parts"][0]["text"], text);
    }
}

#[tokio::test]
async fn a_list_is_filtered_and_paged_newest_first() {
    let agent = TestAgent::start().await;
    let mut ids = Vec::new();
    for context_id in ["ours", "theirs", "ours", "ours"] {
        ids.push(agent.send("done", context_id).await["id"].take());
    }
    agent.send("wait", "ours").await;
    let page = async |token: &Value| {
        let filter = json!({
            "contextId": "ours",
            "status": "TASK_STATE_COMPLETED",
            "pageSize": 2,
            "pageToken": token,
        });
        agent.call("ListTasks", filter).await["result"].take()
    };

    let first = page(&Value::Null).await;
    assert_eq!(first["totalSize"], 3);
    assert_eq!(first["tasks"][0]["id"], ids[3]);
    assert_eq!(first["tasks"][1]["id"], ids[2]);
    assert_eq!(first["tasks"][0].get("artifacts"), None);

    let second = page(&first["nextPageToken"]).await;
    assert_eq!(second["tasks"][0]["id"], ids[0]);
    assert_eq!(second["nextPageToken"], "");
}
