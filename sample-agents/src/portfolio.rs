//! An agent that computes a portfolio's weighted average carbon intensity (WACI), over the holdings
//! that have data.

use crate::skill::{JobResult, SkillInfo, data_result, parse_request, round_to_hundredths};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "weighted-average",
    description: "A portfolio's weighted average carbon intensity, each holding's part in it, and \
                  the data's coverage.",
    example: concat!(
        r#"{"holdings": [{"item": {"company": "Micron", "weight": 25}, "#,
        r#""result": {"intensity": 439.94}}]}"#,
    ),
};

#[derive(Deserialize)]
struct PortfolioRequest {
    holdings: Vec<Holding>,
}

/// One holding, in the shape of an entry of a `for_each` step's `items`, so that a plan can pass
/// those on unchanged.
#[derive(Deserialize)]
struct Holding {
    item: Position,
    /// The answer of the metrics agent, or `None` if it gave none for this company.
    result: Option<Metric>,
    /// Why there is no result.
    detail: Option<String>,
}

#[derive(Deserialize)]
struct Position {
    company: String,
    /// The size of the position, on any scale: only the ratios between weights matter.
    weight: f64,
}

#[derive(Deserialize)]
struct Metric {
    intensity: f64,
}

/// A holding whose intensity is known.
struct CoveredHolding<'a> {
    company: &'a str,
    weight: f64,
    intensity: f64,
}

impl Holding {
    fn as_covered(&self) -> Option<CoveredHolding<'_>> {
        Some(CoveredHolding {
            company: &self.item.company,
            weight: self.item.weight,
            intensity: self.result.as_ref()?.intensity,
        })
    }
}

pub(crate) async fn work(job: Job) -> JobResult {
    let PortfolioRequest { holdings } = parse_request(job.message(), &SKILL)?;
    if let Some(invalid) = holdings.iter().find(|holding| holding.item.weight < 0.0) {
        return Err(format!(
            "the weight of {} is negative",
            invalid.item.company
        ));
    }
    let covered: Vec<_> = holdings.iter().filter_map(Holding::as_covered).collect();
    let total_weight: f64 = holdings.iter().map(|holding| holding.item.weight).sum();
    let covered_weight: f64 = covered.iter().map(|holding| holding.weight).sum();
    if covered_weight == 0.0 {
        return Err("no holding has both a weight and an intensity".into());
    }

    let contribution_of =
        |holding: &CoveredHolding<'_>| holding.weight / covered_weight * holding.intensity;
    let waci: f64 = covered.iter().map(contribution_of).sum();
    let mut contributions = Vec::new();
    for holding in &covered {
        let contribution = contribution_of(holding);
        let share = if waci == 0.0 {
            0.0
        } else {
            contribution / waci
        };
        contributions.push(json!({
            "company": holding.company,
            "intensity": holding.intensity,
            "contribution": round_to_hundredths(contribution),
            "share": round_to_hundredths(share),
        }));
    }
    let missing: Vec<_> = holdings
        .iter()
        .filter(|holding| holding.result.is_none())
        .map(|holding| json!({"company": holding.item.company, "reason": holding.detail}))
        .collect();
    data_result(json!({
        "waci": round_to_hundredths(waci),
        "coverage": round_to_four_decimals(covered_weight / total_weight),
        "contributions": contributions,
        "missing": missing,
    }))
}

fn round_to_four_decimals(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}
