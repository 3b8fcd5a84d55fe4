//! A shop and a parcel carrier, for the order and polling examples. Both keep their books in memory.
//!
//! A reservation or a payment is identified by the idempotency key of the request that made it. So
//! a caller can undo one even if its answer never arrived.

use crate::skill::{JobResult, SkillInfo, data_result, idempotency_key, lock, parse_request};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::future::{Ready, ready};
use std::sync::Mutex;

pub(crate) const SHOP: SkillInfo = SkillInfo {
    id: "fulfil",
    description: "Reserves a lamp, a desk or a chair, records a payment, and ships an order. It can \
                  release a reservation and refund a payment. Nothing can be shipped to Atlantis.",
    example: r#"{"reserve": {"order": "A-1042", "item": "lamp", "quantity": 2}}"#,
};

pub(crate) const CARRIER: SkillInfo = SkillInfo {
    id: "track",
    description: "Says where a parcel is. A parcel gets one stage further each time it is asked for.",
    example: r#"{"parcel": "P-A-1042"}"#,
};

const PRICES: [(&str, u64); 3] = [("lamp", 40), ("desk", 250), ("chair", 90)];
const PARCEL_STAGES: [&str; 3] = ["collected", "in_transit", "delivered"];

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ShopRequest {
    Reserve {
        order: String,
        item: String,
        quantity: u32,
    },
    /// Gives up the reservation that was made with this idempotency key.
    Release(String),
    RecordPayment {
        order: String,
    },
    /// Pays back the payment that was recorded with this idempotency key.
    Refund(String),
    Ship {
        order: String,
        city: String,
    },
    /// Lists the orders whose reservations and payments stand.
    List {},
}

/// Each map gives an order's number, by idempotency key.
#[derive(Default)]
struct Shop {
    reservations: BTreeMap<String, String>,
    payments: BTreeMap<String, String>,
}

impl Shop {
    fn handle(&mut self, job: &Job) -> JobResult {
        let key = idempotency_key(job.message());
        match parse_request(job.message(), &SHOP)? {
            ShopRequest::Reserve {
                order,
                item,
                quantity,
            } => {
                let total = price_of(&item)? * u64::from(quantity);
                self.reservations.insert(key, order);
                data_result(json!({"total": total}))
            }
            ShopRequest::Release(key) => {
                data_result(json!({"released": self.reservations.remove(&key)}))
            }
            ShopRequest::RecordPayment { order } => {
                let invoice = format!("I-{order}");
                self.payments.insert(key, order);
                data_result(json!({"invoice": invoice}))
            }
            ShopRequest::Refund(key) => {
                data_result(json!({"refunded": self.payments.remove(&key)}))
            }
            ShopRequest::Ship { city, .. } if city == "Atlantis" => {
                Err("no carrier goes to Atlantis".into())
            }
            ShopRequest::Ship { order, .. } => data_result(json!({"parcel": format!("P-{order}")})),
            ShopRequest::List {} => data_result(json!({
                "reserved": sorted_orders(&self.reservations),
                "paid": sorted_orders(&self.payments),
            })),
        }
    }
}

fn price_of(item: &str) -> Result<u64, String> {
    match PRICES.iter().find(|(name, _)| *name == item) {
        Some((_, price)) => Ok(*price),
        None => Err("the shop sells only a lamp, a desk and a chair".into()),
    }
}

fn sorted_orders(by_key: &BTreeMap<String, String>) -> Vec<&String> {
    let mut orders: Vec<_> = by_key.values().collect();
    orders.sort();
    orders
}

/// The job function of a new shop, with no orders.
pub(crate) fn shop() -> impl Fn(Job) -> Ready<JobResult> {
    let shop = Mutex::new(Shop::default());
    move |job| ready(lock(&shop).handle(&job))
}

#[derive(Deserialize)]
struct TrackRequest {
    parcel: String,
}

/// `next_stages` gives the index of the stage that each parcel will be at when it is next asked for.
fn track(next_stages: &mut BTreeMap<String, usize>, job: &Job) -> JobResult {
    let TrackRequest { parcel } = parse_request(job.message(), &CARRIER)?;
    let next_stage = next_stages.entry(parcel).or_default();
    let status = PARCEL_STAGES[*next_stage];
    *next_stage = (*next_stage + 1).min(PARCEL_STAGES.len() - 1);
    data_result(json!({"status": status}))
}

/// The job function of a new carrier, which knows no parcels yet.
pub(crate) fn carrier() -> impl Fn(Job) -> Ready<JobResult> {
    let next_stages = Mutex::new(BTreeMap::new());
    move |job| ready(track(&mut lock(&next_stages), &job))
}
