//! Fetches the agent's card, and checks it.

use crate::checks::rule;
use crate::json::{first_snake_case_key, first_unset_key, items};
use crate::outcome::{CheckError, CheckResult, assume, ensure};
use crate::report::Rule;
use crate::{Exchange, Options, Report};
use a2a_client::{FoundCard, HeaderMap, Http, Url};
use agent_card::AgentCard;
use serde_json::Value;

pub(crate) const RULES: [Rule; 7] = [
    rule!("card.served" Must "8.1" "A card is served, as JSON"),
    rule!("card.required" Must "5.7" "The card has its required fields, each of the right type"),
    rule!("card.camel-case" Must "5.5" "The card's fields are in camelCase"),
    rule!("card.version" Should "3.6" "A protocol version has no patch number"),
    rule!("card.max-age" Should "8.6.1" "The card comes with a Cache-Control max-age"),
    rule!("card.etag" Should "8.6.1" "The card comes with an ETag"),
    rule!("card.last-modified" May "8.6.1" "The card comes with a Last-Modified"),
];

const REQUIRED_CARD_FIELDS: &[&str] = &[
    "name",
    "description",
    "supportedInterfaces",
    "version",
    "capabilities",
    "defaultInputModes",
    "defaultOutputModes",
    "skills",
];
const REQUIRED_INTERFACE_FIELDS: &[&str] = &["url", "protocolBinding", "protocolVersion"];
const REQUIRED_SKILL_FIELDS: &[&str] = &["id", "name", "description", "tags"];
const REQUIRED_PROVIDER_FIELDS: &[&str] = &["url", "organization"];

/// The outcome of each of [`RULES`], in the same order.
type RuleOutcomes = [CheckResult; RULES.len()];

/// Gives a report that holds the card's findings, and the card if it can be read at all.
pub(crate) async fn check(
    http: &Http,
    url: &Url,
    options: &Options,
) -> (Report, Option<AgentCard>) {
    let credentials = options.bearer.as_ref().map(|bearer| bearer as _);
    let fetched = a2a_client::discover(http, url, credentials).await;
    let evidence = match &fetched {
        Ok(fetched) => exchange_of(fetched),
        Err(error) => Exchange {
            request: format!("GET {url}"),
            reply: error.to_string(),
        },
    };
    let judged = match fetched {
        Ok(fetched) => judge(url, &fetched).map_err(CheckError::Failed),
        Err(error) if error.is_denied() => {
            Err(CheckError::Untested(format!("{error}; see `--bearer-env`")))
        }
        Err(error) => Err(CheckError::Failed(error.to_string())),
    };
    let (outcomes, card) = judged.unwrap_or_else(|why| (outcomes_without_card(why), None));
    let findings = RULES
        .iter()
        .zip(outcomes)
        .map(|(rule, outcome)| rule.finding("card", outcome, vec![evidence.clone()]))
        .collect();
    let report = Report {
        agent: card.as_ref().map(|card| card.name.clone()),
        findings,
        habits: Vec::new(),
    };
    (report, card)
}

/// The fetch as a finding shows it. Cookies are left out, because they may be credentials.
fn exchange_of(fetched: &FoundCard) -> Exchange {
    let headers: String = fetched
        .headers
        .iter()
        .filter(|(name, _)| *name != "set-cookie")
        .map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap_or_default()))
        .collect();
    Exchange {
        request: format!("GET {}", fetched.url),
        reply: format!("{headers:.1000}{:.3000}", fetched.text),
    }
}

/// Applies [`RULES`] to what was fetched for `url`, and reads the card if it can. The error says
/// why the document does not count as this agent's card at all.
fn judge(url: &Url, fetched: &FoundCard) -> Result<(RuleOutcomes, Option<AgentCard>), String> {
    // Discovery falls back to the card at the host's root, which counts only if it names the path.
    let path = url.path().trim_end_matches('/');
    if fetched.is_fallback && !fetched.text.contains(path) {
        return Err(format!(
            "there is none at or beneath this path, and the one at {} may be another agent's",
            fetched.url
        ));
    }
    let json: Value =
        serde_json::from_str(&fetched.text).map_err(|error| format!("it is not JSON: {error}"))?;
    let (has_right_types, card) = match agent_card::read(&fetched.text) {
        Ok(reading) => (Ok(()), Some(reading.card)),
        Err(error) => (Err(CheckError::Failed(error.to_string())), None),
    };
    let is_served = Ok(());
    let outcomes = [
        is_served,
        check_required_fields(&json).and(has_right_types),
        check_camel_case(&json),
        check_versions(&json),
        check_header(&fetched.headers, "cache-control", "max-age"),
        check_header(&fetched.headers, "etag", ""),
        check_header(&fetched.headers, "last-modified", ""),
    ];
    Ok((outcomes, card))
}

/// The first rule, `card.served`, says why there is no card. The others are untested.
fn outcomes_without_card(why: CheckError) -> RuleOutcomes {
    let mut outcomes = RULES.map(|_| Err(CheckError::Untested("there is no card".into())));
    outcomes[0] = Err(why);
    outcomes
}

fn check_required_fields(card: &Value) -> CheckResult {
    ensure_fields(card, "", REQUIRED_CARD_FIELDS)?;
    for (list, keys) in [
        ("supportedInterfaces", REQUIRED_INTERFACE_FIELDS),
        ("skills", REQUIRED_SKILL_FIELDS),
    ] {
        for (index, entry) in items(&card[list]).iter().enumerate() {
            ensure_fields(entry, &format!("{list}[{index}]."), keys)?;
        }
    }
    let provider = &card["provider"];
    if !provider.is_null() {
        ensure_fields(provider, "provider.", REQUIRED_PROVIDER_FIELDS)?;
    }
    Ok(())
}

/// `prefix` is the path of `object` in the card, such as `skills[0].`.
fn ensure_fields(object: &Value, prefix: &str, keys: &[&str]) -> CheckResult {
    match first_unset_key(object, keys) {
        Some(key) => Err(CheckError::Failed(format!(
            "`{prefix}{key}` is missing or empty"
        ))),
        None => Ok(()),
    }
}

fn check_camel_case(card: &Value) -> CheckResult {
    match first_snake_case_key(card) {
        Some(key) => Err(CheckError::Failed(format!("it has `{key}`"))),
        None => Ok(()),
    }
}

fn check_versions(card: &Value) -> CheckResult {
    let versions: Vec<_> = items(&card["supportedInterfaces"])
        .iter()
        .filter_map(|interface| interface["protocolVersion"].as_str())
        .collect();
    assume(!versions.is_empty(), "no interface has a version")?;
    for version in versions {
        let has_patch_number = version.matches('.').count() > 1;
        ensure(!has_patch_number, || format!("one is `{version}`"))?;
    }
    Ok(())
}

/// Passes if a header of this name contains `substring`. With an empty one, any value passes.
fn check_header(headers: &HeaderMap, name: &str, substring: &str) -> CheckResult {
    let is_present = headers
        .get_all(name)
        .iter()
        .any(|value| value.to_str().is_ok_and(|value| value.contains(substring)));
    ensure(is_present, || "it does not".into())
}
