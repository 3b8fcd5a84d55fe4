//! The checker against sound agents, and against agents that are each broken in one way.
#![cfg(test)]

mod faults;
mod faulty_agent;

use a2a_client::Bearer;
use conformance::{Options, Report, Verdict};
use faulty_agent::{Fault, SOUND};
use futures::{StreamExt, stream};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

async fn check(fault: Fault) -> Report {
    let mut options = Options::default();
    (options.slow_message, options.bearer) = (
        Some(json!({"text": "slow"})),
        Bearer::new("a-token-for-the-test"),
    );
    options.timeout = Duration::from_secs(120);
    conformance::check(&faulty_agent::serve(fault).await.parse().unwrap(), &options).await
}

fn ids(report: &Report, verdict: Verdict) -> BTreeSet<&'static str> {
    report
        .findings
        .iter()
        .filter(|finding| finding.verdict == verdict)
        .map(|finding| finding.id)
        .collect()
}

fn habits(report: &Report) -> Vec<Option<bool>> {
    report.habits.iter().map(|habit| habit.answer).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_check_fails_on_an_agent_that_is_broken_in_just_that_way() {
    let faults = faults::all();
    let covered: BTreeSet<_> = faults
        .iter()
        .filter_map(|(ids, _)| ids.split(' ').next())
        .collect();
    assert_eq!(covered, conformance::check_ids().collect());
    let misjudged = stream::iter(faults).map(async |(expected, fault)| {
        let report = check(fault).await;
        let failed: Vec<_> = report
            .findings
            .iter()
            .filter(|finding| finding.verdict == Verdict::Failed)
            .collect();
        let is_right = ids(&report, Verdict::Failed) == expected.split(' ').collect()
            && failed.iter().all(|one| !one.exchanges.is_empty());
        let found: Vec<_> = failed
            .iter()
            .map(|finding| (finding.id, &finding.detail, finding.exchanges.len()))
            .collect();
        (!is_right).then(|| format!("{expected}: {found:?}"))
    });
    let misjudged: Vec<_> = misjudged
        .buffer_unordered(20)
        .filter_map(std::future::ready)
        .collect()
        .await;
    assert!(misjudged.is_empty(), "{}", misjudged.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_check_passes_on_a_sound_agent_that_gives_it_something_to_try() {
    let full = Fault {
        card: |card| *card = card.clone().on_all_bindings(None),
        ..SOUND
    };
    let bare = Fault {
        card: |card| card.capabilities = agent_card::Capabilities::default(),
        ..SOUND
    };
    let (full, bare) = tokio::join!(check(full), check(bare));
    assert_eq!(
        (ids(&full, Verdict::Failed), ids(&bare, Verdict::Failed)),
        Default::default()
    );
    assert_eq!(
        &ids(&full, Verdict::Passed) | &ids(&bare, Verdict::Passed),
        conformance::check_ids().collect()
    );
    assert!(
        ids(&bare, Verdict::NotTested).contains("stream.first")
            && !ids(&bare, Verdict::Passed).contains("stream.first")
    );
    assert_eq!(habits(&full), [false, true, true, true].map(Some));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_finds_out_what_a_coordinator_cannot_count_on() {
    let awkward = Fault {
        request: |call| match &*call.method {
            "CancelTask" => call.body["method"] = json!("GetTask"),
            "ListTasks" => call.body["method"] = json!("Unheard"),
            "SendMessage" if call.message()["contextId"].is_string() => {
                call.body["params"]["message"]["parts"] = json!([])
            }
            _ => {}
        },
        card: |card| card.capabilities.streaming = false,
        ..SOUND
    };
    assert_eq!(habits(&check(awkward).await), [Some(false); 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_names_a_version_mismatch_and_contacts_no_other_host() {
    let old = Fault {
        card: |card| card.supported_interfaces[0].protocol_version = "0.3".into(),
        request: |call| call.set_header("a2a-version", "0.3"),
        reply: |call, card| {
            card.pointer_mut("/supportedInterfaces/0/protocolVersion")
                .filter(|_| call.method == "card")
                .into_iter()
                .for_each(|version| *version = json!("1.0"))
        },
        ..SOUND
    };
    let elsewhere = Fault {
        card: |card| card.supported_interfaces[0].url = "http://elsewhere.invalid/a2a".into(),
        ..SOUND
    };
    for (fault, words) in [
        (old, "the card says 1.0, and the endpoint speaks 0.3"),
        (elsewhere, "another host, which is not contacted"),
    ] {
        let report = check(fault).await;
        let first = report
            .findings
            .iter()
            .find(|finding| finding.interface != "card")
            .unwrap();
        assert!(first.detail.as_ref().unwrap().contains(words), "{first:?}");
        assert!(
            ids(&report, Verdict::Passed)
                .iter()
                .all(|id| id.starts_with("card."))
                && report.habits.is_empty()
        );
        assert!(!report.conforms() && report.to_junit().contains("<error"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_internal_error_is_not_taken_for_a_rightful_refusal() {
    let throws = Fault {
        request: |call| call.set_header("authorization", "any"),
        reply: |call, json| {
            if json.get("error").is_some() || call.method == "GetExtendedAgentCard" {
                *json = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "it threw"}});
            }
        },
        ..SOUND
    };
    let untested = ids(&check(throws).await, Verdict::NotTested);
    for id in [
        "version.empty",
        "version.patch",
        "extension.unknown",
        "context.mismatch",
        "extended.needs-credentials",
    ] {
        assert!(untested.contains(id), "{id}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sample_agents_conform() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(a2a_server::serve(
        listener,
        sample_agents::router(&origin),
        std::future::pending(),
    ));
    let checks = sample_agents::NAMES.iter().map(async |&name| {
        let report = conformance::check(
            &format!("{origin}/{name}").parse().unwrap(),
            &Options::default(),
        )
        .await;
        assert_eq!(
            ids(&report, Verdict::Failed),
            ["card.last-modified"].into(),
            "{name}: {report:?}"
        );
        assert_eq!(
            report
                .findings
                .iter()
                .filter(|one| one.id == "send.result" && one.verdict == Verdict::Passed)
                .count(),
            3
        );
    });
    futures::future::join_all(checks).await;
}
