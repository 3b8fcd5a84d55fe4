//! Teams that look for an hour which suits them all, and a chair who says whose turn it is.

use crate::{About, Answer, answer, request};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const CHAIR: About = About {
    skill: "choose-speaker",
    description: "Names the next of `speakers` who has not agreed to the latest hour, or null if all have.",
    example: r#"{"speakers": ["sales", "legal"], "transcript": [{"speaker": "sales", "hour": 9}]}"#,
};
pub(crate) const TEAM: About = About {
    skill: "propose-hour",
    description: "Agrees to the latest hour in the transcript, or proposes the team's next free one.",
    example: r#"{"transcript": [{"speaker": "sales", "hour": 9}]}"#,
};

#[derive(Deserialize)]
struct Chat {
    #[serde(default)]
    speakers: Vec<String>,
    transcript: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    speaker: String,
    hour: f64,
}

pub(crate) async fn chair(job: Job) -> Answer {
    let Chat {
        speakers,
        transcript,
    } = request(job.message(), &CHAIR)?;
    let latest = transcript.last().map(|turn| turn.hour);
    let has_agreed = |name: &String| {
        transcript
            .iter()
            .any(|turn| turn.speaker == *name && Some(turn.hour) == latest)
    };
    answer(json!({"speaker": speakers.iter().find(|name| !has_agreed(name))}))
}

pub(crate) async fn speak(job: Job, free_hours: &[u8]) -> Answer {
    let Chat { transcript, .. } = request(job.message(), &TEAM)?;
    let latest = transcript.last().map_or(0.0, |turn| turn.hour);
    let hour = free_hours
        .iter()
        .find(|hour| f64::from(**hour) >= latest)
        .ok_or("the team has no later hour free")?;
    answer(json!({"hour": hour}))
}
