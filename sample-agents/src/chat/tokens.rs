//! Sends a text token by token, at about the pace of a model.

use a2a_server::Job;
use a2a_types::{Artifact, Part};
use std::time::Duration;

const TOKEN_INTERVAL: Duration = Duration::from_millis(30);

/// Calls `send` with each word of the text in turn. As with a model's tokens, the space before a
/// word comes with that word.
pub(super) async fn send_tokens(text: &str, send: impl Fn(&str)) {
    let mut start = 0;
    let ends = text.match_indices(' ').map(|(index, _)| index);
    for end in ends.chain([text.len()]) {
        send(&text[start..end]);
        start = end;
        tokio::time::sleep(TOKEN_INTERVAL).await;
    }
}

/// Sends the text as chunks of the artifact `answer`, and closes that with the part `last`.
pub(super) async fn send_as_chunks(job: &Job, text: &str, last: Part) {
    let chunk = |part| Artifact::named("answer", vec![part]);
    send_tokens(text, |token| job.chunk(chunk(Part::text(token)), false)).await;
    job.chunk(chunk(last), true);
}
