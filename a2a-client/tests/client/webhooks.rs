//! The operations on a task's webhooks, against the in-memory host.

use crate::{hello, listen};
use a2a_client::{Client, Http, Url};
use a2a_server::{Host, Webhooks};
use a2a_types::{
    Dialect, ListPushConfigsRequest, PushConfigRequest, SendMessageResponse,
    TaskPushNotificationConfig,
};
use agent_card::AgentCard;

/// Serves an agent whose tasks never end, and returns its endpoint.
async fn serve_agent_with_webhooks() -> Url {
    let (listener, origin) = listen().await;
    let endpoint = origin.join("/a2a").unwrap();
    let mut card =
        AgentCard::new("Test", "Tests", "1.0.0", endpoint.as_str()).on_all_bindings(None);
    card.capabilities.push_notifications = true;
    let webhooks = Webhooks::allowing(vec!["127.0.0.1".parse().unwrap()]);
    let host = Host::new(|_| std::future::pending()).with_webhooks(webhooks);
    let router = a2a_server::router(&card, host);
    tokio::spawn(a2a_server::serve(listener, router, std::future::pending()));
    endpoint
}

#[tokio::test]
async fn a_webhook_is_made_read_listed_and_deleted() {
    let endpoint = serve_agent_with_webhooks().await;
    for dialect in [Dialect::JsonRpc, Dialect::HttpJson] {
        let client = Client::speaking(dialect, &Http::default(), endpoint.clone()).unwrap();
        let mut request = hello();
        request.configuration.return_immediately = true;
        let SendMessageResponse::Task(task) = client.send_message(&request).await.unwrap() else {
            panic!("the host makes a task")
        };

        let config = TaskPushNotificationConfig {
            task_id: Some(task.id.clone()),
            url: endpoint.join("/hook").unwrap().into(),
            ..Default::default()
        };
        let created = client.create_push_config(&config).await.unwrap();
        let one = PushConfigRequest {
            task_id: task.id.clone(),
            id: created.id.clone().unwrap(),
        };
        let all = ListPushConfigsRequest {
            task_id: task.id,
            page_size: 0,
            page_token: String::new(),
        };
        assert_eq!(client.get_push_config(&one).await.unwrap(), created);
        assert_eq!(
            client.list_push_configs(&all).await.unwrap().configs,
            [created]
        );

        client.delete_push_config(&one).await.unwrap();
        assert_eq!(client.list_push_configs(&all).await.unwrap().configs, []);
    }
}
