//! The checks of the card.

use crate::checks::{rule, snake_case_key};
use crate::probe::{Outcome, Stop, ensure};
use crate::reply::items;
use crate::report::Rule;
use crate::{Exchange, Options, Report};
use a2a_client::{Http, Url};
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

/// The findings, and the card if it can be read at all.
pub(crate) async fn check(
    http: &Http,
    url: &Url,
    options: &Options,
) -> (Report, Option<AgentCard>) {
    let found = a2a_client::discover(http, url, options.bearer.as_ref().map(|bearer| bearer as _))
        .await
        .map_err(|error| error.to_string());
    let (request, reply) = match &found {
        Ok(found) => {
            let shown = found
                .headers
                .iter()
                .filter(|(name, _)| *name != "set-cookie");
            let headers: String = shown
                .map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap_or_default()))
                .collect();
            (
                format!("GET {}", found.url),
                format!("{headers:.1000}{:.3000}", found.text),
            )
        }
        Err(why) => (format!("GET {url}"), why.clone()),
    };
    let parsed = found.and_then(|found| {
        if found.is_fallback && !found.text.contains(url.path().trim_end_matches('/')) {
            return Err(format!(
                "there is none at or beneath this path, and the one at {} may be another agent's",
                found.url
            ));
        }
        Ok((
            serde_json::from_str::<Value>(&found.text)
                .map_err(|error| format!("it is not JSON: {error}"))?,
            found,
        ))
    });
    let (outcomes, card) = match parsed {
        Err(why) => {
            let rest = std::iter::repeat_n(
                Err(Stop::Untested("there is no card".into())),
                RULES.len() - 1,
            );
            let first = if why.contains("credentials") {
                Stop::Untested(format!("{why}; see `--bearer-env`"))
            } else {
                Stop::Failed(why)
            };
            ([Err(first)].into_iter().chain(rest).collect(), None)
        }
        Ok((json, found)) => {
            let reading =
                agent_card::read(&found.text).map_err(|error| Stop::Failed(error.to_string()));
            let header = |name, words| {
                let has_it = found
                    .headers
                    .get_all(name)
                    .iter()
                    .any(|value| value.to_str().is_ok_and(|value| value.contains(words)));
                ensure(has_it, || "it does not".into())
            };
            let outcomes = vec![
                Ok(()),
                required(&json).and(reading.as_ref().map(drop).map_err(Stop::clone)),
                snake_case_key(&json)
                    .map_or(Ok(()), |key| Err(Stop::Failed(format!("it has `{key}`")))),
                versions(&json),
                header("cache-control", "max-age"),
                header("etag", ""),
                header("last-modified", ""),
            ];
            (outcomes, reading.ok().map(|reading| reading.card))
        }
    };
    let evidence = Exchange { request, reply };
    let findings = RULES
        .iter()
        .zip(outcomes)
        .map(|(rule, outcome)| rule.finding("card", outcome, vec![evidence.clone()]));
    (
        Report {
            agent: card.as_ref().map(|card| card.name.clone()),
            findings: findings.collect(),
            habits: Vec::new(),
        },
        card,
    )
}

fn required(card: &Value) -> Outcome {
    let need = |holder: &Value, place: &str, keys: &[&str]| {
        let is_unset = |key: &&&str| {
            holder[**key].is_null()
                || holder[**key] == ""
                || holder[**key].as_array().is_some_and(Vec::is_empty)
        };
        keys.iter().find(is_unset).map_or(Ok(()), |key| {
            Err(Stop::Failed(format!("`{place}{key}` is missing or empty")))
        })
    };
    need(
        card,
        "",
        &[
            "name",
            "description",
            "supportedInterfaces",
            "version",
            "capabilities",
            "defaultInputModes",
            "defaultOutputModes",
            "skills",
        ],
    )?;
    for (list, keys) in [
        (
            "supportedInterfaces",
            &["url", "protocolBinding", "protocolVersion"][..],
        ),
        ("skills", &["id", "name", "description", "tags"]),
    ] {
        items(&card[list])
            .iter()
            .enumerate()
            .try_for_each(|(at, entry)| need(entry, &format!("{list}[{at}]."), keys))?;
    }
    card.get("provider")
        .filter(|provider| !provider.is_null())
        .map_or(Ok(()), |provider| {
            need(provider, "provider.", &["url", "organization"])
        })
}

fn versions(card: &Value) -> Outcome {
    let versions: Vec<_> = items(&card["supportedInterfaces"])
        .iter()
        .filter_map(|one| one["protocolVersion"].as_str())
        .collect();
    crate::probe::given(!versions.is_empty(), "no interface has a version")?;
    versions
        .iter()
        .find(|version| version.matches('.').count() > 1)
        .map_or(Ok(()), |version| {
            Err(Stop::Failed(format!("one is `{version}`")))
        })
}
