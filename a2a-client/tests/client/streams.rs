//! Reading server-sent events.

use crate::{client_that_gets, client_that_gets_endless, hello};
use a2a_client::{CallError, Delivery};
use a2a_types::{MAX_BODY_BYTES, StreamResponse};
use futures::StreamExt;

const SSE_HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream; charset=utf-8\r\n\r\n";
const TASK: &str =
    r#"{"result":{"task":{"id":"t","status":{"state":"TASK_STATE_WORKING"}}},"error":null}"#;

#[tokio::test]
async fn a_stream_skips_pings_and_gives_an_error_event_as_an_error() {
    let reply = format!(
        "{SSE_HEAD}: ping\r\n\r\n\
         data: {TASK}\r\n\r\n\
         event: error\r\ndata: it broke\r\n\r\n"
    );
    let client = client_that_gets(reply).await;
    let stream = client.send_streaming_message(&hello()).await.unwrap();
    let events: Vec<_> = stream.collect().await;
    let [Ok(first), Err(error)] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(first.task_id().unwrap().as_str(), "t");
    assert_eq!(error.delivery(), Delivery::Threw);
}

#[tokio::test]
async fn an_endless_event_is_cut_off() {
    let unfinished_line = "x".repeat(1 << 16);
    let client = client_that_gets_endless(SSE_HEAD, Some(unfinished_line)).await;
    let mut events = client.send_streaming_message(&hello()).await.unwrap();
    let Some(Err(CallError::TooLarge { limit })) = events.next().await else {
        panic!("the event was not cut off")
    };
    assert_eq!(limit, MAX_BODY_BYTES);
}

#[tokio::test]
async fn a_stream_may_carry_far_more_than_one_event_may() {
    const PADDING_BYTES: usize = 1 << 16;
    let event = format!(": {}\ndata: {TASK}\n\n", "x".repeat(PADDING_BYTES));
    let client = client_that_gets_endless(SSE_HEAD, Some(event)).await;
    let mut events = client.send_streaming_message(&hello()).await.unwrap();
    for _ in 0..2 * MAX_BODY_BYTES / PADDING_BYTES {
        events.next().await.unwrap().unwrap();
    }
}

/// Reads `body` as a stream that is split into HTTP chunks at the byte offsets `cuts`. Each chunk
/// reaches the SSE parser by itself.
async fn read_in_chunks(body: &str, cuts: &[usize]) -> Vec<StreamResponse> {
    let head = "HTTP/1.1 200 X\r\n\
                Content-Type: text/event-stream\r\n\
                Transfer-Encoding: chunked\r\n\r\n";
    let mut reply = head.as_bytes().to_vec();
    let mut start = 0;
    for &end in cuts.iter().chain([&body.len()]) {
        reply.extend(format!("{:x}\r\n", end - start).as_bytes());
        reply.extend(&body.as_bytes()[start..end]);
        reply.extend(b"\r\n");
        start = end;
    }
    reply.extend(b"0\r\n\r\n");

    let client = client_that_gets(reply).await;
    let events = client.send_streaming_message(&hello()).await.unwrap();
    events.map(Result::unwrap).collect().await
}

#[tokio::test]
async fn a_stream_split_at_any_byte_reads_the_same() {
    let status = concat!(
        r#"{"statusUpdate":{"taskId":"t","#,
        r#""status":{"state":3,"message":{"parts":[{"text":"é€😀"}]}}}}"#,
    );
    // It has a byte order mark, a comment, all three line endings, and data on two lines.
    let body = format!(
        "\u{feff}: hello\r\ndata: {TASK}\r\n\r\n\
         event: ping\ndata: x\n\n\
         id: 1\rdata: {{\"result\":\r\ndata:{status}}}\n\n"
    );
    let whole = read_in_chunks(&body, &[]).await;
    assert_eq!(whole.len(), 2);
    let message = whole[1].status().unwrap().message.as_ref().unwrap();
    assert_eq!(message.text(), "é€😀");

    for cut in 1..body.len() {
        assert_eq!(read_in_chunks(&body, &[cut]).await, whole, "cut at {cut}");
    }
    // A higher seed makes fewer cuts.
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let cuts: Vec<_> = (1..body.len()).filter(|_| rng.u64(0..=seed) == 0).collect();
        assert_eq!(read_in_chunks(&body, &cuts).await, whole, "seed {seed}");
    }
}
