//! A portfolio's weighted average carbon intensity (WACI), over the holdings that have data.

use crate::{About, request, two_places};
use a2a_server::Job;
use a2a_types::Part;
use serde::Deserialize;
use serde_json::json;

pub(crate) const ABOUT: About = About {
    skill: "weighted-average",
    description: "A portfolio's weighted average carbon intensity, each holding's part in it, and the data's coverage.",
    example: r#"{"holdings": [{"item": {"company": "Micron", "weight": 25}, "result": {"intensity": 439.94}}]}"#,
};

#[derive(Deserialize)]
struct Question {
    holdings: Vec<Holding>,
}

/// The shape of one entry of a step's `items`.
#[derive(Deserialize)]
struct Holding {
    item: Position,
    result: Option<Metric>,
    detail: Option<String>,
}

#[derive(Deserialize)]
struct Position {
    company: String,
    /// On any scale: only the ratios matter.
    weight: f64,
}

#[derive(Deserialize)]
struct Metric {
    intensity: f64,
}

pub(crate) async fn work(job: Job) -> Result<Vec<Part>, String> {
    let Question { holdings } = request(job.message(), &ABOUT)?;
    if let Some(short) = holdings.iter().find(|holding| holding.item.weight < 0.0) {
        return Err(format!("the weight of {} is negative", short.item.company));
    }
    let known = || {
        holdings
            .iter()
            .filter_map(|holding| Some((&holding.item, holding.result.as_ref()?.intensity)))
    };
    let total: f64 = holdings.iter().map(|holding| holding.item.weight).sum();
    let covered: f64 = known().map(|(position, _)| position.weight).sum();
    if covered == 0.0 {
        return Err("no holding has both a weight and an intensity".into());
    }
    let waci: f64 = known()
        .map(|(position, intensity)| position.weight / covered * intensity)
        .sum();
    let contributions = known().map(|(position, intensity)| {
        let contribution = position.weight / covered * intensity;
        let share = if waci == 0.0 {
            0.0
        } else {
            contribution / waci
        };
        json!({
            "company": position.company,
            "intensity": intensity,
            "contribution": two_places(contribution),
            "share": two_places(share),
        })
    });
    let missing = (holdings.iter().filter(|holding| holding.result.is_none()))
        .map(|holding| json!({"company": holding.item.company, "reason": holding.detail}));
    Ok(vec![Part::data(json!({
        "waci": two_places(waci),
        "coverage": (covered / total * 1e4).round() / 1e4,
        "contributions": contributions.collect::<Vec<_>>(),
        "missing": missing.collect::<Vec<_>>(),
    }))])
}
