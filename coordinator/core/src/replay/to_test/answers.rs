//! Writes one answer as a key of a rule.
//!
//! A form is used only if the step, as a test runs it, reads from it what it read from the real
//! answer. A test has no cards, so that may take the bare result in place of the whole answer.

use crate::machine::Answer;
use crate::machine::answer::AnswerOrigin;
use crate::plan::test_file::{Response, ResponseArtifact, to_part};
use crate::replay::RecordedChild;
use a2a_types::{Content, Part};
use serde_json::{Value, json};

/// The key of a rule that says how the work ends, with its value.
pub(super) type RuleEnd = (&'static str, Value);

/// The value that [`to_part`] would make exactly this part of, unless that is null.
pub(super) fn plain_value(part: &Part) -> Option<Value> {
    let value = content_of(part).filter(|value| !value.is_null())?;
    (to_part(value.clone()) == *part).then_some(value)
}

fn content_of(part: &Part) -> Option<Value> {
    match &part.content {
        Content::Text(text) => Some(text.as_str().into()),
        Content::Data(data) => Some(data.clone()),
        _ => None,
    }
}

/// For an accepted answer. `answer` is `None` if only its result is known.
pub(super) fn accepted(
    child: &RecordedChild<'_>,
    answer: Option<Answer>,
    result: &Value,
    partial: Option<&String>,
) -> RuleEnd {
    let artifact = child.call.artifact.as_deref();
    let only = |parts: Vec<Part>| Response {
        artifacts: vec![ResponseArtifact {
            name: artifact.map(str::to_owned),
            parts,
        }],
        partial: partial.cloned(),
        ..Response::default()
    };
    let whole = answer.map(|answer| response_of(answer, artifact));
    let as_value = only(vec![to_part(result.clone())]);
    let as_parts = serde_json::from_value(result.clone()).ok().map(only);
    // Reasoning is not looked for in a tool's text.
    let verbatim = Response {
        message: vec![to_part(result.clone())],
        from: Some(AnswerOrigin::Tool),
        partial: partial.cloned(),
        ..Response::default()
    };
    let forms = [whole, Some(as_value), as_parts, Some(verbatim)];
    let mut forms = forms.into_iter().flatten();
    let found = forms.find_map(|form| shortest(child, form, Some(result)));
    found.unwrap_or_else(|| ("response", json!(only(vec![Part::data(result.clone())]))))
}

/// For an answer that was not accepted. `None` if the step would not read it the same in a test,
/// as when only the schema on its agent's card refused it.
pub(super) fn rejected(
    child: &RecordedChild<'_>,
    answer: Answer,
    passed_schema: bool,
) -> Option<RuleEnd> {
    let result = result_of(child, &answer);
    if result.is_some() != passed_schema && !child.call.proposes {
        return None;
    }
    let whole = response_of(answer, child.call.artifact.as_deref());
    shortest(child, whole, result.as_ref())
}

/// For an answer that came too late to be read.
pub(super) fn late(child: &RecordedChild<'_>, answer: Answer) -> RuleEnd {
    let result = result_of(child, &answer);
    let whole = response_of(answer, child.call.artifact.as_deref());
    shortest(child, whole.clone(), result.as_ref()).unwrap_or_else(|| ("response", json!(whole)))
}

/// The response as a rule's `answer` if it is one part, and else as its `response`. `None` if the
/// step would not read `result` from it.
fn shortest(
    child: &RecordedChild<'_>,
    response: Response,
    result: Option<&Value>,
) -> Option<RuleEnd> {
    let gives_result =
        |response: Response| result_of(child, &response.into_answer()).as_ref() == result;
    let in_artifacts = response.artifacts.iter().flat_map(|it| &it.parts);
    let in_messages = response.history.iter().flatten().chain(&response.message);
    let parts: Vec<_> = in_artifacts.chain(in_messages).collect();
    if let [part] = parts[..]
        && response.partial.is_none()
        && part.filename.is_none()
        && let Some(value) = content_of(part)
        && gives_result(Response::of_part(to_part(value.clone())))
    {
        return Some(("answer", value));
    }
    let written = json!(response);
    gives_result(response).then_some(("response", written))
}

fn result_of(child: &RecordedChild<'_>, answer: &Answer) -> Option<Value> {
    let found = answer.result(&child.step.expect, child.call.artifact.as_deref());
    found.ok().map(|found| found.value)
}

/// `own_artifact` is the step's `artifact`, which may be an artifact's id.
fn response_of(answer: Answer, own_artifact: Option<&str>) -> Response {
    let answer = answer.in_pieces(own_artifact);
    let artifact = |artifact: a2a_types::Artifact| ResponseArtifact {
        name: match own_artifact {
            Some(own) if own == artifact.artifact_id => Some(artifact.artifact_id),
            _ => artifact.name,
        },
        parts: artifact.parts,
    };
    Response {
        artifacts: answer.artifacts.into_iter().map(artifact).collect(),
        message: answer.message,
        history: answer.history.into_iter().map(|it| it.parts).collect(),
        from: Some(answer.origin).filter(|origin| *origin != AnswerOrigin::Task),
        partial: answer.shortfall,
    }
}
