//! Asks for one answer, reads its stream, and checks the text.

use super::answer::Answer;
use super::clock;
use super::transcript::Transcript;
use crate::Result;
use crate::client::{call, call_streaming, new_id, nonblocking_send_params, send_params};
use futures::TryStreamExt;
use serde_json::json;
use std::pin::pin;
use std::time::Duration;

/// How callers reach one contender.
#[derive(Clone)]
pub(super) struct Caller {
    /// Where the message goes.
    pub endpoint: String,
    /// Another node to subscribe at. Without one, the send itself streams.
    pub subscribe_at: Option<String>,
    /// Whether a stream that is late or broken is only counted. Otherwise it fails the run.
    pub may_fall_behind: bool,
}

impl Caller {
    /// Follows an answer until `deadline`, and says whether it completed. Wrong text is always an
    /// error. For each event that has new tokens, `on_tokens` gets their send times.
    pub(super) async fn follow(
        &self,
        answer: &Answer,
        deadline: Duration,
        on_tokens: impl FnMut(&[Duration]),
    ) -> Result<bool> {
        let mut transcript = Transcript::default();
        let read = self.read_stream(answer, &mut transcript, on_tokens);
        let outcome = tokio::time::timeout_at(clock::instant(deadline), read).await;
        transcript.check(&answer.text())?;
        if !self.may_fall_behind {
            outcome.map_err(
                |_| "a stream did not end in time; the server is stuck, or --streams is too high",
            )??;
        }
        Ok(transcript.is_completed)
    }

    async fn read_stream(
        &self,
        answer: &Answer,
        transcript: &mut Transcript,
        mut on_tokens: impl FnMut(&[Duration]),
    ) -> Result<()> {
        let part = json!({"text": answer.id});
        let events = match &self.subscribe_at {
            None => {
                let params = send_params(&new_id(), part);
                call_streaming(&self.endpoint, "SendStreamingMessage", &params).await?
            }
            Some(other_node) => {
                let params = nonblocking_send_params(part);
                let result = call(&self.endpoint, "SendMessage", params).await?;
                let params = json!({"id": result["task"]["id"]});
                call_streaming(other_node, "SubscribeToTask", &params).await?
            }
        };
        let mut events = pin!(events);
        while let Some(data) = events.try_next().await? {
            let send_times = transcript.apply(&data)?;
            if !send_times.is_empty() {
                on_tokens(send_times);
            }
        }
        if !transcript.is_completed {
            return Err("a stream ended before its task completed".into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::streams::agent::Agent;
    use crate::streams::answer::Pace;
    use crate::streams::proxy;
    use crate::stub::{listen, serve_on_own_thread};

    const PACE: Pace = Pace {
        period: Duration::from_millis(1),
        phase: Duration::ZERO,
    };

    fn caller_of(endpoint: String) -> Caller {
        Caller {
            endpoint,
            subscribe_at: None,
            may_fall_behind: false,
        }
    }

    fn far_deadline() -> Duration {
        clock::now() + Duration::from_secs(600)
    }

    #[tokio::test]
    async fn the_proxy_relays_the_text_that_get_task_gives() {
        let agent = Agent::start().unwrap();
        let listener = listen().unwrap();
        let caller = caller_of(format!("http://{}/a2a", listener.local_addr().unwrap()));
        serve_on_own_thread(listener, proxy::router(agent.endpoint())).unwrap();

        let answer = agent.prepare(5, PACE);
        let mut tokens = 0;
        let follow = caller.follow(&answer, far_deadline(), |times| tokens += times.len());
        assert!(follow.await.unwrap());
        assert_eq!(tokens, 5);

        let params = json!({"id": answer.id});
        let task = call(&agent.endpoint(), "GetTask", params).await.unwrap();
        assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
        assert_eq!(task["artifacts"][0]["parts"][0]["text"], answer.text());
    }

    #[tokio::test]
    async fn an_endless_answer_completes_once_it_is_cut_short() {
        let agent = Agent::start().unwrap();
        let answer = agent.prepare(usize::MAX, PACE);
        let caller = caller_of(agent.endpoint());
        let follow = caller.follow(&answer, far_deadline(), |_| answer.cut_short());
        assert!(follow.await.unwrap());
    }

    #[tokio::test]
    async fn a_late_stream_fails_the_run_unless_its_contender_may_fall_behind() {
        let agent = Agent::start().unwrap();
        let answer = agent.prepare(usize::MAX, PACE);
        let mut caller = caller_of(agent.endpoint());
        assert!(caller.follow(&answer, clock::now(), |_| {}).await.is_err());
        caller.may_fall_behind = true;
        assert!(!caller.follow(&answer, clock::now(), |_| {}).await.unwrap());
    }
}
