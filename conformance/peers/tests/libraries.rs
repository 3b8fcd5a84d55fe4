//! The client and server libraries against the official SDKs, on each binding.
#![cfg(test)]

use a2a_client::{Client, Events, Http};
use a2a_types::{
    CancelTaskRequest, ErrorKind, GetTaskRequest, ListTasksRequest, Message, Part, StreamResponse,
    SubscribeToTaskRequest, Task, TaskState,
};
use futures::{StreamExt, TryStreamExt};
use peers::{BINDINGS, Sdk};
use serde_json::{Value, json};

async fn send_streaming(client: &Client, request: Value) -> Events {
    let message = Message::user(vec![Part::data(request)]);
    client
        .send_streaming_message(&message.into())
        .await
        .unwrap()
}

/// Streams a task to its end, and then finds it with `GetTask` and `ListTasks`.
async fn assert_streams_gets_and_lists(client: &Client, label: &str) {
    let stream = send_streaming(client, json!({"op": "spell", "word": "muster"})).await;
    let events: Vec<_> = stream.try_collect().await.unwrap();
    let id = events[0].task_id().unwrap().clone();
    let mut streamed = Task::default();
    for event in events {
        streamed.apply(event);
    }
    assert_eq!(streamed.status.state, TaskState::Completed, "{label}");
    let parts = &streamed.artifacts[0].parts;
    let text: String = parts.iter().filter_map(Part::as_text).collect();
    assert_eq!(text, "muster", "{label}");

    let request = GetTaskRequest {
        id,
        history_length: Some(0),
    };
    let fetched = client.get_task(&request).await.unwrap();
    let request = ListTasksRequest {
        context_id: Some(fetched.context_id),
        ..Default::default()
    };
    let page = client.list_tasks(&request).await.unwrap();
    assert_eq!(page.tasks[0].id, fetched.id, "{label}");
}

async fn assert_unknown_task_is_not_found(client: &Client, label: &str) {
    let request = GetTaskRequest {
        id: "no such: task?".into(),
        history_length: None,
    };
    let error = client.get_task(&request).await.unwrap_err();
    assert_eq!(error.kind(), Some(ErrorKind::TaskNotFound), "{label}");
}

async fn assert_subscribes_and_cancels(client: &Client, label: &str) {
    let mut stream = send_streaming(client, json!({"op": "wait"})).await;
    let first_event = stream.next().await.unwrap().unwrap();
    let id = first_event.task_id().unwrap().clone();

    let request = SubscribeToTaskRequest { id: id.clone() };
    let mut subscription = client.subscribe_to_task(&request).await.unwrap();
    let first_event = subscription.next().await;
    assert!(
        matches!(first_event, Some(Ok(StreamResponse::Task(_)))),
        "{label}"
    );

    let canceled = client.cancel_task(&CancelTaskRequest { id }).await.unwrap();
    assert_eq!(canceled.status.state, TaskState::Canceled, "{label}");
}

#[tokio::test]
#[ignore = "needs the official SDKs: run conformance/peers/install, \
    then add `-- --include-ignored`"]
async fn the_client_streams_lists_subscribes_and_cancels_on_the_sdks_agents() {
    for sdk in Sdk::CURRENT {
        let agent = sdk.agent(true).unwrap();
        let http = Http::default();
        let url = agent.url.parse().unwrap();
        let found = a2a_client::discover(&http, &url, None).await.unwrap();
        let card = agent_card::read(&found.text).unwrap().card;
        assert_eq!(card.supported_interfaces.len(), 3);
        for interface in card.supported_interfaces {
            let endpoint = interface.endpoint(Some(&found.url)).unwrap();
            let client = Client::speaking(interface.dialect().unwrap(), &http, endpoint).unwrap();
            let label = format!("{sdk:?} {}", interface.protocol_binding);
            assert_streams_gets_and_lists(&client, &label).await;
            assert_unknown_task_is_not_found(&client, &label).await;
            assert_subscribes_and_cancels(&client, &label).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the official SDKs: run conformance/peers/install, \
    then add `-- --include-ignored`"]
async fn the_sdks_clients_call_an_agent_on_the_host() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let agents = sample_agents::router(&origin);
    tokio::spawn(a2a_server::serve(listener, agents, std::future::pending()));
    for sdk in Sdk::CURRENT {
        for binding in BINDINGS {
            assert_sdk_calls_chaos_agent(sdk, binding, &origin);
        }
    }
}

fn assert_sdk_calls_chaos_agent(sdk: Sdk, binding: &str, origin: &str) {
    let label = format!("{sdk:?} {binding}");
    let quick = json!({"value": "x"});
    let slow = json!({"mode": "slow", "ms": 600_000});
    let seen = sdk
        .call(&format!("{origin}/chaos"), binding, &quick, &slow)
        .unwrap_or_else(|why| panic!("{label}: {why}"));

    let result = &seen["sent"]["artifacts"][0]["parts"][0]["data"];
    assert_eq!(*result, json!({"ok": true, "value": "x"}), "{label}");
    assert_eq!(seen["got"], seen["sent"], "{label}");
    assert_eq!(seen["missing"], true, "{label}");
    assert_eq!(seen["listed"]["tasks"][0]["id"], seen["sent"]["id"]);
    assert_eq!(
        seen["streamed"][3]["statusUpdate"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    assert_eq!(seen["canceled"]["status"]["state"], "TASK_STATE_CANCELED");
}
