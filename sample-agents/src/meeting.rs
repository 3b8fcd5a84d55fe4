//! A group chat that schedules a meeting. Teams propose hours until they all agree on one, and a
//! chair chooses which team speaks next.

use crate::skill::{JobResult, SkillInfo, data_result, parse_request};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const CHAIR: SkillInfo = SkillInfo {
    id: "choose-speaker",
    description: "Names the next of `speakers` who has not agreed to the latest hour, or null if \
                  all have.",
    example: r#"{"speakers": ["sales", "legal"], "transcript": [{"speaker": "sales", "hour": 9}]}"#,
};
pub(crate) const TEAM: SkillInfo = SkillInfo {
    id: "propose-hour",
    description: "Agrees to the latest hour in the transcript, or proposes the team's next free \
                  one.",
    example: r#"{"transcript": [{"speaker": "sales", "hour": 9}]}"#,
};

#[derive(Deserialize)]
struct MeetingRequest {
    /// The teams in the meeting. Only the chair needs them.
    #[serde(default)]
    speakers: Vec<String>,
    transcript: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    speaker: String,
    /// The hour of the day that the speaker proposed or agreed to.
    hour: f64,
}

pub(crate) async fn choose_speaker(job: Job) -> JobResult {
    let MeetingRequest {
        speakers,
        transcript,
    } = parse_request(job.message(), &CHAIR)?;
    let latest_hour = transcript.last().map(|turn| turn.hour);
    let has_agreed = |name: &String| {
        transcript
            .iter()
            .any(|turn| turn.speaker == *name && Some(turn.hour) == latest_hour)
    };
    let next_speaker = speakers.iter().find(|name| !has_agreed(name));
    data_result(json!({"speaker": next_speaker}))
}

/// One team's turn. `free_hours` is in ascending order.
pub(crate) async fn propose_hour(job: Job, free_hours: &[u8]) -> JobResult {
    let MeetingRequest { transcript, .. } = parse_request(job.message(), &TEAM)?;
    let latest_hour = transcript.last().map_or(0.0, |turn| turn.hour);
    let hour = free_hours
        .iter()
        .find(|hour| f64::from(**hour) >= latest_hour)
        .ok_or("the team has no later hour free")?;
    data_result(json!({"hour": hour}))
}
