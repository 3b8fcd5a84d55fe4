//! Which version a task stays on, and with whose credentials, as changes are folded.

use super::Placement::{Moves, Stays};
use super::*;
use crate::registry::{
    AgentCredentials, CardDocument, Catalogue, Model, ObservedCard, Pace, PinOptions, Provider,
    RegistryChange,
};
use muster_base::{AgentName, PinId, to_json};
use muster_core::machine::{
    self, Admission, AdmissionPurpose, AdmissionRequest, Request, TaskAgents, WaitCause,
};
use muster_core::plan::Source;
use url::Url;

fn name() -> AgentName {
    "a".parse().unwrap()
}

fn url(host: &str) -> Url {
    format!("https://{host}").parse().unwrap()
}

/// A pin of the agent that serves this version of its card at `https://PLACE`.
fn agent(version: &str, place: &str) -> Arc<Pin> {
    let endpoint = url(place);
    let card = agent_card::AgentCard::new("A", "Works", version, endpoint.as_str());
    let document = CardDocument {
        text: to_json(&card),
        source: endpoint.to_string(),
        url: Some(endpoint),
    };
    let options = PinOptions::default();
    let opened = options.read_card(&document.text).unwrap();
    let (pin, _) = Pin::new(document, &opened, options, AgentCredentials::default()).unwrap();
    pin.into()
}

fn model(id: &str) -> Arc<Pin> {
    let provider = Provider::Model(Model {
        id: id.into(),
        options: Default::default(),
        no_structured_output: false,
    });
    let card = provider.card(&name(), &url("models"), Vec::new());
    let options = PinOptions::default();
    let made = Pin::for_provider(&card, provider, url("models"), options, Default::default());
    made.unwrap().0.into()
}

fn pinned(pin: Arc<Pin>) -> RegistryChange {
    RegistryChange::pinned(&name(), &pin, &Pace::default(), false)
}

fn canary(pin: Arc<Pin>) -> RegistryChange {
    RegistryChange::AgentCanaryStarted {
        name: name(),
        digest: pin.digest.clone(),
        pace: Pace::default(),
        share: "10%".parse().unwrap(),
        pin: Some(pin),
    }
}

fn drifted(pin: u32, to: Arc<Pin>) -> RegistryChange {
    RegistryChange::VersionDrifted {
        name: name(),
        pin: PinId(pin),
        digest: to.digest.clone(),
        seen: Some(ObservedCard::Usable(to).into()),
    }
}

/// Version 1 at `one` as pin 1, and then these changes. Each record's number is its pin's id.
fn after(changes: impl IntoIterator<Item = RegistryChange>) -> Catalogue {
    let first = pinned(agent("1.0.0", "one"));
    Catalogue::default().with_changes([first].into_iter().chain(changes))
}

fn placement(catalogue: &Catalogue, pin: u32) -> Placement {
    catalogue.placement(&catalogue.agents[&name()], PinId(pin))
}

/// What the registry says to a new attempt of a task that has this pin, and a step at `a@^1`.
fn check_send(catalogue: &Catalogue, pin: u32) -> Option<Admission> {
    let text = "name: p\nsteps: { s: { agent: a@^1, expect: any } }";
    let source = Source::gather("p.yaml".into(), text.into(), |_| Err(String::new()));
    let Ok((program, _)) = source.check(catalogue, None) else {
        panic!("the plan is refused");
    };
    let message = a2a_types::Message::user(vec![a2a_types::Part::text("go")]);
    let (state, _) = machine::create(
        muster_base::TaskId(uuid::Uuid::nil()),
        &program,
        TaskAgents::of(&program, &catalogue.snapshots, |_| PinId(pin)),
        (muster_base::Caller::Anonymous, Default::default()),
        Request::admit(message, &program.root).unwrap(),
        Moment::default(),
    );
    let request = AdmissionRequest {
        state: &state,
        agent: &name(),
        pin: PinId(pin),
        purpose: AdmissionPurpose::Attempt,
        attempt: (machine::ChildNo(0), 1).into(),
        confirms_hold: false,
        decided: &[],
    };
    catalogue.check_send(&program, request)
}

#[test]
fn a_task_stays_under_the_latest_pin_of_its_version() {
    let catalogue = after([pinned(agent("1.0.0", "one")), pinned(agent("2.0.0", "two"))]);
    assert_eq!(placement(&catalogue, 1), Stays(PinId(2)));
    assert_eq!(placement(&catalogue, 3), Stays(PinId(3)));
    assert_eq!(catalogue.agents[&name()].others.len(), 1);
}

#[test]
fn a_version_whose_place_is_taken_is_left() {
    let catalogue = after([pinned(agent("2.0.0", "two")), pinned(agent("3.0.0", "one"))]);
    assert_eq!(placement(&catalogue, 1), Moves(PinId(3)));
    assert_eq!(placement(&catalogue, 2), Stays(PinId(2)));

    let models = Catalogue::default().with_changes([pinned(model("old")), pinned(model("new"))]);
    assert_eq!(placement(&models, 1), Stays(PinId(1)));
}

#[test]
fn a_record_of_format_1_moves_running_tasks() {
    let stored = r#"{"type":"agent_pinned","name":"a","digest":"d","pace":{},"keep":false}"#;
    let mut change = serde_json::from_str(stored).unwrap();
    if let RegistryChange::AgentPinned { pin, .. } = &mut change {
        *pin = Some(agent("2.0.0", "two"));
    }
    assert_eq!(placement(&after([change]), 1), Moves(PinId(2)));
}

#[test]
fn a_removal_and_a_move_end_earlier_versions_and_a_move_spares_the_canary() {
    let second = || pinned(agent("2.0.0", "two"));
    let removed = RegistryChange::AgentRemoved { name: name() };
    let catalogue = after([second(), removed, second()]);
    assert_eq!(placement(&catalogue, 1), Moves(PinId(4)));

    let before = after([second(), canary(agent("3.0.0", "three"))]);
    let moved = before.with_changes(before.with_moves(Vec::new(), [&name()]));
    assert_eq!(placement(&moved, 1), Moves(PinId(2)));
    assert_eq!(placement(&moved, 3), Stays(PinId(3)));
    assert!(moved.with_moves(Vec::new(), [&name()]).is_empty());
}

#[test]
fn a_drifted_canary_holds_its_own_tasks_until_it_is_rolled_back() {
    let catalogue = after([
        canary(agent("1.1.0", "two")),
        drifted(2, agent("1.2.0", "two")),
    ]);
    assert!(check_send(&catalogue, 1).is_none());
    assert!(matches!(
        check_send(&catalogue, 2),
        Some(Admission::Held(reason)) if reason.cause == WaitCause::Drifted
    ));

    let rolled_back = catalogue.with_changes([RegistryChange::AgentCanaryRolledBack {
        name: name(),
        leaves_running: true,
    }]);
    let admission = check_send(&rolled_back, 2);
    assert!(matches!(admission, Some(Admission::Repin(PinId(1)))));
}

#[test]
fn a_pause_and_a_disabling_cover_earlier_versions() {
    let second = || pinned(agent("2.0.0", "two"));
    assert!(check_send(&after([second()]), 1).is_none());
    let paused = after([second(), RegistryChange::AgentPaused { name: name() }]);
    assert!(matches!(check_send(&paused, 1), Some(Admission::Held(_))));
    let disabled = after([second(), RegistryChange::AgentDisabled { name: name() }]);
    assert!(matches!(
        check_send(&disabled, 1),
        Some(Admission::Barred(_))
    ));
}

#[test]
fn a_version_gets_the_credentials_that_were_last_pinned_at_its_origin() {
    let catalogue = after([
        pinned(agent("2.0.0", "one/v2")),
        pinned(agent("3.0.0", "three")),
        canary(agent("4.0.0", "three/v4")),
    ]);
    let source = |pin, host| catalogue.pin_for_credentials(&name(), PinId(pin), &url(host));
    assert_eq!(source(1, "one"), PinId(2));
    assert_eq!(source(2, "one/v2"), PinId(2));
    assert_eq!(source(4, "three/v4"), PinId(4));
}

/// The pin with a bearer token from this variable, which may go to these hosts.
fn with_token(mut pin: Arc<Pin>, variable: &str, hosts: &[&str]) -> Arc<Pin> {
    Arc::make_mut(&mut pin).credentials = AgentCredentials {
        bearer_env: Some(variable.into()),
        credential_origins: hosts.iter().map(|host| url(host)).collect(),
        ..AgentCredentials::default()
    };
    pin
}

/// The variable whose token goes with a request to `host` under this pin.
fn token<'a>(catalogue: &'a Catalogue, pin: u32, host: &str) -> Option<&'a str> {
    let source = catalogue.pin_for_credentials(&name(), PinId(pin), &url(host));
    catalogue.pin(source)?.credentials.bearer_env.as_deref()
}

#[test]
fn a_canary_keeps_its_own_credentials_when_the_present_version_is_pinned_again() {
    let present = || pinned(with_token(agent("1.0.0", "one"), "PRESENT", &["one"]));
    let own = with_token(agent("2.0.0", "one/v2"), "OWN", &["one"]);
    let catalogue = after([present(), canary(own), present()]);
    assert_eq!(token(&catalogue, 3, "one"), Some("OWN"));
}

#[test]
fn credentials_that_a_canary_shares_stay_replaced_after_its_promotion() {
    let rotated_beside = |place| {
        after([
            pinned(with_token(agent("1.0.0", "one"), "OLD", &["one"])),
            canary(with_token(agent("2.0.0", place), "OLD", &["one"])),
            pinned(with_token(agent("1.0.0", "one"), "NEW", &["one"])),
        ])
    };
    assert_eq!(token(&rotated_beside("two"), 3, "two"), Some("OLD"));

    let rotated = rotated_beside("one/v2");
    assert_eq!(token(&rotated, 3, "one"), Some("NEW"));
    let promoted = rotated.with_changes([RegistryChange::AgentCanaryPromoted {
        name: name(),
        leaves_running: true,
    }]);
    assert_eq!(token(&promoted, 3, "one"), Some("NEW"));
    assert_eq!(token(&promoted, 2, "one"), Some("NEW"));
}

#[test]
fn a_card_at_another_origin_gets_new_credentials_only_if_they_may_go_there() {
    let replaced_for = |hosts: &[&str]| {
        after([
            pinned(with_token(agent("1.0.0", "one"), "OLD", &["one", "cards"])),
            pinned(with_token(agent("2.0.0", "one/v2"), "NEW", hosts)),
        ])
    };
    assert_eq!(
        token(&replaced_for(&["one", "cards"]), 2, "cards"),
        Some("NEW")
    );
    assert_eq!(token(&replaced_for(&["one"]), 2, "cards"), Some("OLD"));
}
