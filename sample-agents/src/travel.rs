//! Bookings, kept in memory. One is known by its idempotency key, which its caller has even if the answer came late.

use crate::{About, Answer, answer, request};
use a2a_server::Job;
use a2a_types::Coordination;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::future::{Ready, ready};
use std::sync::{Mutex, PoisonError};

pub(crate) const ABOUT: About = About {
    skill: "book",
    description: "Books a flight, a hotel or a car, cancels a booking, or lists those that stand. Venice has no cars.",
    example: r#"{"book": {"what": "hotel", "city": "Lisbon"}}"#,
};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Book { what: String, city: String },
    Cancel(String),
    List {},
}

#[derive(Default)]
struct Books {
    made: usize,
    standing: BTreeMap<String, (usize, String)>,
}

impl Books {
    fn take(&mut self, order: Order, key: String) -> Answer {
        match order {
            Order::Book { what, city } if what == "car" && city == "Venice" => {
                Err("there are no cars in Venice".into())
            }
            Order::Book { what, city } => {
                self.made += 1;
                let (number, _) = self
                    .standing
                    .entry(key)
                    .or_insert((self.made, format!("{what} in {city}")));
                answer(json!({"reference": format!("B-{number}")}))
            }
            Order::Cancel(key) => {
                answer(json!({"canceled": self.standing.remove(&key).map(|(_, what)| what)}))
            }
            Order::List {} => {
                let in_order: BTreeMap<_, _> = self.standing.values().cloned().collect();
                answer(json!({"bookings": Vec::from_iter(in_order.into_values())}))
            }
        }
    }
}

pub(crate) fn agency() -> impl Fn(Job) -> Ready<Answer> {
    let books = Mutex::new(Books::default());
    move |job| {
        let key = Coordination::of(job.message())
            .ok()
            .flatten()
            .and_then(|block| block.idempotency_key);
        let key = key.unwrap_or_else(|| job.message().message_id.to_string());
        let mut books = books.lock().unwrap_or_else(PoisonError::into_inner);
        ready(request(job.message(), &ABOUT).and_then(|order| books.take(order, key)))
    }
}
