//! The client and server libraries against the official SDKs, on each binding.
#![cfg(test)]

use a2a_client::{Client, Http};
use a2a_types::{
    CancelTaskRequest, ErrorKind, GetTaskRequest, ListTasksRequest, Message, Part, StreamResponse,
    SubscribeToTaskRequest, Task, TaskState,
};
use futures::{StreamExt, TryStreamExt};
use peers::{BINDINGS, Sdk};
use serde_json::json;

async fn exercise(client: Client, place: &str) {
    let stream = async |order| {
        client
            .send_streaming_message(&Message::user(vec![Part::data(order)]).into())
            .await
            .unwrap()
    };
    let events: Vec<_> = stream(json!({"op": "spell", "word": "muster"}))
        .await
        .try_collect()
        .await
        .unwrap();
    let id = events[0].task_id().unwrap().clone();
    let mut task = Task::default();
    events.into_iter().for_each(|event| task.apply(event));
    assert_eq!(task.status.state, TaskState::Completed, "{place}");
    assert_eq!(
        task.artifacts[0]
            .parts
            .iter()
            .filter_map(Part::as_text)
            .collect::<String>(),
        "muster",
        "{place}"
    );

    let task = client
        .get_task(&GetTaskRequest {
            id,
            history_length: Some(0),
        })
        .await
        .unwrap();
    let filter = ListTasksRequest {
        context_id: Some(task.context_id),
        ..Default::default()
    };
    assert_eq!(
        client.list_tasks(&filter).await.unwrap().tasks[0].id,
        task.id,
        "{place}"
    );
    let missing = client
        .get_task(&GetTaskRequest {
            id: "no such: task?".into(),
            history_length: None,
        })
        .await;
    assert_eq!(
        missing.unwrap_err().kind(),
        Some(ErrorKind::TaskNotFound),
        "{place}"
    );

    let mut waiting = stream(json!({"op": "wait"})).await;
    let id = waiting
        .next()
        .await
        .unwrap()
        .unwrap()
        .task_id()
        .unwrap()
        .clone();
    let mut subscription = client
        .subscribe_to_task(&SubscribeToTaskRequest { id: id.clone() })
        .await
        .unwrap();
    assert!(
        matches!(subscription.next().await, Some(Ok(StreamResponse::Task(_)))),
        "{place}"
    );
    assert_eq!(
        client
            .cancel_task(&CancelTaskRequest { id })
            .await
            .unwrap()
            .status
            .state,
        TaskState::Canceled,
        "{place}"
    );
}

#[tokio::test]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
async fn the_client_streams_lists_subscribes_and_cancels_on_the_sdks_agents() {
    for sdk in Sdk::CURRENT {
        let (agent, http) = (sdk.agent(true).unwrap(), Http::default());
        let found = a2a_client::discover(&http, &agent.url.parse().unwrap(), None)
            .await
            .unwrap();
        let interfaces = agent_card::read(&found.text)
            .unwrap()
            .card
            .supported_interfaces;
        assert_eq!(interfaces.len(), 3);
        for interface in interfaces {
            let client = Client::speaking(
                interface.dialect().unwrap(),
                &http,
                interface.endpoint(Some(&found.url)).unwrap(),
            );
            exercise(
                client.unwrap(),
                &format!("{sdk:?} {}", interface.protocol_binding),
            )
            .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the official SDKs: run conformance/peers/install, then add `-- --include-ignored`"]
async fn the_sdks_clients_call_an_agent_on_the_host() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(a2a_server::serve(
        listener,
        sample_agents::router(&origin),
        std::future::pending(),
    ));
    for (sdk, binding) in Sdk::CURRENT
        .into_iter()
        .flat_map(|sdk| BINDINGS.map(|binding| (sdk, binding)))
    {
        let (quick, slow) = (
            json!({"value": "x"}),
            json!({"mode": "slow", "ms": 600_000}),
        );
        let seen = sdk
            .call(&format!("{origin}/chaos"), binding, &quick, &slow)
            .unwrap_or_else(|why| panic!("{sdk:?} {binding}: {why}"));
        assert_eq!(
            seen["sent"]["artifacts"][0]["parts"][0]["data"],
            json!({"ok": true, "value": "x"}),
            "{sdk:?} {binding}"
        );
        assert_eq!(
            (&seen["got"], &seen["missing"]),
            (&seen["sent"], &json!(true)),
            "{sdk:?} {binding}"
        );
        assert_eq!(seen["listed"]["tasks"][0]["id"], seen["sent"]["id"]);
        assert_eq!(
            seen["streamed"][3]["statusUpdate"]["status"]["state"],
            "TASK_STATE_COMPLETED"
        );
        assert_eq!(seen["canceled"]["status"]["state"], "TASK_STATE_CANCELED");
    }
}
