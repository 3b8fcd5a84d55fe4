//! Progress notifications for a call that waits for its task.
//!
//! Each names the task twice: in `_meta` for programs, and in the message, which is all that some
//! SDKs pass on.

use crate::service::audit::describe;
use crate::service::{Principal, Service, ServiceError};
use futures::{Stream, StreamExt, stream};
use muster_base::TaskId;
use muster_engine::runtime::Follower;
use rmcp::model::{NotificationMetaObject, ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use std::pin::pin;
use std::time::Duration;
use tokio::time::timeout;

const TASK_ID_KEY: &str = "muster/taskId";
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct ProgressNotifier {
    peer: Peer<RoleServer>,
    token: ProgressToken,
    task: TaskId,
    /// How many notifications have been sent. This is their `progress`, which must grow each time.
    sent: u32,
    latest_news: String,
}

impl ProgressNotifier {
    pub(super) fn new(peer: Peer<RoleServer>, token: ProgressToken, task: TaskId) -> Self {
        Self {
            peer,
            token,
            task,
            sent: 0,
            latest_news: "waiting for the result".into(),
        }
    }

    /// Sends the latest news, even if it has been sent before.
    pub(super) async fn notify(&mut self) {
        self.sent += 1;
        let mut meta = NotificationMetaObject::new();
        meta.insert(TASK_ID_KEY.into(), self.task.to_string().into());
        let mut notification = ProgressNotificationParam::new(self.token.clone(), self.sent.into())
            .with_message(format!("Task {}: {}", self.task, self.latest_news));
        notification.meta = Some(meta);
        // This fails only if the caller has gone, which the call learns by itself.
        let _ = self.peer.notify_progress(notification).await;
    }

    /// Notifies as children end, and as a heartbeat in between. It goes on until it is dropped, or
    /// returns the refusal once the caller's key is no longer valid.
    pub(super) async fn follow_task(
        &mut self,
        service: &Service,
        who: &Principal,
        max_silence: Duration,
    ) -> ServiceError {
        let heartbeat_interval = max_silence.min(MAX_HEARTBEAT_INTERVAL);
        // If the task cannot be followed, as when memory is short, the heartbeat still goes on.
        let mut news = pin!(news_of(service, self.task).chain(stream::pending()));
        loop {
            if let Ok(Some(words)) = timeout(heartbeat_interval, news.next()).await {
                self.latest_news = words;
            }
            if let Err(refusal) = service.auth().recheck(who) {
                return refusal;
            }
            self.notify().await;
        }
    }
}

/// A line in words each time that children of the task end, or its steps begin or cease to wait.
fn news_of(service: &Service, task: TaskId) -> impl Stream<Item = String> {
    let opened = stream::once(service.task_states().follow(task));
    opened.flat_map(|follower| {
        stream::unfold(follower.ok(), |follower| async move {
            let mut follower = follower?;
            let words = next_news(&mut follower).await?;
            Some((words, Some(follower)))
        })
    })
}

/// Waits for such an event, and describes it. Of several, it takes the latest.
async fn next_news(follower: &mut Follower) -> Option<String> {
    let mut news = None;
    while news.is_none() || !follower.is_caught_up() {
        let event = follower.next().await.ok()??;
        if event.kind.ends_child() || event.kind.wait().is_some() {
            news = Some(describe::event(&follower.state, &event));
        }
    }
    news
}
