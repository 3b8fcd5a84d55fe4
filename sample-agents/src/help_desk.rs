//! A help desk of three agents, for the handoff example. Each one resolves a complaint, or names in
//! `next` the agent that should take it over.

use crate::skill::{JobResult, SkillInfo, data_result, split_words};
use a2a_server::Job;
use serde_json::json;

pub(crate) const TRIAGE: SkillInfo = SkillInfo {
    id: "triage",
    description: "Hands a complaint to billing or to support.",
    example: "I was charged twice",
};
pub(crate) const BILLING: SkillInfo = SkillInfo {
    id: "refund",
    description: "Refunds an order, and asks for its number if the complaint has none.",
    example: "Please refund order 1042",
};
pub(crate) const SUPPORT: SkillInfo = SkillInfo {
    id: "support",
    description: "Gives advice on a fault, and hands a broken item on to billing.",
    example: "The lamp does not turn on",
};

const MIN_ORDER_NUMBER_DIGITS: usize = 4;

/// Whether any word of the job's message starts with one of the `stems`.
fn mentions(job: &Job, stems: &[&str]) -> bool {
    let words = split_words(&job.message().text());
    words
        .iter()
        .any(|word| stems.iter().any(|stem| word.starts_with(stem)))
}

fn find_order_number(text: &str) -> Option<String> {
    split_words(text)
        .into_iter()
        .find(|word| word.len() >= MIN_ORDER_NUMBER_DIGITS && word.parse::<u64>().is_ok())
}

pub(crate) async fn triage(job: Job) -> JobResult {
    let next = if mentions(&job, &["charge", "refund", "invoice", "pay"]) {
        "billing"
    } else {
        "support"
    };
    data_result(json!({"next": next, "said": format!("This is for {next}.")}))
}

pub(crate) async fn support(job: Job) -> JobResult {
    let result = if mentions(&job, &["broke", "crack", "damage"]) {
        json!({"next": "billing", "said": "That cannot be repaired, so billing will refund it."})
    } else {
        json!({"next": null, "said": "Unplug it for ten seconds, and try again."})
    };
    data_result(result)
}

pub(crate) async fn billing(job: Job) -> JobResult {
    let mut text = job.message().text();
    loop {
        if let Some(order) = find_order_number(&text) {
            let said = format!("Order {order} is refunded.");
            return data_result(json!({"next": null, "said": said}));
        }
        let question = "What is the order's number? It has four digits or more.";
        text = job.ask(question).await.text();
    }
}
