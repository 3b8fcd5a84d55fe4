//! A help desk. Each agent answers a complaint, or names in `next` the one who should.

use crate::{About, Answer, answer, words};
use a2a_server::Job;
use serde_json::json;

pub(crate) const TRIAGE: About = About {
    skill: "triage",
    description: "Hands a complaint to billing or to support.",
    example: "I was charged twice",
};
pub(crate) const BILLING: About = About {
    skill: "refund",
    description: "Refunds an order, and asks for its number if the complaint has none.",
    example: "Please refund order 1042",
};
pub(crate) const SUPPORT: About = About {
    skill: "support",
    description: "Gives advice on a fault, and hands a broken item on to billing.",
    example: "The lamp does not turn on",
};

fn mentions(job: &Job, topics: &[&str]) -> bool {
    words(&job.message().text())
        .iter()
        .any(|word| topics.iter().any(|topic| word.starts_with(topic)))
}

pub(crate) async fn triage(job: Job) -> Answer {
    let next = if mentions(&job, &["charge", "refund", "invoice", "pay"]) {
        "billing"
    } else {
        "support"
    };
    answer(json!({"next": next, "said": format!("This is for {next}.")}))
}

pub(crate) async fn support(job: Job) -> Answer {
    answer(if mentions(&job, &["broke", "crack", "damage"]) {
        json!({"next": "billing", "said": "That cannot be mended, so billing will refund it."})
    } else {
        json!({"next": null, "said": "Unplug it for ten seconds, and try again."})
    })
}

pub(crate) async fn billing(job: Job) -> Answer {
    let mut text = job.message().text();
    loop {
        if let Some(order) = words(&text)
            .iter()
            .find(|word| word.len() >= 4 && word.parse::<u64>().is_ok())
        {
            return answer(json!({"next": null, "said": format!("Order {order} is refunded.")}));
        }
        text = job
            .ask("What is the order's number? It has four digits or more.")
            .await
            .text();
    }
}
