//! A fund's book, and its compliance desk. The desk has the mandate and reads the book, so a request can state neither.

use crate::{About, Answer, answer, metrics, request, two_places};
use a2a_server::Job;
use a2a_types::Coordination;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::future::{Ready, ready};
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) const COMPLIANCE: About = About {
    skill: "pre-trade-check",
    description: "Checks a trade, in USD million, against the fund's mandate. Sample data only.",
    example: r#"{"company": "Micron", "amount": 10}"#,
};

pub(crate) const BOOK: About = About {
    skill: "record-trade",
    description: "Records a trade in the fund's book, once for each idempotency key, and gives the book.",
    example: r#"{"company": "Infineon", "amount": 5}"#,
};

/// The mandate. Every figure is invented: t CO2e per USD million, and percent of the fund.
const MOST_INTENSITY: f64 = 150.0;
const HIGH_INTENSITY: f64 = 300.0;
const MOST_IN_HIGH_INTENSITY: f64 = 28.0;
const MOST_IN_ONE: f64 = 35.0;
const YEAR: u32 = 2023;

#[derive(Deserialize)]
struct Trade {
    company: String,
    /// A sale is negative.
    amount: f64,
}

pub(crate) struct Fund {
    holdings: BTreeMap<&'static str, f64>,
    /// The idempotency key of each trade, in order.
    trades: Vec<String>,
}

impl Fund {
    /// The book as it would be.
    fn after(
        &self,
        Trade { company, amount }: &Trade,
    ) -> Result<BTreeMap<&'static str, f64>, String> {
        let ((company, _), mut holdings) =
            (metrics::intensity(company, YEAR)?, self.holdings.clone());
        let held = holdings.entry(company).or_default();
        *held += amount;
        if *held < 0.0 || holdings.values().sum::<f64>() <= 0.0 {
            return Err(format!("the fund cannot sell that much of {company}"));
        }
        Ok(holdings)
    }

    pub(crate) fn check(&mut self, job: &Job) -> Answer {
        let holdings = self.after(&request(job.message(), &COMPLIANCE)?)?;
        let (total, mut intensity, mut high) = (holdings.values().sum::<f64>(), 0.0, 0.0);
        for (company, held) in &holdings {
            let (_, own) = metrics::intensity(company, YEAR)?;
            intensity += own * held / total;
            high += if own > HIGH_INTENSITY {
                100.0 * held / total
            } else {
                0.0
            };
        }
        let largest = 100.0 * holdings.values().copied().fold(0.0, f64::max) / total;
        let limits = [
            ("portfolio intensity", intensity, MOST_INTENSITY),
            (
                "percent in high-intensity holdings",
                high,
                MOST_IN_HIGH_INTENSITY,
            ),
            ("percent in one holding", largest, MOST_IN_ONE),
        ];
        let breaches: Vec<_> = limits
            .iter()
            .filter(|(_, after, most)| after > most)
            .map(|(name, ..)| name)
            .collect();
        let limits = limits.map(
            |(name, after, most)| json!({"limit": name, "most": most, "after": two_places(after)}),
        );
        answer(json!({"within": breaches.is_empty(), "breaches": breaches, "limits": limits}))
    }

    pub(crate) fn record(&mut self, job: &Job) -> Answer {
        let key = Coordination::of(job.message())
            .ok()
            .flatten()
            .and_then(|block| block.idempotency_key);
        let key = key.unwrap_or_else(|| job.message().message_id.to_string());
        let earlier = self.trades.iter().position(|known| *known == key);
        if earlier.is_none() {
            self.holdings = self.after(&request(job.message(), &BOOK)?)?;
            self.trades.push(key);
        }
        answer(
            json!({"trade": format!("T-{}", earlier.map_or(self.trades.len(), |at| at + 1)), "holdings": self.holdings}),
        )
    }
}

/// Two agents on one fund: its compliance desk, and its book.
pub(crate) fn agents() -> [impl Fn(Job) -> Ready<Answer>; 2] {
    let holdings = [
        ("STMicroelectronics", 30.0),
        ("Infineon", 25.0),
        ("Micron", 25.0),
        ("Example Software", 20.0),
    ]
    .into();
    let fund = Arc::new(Mutex::new(Fund {
        holdings,
        trades: Vec::new(),
    }));
    [Fund::check, Fund::record].map(|work| {
        let fund = Arc::clone(&fund);
        move |job| {
            ready(work(
                &mut fund.lock().unwrap_or_else(PoisonError::into_inner),
                &job,
            ))
        }
    })
}
