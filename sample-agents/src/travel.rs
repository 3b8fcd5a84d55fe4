//! A travel agency that keeps its bookings in memory.
//!
//! A booking is identified by the idempotency key of the request that made it. The caller knows
//! that key in advance, so it can cancel a booking even if the answer did not arrive in time.

use crate::skill::{JobResult, SkillInfo, data_result, idempotency_key, lock, parse_request};
use a2a_server::Job;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::future::{Ready, ready};
use std::sync::Mutex;

pub(crate) const SKILL: SkillInfo = SkillInfo {
    id: "book",
    description: "Books a flight, a hotel or a car, cancels a booking, or lists those that stand. \
                  Venice has no cars.",
    example: r#"{"book": {"what": "hotel", "city": "Lisbon"}}"#,
};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum TravelRequest {
    /// Books `what`, such as a hotel, in a city.
    Book { what: String, city: String },
    /// Cancels the booking that was made with this idempotency key.
    Cancel(String),
    /// Lists the bookings that have not been canceled, oldest first.
    List {},
}

struct Booking {
    number: usize,
    /// For example, "hotel in Lisbon".
    description: String,
}

#[derive(Default)]
struct Agency {
    last_number: usize,
    /// The bookings that have not been canceled, by idempotency key.
    active: BTreeMap<String, Booking>,
}

impl Agency {
    fn handle(&mut self, job: &Job) -> JobResult {
        match parse_request(job.message(), &SKILL)? {
            TravelRequest::Book { what, city } => {
                self.book(&what, &city, idempotency_key(job.message()))
            }
            TravelRequest::Cancel(key) => {
                let canceled = self.active.remove(&key).map(|booking| booking.description);
                data_result(json!({"canceled": canceled}))
            }
            TravelRequest::List {} => self.list(),
        }
    }

    /// A repeat of an idempotency key gets the reference of the booking that already exists.
    fn book(&mut self, what: &str, city: &str, key: String) -> JobResult {
        if what == "car" && city == "Venice" {
            return Err("there are no cars in Venice".into());
        }
        self.last_number += 1;
        let booking = self.active.entry(key).or_insert(Booking {
            number: self.last_number,
            description: format!("{what} in {city}"),
        });
        data_result(json!({"reference": format!("B-{}", booking.number)}))
    }

    fn list(&self) -> JobResult {
        let mut bookings: Vec<_> = self.active.values().collect();
        bookings.sort_by_key(|booking| booking.number);
        let descriptions: Vec<_> = bookings
            .iter()
            .map(|booking| &booking.description)
            .collect();
        data_result(json!({"bookings": descriptions}))
    }
}

/// The job function of a new agency, with no bookings.
pub(crate) fn agency() -> impl Fn(Job) -> Ready<JobResult> {
    let agency = Mutex::new(Agency::default());
    move |job| ready(lock(&agency).handle(&job))
}
