//! The checker against conforming agents, and against agents that are each broken in one way.
#![cfg(test)]

mod edits;
mod faults;
mod faulty_agent;

use a2a_client::Bearer;
use conformance::{Options, Report, Verdict};
use faults::FaultCase;
use faulty_agent::{Fault, NO_FAULT};
use futures::{StreamExt, stream};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;

/// How many faulty agents are checked at a time.
const CONCURRENT_AGENTS: usize = 20;

async fn check_agent_with(fault: Fault) -> Report {
    let mut options = Options::default();
    options.slow_message = Some(json!({"text": "slow"}));
    options.bearer = Bearer::new("a-token-for-the-test");
    options.timeout = Duration::from_secs(120);
    let origin = faulty_agent::serve(fault).await;
    conformance::check(&origin.parse().unwrap(), &options).await
}

fn ids_with(report: &Report, verdict: Verdict) -> BTreeSet<&'static str> {
    report
        .findings
        .iter()
        .filter(|finding| finding.verdict == verdict)
        .map(|finding| finding.id)
        .collect()
}

fn habit_answers(report: &Report) -> Vec<Option<bool>> {
    report.habits.iter().map(|habit| habit.answer).collect()
}

/// Checks the agent of `case`. Gives `None` if just the expected checks failed, each with its
/// evidence, and otherwise a description of what did fail.
async fn find_misjudgement(case: FaultCase) -> Option<String> {
    let report = check_agent_with(case.fault).await;
    let mut expected = BTreeSet::from([case.check]);
    expected.extend(case.also_fails);
    let failed: Vec<_> = report
        .findings
        .iter()
        .filter(|finding| finding.verdict == Verdict::Failed)
        .collect();
    let all_have_evidence = failed.iter().all(|finding| !finding.exchanges.is_empty());
    if ids_with(&report, Verdict::Failed) == expected && all_have_evidence {
        return None;
    }
    let found: Vec<_> = failed
        .iter()
        .map(|finding| (finding.id, &finding.detail, finding.exchanges.len()))
        .collect();
    Some(format!("{expected:?}: {found:?}"))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_check_fails_on_an_agent_that_is_broken_in_just_that_way() {
    let cases = faults::all();
    let covered: BTreeSet<_> = cases.iter().map(|case| case.check).collect();
    assert_eq!(covered, conformance::check_ids().collect());

    let misjudged: Vec<_> = stream::iter(cases)
        .map(find_misjudgement)
        .buffer_unordered(CONCURRENT_AGENTS)
        .filter_map(std::future::ready)
        .collect()
        .await;
    assert!(misjudged.is_empty(), "{}", misjudged.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_check_passes_on_a_conforming_agent_that_exercises_it() {
    let full = Fault {
        edit_card: |card| *card = card.clone().on_all_bindings(None),
        ..NO_FAULT
    };
    let bare = Fault {
        edit_card: |card| card.capabilities = agent_card::Capabilities::default(),
        ..NO_FAULT
    };
    let (full, bare) = tokio::join!(check_agent_with(full), check_agent_with(bare));
    assert_eq!(ids_with(&full, Verdict::Failed), BTreeSet::new());
    assert_eq!(ids_with(&bare, Verdict::Failed), BTreeSet::new());
    let passed_on_either = &ids_with(&full, Verdict::Passed) | &ids_with(&bare, Verdict::Passed);
    assert_eq!(passed_on_either, conformance::check_ids().collect());
    assert!(ids_with(&bare, Verdict::NotTested).contains("stream.first"));
    assert!(!ids_with(&bare, Verdict::Passed).contains("stream.first"));
    assert_eq!(habit_answers(&full), [false, true, true, true].map(Some));
}

#[tokio::test(flavor = "multi_thread")]
async fn habits_that_an_agent_lacks_are_reported() {
    let lacks_all_habits = Fault {
        edit_request: |call| match &*call.method {
            "CancelTask" => call.body["method"] = json!("GetTask"),
            "ListTasks" => call.body["method"] = json!("Unheard"),
            "SendMessage" if call.message()["contextId"].is_string() => {
                call.body["params"]["message"]["parts"] = json!([])
            }
            _ => {}
        },
        edit_card: |card| card.capabilities.streaming = false,
        ..NO_FAULT
    };
    assert_eq!(
        habit_answers(&check_agent_with(lacks_all_habits).await),
        [Some(false); 4]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_version_mismatch_is_named_and_no_other_host_is_contacted() {
    let speaks_v03 = Fault {
        edit_card: |card| card.supported_interfaces[0].protocol_version = "0.3".into(),
        edit_request: |call| call.set_header("a2a-version", "0.3"),
        edit_reply: |call, card| {
            if call.method == "card" {
                let pointer = "/supportedInterfaces/0/protocolVersion";
                edits::replace(card, pointer, json!("1.0"));
            }
        },
        ..NO_FAULT
    };
    let on_another_host = Fault {
        edit_card: |card| card.supported_interfaces[0].url = "http://elsewhere.invalid/a2a".into(),
        ..NO_FAULT
    };
    for (fault, expected_detail) in [
        (speaks_v03, "the card says 1.0, and the endpoint speaks 0.3"),
        (on_another_host, "another host, which is not contacted"),
    ] {
        let report = check_agent_with(fault).await;
        let first = report
            .findings
            .iter()
            .find(|finding| finding.interface != "card")
            .unwrap();
        assert!(
            first.detail.as_ref().unwrap().contains(expected_detail),
            "{first:?}"
        );
        let passed = ids_with(&report, Verdict::Passed);
        assert!(passed.iter().all(|id| id.starts_with("card.")));
        assert!(report.habits.is_empty());
        assert!(!report.conforms());
        assert!(report.to_junit().contains("<error"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_internal_error_is_not_taken_for_a_correct_refusal() {
    let throws = Fault {
        edit_request: |call| call.set_header("authorization", "any"),
        edit_reply: |call, json| {
            if json.get("error").is_some() || call.method == "GetExtendedAgentCard" {
                let error = json!({"code": edits::INTERNAL_ERROR, "message": "it threw"});
                *json = json!({"jsonrpc": "2.0", "id": 1, "error": error});
            }
        },
        ..NO_FAULT
    };
    let untested = ids_with(&check_agent_with(throws).await, Verdict::NotTested);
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
    let agents = sample_agents::router(&origin);
    tokio::spawn(a2a_server::serve(listener, agents, std::future::pending()));

    let checks = sample_agents::NAMES.iter().map(async |&name| {
        let url = format!("{origin}/{name}").parse().unwrap();
        let report = conformance::check(&url, &Options::default()).await;
        assert_eq!(
            ids_with(&report, Verdict::Failed),
            ["card.last-modified"].into(),
            "{name}: {report:?}"
        );
        let bindings_that_answered = report
            .findings
            .iter()
            .filter(|finding| finding.id == "send.result" && finding.verdict == Verdict::Passed)
            .count();
        assert_eq!(bindings_that_answered, 3);
    });
    futures::future::join_all(checks).await;
}
