//! Two agents that share an investment fund: its book, which records trades, and its compliance
//! desk, which checks a proposed trade against the fund's mandate.
//!
//! The desk holds the mandate and reads the holdings itself, so a request cannot misstate either.

use crate::metrics::look_up_intensity;
use crate::skill::{
    JobResult, SkillInfo, data_result, idempotency_key, lock, parse_request, round_to_hundredths,
};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};

pub(crate) const COMPLIANCE: SkillInfo = SkillInfo {
    id: "pre-trade-check",
    description: "Checks a trade, in USD million, against the fund's mandate. Sample data only.",
    example: r#"{"company": "Micron", "amount": 10}"#,
};

pub(crate) const BOOK: SkillInfo = SkillInfo {
    id: "record-trade",
    description: "Records a trade in the fund's book, once for each idempotency key, and gives \
                  the book.",
    example: r#"{"company": "Infineon", "amount": 5}"#,
};

// The mandate. Every figure is invented. Intensities are in t CO2e per USD million of revenue.
const MAX_PORTFOLIO_INTENSITY: f64 = 150.0;
/// A company above this intensity counts as a high-intensity holding.
const HIGH_INTENSITY_THRESHOLD: f64 = 300.0;
const MAX_PERCENT_IN_HIGH_INTENSITY: f64 = 28.0;
const MAX_PERCENT_IN_ONE_HOLDING: f64 = 35.0;
/// The year whose intensities are used.
const DATA_YEAR: u32 = 2023;

/// The amount that is held in each company, in USD million.
type Holdings = BTreeMap<&'static str, f64>;

#[derive(Deserialize)]
struct Trade {
    company: String,
    /// In USD million. A sale is negative.
    amount: f64,
}

/// One limit of the mandate, and the value that a portfolio has for it.
struct MandateLimit {
    name: &'static str,
    value: f64,
    max: f64,
}

/// A handle to the fund, from which its two agents are made.
#[derive(Default)]
pub(crate) struct SharedFund {
    fund: Arc<Mutex<Fund>>,
}

impl SharedFund {
    pub(crate) fn compliance_desk(&self) -> impl Fn(Job) -> Ready<JobResult> + use<> {
        let fund = Arc::clone(&self.fund);
        move |job| ready(lock(&fund).check_trade(&job))
    }

    pub(crate) fn book(&self) -> impl Fn(Job) -> Ready<JobResult> + use<> {
        let fund = Arc::clone(&self.fund);
        move |job| ready(lock(&fund).record_trade(&job))
    }
}

struct Fund {
    holdings: Holdings,
    /// The idempotency key of each recorded trade, oldest first.
    trade_keys: Vec<String>,
}

impl Default for Fund {
    fn default() -> Self {
        Self {
            holdings: Holdings::from([
                ("STMicroelectronics", 30.0),
                ("Infineon", 25.0),
                ("Micron", 25.0),
                ("Example Software", 20.0),
            ]),
            trade_keys: Vec::new(),
        }
    }
}

impl Fund {
    /// What the holdings would be after `trade`. The fund itself does not change.
    fn holdings_after(&self, trade: &Trade) -> Result<Holdings, String> {
        let company = look_up_intensity(&trade.company, DATA_YEAR)?.company;
        let mut holdings = self.holdings.clone();
        let held = holdings.entry(company).or_default();
        *held += trade.amount;
        if *held < 0.0 || holdings.values().sum::<f64>() <= 0.0 {
            return Err(format!("the fund cannot sell that much of {company}"));
        }
        Ok(holdings)
    }

    fn check_trade(&self, job: &Job) -> JobResult {
        let trade = parse_request(job.message(), &COMPLIANCE)?;
        let limits = measure_against_mandate(&self.holdings_after(&trade)?)?;
        let breaches: Vec<_> = limits
            .iter()
            .filter(|limit| limit.value > limit.max)
            .map(|limit| limit.name)
            .collect();
        let limits = limits.map(|MandateLimit { name, value, max }| {
            json!({"limit": name, "most": max, "after": round_to_hundredths(value)})
        });
        data_result(json!({"within": breaches.is_empty(), "breaches": breaches, "limits": limits}))
    }

    /// Records a trade. A repeat of an idempotency key changes nothing, and gets the same number.
    fn record_trade(&mut self, job: &Job) -> JobResult {
        let key = idempotency_key(job.message());
        let number = match self.trade_keys.iter().position(|known| *known == key) {
            Some(index) => index + 1,
            None => {
                let trade = parse_request(job.message(), &BOOK)?;
                self.holdings = self.holdings_after(&trade)?;
                self.trade_keys.push(key);
                self.trade_keys.len()
            }
        };
        data_result(json!({"trade": format!("T-{number}"), "holdings": self.holdings}))
    }
}

fn measure_against_mandate(holdings: &Holdings) -> Result<[MandateLimit; 3], String> {
    let total: f64 = holdings.values().sum();
    let mut portfolio_intensity = 0.0;
    let mut percent_in_high_intensity = 0.0;
    for (company, held) in holdings {
        let intensity = look_up_intensity(company, DATA_YEAR)?.intensity;
        portfolio_intensity += intensity * held / total;
        if intensity > HIGH_INTENSITY_THRESHOLD {
            percent_in_high_intensity += 100.0 * held / total;
        }
    }
    let largest_holding = holdings.values().copied().fold(0.0, f64::max);
    Ok([
        MandateLimit {
            name: "portfolio intensity",
            value: portfolio_intensity,
            max: MAX_PORTFOLIO_INTENSITY,
        },
        MandateLimit {
            name: "percent in high-intensity holdings",
            value: percent_in_high_intensity,
            max: MAX_PERCENT_IN_HIGH_INTENSITY,
        },
        MandateLimit {
            name: "percent in one holding",
            value: 100.0 * largest_holding / total,
            max: MAX_PERCENT_IN_ONE_HOLDING,
        },
    ])
}
