//! Whether the interface is there, and which versions and extensions it takes.

use crate::fixtures::new_id;
use crate::probe::{Outcome, Probe, Stop, ensure, given, with_header};
use crate::reply::{EXTENSION_REQUIRED, Said, TASK_NOT_FOUND, VERSION};
use a2a_types::{Dialect, EXTENSIONS_HEADER, Method, VERSION_HEADER};
use serde_json::json;

checks! {
    "interface.answers" Must "8.3.1" "The interface speaks the binding and version that the card gives it", ALL => answers;
    "version.unsupported" Must "3.6.2" "An unknown version is VersionNotSupported", ALL => unsupported;
    "version.empty" Must "3.6.2" "An empty version is taken for 0.3", ALL => empty;
    "version.patch" Must "3.6" "A patch number is not considered", ALL => patch;
    "extension.unknown" Should "4.6.3" "An unknown extension is passed over", ALL => unknown_extension;
    "extension.required" Must "3.3.4" "A request without a required extension is ExtensionSupportRequired", ALL => required_extension;
}

async fn answers(probe: &mut Probe<'_>) -> Outcome {
    let said = probe.call(Method::GetTask, json!({"id": new_id()})).await?;
    let is_rpc = probe.dialect == Dialect::JsonRpc;
    let knows_no_method = said.knows_no_method();
    if is_rpc && (knows_no_method || said.is(VERSION)) {
        let usual = probe.client.clone();
        probe.client = with_header(&usual, VERSION_HEADER, "0.3");
        let old = probe
            .post(&json!({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": new_id()}}).to_string())
            .await;
        probe.client = usual;
        ensure(!old.is_ok_and(|old| old.is(TASK_NOT_FOUND)), || {
            "the card says 1.0, and the endpoint speaks 0.3".into()
        })?;
    }
    let is_a2a =
        said.json["error"].is_object() || said.result().is_some_and(|result| result.is_object());
    ensure(is_a2a && !knows_no_method && !said.is(VERSION), || {
        format!("it answered GetTask {}", said.gist())
    })
}

/// `GetTask` of no task, which starts no work, with one header changed.
async fn ask_with(probe: &mut Probe<'_>, name: &'static str, value: &str) -> Result<Said, Stop> {
    probe
        .call_as(
            &with_header(&probe.client, name, value),
            Method::GetTask,
            json!({"id": new_id()}),
        )
        .await
}

async fn unsupported(probe: &mut Probe<'_>) -> Outcome {
    let said = ask_with(probe, VERSION_HEADER, "99.0").await?;
    probe.hold(&said, VERSION)
}

async fn empty(probe: &mut Probe<'_>) -> Outcome {
    let said = ask_with(probe, VERSION_HEADER, "").await?;
    given(
        !said.is_internal_error(),
        "it answered with an internal error",
    )?;
    // An agent that speaks 0.3 has no such route, and a bare 404 may be just that.
    let has_looked = said.is(TASK_NOT_FOUND)
        && (probe.dialect != Dialect::HttpJson || said.named_fault().is_some());
    ensure(said.is_error() && !has_looked, || {
        "it carried out an operation of 1.0".into()
    })
}

async fn patch(probe: &mut Probe<'_>) -> Outcome {
    makes_no_difference(probe, VERSION_HEADER, "1.0.1").await
}

async fn makes_no_difference(probe: &mut Probe<'_>, name: &'static str, value: &str) -> Outcome {
    let usual = probe.call(Method::GetTask, json!({"id": new_id()})).await?;
    let said = ask_with(probe, name, value).await?;
    let is_alike =
        (said.status, &said.json["error"]["code"]) == (usual.status, &usual.json["error"]["code"]);
    ensure(is_alike, || format!("it answered {}", said.gist()))?;
    given(
        !usual.is_internal_error(),
        "it answers with an internal error either way",
    )
}

async fn unknown_extension(probe: &mut Probe<'_>) -> Outcome {
    let all = [
        crate::required_extensions(probe.card),
        vec!["urn:muster:conformance:no-such-extension"],
    ]
    .concat();
    makes_no_difference(probe, EXTENSIONS_HEADER, &all.join(",")).await
}

async fn required_extension(probe: &mut Probe<'_>) -> Outcome {
    given(
        !crate::required_extensions(probe.card).is_empty(),
        "the card requires none",
    )?;
    let client = with_header(&probe.client, EXTENSIONS_HEADER, "");
    let said = probe
        .call_as(&client, Method::SendMessage, probe.message())
        .await?;
    probe.hold(&said, EXTENSION_REQUIRED)
}
